use evalkit::prelude::*;

#[evaluation(dataset = "cases.jsonl", each = ["Oslo"])]
async fn routing(_city: String) {}

fn main() {}
