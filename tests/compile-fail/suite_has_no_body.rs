use evalkit::prelude::*;

describe!("Routing", repeats = 3);

fn main() {}
