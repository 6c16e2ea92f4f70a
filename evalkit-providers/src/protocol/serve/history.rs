//! Reads the conversation in an agent's request, and notes where each message stood.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::fields::kind_of;
use super::remainder::Remainder;
use super::system::{SystemText, SystemTexts};
use super::{Refusal, WireRequest};
use crate::conversation::{CallResult, Malformed, Part, Speaker, Unanswered, is_raised};
use crate::protocol::arguments::read_call;
use crate::protocol::forms::{read_any_message, read_content, read_image};
use crate::protocol::values::{items, str_of};
use crate::{Image, Message, Protocol};

/// The types of call and result that every protocol has a form of.
const PLAIN: [&str; 6] =
    ["", "function", "function_call", "function_call_output", "tool_use", "tool_result"];

/// Prefixes of the types of the calls and results of the vendors' built-in tools. These items come
/// from the model, so a replay reproduces them and they need not be in the recording's key. An item
/// of any other type is the agent's own, and is part of the key.
const BUILT_IN: [&str; 19] = [
    "advisor_",
    "apply_patch_",
    "bash_code_execution_",
    "clock_",
    "code_execution_",
    "code_interpreter_",
    "computer_",
    "custom",
    "file_search_",
    "image_generation_",
    "local_shell_",
    "mcp_",
    "program",
    "server_tool_use",
    "shell_",
    "text_editor_code_execution_",
    "tool_search_",
    "web_fetch_",
    "web_search_",
];

/// The item in which the model asks to call a tool of a hosted MCP server.
const MCP_APPROVAL: &str = "mcp_approval_request";

/// The types of item whose `id` is just a serial number, and is left out of the recording's key. In
/// any other type, the `id` may refer to something, and is kept.
const NUMBERED: [&str; 7] = [
    "compaction",
    "configuration_update",
    "current_time_reminder",
    "mcp_approval_request",
    "mcp_approval_response",
    "message",
    "reasoning_deadline",
];

/// The longest text without a neutral form that a recording stores in full. A longer one is hashed.
const LONGEST_SPELT_OUT: usize = 64 << 10;

/// A longer text without a space is a file's data.
const LONGEST_WORD: usize = 500;

/// The fields of an item that do not reach the model, and differ between runs.
const BOOKKEEPING: [&str; 3] =
    ["cache_control", "id", "internal_chat_message_metadata_passthrough"];

/// Where the neutral conversation stands among the items of a request's history.
#[derive(Default, PartialEq)]
pub(super) struct Sources {
    /// One for each message that is not an image.
    pub(super) messages: Vec<MessageSpan>,
    pub(super) system: SystemTexts,
    /// The items that are no message of the conversation: system messages, lists of tools and the like.
    pub(super) between: Vec<Between>,
    /// The items within the model's turns that evalkit does not know.
    pub(super) unknown: Vec<usize>,
    /// The messages that are results of calls that go on running.
    pub(super) interim_results: Vec<usize>,
    /// The ids of the calls whose results do not [hold free text](holds_free_text).
    pub(super) fixed_results: HashSet<String>,
}

#[derive(PartialEq)]
pub(super) struct Between {
    pub(super) item: usize,
    /// How many messages come before it, not counting images.
    pub(super) after: usize,
}

#[derive(PartialEq)]
pub(super) struct MessageSpan {
    pub(super) items: Range<usize>,
    /// Which block of its item a result is, unless it is the whole item.
    pub(super) block: Option<usize>,
}

pub(super) struct History<'a> {
    pub(super) messages: Vec<Message>,
    pub(super) sources: Sources,
    protocol: Protocol,
    /// The name of each call that has had no result.
    unanswered: Unanswered<String>,
    /// The request's shell runs in the vendor's container.
    has_hosted_shell: bool,
    /// The ids of the calls that the vendor ran, whose results are part of the model's turn.
    hosted_calls: HashSet<String>,
    remainder: &'a mut Remainder,
    /// All that has no neutral form, with its place.
    other_items: Vec<Value>,
    /// A running hash of the same, which is all that the recordings of version 2 have.
    unread: Option<u64>,
}

/// Text, and the images that go with it.
#[derive(Default)]
struct Content {
    texts: Vec<String>,
    images: Vec<Image>,
}

/// The field of a message that holds its content.
pub(super) fn content_field(protocol: Protocol) -> &'static str {
    if protocol == Protocol::Gemini { "parts" } else { "content" }
}

/// Whether a result's content is free text. The result of a vendor's built-in tool has a fixed
/// structure.
pub(super) fn holds_free_text(result: &Value) -> bool {
    let kind = str_of(&result["type"]);
    PLAIN.contains(&kind) || kind == "custom_tool_call_output"
}

