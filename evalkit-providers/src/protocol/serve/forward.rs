//! An agent's body, for a provider of the same protocol. Only what was edited is written anew.

use std::borrow::Cow;
use std::mem::discriminant;

use serde_json::{Value, json};

use super::fields::{Fields, in_camel_case};
use super::history::{Between, MessageSpan, content_field, holds_free_text, one_or_many};
use super::tool_edits::ToolEdits;
use super::{SettingPaths, WireRequest, system};
use crate::conversation::Part;
use crate::protocol::body::Body;
use crate::protocol::forms::read_content;
use crate::protocol::history::{Kept, with_images};
use crate::protocol::{Dialect, Exchange};
use crate::{Message, Protocol, Request, Settings};

pub(in crate::protocol) fn body(exchange: &Exchange, wire: &WireRequest) -> Body<'static> {
    let (protocol, read, edited) = (wire.protocol, &wire.read, exchange.request);
    let mut fields = Fields(wire.body.as_object().cloned().unwrap_or_default());
    let is_edited = (&read.system, &read.tools, &read.settings, &read.messages)
        != (&edited.system, &edited.tools, &edited.settings, &edited.messages);
    if is_edited {
        fields = with_edits(exchange, wire, fields);
    }
    ["stream", "stream_options", "background"].into_iter().for_each(|name| fields.remove(name));
    let mut body = Body::from(fields.0);
    body.set("model", (protocol != Protocol::Gemini).then_some(exchange.model));
    body.set("stream", (protocol == Protocol::Ollama).then_some(false));
    body
}

/// Applies the edits to the agent's own `fields`, changing as little as possible. Tools and the
/// system prompt are edited in place. Changed settings are encoded afresh. If the history changed
/// it is encoded afresh too, but reuses the agent's own JSON for the items that were not edited.
fn with_edits(exchange: &Exchange, wire: &WireRequest, fields: Fields) -> Fields {
    let (protocol, read, edited) = (wire.protocol, &wire.read, exchange.request);
    let server = protocol.server();
    let mut own =
        Value::from(if protocol == Protocol::Gemini { in_camel_case(fields.0) } else { fields.0 });
    let mut paths = changed_paths(&server.paths, &read.settings, &edited.settings);
    // Add no cache breakpoints: the agent has set its own, and Anthropic allows only four.
    let dialect = Dialect { prompt_caching: false, ..exchange.dialect.clone() };
    let mut exchange = Exchange::new(protocol, &dialect, exchange.model, edited);

    // Ollama is told to call nothing by being offered nothing.
    if read.tools != edited.tools || read.settings.tool_choice != edited.settings.tool_choice {
        let anew = exchange.body().tools_as_json();
        ToolEdits::new(protocol, &read.tools, (&edited.tools, &anew)).apply(&mut own);
        if edited.tools.is_empty() {
            paths.extend(server.paths.tool_choice.iter().chain(server.paths.parallel_tool_calls));
        }
    }
    exchange.system = None;
    if read.system != edited.system {
        exchange.system = edit_system(wire, edited.system.as_deref(), &mut own).map(Cow::from);
    }
    if read.system != edited.system || read.messages != edited.messages {
        paths.push(server.history);
    }
    exchange.kept = kept(wire, one_or_many(&own[server.history]), &edited.messages);

    let anew = Fields(exchange.body().fields);
    let Value::Object(own) = own else { return anew };
    let mut fields = Fields(own);
    paths.iter().for_each(|path| fields.remove(path));
    let mut body = Body::from(fields.0);
    paths.into_iter().for_each(|path| body.set(path, anew.get(path).clone()));
    Fields(body.fields)
}

