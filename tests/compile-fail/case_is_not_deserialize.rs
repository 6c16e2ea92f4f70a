use evalkit::prelude::*;

struct City;

#[evaluation(dataset = "cases.jsonl")]
async fn routing(_city: City) {}

fn main() {}