/// A list's items, or the one that stands in its place.
pub(super) fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

impl<'a> History<'a> {
    pub(super) fn read(
        protocol: Protocol,
        system: &Value,
        body: &Value,
        remainder: &'a mut Remainder,
    ) -> Result<Self, Refusal> {
        let is_hosted =
            |tool: &Value| str_of(&tool["environment"]["type"]).starts_with("container");
        let mut read = Self {
            messages: Vec::new(),
            sources: Sources::default(),
            protocol,
            unanswered: Unanswered::default(),
            has_hosted_shell: items(&body["tools"]).iter().any(is_hosted),
            hosted_calls: HashSet::new(),
            remainder,
            other_items: Vec::new(),
            unread: None,
        };
        read.add_system(system.get("parts").unwrap_or(system), None);
        let field = protocol.server().history;
        let history = &body[field];
        // A stored prompt needs no input.
        if history.is_null() && protocol != Protocol::OpenAiResponses {
            return Err(Refusal::Invalid(format!("the request has no `{field}`")));
        }
        for (at, item) in one_or_many(history).iter().enumerate() {
            let invalid = |why| Refusal::Invalid(format!("`{field}[{at}]` cannot be read: {why}"));
            read.add_item(at, item).map_err(invalid)?;
        }
        if let Some(hash) = read.unread {
            let (rest, items) = (&mut read.remainder.rest, std::mem::take(&mut read.other_items));
            rest.insert(WireRequest::OTHER_ITEMS.into(), items.into());
            rest.insert(WireRequest::OTHER_ITEMS_HASH.into(), format!("{hash:016x}").into());
        }
        Ok(read)
    }

    fn add_item(&mut self, at: usize, item: &Value) -> Result<(), Malformed> {
        if let Some(text) = item.as_str() {
            self.push(Message::user(text), at, None);
            return Ok(());
        }
        let (kind, content) = (str_of(&item["type"]), &item[content_field(self.protocol)]);
        let may_have_a_type = self.protocol != Protocol::OpenAiResponses && !content.is_null();
        if item["role"].is_string() && !matches!(kind, "" | "message") && !may_have_a_type {
            self.add_between(at);
            match kind {
                // Its tools are read with the others, and only its place is left to note.
                "additional_tools" => self.note(&kind.into()),
                _ => self.note_untranslatable(item, describe(kind)),
            }
            return Ok(());
        }
        let turn = read_any_message(item)?;
        if turn.speaker != Speaker::Tool && item["role"].is_string() {
            self.note_fields(item);
        }
        match (turn.speaker, &turn.parts[..]) {
            (Speaker::System, _) => {
                // The neutral prompt does not say where a later part of it stood.
                if !self.messages.is_empty() {
                    let so_far = self.sources.system.joined().unwrap_or_default();
                    self.note(&so_far.lines().count().into());
                }
                self.add_system(content, Some(at));
                self.add_between(at);
            }
            // The agent's own item, such as a change of settings, is no turn of the model's.
            (Speaker::Assistant, [Part::Unknown(_)])
                if item["role"].is_null() && !self.continues_a_turn(at) && kind != MCP_APPROVAL =>
            {
                self.add_between(at);
                self.note_untranslatable(item, describe(kind));
            }
            (Speaker::Assistant, parts) => self.add_turn(at, item, parts),
            (Speaker::Tool, parts @ [Part::Result(result), ..]) if self.is_the_vendor_s(result) => {
                self.add_turn(at, item, parts);
            }
            (Speaker::Tool, [Part::Result(result), ..]) if self.protocol != Protocol::Gemini => {
                self.add_result(result, at, None);
            }
            (Speaker::User | Speaker::Tool, _) => self.add_user(at, item, content),
        }
        Ok(())
    }

    /// Notes the fields beside a message's content that change what the model makes of it.
    fn note_fields(&mut self, message: &Value) {
        self.note(&message["name"]);
        if is_raised(&message["name"]) {
            self.remainder.dispensable.insert("a message's `name`".to_owned());
        }
        for (name, value) in message.as_object().into_iter().flatten() {
            // Any field that is `true`, such as `prefix`, is taken for a switch that changes the
            // answer.
            let noted = match name.as_str() {
                _ if *value == true => &name.as_str().into(),
                "clear_at" | "output_config" if !value.is_null() => value,
                _ => continue,
            };
            self.note_untranslatable(noted, format!("a message's `{name:.40}`"));
        }
    }

    fn add_between(&mut self, item: usize) {
        self.sources.between.push(Between { item, after: self.sources.messages.len() });
    }

