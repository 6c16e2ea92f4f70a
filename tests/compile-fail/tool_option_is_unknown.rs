use evalkit::prelude::*;

#[tool(description = "Get the time.")]
fn clock() {}

fn main() {}
