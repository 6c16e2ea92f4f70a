//! A request spelt out in full, without the differences that mean nothing.
//!
//! An agent that collects its tools, or a schema's `required` names, in a set sends them in another
//! order in each process. So such lists are sorted here. The order of a schema's properties stays,
//! because a model writes its arguments in that order.

use evalkit_providers::serve::WireRequest;
use evalkit_providers::{Request, ToolSpec, long_integer};
use serde_json::{Map, Value, json};

use super::format::{Part, StoredRequest};
use crate::trace::Purpose;

/// The keywords of JSON Schema whose lists are sets.
const SETS: [&str; 3] = ["required", "enum", "type"];

pub(super) type FindPart<'a> = dyn Fn(&str) -> Option<Part> + 'a;

/// Brings a recorded request in line with this run's, from its start to its end.
pub(super) trait Rewrite {
    /// A recorded turn of the model's, with the keys and numbers that a replay gave it. Its texts
    /// go through [`Self::text`] afterwards.
    fn turn_of_the_model(&self, then: &Value) -> Value;

    /// Takes a recorded text and this run's text at the same position, and returns the text to
    /// compare in place of the recorded one.
    fn text(&mut self, then: &str, now: &str, author: Author) -> String;
}

/// Who wrote a text of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Author {
    Model,
    Other,
}

#[derive(Default)]
pub(super) struct Comparable {
    pub(super) server: Option<String>,
    pub(super) model: Option<String>,
    pub(super) system: Value,
    /// An object with sorted keys, from each tool name to the list of tools with that name.
    pub(super) tools: Value,
    pub(super) settings: Value,
    pub(super) rest: Value,
    pub(super) messages: Vec<Value>,
    /// The working folder, which is not compared.
    pub(super) folder: Option<String>,
}

impl Comparable {
    /// Expands the ids in `request` to full text. A part that cannot be found is represented by its
    /// id, so it equals no different part.
    pub(super) fn of(request: &StoredRequest, purpose: Purpose, part: &FindPart<'_>) -> Self {
        let system = request.system.as_ref();
        let system = system.map(|id| part(id).and_then(|part| part.text).unwrap_or(id.clone()));
        let mut tools = Map::new();
        for id in &request.tools {
            let tool = part(id).and_then(|part| part.tool);
            let tool = tool.unwrap_or_else(|| ToolSpec::new(&**id, "", Value::Null));
            if let Value::Array(namesakes) = tools.entry(tool.name()).or_insert(json!([])) {
                namesakes.push(json!(tool));
            }
        }
        tools.sort_keys();
        let mut whole = Self {
            folder: request.folder.clone(),
            server: request.server.clone(),
            model: request.model.clone(),
            system: json!(system),
            tools: tools.into(),
            settings: json!(request.settings),
            rest: json!(request.rest),
            messages: request.messages.iter().map(|message| json!(message)).collect(),
        };
        [&mut whole.tools, &mut whole.settings, &mut whole.rest].into_iter().for_each(sort_sets);
        sort_what_follows_the_tools(&mut whole.rest);
        if purpose == Purpose::Judge {
            whole.messages.iter_mut().for_each(sort_listed_tools);
        }
        whole
    }

    /// This recorded request, with each text that `now` has too passed through `rewrite`.
    pub(super) fn rewritten(&self, now: &Self, rewrite: &mut dyn Rewrite) -> Self {
        let system = pair_texts(&self.system, &now.system, Author::Other, rewrite);
        let tools = pair_texts(&self.tools, &now.tools, Author::Other, rewrite);
        let settings = pair_texts(&self.settings, &now.settings, Author::Other, rewrite);
        let mut rest = pair_texts(&self.rest, &without_versions(&now.rest), Author::Other, rewrite);
        // The other items are compared in one form only: spelt out, if the recording has them so.
        let unused_form = match rest.get(WireRequest::OTHER_ITEMS) {
            Some(_) => WireRequest::OTHER_ITEMS_HASH,
            None => WireRequest::OTHER_ITEMS,
        };
        if let (Some(fields), Some(value)) = (rest.as_object_mut(), now.rest.get(unused_form)) {
            fields.insert(unused_form.to_owned(), value.clone());
        }
        let message = |(at, then): (usize, &Value)| {
            let now = now.messages.get(at).unwrap_or(&Value::Null);
            if then["role"] != "assistant" {
                pair_texts(then, now, Author::Other, rewrite)
            } else if then == now {
                pair_texts(then, now, Author::Model, rewrite)
            } else {
                pair_texts(&rewrite.turn_of_the_model(then), now, Author::Model, rewrite)
            }
        };
        let messages = self.messages.iter().enumerate().map(message).collect();
        let (server, model) = (self.server.clone(), self.model.clone());
        Self { server, model, system, tools, settings, rest, messages, folder: now.folder.clone() }
    }

