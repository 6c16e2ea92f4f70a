use evalkit::prelude::*;

const LEAST: bool = true;

#[evaluation]
#[gate(score >= LEAST)]
async fn routing() {}

fn main() {}
