//! An agent's body, for a provider of the same protocol. Only what was edited is written anew.

use std::mem::discriminant;

use serde_json::{Value, json};

use super::fields::{Fields, in_camel_case};
use super::history::{Source, content_field, one_or_many};
use super::{SettingPaths, WireRequest, tools};
use crate::conversation::Part;
use crate::protocol::body::Body;
use crate::protocol::forms::read_content;
use crate::protocol::history::{Kept, with_images};
use crate::protocol::{Dialect, Exchange};
use crate::{Message, Protocol, Request, Settings};

pub(in crate::protocol) fn body(exchange: &Exchange, wire: &WireRequest) -> Body {
    let (protocol, read, edited) = (wire.protocol, &wire.read, exchange.request);
    let server = protocol.server();
    let mut fields = Fields(wire.body.as_object().cloned().unwrap_or_default());
    ["stream", "stream_options", "background"].into_iter().for_each(|name| fields.remove(name));

    let mut paths = changed_paths(&server.paths, &read.settings, &edited.settings);
    let keeps_system = read.system == edited.system;
    if !keeps_system {
        paths.extend(server.system);
    }
    if !keeps_system || read.messages != edited.messages {
        paths.push(server.history);
    }
    // Ollama is told to call nothing by being offered nothing.
    let keeps_tools =
        read.tools == edited.tools && read.settings.tool_choice == edited.settings.tool_choice;
    if !keeps_tools && edited.tools.is_empty() {
        paths.extend(server.paths.tool_choice.iter().chain(server.paths.parallel_tool_calls));
    }
    let mut changes = Vec::new();
    if !paths.is_empty() || !keeps_tools {
        let anew = write_anew(exchange, wire, keeps_system);
        if !keeps_tools {
            let all = tools::rewrite(
                protocol,
                (&read.tools, &wire.body["tools"]),
                (&edited.tools, &anew.tools()),
            );
            changes.push(("tools", if all.is_empty() { Value::Null } else { all.into() }));
        }
        let anew = Fields(anew.fields);
        changes.extend(paths.into_iter().map(|path| (path, anew.get(path).clone())));
        if protocol == Protocol::Gemini {
            fields.0 = in_camel_case(fields.0);
        }
    }
    changes.iter().for_each(|(path, _)| fields.remove(path));
    let mut body = Body::from(fields.0);
    changes.into_iter().for_each(|(path, value)| body.set(path, value));
    body.set("model", (protocol != Protocol::Gemini).then_some(exchange.model));
    body.set("stream", (protocol == Protocol::Ollama).then_some(false));
    body
}

fn changed_paths(paths: &SettingPaths, read: &Settings, edited: &Settings) -> Vec<&'static str> {
    let Settings {
        temperature,
        top_p,
        max_tokens,
        seed,
        stop,
        reasoning_effort,
        tool_choice,
        parallel_tool_calls,
        response_schema,
    } = edited;
    let settings = [
        (*temperature == read.temperature, paths.temperature),
        (*top_p == read.top_p, paths.top_p),
        (*max_tokens == read.max_tokens, paths.max_tokens),
        (*seed == read.seed, paths.seed),
        (*stop == read.stop, paths.stop),
        (*reasoning_effort == read.reasoning_effort, paths.reasoning_effort),
        (*tool_choice == read.tool_choice, paths.tool_choice),
        (*parallel_tool_calls == read.parallel_tool_calls, paths.parallel_tool_calls),
        (*response_schema == read.response_schema, paths.response_schema),
    ];
    settings
        .into_iter()
        .filter(|(is_same, _)| !is_same)
        .flat_map(|(_, paths)| paths)
        .copied()
        .collect()
}

