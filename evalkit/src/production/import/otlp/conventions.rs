//! What a span's attributes mean, under OpenTelemetry GenAI and under OpenInference.

use evalkit_providers::{ToolCall, Usage};
use serde_json::{Map, Value};

use super::attributes::Attributes;
use super::{Turn, Work, turns};
use crate::production::import::limits::{check_tool, check_values};
use crate::production::import::values::{self, copy_scalars};
use crate::support::Problem;
use crate::trace::logged::{self, REDACTED, reports_failure};
use crate::trace::{ModelCall, Role, ToolStatus, ToolUse};

/// The attributes that name what a span talked to, the most telling first.
const PEER: &[&str] = &[
    "peer.service",
    "service.peer.name",
    "rpc.service",
    "server.address",
    "net.peer.name",
    "db.system.name",
    "db.system",
];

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
];

/// These describe the conversation, whichever span has them.
pub(super) const OF_THE_CONVERSATION: &[&str] =
    &["gen_ai.conversation.id", "gen_ai.agent.name", "session.id", "user.id"];

pub(super) fn work(
    attributes: &Attributes,
    name: &str,
    is_client: bool,
    error: Option<&str>,
) -> Result<Work, Problem> {
    let kind = attributes.text(&["openinference.span.kind"]).map(str::to_ascii_uppercase);
    let has = |keys| attributes.get(keys).is_some();
    let work = match (attributes.text(&["gen_ai.operation.name"]), kind.as_deref()) {
        (Some("execute_tool"), _) | (_, Some("TOOL")) => tool(attributes, name, error),
        (Some("chat" | "generate_content" | "text_completion"), _) | (_, Some("LLM")) => {
            model(attributes, error)?
        }
        (Some("invoke_agent" | "invoke_workflow"), _) | (_, Some("AGENT" | "CHAIN")) => {
            agent(attributes)
        }
        // Older instrumentation names no operation.
        (None, None) if has(&["gen_ai.tool.name"]) => tool(attributes, name, error),
        (None, None) if has(&["gen_ai.request.model"]) => model(attributes, error)?,
        _ => match attributes.text(PEER).or_else(|| host(attributes)) {
            Some(peer) if is_client => Work::Request(peer.to_owned()),
            _ => Work::Other,
        },
    };
    match &work {
        Work::Tool(tool) => check_tool(&tool.call, tool.result.as_ref())?,
        Work::Model { input, output, .. } | Work::Agent { input, output } => {
            for turn in input.iter().chain(output) {
                match turn {
                    Turn::Call(call) => check_tool(call, None)?,
                    Turn::Result(_, result) => check_values([result])?,
                    Turn::Said(..) => {}
                }
            }
        }
        Work::Request(_) | Work::Other => {}
    }
    Ok(work)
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

fn tool(attributes: &Attributes, span_name: &str, error: Option<&str>) -> Work {
    let name = attributes.text(&["gen_ai.tool.name", "tool.name"]);
    let name = name.unwrap_or(span_name.strip_prefix("execute_tool ").unwrap_or(span_name));
    let id = attributes.text(&["gen_ai.tool.call.id", "tool.id", "tool_call.id"]);
    let stated = attributes.get(&["gen_ai.tool.call.arguments", "tool_call.function.arguments"]);
    // A tool's input may be any text that a framework made of the arguments, and that is not the
    // model's mistake.
    let input = attributes.get(&["input.value"]).filter(|input| {
        input.is_object() || input.as_str().is_some_and(|text| text.trim_start().starts_with('{'))
    });
    let arguments = values::arguments(stated.or(input).cloned());
    let output = attributes.get(&["gen_ai.tool.call.result", "output.value"]);
    let failed = error.is_some() || output.is_some_and(reports_failure);
    let output = || output.cloned().and_then(logged::result);
    Work::Tool(ToolUse {
        status: if failed { ToolStatus::Error } else { ToolStatus::Ok },
        result: error.filter(|message| !message.is_empty()).map(Value::from).or_else(output),
        server: attributes.text(PEER).map(str::to_owned),
        ..ToolUse::not_run(ToolCall::new(name, arguments).with_id(id.unwrap_or_default()))
    })
}

fn model(attributes: &Attributes, error: Option<&str>) -> Result<Work, Problem> {
    let name =
        attributes.text(&["gen_ai.response.model", "gen_ai.request.model", "llm.model_name"]);
    let reason = attributes.get(&["gen_ai.response.finish_reasons", "llm.finish_reason"]);
    let reason = reason.and_then(|reason| reason.get(0).unwrap_or(reason).as_str());
    let call = ModelCall {
        name: name.unwrap_or_default().to_owned(),
        stop: reason.and_then(crate::trace::logged::stop),
        usage: usage(attributes),
        error: error.map(str::to_owned),
        ..ModelCall::default()
    };
    Ok(Work::Model { call, input: turns::input(attributes), output: turns::output(attributes)? })
}

fn usage(attributes: &Attributes) -> Usage {
    let number = |keys: &[&str]| logged::number(attributes.get(keys)?).filter(|it| *it >= 0.0);
    let count = |keys: &[&str]| number(keys).unwrap_or(0.0) as u64;
    let mut usage = Usage::new(
        count(&[
            "gen_ai.usage.input_tokens",
            "gen_ai.usage.prompt_tokens",
            "llm.token_count.prompt",
        ]),
        count(&[
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
            "llm.token_count.completion",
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
    let (input, output) = (turns::input(attributes), turns::output(attributes).unwrap_or_default());
    Work::Agent {
        input: or_plain(input, Role::User, "input.value", "input.mime_type"),
        output: or_plain(output, Role::Assistant, "output.value", "output.mime_type"),
    }
}
