use evalkit::prelude::*;

#[evaluation(timeout = 30)]
async fn routing() {}

fn main() {}
