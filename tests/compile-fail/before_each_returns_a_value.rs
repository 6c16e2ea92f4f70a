use evalkit::prelude::*;

#[before_each]
async fn open() -> u32 {
    1
}

fn main() {}
