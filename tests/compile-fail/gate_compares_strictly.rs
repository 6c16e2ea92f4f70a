use evalkit::prelude::*;

#[evaluation]
#[gate(score > 0.9)]
async fn routing() {}

fn main() {}
