use evalkit::prelude::*;

#[gate(selection >= 95)]
#[evaluation]
async fn routing() {}

fn main() {}
