use evalkit::prelude::*;

#[evaluation(repeats = 0)]
async fn routing() {}

fn main() {}