/// The edited request in our own words, but for the messages that are still the agent's.
fn write_anew(exchange: &Exchange, wire: &WireRequest, keeps_system: bool) -> Body {
    let system = exchange.request.system.clone().filter(|_| !keeps_system);
    let request = Request { system, ..exchange.request.clone() };
    // The agent has set its own marks, and Anthropic takes only four.
    let dialect = Dialect { prompt_caching: false, ..exchange.dialect.clone() };
    let mut exchange = Exchange::new(wire.protocol, &dialect, exchange.model, &request);
    exchange.kept = kept(wire, &request.messages, keeps_system);
    exchange.body()
}

fn kept(wire: &WireRequest, edited: &[Message], keeps_system: bool) -> Vec<Kept> {
    let items = one_or_many(&wire.body[wire.protocol.server().history]);
    let [read, edited] =
        [&wire.read.messages[..], edited].map(|it| Vec::from_iter(with_images(it)));
    let (sources, origins) = (&wire.sources.messages, origins(&read, &edited));
    let mut kept = vec![Kept::default(); edited.len() + 1];
    for (at, origin) in origins.iter().enumerate() {
        let Some(origin) = *origin else { continue };
        let Source { items: range, block } = &sources[origin];
        let (own, is_same) = (&items[range.clone()], read[origin] == edited[at]);
        kept[at].own = match (&edited[at][0], block) {
            (Message::User { text }, _) => user(wire.protocol, &own[0], (!is_same).then_some(text)),
            _ if !is_same => None,
            (Message::Tool { .. }, None) => Some(own[0].clone()),
            (_, Some(block)) => {
                Some(one_or_many(&own[0][content_field(wire.protocol)])[*block].clone())
            }
            _ => Some(own.into()),
        };
    }
    for &item in wire.sources.system.iter().filter(|_| keeps_system) {
        let is_leading = sources.first().is_none_or(|first| item < first.items.start);
        let follows =
            |origin: &Option<usize>| origin.is_some_and(|it| sources[it].items.start > item);
        let at =
            if is_leading { 0 } else { origins.iter().position(follows).unwrap_or(edited.len()) };
        kept[at].before.push(items[item].clone());
    }
    kept
}

/// Which of the messages that were `read` each `edited` one is, or is a rewording of.
fn origins(read: &[&[Message]], edited: &[&[Message]]) -> Vec<Option<usize>> {
    let (mut origins, mut is_taken) = (vec![None; edited.len()], vec![false; read.len()]);
    let is_same: fn(&[Message], &[Message]) -> bool = |a, b| a == b;
    for fits in [is_same, |a, b| discriminant(&a[0]) == discriminant(&b[0]) && a[1..] == b[1..]] {
        let mut next = 0;
        for (origin, message) in origins.iter_mut().zip(edited) {
            let mut order = (next..read.len()).chain(0..next);
            *origin =
                origin.or_else(|| order.find(|at| !is_taken[*at] && fits(read[*at], message)));
            if let Some(at) = *origin {
                (is_taken[at], next) = (true, at + 1);
            }
        }
    }
    origins
}

/// A user's item as a list of one: without the results in it, and with `new_text` for its own.
fn user(protocol: Protocol, item: &Value, new_text: Option<&String>) -> Option<Value> {
    let (mut item, field) = (Value::Object(item.as_object()?.clone()), content_field(protocol));
    let Value::Array(blocks) = &mut item[field] else {
        if let Some(text) = new_text {
            item[field] =
                if protocol == Protocol::Gemini { json!([{"text": text}]) } else { json!(text) };
        }
        return Some(json!([item]));
    };
    blocks.retain(|block| !matches!(read_content(block).as_deref(), Some([Part::Result(_)])));
    if let Some(text) = new_text {
        let is_text =
            |block: &Value| matches!(read_content(block).as_deref(), Some([Part::Text(_)]));
        let at = blocks.iter().position(is_text).unwrap_or(0);
        blocks.retain(|block| !is_text(block));
        let block = match protocol {
            Protocol::Gemini => json!({"text": text}),
            Protocol::OpenAiResponses => json!({"type": "input_text", "text": text}),
            _ => json!({"type": "text", "text": text}),
        };
        blocks.insert(at, block);
    }
    Some(json!([item]))
}