    fn add_system(&mut self, blocks: &Value, item: Option<usize>) {
        let (mut content, after) = (Content::default(), self.sources.messages.len());
        for (position, block) in one_or_many(blocks).iter().enumerate() {
            self.add_block(&mut content, block);
            let texts = content.texts.drain(..).filter(|text| !text.is_empty());
            let parts = texts.map(|text| SystemText { text, item, block: position, after });
            self.sources.system.0.extend(parts);
        }
        if !content.images.is_empty() {
            self.note_untranslatable(blocks, "an image in the system prompt".to_owned());
        }
    }

    fn is_the_vendor_s(&self, result: &CallResult) -> bool {
        self.hosted_calls.contains(&result.id) || result.source["execution"] == "server"
    }

    /// Whether the item at `at` directly follows one of a model's turn.
    fn continues_a_turn(&self, at: usize) -> bool {
        // In these two protocols a turn is always one message. In the others it may be several
        // items, or the chunks of a stream that the client stored separately.
        let is_whole = matches!(self.protocol, Protocol::OpenAiChat | Protocol::Ollama);
        matches!(self.messages.last(), Some(Message::Assistant { .. }))
            && self.sources.messages.last().is_some_and(|source| source.items.end == at)
            && !is_whole
    }

    fn add_turn(&mut self, at: usize, item: &Value, parts: &[Part]) {
        if self.continues_a_turn(at) {
            self.sources.messages.last_mut().into_iter().for_each(|source| source.items.end += 1);
        } else {
            self.unanswered.end_turn();
            self.push(Message::assistant(""), at, None);
        }
        // A compaction stands for the conversation before it.
        if item["type"] == "compaction"
            || parts.iter().any(|part| matches!(part, Part::Unknown(_) | Part::Media(_)))
        {
            let mut blocks = one_or_many(&item[content_field(self.protocol)]).iter();
            let unread = blocks.find(|block| {
                matches!(read_content(block).as_deref(), Some([Part::Unknown(_) | Part::Media(_)]))
            });
            self.note_untranslatable(item, describe(kind_of(unread.unwrap_or(item))));
            if item["role"].is_null() {
                self.sources.unknown.push(at);
            }
        }
        let (mut said, mut calls) = (String::new(), Vec::new());
        for part in parts {
            match part {
                Part::Text(piece) => said.push_str(piece),
                Part::Call(call) => {
                    self.note_kind(call.source);
                    if call.is_vendors || self.has_hosted_shell && item["type"] == "shell_call" {
                        self.note_vendor_call(&call.name, &call.id);
                    } else {
                        let call = read_call(call);
                        self.unanswered.add(&call, call.name().to_owned());
                        calls.push(call);
                    }
                }
                Part::Result(result) => self.note_kind(result.source),
                _ => {}
            }
        }
        if let Some(Message::Assistant { text, tool_calls, .. }) = self.messages.last_mut() {
            text.push_str(&said);
            tool_calls.append(&mut calls);
        }
    }

    fn note_vendor_call(&mut self, name: &str, id: &str) {
        self.remainder.untranslatable.insert(format!("a call of the vendor's tool `{name:.40}`"));
        self.hosted_calls.extend((!id.is_empty()).then(|| id.to_owned()));
    }

    /// Accounts for the type of a call or a result, which its neutral form does not hold.
    fn note_kind(&mut self, source: &Value) {
        let kind = str_of(&source["type"]);
        if PLAIN.contains(&kind) || self.protocol == Protocol::Gemini {
            return;
        }
        if !BUILT_IN.iter().any(|start| kind.starts_with(start)) {
            self.note(source);
        }
        self.remainder.untranslatable.insert(describe(kind));
    }

    fn add_user(&mut self, at: usize, item: &Value, blocks: &Value) {
        let (mut content, blocks, mut results) = (Content::default(), one_or_many(blocks), 0);
        for (position, block) in blocks.iter().enumerate() {
            match read_content(block).as_deref() {
                Some([Part::Result(result)]) => {
                    self.add_result(result, at, Some(position));
                    results += 1;
                }
                _ => self.add_block(&mut content, block),
            }
        }
        if results == 0 || results < blocks.len() {
            self.push(Message::user(content.texts.join("\n")), at, None);
            self.add_images(content.images, item);
        }
    }