/// Writes an `edited` system prompt into `body`. If the agent sent no prompt and the protocol has
/// no field for one, there is nowhere to write it. It is then returned, to become the first
/// message.
fn edit_system(wire: &WireRequest, edited: Option<&str>, body: &mut Value) -> Option<String> {
    let (protocol, texts) = (wire.protocol, &wire.sources.system);
    let (server, edited) = (protocol.server(), texts.split(edited));
    let history = body.get_mut(server.history).and_then(Value::as_array_mut);
    let mut history = history.map_or(&mut [][..], Vec::as_mut_slice).iter_mut().enumerate();
    for Between { item, .. } in &wire.sources.between {
        let Some((_, message)) = history.find(|(at, _)| at == item) else { break };
        let content = message.get_mut(content_field(protocol)).filter(|content| !content.is_null());
        let Some(content) = content else { continue };
        texts.write(&edited, Some(*item), content);
        if content.is_null() {
            *message = Value::Null;
        }
    }
    let new_prompt = Some(&edited.prompt).filter(|new| !new.is_empty() && texts.prompt().is_none());
    let Some(field) = server.system else { return new_prompt.cloned() };
    let mut content = body[field].get("parts").unwrap_or(&body[field]).clone();
    texts.write(&edited, None, &mut content);
    match (new_prompt, &mut content) {
        (Some(prompt), Value::Array(blocks)) => blocks.push(text_block(protocol, prompt)),
        (Some(prompt), _) if protocol == Protocol::Gemini => content = json!([{"text": prompt}]),
        (Some(prompt), _) => content = prompt.as_str().into(),
        (None, _) => {}
    }
    match content {
        Value::Null => drop(body.as_object_mut().map(|fields| fields.shift_remove(field))),
        parts @ Value::Array(_) if protocol == Protocol::Gemini => {
            body[field] = json!({"parts": parts});
        }
        content => body[field] = content,
    }
    None
}

/// For a provider of another protocol: the texts of the system prompt that open the conversation,
/// and the later ones as messages in their places.
pub(in crate::protocol) fn system_in_place(
    wire: &WireRequest,
    request: &Request,
) -> (Option<Cow<'static, str>>, Vec<Kept>) {
    let edited = wire.sources.system.split(request.system.as_deref());
    let placed = wire.sources.system.placed(&edited);
    let (opening, later): (Vec<_>, Vec<_>) = placed.into_iter().partition(|(after, _)| *after == 0);
    let alignment = Alignment::new(wire, &request.messages);
    let mut kept = vec![Kept::default(); alignment.edited.len() + 1];
    for (after, text) in later {
        kept[alignment.place(after)].before.push(json!({"role": "system", "content": text}));
    }
    let opening = system::join(opening.into_iter().map(|(_, text)| text));
    (Some(opening).filter(|text| !text.is_empty()).map(Cow::from), kept)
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

/// The messages that were read and the edited ones, each with its images.
struct Alignment<'a> {
    read: Vec<&'a [Message]>,
    edited: Vec<&'a [Message]>,
    /// For each of `edited`, the index in `read` of the message that it came from. `None` if it is
    /// new.
    origins: Vec<Option<usize>>,
}

impl<'a> Alignment<'a> {
    fn new(wire: &'a WireRequest, edited: &'a [Message]) -> Self {
        let [read, edited] =
            [&wire.read.messages[..], edited].map(|all| Vec::from_iter(with_images(all)));
        Self { origins: origins(&read, &edited), read, edited }
    }

    /// The index in `edited` at which to put an item that originally followed the first `after`
    /// messages.
    fn place(&self, after: usize) -> usize {
        let came_before = |origin: &Option<usize>| origin.is_some_and(|origin| origin < after);
        let Some(last) = self.origins.iter().rposition(came_before) else { return 0 };
        // The proxy may have added results to those of the agent, and a turn's results stay together.
        let is_an_added_result = |at: &usize| {
            self.origins[*at].is_none() && matches!(self.edited[*at][0], Message::Tool { .. })
        };
        last + 1 + (last + 1..self.edited.len()).take_while(is_an_added_result).count()
    }
}

