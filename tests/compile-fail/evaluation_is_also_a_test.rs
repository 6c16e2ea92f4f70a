use evalkit::prelude::*;

#[evaluation]
#[tokio::test]
async fn routing() {}

fn main() {}
