//! What a model's turn holds beside its text and the calls that the client is to run: the calls that
//! the vendor ran itself, their results, and whatever evalkit cannot interpret.
//!
//! It is read from the turn as the server sent it, which every recording keeps.

use serde_json::{Map, Value, json};

use super::forms::read_content;
use super::values::{items, str_of};
use crate::conversation::{CallPart, CallResult, Part, first, word};
use crate::{Arguments, Protocol, Response, ToolCall, ToolSpec};

/// Types of item that are neither text nor a call, and that no form of message reads.
const HARMLESS: [&str; 5] =
    ["fallback", "reference", "text", "current_time_reminder", "reasoning_deadline"];

/// Types of item that define tools, and so look as if they held calls.
pub(super) const DEFINITIONS: [&str; 3] =
    ["additional_tools", "configuration_update", "mcp_tool_listing"];

/// The fields of a message or of Gemini's part that the protocols' decoders, or this module, read.
const READ_FIELDS: [&str; 7] = [
    "content",
    "tool_calls",
    "function_call",
    "executed_tools",
    "functionCall",
    "functionResponse",
    "executableCode",
];

/// Where a vendor's own tool has its input, when it has neither arguments nor an action.
const INPUTS: [&str; 3] = ["queries", "code", "revised_prompt"];

/// Something in a turn that [`Response::tool_calls`] does not list.
pub enum Unlisted<'a> {
    /// With the MCP server that the vendor called, if it called one.
    Call(ToolCall, Option<&'a str>),
    /// What such a call gave.
    Result(CallResult<'a>),
    /// Something that may be a call, in words.
    Unknown(String),
}

impl Response {
    /// All that the turn holds beside its text, its reasoning and [`Self::tool_calls`], in order.
    #[doc(hidden)]
    pub fn unlisted(&self) -> Vec<Unlisted<'_>> {
        let mut reader = Reader { response: self, found: Vec::new() };
        let native = |protocol| self.native.as_ref().and_then(|native| native.of(protocol));
        if let Some(message) = native(Protocol::OpenAiChat).or(native(Protocol::Ollama)) {
            reader.read_message(message);
        }
        if let Some(blocks) = native(Protocol::OpenAiResponses).or(native(Protocol::Anthropic)) {
            items(blocks).iter().for_each(|block| reader.read_block(block));
        }
        if let Some(body) = self.envelope.as_ref().and_then(|body| body.of(Protocol::Gemini)) {
            reader.read_grounding(&body["candidates"][0]);
        }
        if let Some(content) = native(Protocol::Gemini) {
            items(&content["parts"]).iter().for_each(|part| reader.read_gemini_part(part));
        }
        reader.found
    }

    /// The tools that the vendor found on a hosted MCP server.
    #[doc(hidden)]
    pub fn remote_tools(&self) -> Vec<ToolSpec> {
        let blocks = self.native.iter().flat_map(|native| items(&native.turn));
        let lists = blocks.filter(|block| {
            matches!(str_of(&block["type"]), "mcp_list_tools" | "mcp_tool_listing")
        });
        let any_arguments = || json!({"type": "object", "additionalProperties": true});
        let spec = |tool: &Value| ToolSpec::new(str_of(&tool["name"]), "", any_arguments());
        lists.flat_map(|list| items(&list["tools"])).map(spec).collect()
    }
}

/// Whether Gemini reports, outside the turn, that it searched or fetched a page.
pub(super) fn is_grounded(body: &Value) -> bool {
    let candidate = &body["candidates"][0];
    first(candidate, &["groundingMetadata", "urlContextMetadata"]).is_some()
}

struct Reader<'a> {
    response: &'a Response,
    found: Vec<Unlisted<'a>>,
}

impl<'a> Reader<'a> {
    fn read_message(&mut self, message: &'a Value) {
        items(&message["content"]).iter().for_each(|block| self.read_block(block));
        // Groq lists the tools that it ran itself, and names its own by their type.
        for executed in items(&message["executed_tools"]) {
            let name = word(executed, &["name", "type"]);
            self.add_finished(ToolCall::new(name, executed["arguments"].clone()), executed, false);
        }
        // A search leaves only its citations in this protocol.
        let is_cited = items(&message["annotations"])
            .iter()
            .any(|annotation| annotation["type"] == "url_citation");
        if is_cited && self.found.is_empty() {
            self.add_finished(ToolCall::new("web_search", Arguments::Unknown), &Value::Null, false);
        }
        self.read_other_fields(message);
    }

    fn read_block(&mut self, block: &'a Value) {
        match str_of(&block["type"]) {
            "message" => {
                items(&block["content"]).iter().for_each(|part| self.read_block(part));
                self.read_other_fields(block);
            }
            // The model has chosen the call, whether or not the agent goes on to approve it.
            "mcp_approval_request" => self.add_call(&CallPart::read(block), block),
            kind if DEFINITIONS.contains(&kind) => {}
            kind if HARMLESS.contains(&kind) => self.read_other_fields(block),
            _ => self.read_parts(block),
        }
    }

    fn read_gemini_part(&mut self, part: &'a Value) {
        if let Some(call) = first(part, &["toolCall"]) {
            let name = gemini_tool(str_of(&call["toolType"]));
            let read = ToolCall::new(name, call["args"].clone()).with_id(word(call, &["id"]));
            self.found.push(Unlisted::Call(read, None));
        } else if let Some(result) = first(part, &["toolResponse"]) {
            self.found.push(Unlisted::Result(CallResult::read(result, &["id"], &["response"])));
        } else if part.as_object().is_some_and(|fields| fields.values().any(is_container)) {
            self.read_parts(part);
            self.read_other_fields(part);
        }
    }

