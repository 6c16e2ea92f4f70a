//! What kind of work a span describes, and what it says of a model or an agent.

use evalkit_providers::Usage;
use serde_json::{Map, Value};

use super::attributes::Attributes;
use super::keys::PEER;
use super::{Gap, ModelSpan, Turn, Work, tool, turns};
use crate::production::import::limits::{check_tool, check_values};
use crate::production::import::values::copy_scalars;
use crate::support::{Problem, stable_hash};
use crate::trace::logged::{self, REDACTED};
use crate::trace::{ModelCall, Role};

/// Attributes under these prefixes describe one span, and not the conversation.
const OF_ONE_SPAN: &[&str] = &[
    "gen_ai.",
    "llm.",
    "openinference.",
    "openai.",
    "tool.",
    "tool_call.",
    "input.",
    "output.",
    "error.",
    "exception.",
    "http.",
    "url.",
    "server.",
    "network.",
    "code.",
    "thread.",
    "retrieval.",
    "embedding.",
    "ai.prompt",
    "ai.response.",
    "traceloop.entity.",
    "pydantic_ai.all_messages",
];

/// These describe the conversation, whichever span has them.
pub(super) const OF_THE_CONVERSATION: &[&str] =
    &["gen_ai.conversation.id", "gen_ai.agent.name", "session.id", "user.id"];

pub(super) fn work(
    attributes: &Attributes,
    name: &str,
    is_client: bool,
    error: Option<&str>,
    waits: bool,
) -> Result<Work, Problem> {
    let kind = attributes.text(&["openinference.span.kind"]).map(str::to_ascii_uppercase);
    let has = |keys| attributes.get(keys).is_some();
    let tool = || Work::Tool(tool::read(attributes, name, error, waits));
    let operation =
        attributes.text(&["gen_ai.operation.name"]).or_else(|| own_operation(attributes));
    let work = match (operation, kind.as_deref()) {
        // ADK adds this span after calls that ran together.
        _ if name == "execute_tool (merged)"
            || attributes.text(&["gen_ai.tool.name", "tool.name"]) == Some("(merged tools)") =>
        {
            Work::Other
        }
        (Some("execute_tool"), _) | (_, Some("TOOL")) => tool(),
        (Some("chat" | "generate_content" | "text_completion"), _) | (_, Some("LLM")) => {
            model(attributes, error)?
        }
        (Some("invoke_agent" | "invoke_workflow"), _) | (_, Some("AGENT" | "CHAIN")) => {
            agent(attributes)
        }
        // Older instrumentation names no operation.
        (None, None) if has(&["gen_ai.tool.name"]) => tool(),
        (None, None) if has(&["gen_ai.request.model"]) => model(attributes, error)?,
        _ => match attributes.text(PEER).or_else(|| host(attributes)) {
            Some(peer) if is_client => Work::Request(peer.to_owned()),
            _ => Work::Other,
        },
    };
    match &work {
        Work::Tool(tool) => check_tool(&tool.call, tool.result.as_ref())?,
        Work::Model(model) => {
            for turn in model.input.iter().chain(&model.output) {
                match turn {
                    Turn::Call(call) => check_tool(call, None)?,
                    Turn::Result(result) => check_values(&result.content)?,
                    Turn::Said(..) => {}
                }
            }
        }
        Work::Agent { .. } | Work::Request(_) | Work::Other => {}
    }
    Ok(work)
}

/// Translates a library's own name for an operation into the value of `gen_ai.operation.name`.
fn own_operation(attributes: &Attributes) -> Option<&'static str> {
    if attributes.get(&["ai.toolCall.name"]).is_some() {
        return Some("execute_tool");
    }
    let keys = ["ai.operationId", "mcp.method.name", "traceloop.span.kind", "llm.request.type"];
    match attributes.text(&keys)? {
        "tools/call" | "tool" => Some("execute_tool"),
        "ai.generateText" | "ai.streamText" | "ai.generateObject" | "ai.streamObject" => {
            Some("invoke_agent")
        }
        "embedding" => Some("embeddings"),
        step if step.ends_with(".doGenerate") || step.ends_with(".doStream") => Some("chat"),
        _ => None,
    }
}

