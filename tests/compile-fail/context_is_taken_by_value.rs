use evalkit::prelude::*;

#[evaluation]
async fn routing(_cx: Context) {}

fn main() {}
