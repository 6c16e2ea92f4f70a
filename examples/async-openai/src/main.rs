//! Evaluates an agent that is written with its own client, `async-openai`.
//!
//! ```text
//! AGENT_BASE_URL=http://127.0.0.1:11434/v1 AGENT_MODEL=NAME cargo run
//! ```
//!
//! The agent calls its server itself, so evalkit neither records nor replays it. `AGENT_API_KEY`
//! is sent if it is set. The orders are invented.

use std::env;

use async_openai::Client;
use async_openai::config::OpenAIConfig;
use async_openai::types::chat::{
    ChatCompletionMessageToolCalls, ChatCompletionRequestAssistantMessage,
    ChatCompletionRequestMessage, ChatCompletionRequestToolMessage,
    ChatCompletionRequestUserMessage, ChatCompletionTool, ChatCompletionTools,
    CreateChatCompletionRequest, FunctionCall, FunctionObject,
};
use evalkit::Usage;
use evalkit::prelude::*;
use serde_json::Value;

const MAX_TURNS: usize = 4;

struct Support {
    client: Client<OpenAIConfig>,
    model: String,
}

impl Agent for Support {
    async fn respond(&self, cx: Context, prompt: Prompt) -> Result<Answer> {
        let mut request = CreateChatCompletionRequest {
            model: self.model.clone(),
            messages: vec![ChatCompletionRequestUserMessage::from(prompt.as_str()).into()],
            tools: Some(vec![lookup_order_spec()]),
            temperature: Some(0.0),
            ..Default::default()
        };
        for _ in 0..MAX_TURNS {
            // Optional: this puts the call's time and tokens in the trace.
            let span = cx.recorder().model(&self.model);
            let response = self.client.chat().create(request.clone()).await?;
            let usage = response.usage.unwrap_or_default();
            span.ok(Usage::new(usage.prompt_tokens.into(), usage.completion_tokens.into()));

            let message = response.choices.into_iter().next().ok_or("no choice")?.message;
            let turn = ChatCompletionRequestAssistantMessage {
                content: message.content.map(Into::into),
                tool_calls: message.tool_calls.clone(),
                ..Default::default()
            };
            request.messages.push(turn.into());
            let calls = message.tool_calls.unwrap_or_default();
            if calls.is_empty() {
                // The client's own message list is all that evalkit needs.
                return Ok(json!(request.messages).into());
            }
            for call in calls {
                request.messages.push(answer(call)?);
            }
        }
        Err("the model never answered".into())
    }
}

fn lookup_order_spec() -> ChatCompletionTools {
    let properties = json!({"order_id": {"type": "string"}});
    let function = FunctionObject {
        name: "lookup_order".to_owned(),
        description: Some("Get an order's status and total.".to_owned()),
        parameters: Some(
            json!({"type": "object", "properties": properties, "required": ["order_id"]}),
        ),
        ..Default::default()
    };
    ChatCompletionTools::Function(ChatCompletionTool { function })
}

/// An OpenAI message list cannot mark a result as an error, so a bad call ends the turn.
fn answer(call: ChatCompletionMessageToolCalls) -> Result<ChatCompletionRequestMessage> {
    let ChatCompletionMessageToolCalls::Function(call) = call else {
        return Err("the model called a tool that is not a function".into());
    };
    let FunctionCall { name, arguments } = call.function;
    let arguments: Value = serde_json::from_str(&arguments)?;
    let order = match (name.as_str(), arguments["order_id"].as_str()) {
        ("lookup_order", Some("A-1041")) => json!({"status": "shipped", "total": 59.9}),
        ("lookup_order", Some("A-1042")) => json!({"status": "packing", "total": 1250}),
        _ => return Err(format!("cannot answer {name}({arguments})").into()),
    };
    let content = order.to_string().into();
    Ok(ChatCompletionRequestToolMessage { content, tool_call_id: call.id }.into())
}

#[before_all]
async fn support() -> Result<Support> {
    let variable =
        |name| env::var(name).map_err(|_| format!("set {name} to choose the agent's model"));
    let config = OpenAIConfig::new()
        .with_api_base(variable("AGENT_BASE_URL")?)
        .with_api_key(env::var("AGENT_API_KEY").unwrap_or_default());
    // This fails only if a provider is installed already.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, and is far quicker to build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Ok(Support { client: Client::with_config(config), model: variable("AGENT_MODEL")? })
}

#[evaluation(each = ["A-1041", "A-1042"])]
async fn tells_the_total(cx: &Context, order: String, support: &Support) -> Result<Score> {
    let trace = cx.invoke(support, format!("What is the total of order {order}?")).await?;
    Ok(Layers::new()
        .check("routing", trace.score_calls([call("lookup_order").arg("order_id", order)]))
        .check("reliability", trace.score_reliability(["lookup_order"]))
        .check("grounded_reply", check::grounded(&trace))
        .score())
}

evalkit::main!();
