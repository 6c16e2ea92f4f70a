//! Runs one file of the Berkeley Function Calling Leaderboard, and scores it by BFCL's rules.
//!
//! ```text
//! BFCL_FILE=data/BFCL_v4_simple_python.json \
//!     cargo run --release --example bfcl -- --model ollama:granite-350m
//! ```

use evalkit::bfcl::{self, Question};
use evalkit::prelude::*;

#[evaluation(each = questions()?)]
async fn bfcl(cx: &Context, question: Question) -> Result<Score> {
    let reply = cx.prompt(question.prompt()).await?;
    Ok(question.score(reply.tool_calls()))
}

fn questions() -> Result<Vec<Question>> {
    let unset = "BFCL_FILE is not set\n  hint: set it to a file such as BFCL_v4_simple_python.json";
    let path = std::env::var_os("BFCL_FILE").filter(|path| !path.is_empty()).ok_or(unset)?;
    Ok(bfcl::load(path)?)
}

evalkit::main!();
