use evalkit::prelude::*;

#[evaluation]
#[gate(score >= 0.9 || pass >= 0.5)]
async fn routing() {}

fn main() {}