    /// Gemini's search and its fetching of pages leave no part, unless the request asks for one.
    fn read_grounding(&mut self, candidate: &'a Value) {
        let queries = &candidate["groundingMetadata"]["webSearchQueries"];
        let pages = items(&candidate["urlContextMetadata"]["urlMetadata"]);
        let urls = Value::from_iter(pages.iter().map(|page| page["retrievedUrl"].clone()));
        let turn = self.response.native.as_ref().map(|native| &native.turn["parts"]);
        if turn.is_some_and(|parts| items(parts).iter().any(|part| part["toolCall"].is_object())) {
            return;
        }
        if !items(queries).is_empty() {
            let search = ToolCall::new("google_search", json!({"queries": queries}));
            self.add_finished(search, &Value::Null, false);
        }
        if !pages.is_empty() {
            let is_fetched = |page: &Value| {
                page["urlRetrievalStatus"].as_str().is_none_or(|status| status.ends_with("SUCCESS"))
            };
            let fetch = ToolCall::new("url_context", json!({"urls": urls}));
            self.add_finished(fetch, &Value::Null, !pages.iter().all(is_fetched));
        }
        let chunks = items(&candidate["groundingMetadata"]["groundingChunks"]);
        for (source, tool) in [("retrievedContext", "file_search"), ("maps", "google_maps")] {
            if chunks.iter().any(|chunk| chunk.get(source).is_some()) {
                self.add_finished(ToolCall::new(tool, Arguments::Unknown), &Value::Null, false);
            }
        }
    }

    fn read_parts(&mut self, block: &'a Value) {
        for part in read_content(block).unwrap_or_default() {
            match part {
                Part::Call(call) if call.is_vendors || !self.is_listed(&call) => {
                    self.add_call(&call, block);
                }
                Part::Result(result) => {
                    let id = approved_id(block).unwrap_or(result.id);
                    self.found.push(Unlisted::Result(CallResult { id, ..result }));
                }
                Part::Unknown(kind) => self.found.push(Unlisted::Unknown(match kind {
                    Some(kind) => format!("an item of type `{kind:.60}`"),
                    None => "an item without a type".to_owned(),
                })),
                Part::Call(_) | Part::Text(_) | Part::Internal | Part::Media(_) => {}
            }
        }
    }

    /// Servers add many fields of their own, such as citations, so only one that looks as if it
    /// holds a call makes the calls unknown.
    fn read_other_fields(&mut self, holder: &Value) {
        let fields = holder.as_object().into_iter().flatten();
        let mut others = fields.filter(|(name, _)| !READ_FIELDS.contains(&name.as_str()));
        if let Some((name, _)) = others.find(|(name, value)| may_hold_a_call(name, value)) {
            self.found.push(Unlisted::Unknown(format!("the field `{name:.60}`")));
        }
    }

    /// Gemini gives no ids, and a call in the wrong place is listed without a name.
    fn is_listed(&self, call: &CallPart) -> bool {
        let mut listed = self.response.tool_calls.iter();
        listed.any(|other| call.id.is_empty() || other.id() == call.id || other.name().is_empty())
    }

    fn add_call(&mut self, call: &CallPart<'a>, block: &Value) {
        let inputs = INPUTS.iter().filter(|key| !block[key].is_null());
        let inputs = Map::from_iter(inputs.map(|key| ((*key).to_owned(), block[key].clone())));
        let in_place_of_arguments = match call.action {
            Some(action) => action.clone().into(),
            None if inputs.is_empty() => Arguments::Unknown,
            None => Arguments::Parsed(inputs),
        };
        let id = approved_id(block).unwrap_or_else(|| call.id.clone());
        let read = call.to_call(in_place_of_arguments);
        // Anthropic's one tool runs commands and edits files under two names of its own.
        let is_code = call.server.is_none() && call.name.ends_with("_code_execution");
        let name = if is_code { "code_execution" } else { read.name() };
        let read = ToolCall::new(name, read.raw_arguments().clone()).with_id(id);
        self.found.push(Unlisted::Call(read, call.server));
    }

    fn add_finished(&mut self, call: ToolCall, outcome: &'a Value, is_error: bool) {
        let name = call.name().to_owned();
        self.found.push(Unlisted::Call(call, None));
        let result = CallResult { name, is_error, ..CallResult::read(outcome, &[], &["output"]) };
        self.found.push(Unlisted::Result(result));
    }
}

/// An MCP call that had to be approved goes by the id of that request, so that it counts once.
fn approved_id(block: &Value) -> Option<String> {
    block["approval_request_id"].as_str().map(str::to_owned)
}

/// `GOOGLE_SEARCH_WEB` is a call of the tool that a request offers as `googleSearch`.
fn gemini_tool(kind: &str) -> String {
    if kind.starts_with("GOOGLE_SEARCH") { "google_search".to_owned() } else { kind.to_lowercase() }
}

fn is_container(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => false,
    }
}

fn may_hold_a_call(name: &str, value: &Value) -> bool {
    let is_named_so = || {
        let name = name.to_lowercase();
        ["tool", "call", "action", "invocation"].iter().any(|sign| name.contains(sign))
    };
    match value {
        _ if !is_container(value) => false,
        _ if is_named_so() => true,
        Value::Array(items) => items.iter().any(|item| may_hold_a_call("", item)),
        _ => {
            let has_name = first(value, &["name", "tool", "tool_name", "toolName"]).is_some();
            let has_input = first(value, &["arguments", "args", "input", "parameters"]).is_some();
            let mut fields = value.as_object().into_iter().flatten();
            has_name && has_input || fields.any(|(name, inner)| may_hold_a_call(name, inner))
        }
    }
}
