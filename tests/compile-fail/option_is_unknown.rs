use evalkit::prelude::*;

#[evaluation(repeat = 3)]
async fn routing() {}

fn main() {}
