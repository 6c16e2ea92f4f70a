use evalkit::prelude::*;

#[evaluation(each = [("Oslo", 3)])]
async fn routing(_city: &str, _days: u32) {}

fn main() {}
