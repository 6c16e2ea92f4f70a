//! Evaluates the rows of `$DATASET` with the tools of `$TOOLS`.
//!
//! ```text
//! DATASET=examples/data/routing.csv TOOLS=examples/data/tools.json \
//!     cargo run --example routing -- --model ollama:granite-350m
//! ```

use std::path::PathBuf;

use evalkit::prelude::*;

#[evaluation(
    dataset = path_in("DATASET", "a file of rows, such as examples/data/routing.csv")?,
    tools = Tool::load(path_in("TOOLS", "a list of tools, such as examples/data/tools.json")?)?,
)]
async fn routing(cx: &Context, row: Row) -> Result<Score> {
    let reply = cx.prompt(row.prompt()).await?;
    Ok(reply.score_calls(row.expected()))
}

fn path_in(variable: &str, wanted: &str) -> Result<PathBuf, String> {
    let path = std::env::var_os(variable).filter(|path| !path.is_empty());
    path.map(PathBuf::from).ok_or(format!("{variable} is not set\n  hint: set it to {wanted}"))
}

evalkit::main!();
