use evalkit::prelude::*;

describe!({});

fn main() {}
