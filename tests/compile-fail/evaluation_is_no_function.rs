use evalkit::prelude::*;

#[evaluation]
struct Routing;

fn main() {}
