use evalkit::prelude::*;

#[before_all]
async fn open(_cx: &Context) {}

fn main() {}