    /// Every text in it.
    pub(super) fn texts(&self) -> Vec<&str> {
        let mut open = vec![&self.system, &self.tools, &self.settings, &self.rest];
        open.extend(&self.messages);
        let mut texts = Vec::new();
        while let Some(json) = open.pop() {
            match json {
                Value::String(text) => texts.push(text.as_str()),
                Value::Array(items) => open.extend(items),
                Value::Object(fields) => open.extend(fields.values()),
                _ => {}
            }
        }
        texts
    }
}

impl PartialEq for Comparable {
    fn eq(&self, other: &Self) -> bool {
        // JSON objects compare equal in any order of keys. The order of a schema's properties
        // matters, so tools are compared as text.
        let as_written = |request: &Self| request.tools.to_string();
        (&self.server, &self.model, &self.system) == (&other.server, &other.model, &other.system)
            && (&self.settings, &self.rest) == (&other.settings, &other.rest)
            && self.messages == other.messages
            && as_written(self) == as_written(other)
    }
}

/// The part of `request` that has this id. `stored` is `request`.
pub(super) fn part_of((request, stored): (&Request, &StoredRequest), id: &str) -> Option<Part> {
    let text = request.system.as_ref().filter(|_| stored.system.as_deref() == Some(id)).cloned();
    let at = stored.tools.iter().position(|tool| &**tool == id);
    let tool = at.and_then(|at| request.tools.get(at)).cloned();
    (text.is_some() || tool.is_some()).then(|| Part { text, tool, ..Part::default() })
}

/// `rest` without its headers, its content hash and the `type` of vendor tools. A version in those
/// can look like a date or an id, but a change to it is real, so masks must not see it.
fn without_versions(rest: &Value) -> Value {
    let mut rest = rest.clone();
    let Some(fields) = rest.as_object_mut() else { return rest };
    fields.shift_remove("headers");
    fields.shift_remove(WireRequest::OTHER_ITEMS_HASH);
    let vendor_tools = fields.get_mut("vendor_tools").and_then(Value::as_array_mut);
    for tool in vendor_tools.into_iter().flatten().filter_map(Value::as_object_mut) {
        tool.shift_remove("type");
    }
    rest
}

fn pair_texts(then: &Value, now: &Value, author: Author, rewrite: &mut dyn Rewrite) -> Value {
    match (then, now) {
        // The hash of a picture or a file looks like an id, and another hash is another file.
        (Value::String(then), Value::String(now))
            if !then.starts_with("image#") && !then.starts_with(WireRequest::HASHED_DATA) =>
        {
            rewrite.text(then, now, author).into()
        }
        // A long integer is an object with its digits in a string. `turn_of_the_model` has renamed it
        // already, so that string must not be renamed a second time.
        _ if author == Author::Model && then == now && long_integer::digits(then).is_some() => {
            then.clone()
        }
        (Value::Array(items), _) => {
            let pair = |(at, item): (usize, _)| pair_texts(item, &now[at], author, rewrite);
            items.iter().enumerate().map(pair).collect()
        }
        (Value::Object(fields), _) => {
            let pair = |(key, field): (&String, _)| {
                (key.clone(), pair_texts(field, &now[key], author, rewrite))
            };
            fields.iter().map(pair).collect()
        }
        _ => then.clone(),
    }
}

fn sort_sets(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(sort_sets),
        Value::Object(fields) => {
            for (key, field) in fields {
                sort_sets(field);
                if SETS.contains(&key.as_str()) {
                    sort_list(field);
                }
            }
        }
        _ => {}
    }
}

fn sort_list(json: &mut Value) {
    if let Value::Array(items) = json {
        items.sort_by_key(Value::to_string);
    }
}

/// The proxy lists the vendor's tools, and the tools that have each option, as they were sent.
fn sort_what_follows_the_tools(rest: &mut Value) {
    rest.get_mut("vendor_tools").into_iter().for_each(sort_list);
    if let Some(Value::Object(options)) = rest.get_mut("tool_options") {
        options.values_mut().for_each(sort_list);
    }
}

/// A judge of a call is shown the agent's tools first, one to a line.
fn sort_listed_tools(message: &mut Value) {
    let text = message["text"].as_str().and_then(|text| text.strip_prefix("<tools>\n"));
    let Some((list, rest)) = text.and_then(|text| text.split_once("\n</tools>")) else { return };
    let mut lines = Vec::from_iter(list.lines());
    lines.sort();
    message["text"] = format!("<tools>\n{}\n</tools>{rest}", lines.join("\n")).into();
}
