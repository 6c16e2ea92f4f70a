use evalkit::prelude::*;

describe!("Routing", tool = [], {});

fn main() {}
