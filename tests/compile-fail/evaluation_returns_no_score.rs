use evalkit::prelude::*;

#[evaluation]
async fn routing() -> Result<String> {
    Ok(String::new())
}

fn main() {}
