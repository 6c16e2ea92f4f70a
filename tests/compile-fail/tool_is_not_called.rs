use evalkit::prelude::*;

/// Get the time.
#[tool]
fn clock() {}

#[evaluation(tools = [clock])]
async fn routing() {}

fn main() {}
