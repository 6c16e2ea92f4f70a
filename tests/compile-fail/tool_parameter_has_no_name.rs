use evalkit::prelude::*;

/// Go there.
#[tool]
fn travel((x, y): (f64, f64)) {}

fn main() {}
