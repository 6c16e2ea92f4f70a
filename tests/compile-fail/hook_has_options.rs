use evalkit::prelude::*;

#[after_all(timeout = "1s")]
async fn close() {}

fn main() {}
