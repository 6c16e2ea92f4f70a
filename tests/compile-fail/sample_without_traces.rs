use evalkit::prelude::*;

#[evaluation(dataset = "cases.jsonl", sample = 5)]
async fn routing() {}

fn main() {}
