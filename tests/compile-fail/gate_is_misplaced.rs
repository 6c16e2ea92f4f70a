use evalkit::prelude::*;

#[gate(score >= 0.9)]
async fn routing() {}

fn main() {}
