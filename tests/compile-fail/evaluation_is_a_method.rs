use evalkit::prelude::*;

struct Suite;

impl Suite {
    #[evaluation]
    async fn routing(&self) {}
}

fn main() {}
