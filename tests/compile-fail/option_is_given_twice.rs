use evalkit::prelude::*;

#[evaluation(repeats = 3, repeats = 5)]
async fn routing() {}

fn main() {}
