use evalkit::prelude::*;

#[evaluation]
#[gate()]
async fn routing() {}

fn main() {}
