use evalkit::prelude::*;

describe!("Tool selection", {});
describe!("Tool Selection!", {});

fn main() {}