/// For each `edited` message, the JSON in the agent's history (`items`) that can be sent for it,
/// and the items that are not messages and go before it. One more entry holds the items after the
/// last.
fn kept(wire: &WireRequest, items: &[Value], edited: &[Message]) -> Vec<Kept> {
    let (protocol, sources) = (wire.protocol, &wire.sources);
    let alignment = Alignment::new(wire, edited);
    let mut kept = vec![Kept::default(); alignment.edited.len() + 1];
    // Two kinds of item are skipped: one that an edit of the system prompt has emptied, and one
    // that is already part of a model's turn that the proxy restored to the form in which the
    // server sent it.
    let native_turns = edited.iter().filter_map(|message| match message {
        Message::Assistant { native, .. } => native.as_ref()?.of(protocol),
        _ => None,
    });
    let native_ids =
        Vec::from_iter(native_turns.flat_map(one_or_many).filter_map(|item| item.get("id")));
    let standing = |at: &usize| {
        let item = &items[*at];
        (!item.is_null() && !native_ids.contains(&&item["id"])).then(|| item.clone())
    };
    for Between { item, after } in &sources.between {
        kept[alignment.place(*after)].before.extend(standing(item));
    }
    for (at, origin) in alignment.origins.iter().enumerate() {
        let Some(origin) = *origin else { continue };
        let MessageSpan { items: range, block } = &sources.messages[origin];
        let (own, was, is) = (&items[range.clone()], alignment.read[origin], alignment.edited[at]);
        kept[at].own = match &is[0] {
            Message::User { text } => user(protocol, &own[0], (was != is).then_some(text)),
            Message::Tool { .. } => {
                let blocks = one_or_many(&own[0][content_field(protocol)]);
                let own = block.map_or(&own[0], |block| &blocks[block]);
                result(protocol, own, &was[0], &is[0])
            }
            _ if was == is => Some(own.into()),
            _ => {
                let unknown = sources.unknown.iter().filter(|item| range.contains(item));
                kept[at].before.extend(unknown.filter_map(standing));
                None
            }
        };
    }
    kept
}

/// Updates the agent's `own` JSON for a tool result that was edited from `was` to `is`. `None` if
/// more than the text has changed, in which case the result has to be encoded afresh.
fn result(protocol: Protocol, own: &Value, was: &Message, is: &Message) -> Option<Value> {
    let (Message::Tool { content: text, is_error, .. }, mut reworded) = (is, was.clone()) else {
        return None;
    };
    if let Message::Tool { content, .. } = &mut reworded {
        content.clone_from(text);
    }
    let mut own = (reworded == *is).then(|| own.clone())?;
    if was == is || !holds_free_text(&own) {
        return Some(own);
    }
    if protocol == Protocol::Gemini {
        let mut fields = own.as_object_mut()?.values_mut();
        let response = fields.find_map(|field| field.get_mut("response"))?;
        *response = json!({if *is_error { "error" } else { "output" }: text});
        return Some(own);
    }
    match &mut own[if protocol == Protocol::OpenAiResponses { "output" } else { "content" }] {
        Value::Array(blocks) => replace_text(protocol, blocks, text),
        whole => *whole = text.as_str().into(),
    }
    Some(own)
}

/// For each `edited` message, the index of the `read` message that it came from.
///
/// Unchanged messages are matched first. Each one that is left is then taken for a rewording of an
/// unmatched message of the same kind and with the same images.
fn origins(read: &[&[Message]], edited: &[&[Message]]) -> Vec<Option<usize>> {
    type Fits = fn(&[Message], &[Message]) -> bool;
    let is_same: Fits = |a, b| a == b;
    let is_reworded: Fits = |a, b| discriminant(&a[0]) == discriminant(&b[0]) && a[1..] == b[1..];

    let (mut origins, mut is_taken) = (vec![None; edited.len()], vec![false; read.len()]);
    for fits in [is_same, is_reworded] {
        // Each search starts after the last match and wraps around, so repeats keep their order.
        let mut next = 0;
        for (origin, message) in origins.iter_mut().zip(edited) {
            if origin.is_none() {
                let mut order = (next..read.len()).chain(0..next);
                *origin = order.find(|&at| !is_taken[at] && fits(read[at], message));
            }
            if let Some(at) = *origin {
                is_taken[at] = true;
                next = at + 1;
            }
        }
    }
    origins
}

/// The agent's JSON for a user's message, as a list of one item. Tool results are taken out of it,
/// since they are messages of their own, and its text is replaced if there is a `new_text`.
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
        replace_text(protocol, blocks, text);
    }
    Some(json!([item]))
}

/// Puts `text` in place of all the text in `blocks`, and keeps the other blocks.
fn replace_text(protocol: Protocol, blocks: &mut Vec<Value>, text: &str) {
    let is_text = |block: &Value| matches!(read_content(block).as_deref(), Some([Part::Text(_)]));
    let at = blocks.iter().position(is_text).unwrap_or(0);
    blocks.retain(|block| !is_text(block));
    blocks.insert(at, text_block(protocol, text));
}

fn text_block(protocol: Protocol, text: &str) -> Value {
    match protocol {
        Protocol::Gemini => json!({"text": text}),
        Protocol::OpenAiResponses => json!({"type": "input_text", "text": text}),
        _ => json!({"type": "text", "text": text}),
    }
}
