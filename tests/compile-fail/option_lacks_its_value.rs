use evalkit::prelude::*;

#[evaluation(dataset)]
async fn routing(_row: String) {}

fn main() {}
