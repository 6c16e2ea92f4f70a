//! rig's agent, streamed from OpenAI's Responses.

use std::io;

use rig::agent::stream_to_stdout;
use rig::prelude::*;
use rig::providers::openai::OpenAI;
use rig::rig_tool;
use rig::tool::ToolExecutionError;

#[rig_tool(description = "Get an order's status.")]
fn lookup_order(order_id: String) -> Result<String, ToolExecutionError> {
    let status = match order_id.as_str() {
        "A-1041" => "shipped",
        "A-1042" => "packing",
        _ => "unknown",
    };
    Ok(format!("{order_id}: {status}"))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let agent = AgentBuilder::new(OpenAI::from_env()?.completion("gpt-4.1-mini"))
        .preamble("You help a shop's customers with their orders. Be brief.")
        .temperature(0.0)
        .tool(LookupOrder)
        .build();
    let question = io::read_to_string(io::stdin())?;
    stream_to_stdout(&mut agent.prompt(question).max_turns(5).stream()).await?;
    Ok(())
}
