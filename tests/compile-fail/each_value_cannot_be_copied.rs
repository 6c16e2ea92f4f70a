use evalkit::prelude::*;

struct City;

#[evaluation(each = [City])]
async fn routing(_city: City) {}

fn main() {}
