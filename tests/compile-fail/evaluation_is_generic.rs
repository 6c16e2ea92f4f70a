use evalkit::prelude::*;

#[evaluation]
async fn routing<T>() {}

fn main() {}
