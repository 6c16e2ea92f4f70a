use evalkit::prelude::*;

#[evaluation]
#[should_panic]
async fn routing() {}

fn main() {}