    fn add_result(&mut self, result: &CallResult, at: usize, block: Option<usize>) {
        let mut content = Content::default();
        let is_parts = |blocks: &[Value]| blocks.iter().all(|block| block["type"].is_string());
        self.note_kind(result.source);
        match result.content {
            // The definitions are read with the request's other tools.
            found if result.source["type"] == "tool_search_output" => {
                content.texts.extend(items(found).iter().map(|tool| loaded(&tool["name"])));
            }
            Value::String(text) => content.texts.push(text.clone()),
            blocks if self.protocol != Protocol::Gemini && is_parts(one_or_many(blocks)) => {
                one_or_many(blocks).iter().for_each(|block| self.add_block(&mut content, block));
            }
            data => content.texts.push(crate::long_integer::to_text(data)),
        }
        items(&result.source["parts"]).iter().for_each(|part| self.add_block(&mut content, part));
        let name =
            self.unanswered.answer(&result.id, &result.name).unwrap_or_else(|| result.name.clone());
        let is_error = result.is_error || result.source["status"] == "failed";
        if !holds_free_text(result.source) {
            self.sources.fixed_results.insert(result.id.clone());
        }
        if result.source["status"] == "running" {
            self.note_untranslatable(&"running".into(), "a result that is still `running`".into());
            self.sources.interim_results.push(self.messages.len());
        }
        let message = Message::Tool {
            call_id: result.id.clone(),
            name,
            content: content.texts.join("\n"),
            is_error,
        };
        self.push(message, at, block);
        self.add_images(content.images, result.source);
    }

    fn add_block(&mut self, content: &mut Content, block: &Value) {
        if let Some(image) = read_image(block) {
            let details = [&block["detail"], &block["image_url"]["detail"]];
            details
                .into_iter()
                .filter(|detail| *detail != "auto")
                .for_each(|detail| self.note(detail));
            return content.images.push(image);
        }
        match read_content(block).as_deref() {
            Some([Part::Text(text)]) => content.texts.push((*text).to_owned()),
            Some([Part::Media(kind)]) => self.note_untranslatable(block, describe(kind)),
            _ if block["type"] == "tool_reference" => {
                content.texts.push(loaded(&block["tool_name"]))
            }
            _ => self.note_untranslatable(block, describe(kind_of(block))),
        }
    }

    /// Ollama has its images beside the content, and does not say their type.
    fn add_images(&mut self, images: Vec<Image>, holder: &Value) {
        let starts = [("/9j/", "image/jpeg"), ("R0lG", "image/gif"), ("UklG", "image/webp")];
        let beside = items(&holder["images"]).iter().filter_map(Value::as_str).map(|data| {
            let known = starts.iter().find(|(start, _)| data.starts_with(start));
            Image::from_base64(known.map_or("image/png", |(_, media_type)| media_type), data)
        });
        self.messages.extend(images.into_iter().chain(beside).map(Message::image));
    }

    fn push(&mut self, message: Message, at: usize, block: Option<usize>) {
        self.messages.push(message);
        self.sources.messages.push(MessageSpan { items: at..at + 1, block });
    }

    /// Adds `value`, which has no neutral form, to the recording's key, so that two requests that
    /// differ only in it do not replay the same answer.
    fn note(&mut self, value: &Value) {
        if value.is_null() {
            return;
        }
        let is_numbered = NUMBERED.contains(&str_of(&value["type"]));
        let id = value.get("id").filter(|_| !is_numbered).cloned();
        let mut value = value.clone();
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|name, _| !BOOKKEEPING.contains(&name.as_str()));
        }
        value.sort_all_objects();
        let seed = self.unread.unwrap_or_default() ^ self.messages.len() as u64;
        self.unread = Some(xxh3_64_with_seed(value.to_string().as_bytes(), seed));

        if let Some(id) = id {
            value["id"] = id;
        }
        hash_the_data(&mut value);
        self.other_items.push(json!({"after_message": self.messages.len(), "item": value}));
    }

    fn note_untranslatable(&mut self, value: &Value, name: String) {
        self.note(value);
        self.remainder.untranslatable.insert(name);
    }
}

/// Puts a hash in place of each file in `value`, so that a recording stays small.
fn hash_the_data(value: &mut Value) {
    match value {
        Value::String(text) => {
            let longest = if text.contains(' ') { LONGEST_SPELT_OUT } else { LONGEST_WORD };
            if text.len() > longest {
                let hash = xxh3_64_with_seed(text.as_bytes(), 0);
                *text = format!("{}{hash:016x}", WireRequest::HASHED_DATA);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(hash_the_data),
        Value::Object(fields) => fields.values_mut().for_each(hash_the_data),
        _ => {}
    }
}

/// What a search for tools has found, in words.
fn loaded(name: &Value) -> String {
    format!("Loaded `{}`.", str_of(name))
}

fn describe(kind: &str) -> String {
    match kind {
        "" => "content of an unknown type".to_owned(),
        kind => format!("content of type `{kind:.40}`"),
    }
}
