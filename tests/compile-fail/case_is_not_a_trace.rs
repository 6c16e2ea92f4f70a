use evalkit::prelude::*;

#[evaluation(traces = "logs")]
async fn routing(_city: String) {}

fn main() {}
