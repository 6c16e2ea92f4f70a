use evalkit::prelude::*;

struct City;

/// Go there.
#[tool]
fn travel(city: City) {}

fn main() {}
