//! Answers the question on standard input. It reads `OPENAI_API_KEY` and `OPENAI_BASE_URL`.

use std::io::{self, Write};

use async_openai::config::OpenAIConfig;
use support_agent::{Assistant, Orders};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let question = io::read_to_string(io::stdin())?;
    let show = |words: &str| {
        print!("{words}");
        let _ = io::stdout().flush();
    };
    Assistant::new(OpenAIConfig::new()).ask(question.trim(), &mut Orders::sample(), show).await?;
    println!();
    Ok(())
}
