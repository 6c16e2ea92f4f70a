use evalkit::prelude::*;

#[evaluation]
async fn routing() {}

#[evaluation]
async fn routing() {}

fn main() {}