/// The attributes that may describe the whole conversation.
pub(super) fn facts(attributes: &Attributes, work: &Work) -> Map<String, Value> {
    if matches!(work, Work::Request(_)) {
        return Map::new();
    }
    let mut facts = attributes.scalars(|key| {
        OF_THE_CONVERSATION.contains(&key)
            || key != "metadata" && !OF_ONE_SPAN.iter().any(|prefix| key.starts_with(prefix))
    });
    if let Some(metadata) = attributes.get(&["metadata"]).cloned().and_then(logged::result) {
        copy_scalars(&metadata, &mut facts, |_| true);
    }
    facts
}

fn host<'a>(attributes: &'a Attributes) -> Option<&'a str> {
    let (_, rest) = attributes.text(&["url.full", "http.url"])?.split_once("://")?;
    // What comes before an `@` is a credential.
    rest.split(['/', '?', '#']).next()?.rsplit('@').next()
}

fn model(attributes: &Attributes, error: Option<&str>) -> Result<Work, Problem> {
    let name = attributes.find(|keys| keys.model).and_then(Value::as_str);
    let reason = attributes.find(|keys| keys.finish_reason).cloned().and_then(logged::result);
    let reason = reason.as_ref().and_then(|reason| reason.get(0).unwrap_or(reason).as_str());
    let output = turns::output(attributes)?;
    let call = ModelCall {
        name: name.unwrap_or_default().to_owned(),
        stop: reason.and_then(logged::stop).or(output.stop),
        usage: usage(attributes),
        error: error.map(str::to_owned),
        ..ModelCall::default()
    };
    Ok(Work::Model(Box::new(ModelSpan {
        call,
        response_id: attributes.text(&["gen_ai.response.id"]).unwrap_or_default().to_owned(),
        layout: layout(attributes),
        input: turns::input(attributes),
        gap: output.unread.map(Gap::Unread).or((!output.is_logged).then_some(Gap::NoContent)),
        output: output.all,
    })))
}

/// A hash of the span's attribute keys that does not depend on their order. Keys with digits vary
/// with the messages, so they are left out.
fn layout(attributes: &Attributes) -> u32 {
    let keys = attributes.0.iter().map(|(key, _)| &**key);
    let fixed = keys.filter(|key| !key.contains(|letter: char| letter.is_ascii_digit()));
    fixed.fold(0, |hash, key| hash.wrapping_add(stable_hash(&[key]) as u32))
}

fn usage(attributes: &Attributes) -> Usage {
    let number =
        |keys: &[&str]| logged::number(attributes.get(keys)?).filter(|number| *number >= 0.0);
    let count = |keys: &[&str]| number(keys).unwrap_or(0.0) as u64;
    let mut usage = Usage::new(
        count(&[
            "gen_ai.usage.input_tokens",
            "gen_ai.usage.prompt_tokens",
            "llm.token_count.prompt",
            "ai.usage.inputTokens",
            "ai.usage.promptTokens",
        ]),
        count(&[
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
            "llm.token_count.completion",
            "ai.usage.outputTokens",
            "ai.usage.completionTokens",
        ]),
    );
    usage.cached_tokens = count(&[
        "gen_ai.usage.cache_read.input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ]);
    usage.cache_write_tokens = count(&[
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ]);
    usage.reasoning_tokens = count(&[
        "gen_ai.usage.reasoning.output_tokens",
        "llm.token_count.completion_details.reasoning",
    ]);
    usage.cost = number(&["gen_ai.usage.cost", "llm.cost.total"]);
    usage
}

fn agent(attributes: &Attributes) -> Work {
    let or_plain = |mut turns: Vec<Turn>, role, value, mime_type| {
        let is_text = attributes.text(&[mime_type]) != Some("application/json");
        let text = attributes.text(&[value]).filter(|text| is_text && *text != REDACTED);
        turns.retain(|turn| matches!(turn, Turn::Said(..)));
        if turns.is_empty() {
            turns.extend(text.map(|text| Turn::Said(role, text.to_owned())));
        }
        turns
    };
    let (input, output) =
        (turns::input(attributes), turns::output(attributes).unwrap_or_default().all);
    Work::Agent {
        input: or_plain(input, Role::User, "input.value", "input.mime_type"),
        output: or_plain(output, Role::Assistant, "output.value", "output.mime_type"),
    }
}
