use evalkit::prelude::*;

#[evaluation]
async fn routing(_count: &mut u32) {}

fn main() {}
