//! An agent's request, and what of it has no neutral form.

use std::collections::BTreeSet;
use std::fmt;

use http::{HeaderMap, HeaderValue, Method};
use serde_json::{Value, json};

use super::fields::{Fields, in_camel_case};
use super::history::{History, Sources};
use super::other_tools::OtherTools;
use super::remainder::Remainder;
use super::route::{GEMINI_STREAM, MODEL, Purpose, Route};
use super::state::State;
use super::system::SystemTexts;
use super::tools::{Catalog, definition};
use super::{Refusal, Server};
use crate::conversation::{full_name, word};
use crate::protocol::values::{items, str_of};
use crate::{Protocol, Request, Settings, ToolChoice, ToolSpec, json, long_integer};

/// A parsed value takes many times the room of its text.
const MOST_VALUES: usize = 1_000_000;

/// The only headers that can change an answer.
const HEADERS: [&str; 5] = [
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "x-codex-beta-features",
    "x-openai-internal-codex-responses-lite",
];

/// The only query parameters that can change an answer. The others are dropped, as one may hold a
/// key.
const PAGING: [&str; 5] = ["limit", "after_id", "before_id", "pageSize", "pageToken"];

/// Suffixes of the names of fields that give a vendor the credentials of another server.
const SECRETS: [&str; 7] =
    ["authorization", "authorization_token", "headers", "api_key", "apikey", "secret", "password"];

/// A request as an agent sent it.
#[derive(PartialEq)]
pub struct WireRequest {
    pub(crate) protocol: Protocol,
    pub(super) route: Route,
    /// What of the query is passed on.
    pub(super) query: Option<String>,
    pub(crate) headers: HeaderMap,
    /// With its references expanded.
    pub(in crate::protocol) body: Value,
    /// The neutral request, before any edit.
    pub(in crate::protocol) read: Request,
    pub(super) sources: Sources,
    pub(super) streams: bool,
    /// Gemini streams a JSON list unless it is asked for events.
    pub(super) asks_for_events: bool,
    model: String,
    catalog: Catalog,
    other_tools: OtherTools,
    rest: Value,
    credentials: Vec<(String, Value)>,
    /// As in [`Remainder`].
    untranslatable: BTreeSet<String>,
    dispensable: BTreeSet<String>,
}

impl WireRequest {
    /// The field of [`Self::rest`] that lists the files, unknown items and other content with no
    /// neutral form.
    pub const OTHER_ITEMS: &str = "other_items";

    /// The field that holds a hash of that content, by which older recordings are matched.
    pub const OTHER_ITEMS_HASH: &str = "other_content";

    /// How a hash begins that stands for a file's data among those items.
    pub const HASHED_DATA: &str = "data#";

    /// The model that the agent named; may be empty.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// False for embeddings, token counts and lists of models.
    pub fn is_chat(&self) -> bool {
        self.route.purpose == Purpose::Chat
    }

    /// The tools that it offers beside the neutral request's.
    pub fn other_tools(&self) -> &OtherTools {
        &self.other_tools
    }

    /// Whether its `tool_choice` names the tools that the model may call, and `tool` is not among
    /// them. `request` is this one with its edits.
    pub fn rules_out(&self, request: &Request, tool: &str) -> bool {
        let choice = &self.body["tool_choice"];
        let is_own = request.settings.tool_choice == self.read.settings.tool_choice;
        if choice["type"] != "allowed_tools" || !is_own {
            return false;
        }
        let mut allowed = items(&choice.get("allowed_tools").unwrap_or(choice)["tools"]).iter();
        !allowed.any(|entry| {
            // An entry may name the tool with or without its namespace, or the whole namespace.
            let name = str_of(&definition(entry)["name"]);
            name == tool || tool.split('.').any(|part| part == name)
        })
    }

    /// Whether the request's message at this place is a result of a call that goes on running.
    pub fn is_interim_result(&self, message: usize) -> bool {
        self.sources.interim_results.contains(&message)
    }

    /// Whether the result of this call has a fixed form, so that an edit of its text is not sent.
    pub fn has_fixed_result(&self, call_id: &str) -> bool {
        self.sources.fixed_results.contains(call_id)
    }

    /// All that can change the answer and is not in the neutral request, with its keys sorted.
    pub fn rest(&self) -> &Value {
        &self.rest
    }

    /// The fields that are left out of [`Self::rest`] because they hold another server's keys.
    pub fn credentials(&self) -> &[(String, Value)] {
        &self.credentials
    }

    pub(super) fn read(
        mut route: Route,
        head: &http::request::Parts,
        body: &[u8],
        state: &State,
    ) -> Result<Self, Refusal> {
        let protocol = route.protocol;
        let mut body = if route.method == Method::GET { Value::Null } else { parse(body)? };
        match protocol {
            Protocol::OpenAiResponses | Protocol::Gemini => state.expand(&mut route, &mut body)?,
            Protocol::Anthropic if !body["thread"].is_null() => return Err(Refusal::Thread),
            _ => {}
        }
        let model = route.model.clone().unwrap_or_else(|| word(&body, &["model", "name"]));
        let pairs = || head.uri.query().unwrap_or_default().split('&');
        let pages =
            pairs().filter(|pair| PAGING.contains(&pair.split('=').next().unwrap_or_default()));
        let query = Some(Vec::from_iter(pages).join("&")).filter(|query| !query.is_empty());
        let mut remainder = Remainder::default();
        let is_a_conversation = matches!(route.purpose, Purpose::Chat | Purpose::Compaction);
        let (read, sources, catalog) = if is_a_conversation {
            remainder.rest.extend(route.distinction());
            read_chat(protocol, &body, &mut remainder)?
        } else {
            let path = route.path.replace(MODEL, &model);
            let query = query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
            remainder
                .rest
                .insert("route".into(), format!("{} /{path}{query}", route.method).into());
            if let Some(fields) = body.as_object() {
                let mut fields = Fields::new(fields.clone());
                protocol.server().incidental.iter().for_each(|path| fields.remove(path));
                remainder.rest.insert("body".into(), fields.0.into());
            }
            Default::default()
        };
        let Remainder { mut rest, untranslatable, dispensable } = remainder;
        let mut credentials = Vec::new();
        rest.values_mut().for_each(|value| take_credentials(value, &mut credentials));
        let headers = headers(&head.headers);
        let texts = headers.iter().map(|(name, value)| (name.as_str(), value.to_str().ok()));
        if !headers.is_empty() {
            rest.insert("headers".into(), texts.collect());
        }
        rest.insert("protocol".into(), protocol.as_str().into());
        let mut rest =
            Value::from_iter(rest.into_iter().map(|(name, value)| (name, json::storable(value))));
        rest.sort_all_objects();
        let streams = match protocol {
            Protocol::Gemini => route.path == GEMINI_STREAM,
            _ => body["stream"].as_bool().unwrap_or(protocol == Protocol::Ollama),
        };
        let asks_for_events = pairs().any(|pair| pair == "alt=sse");
        let other_tools = OtherTools::read(&body, &catalog.vendors, &read);
        Ok(Self {
            catalog,
            other_tools,
            protocol,
            route,
            query,
            headers,
            body,
            read,
            sources,
            streams,
            asks_for_events,
            model,
            rest,
            credentials,
            untranslatable,
            dispensable,
        })
    }

    /// What would be lost of `request`, which is this one with its edits, in another protocol.
    pub(in crate::protocol) fn lost_in(
        &self,
        protocol: Protocol,
        request: &Request,
    ) -> Vec<String> {
        let lacks_stop =
            !request.settings.stop.is_empty() && protocol.server().paths.stop.is_empty();
        let stop = self.protocol.server().paths.stop.first().filter(|_| lacks_stop);
        let lost = stop.map(|path| format!("`{path}`"));
        let system = self.later_system_message().filter(|_| protocol == Protocol::Gemini);
        self.untranslatable.iter().cloned().chain(lost).chain(system).collect()
    }

    /// What the agent asked for that a [`Request`] does not hold.
    pub fn untranslatable(&self) -> Vec<String> {
        self.untranslatable.iter().cloned().chain(self.later_system_message()).collect()
    }

    fn later_system_message(&self) -> Option<String> {
        let has_one = self.sources.system.has_later_ones();
        has_one.then(|| "a system message after the conversation's start".to_owned())
    }

    /// What a translation leaves out, and the user should know of.
    pub(in crate::protocol) fn dispensable(&self) -> &BTreeSet<String> {
        &self.dispensable
    }

    pub(crate) fn system_texts(&self) -> &SystemTexts {
        &self.sources.system
    }

    /// `tool` with all that another protocol must be told of it.
    pub(in crate::protocol) fn self_contained(&self, tool: &ToolSpec) -> ToolSpec {
        self.catalog.self_contained(tool)
    }

    /// Whether it asks that the reply be held to its schema. Only OpenAI's protocols can ask for less.
    pub(in crate::protocol) fn has_strict_schema(&self) -> bool {
        let formats = [&self.body["response_format"]["json_schema"], &self.body["text"]["format"]];
        formats.iter().any(|format| format["strict"] == true)
            || self.protocol == Protocol::Anthropic && self.read.settings.response_schema.is_some()
    }

    /// Takes the namespace out of the name of a call that is being written, into a field of its own.
    pub(in crate::protocol) fn split_name(&self, call: &mut Value) {
        let full = str_of(&call["name"]).to_owned();
        if let Some((namespace, name)) = self.catalog.split_name(&full) {
            (call["namespace"], call["name"]) = (namespace.into(), name.into());
            return;
        }
        // The request does not list the tool, and the server's own form of the call has the field.
        let namespace = word(call, &["namespace", "toolset_name"]);
        if let Some(name) = full.strip_prefix(&format!("{namespace}.")) {
            call["name"] = name.into();
        }
    }
}

impl fmt::Debug for WireRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WireRequest")
            .field("model", &self.model)
            .field("rest", &self.rest)
            .finish_non_exhaustive()
    }
}

pub(super) fn parse(body: &[u8]) -> Result<Value, Refusal> {
    let invalid = |why: &dyn fmt::Display| {
        Refusal::Invalid(format!("the request's body is not a JSON object: {why}"))
    };
    let text = str::from_utf8(body).map_err(|error| invalid(&error))?;
    if json::has_more_values(text, MOST_VALUES) {
        return Err(Refusal::TooLarge(MOST_VALUES, "JSON values"));
    }
    let text = json::without_lone_surrogates(text);
    let fields = serde_json::from_str(&long_integer::wrap_foreign(&text));
    let mut body = fields.map(Value::Object).map_err(|error| invalid(&error))?;
    long_integer::round_bounds(&mut body);
    Ok(body)
}

fn take_credentials(value: &mut Value, taken: &mut Vec<(String, Value)>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| take_credentials(item, taken)),
        Value::Object(fields) => fields.retain(|name, field| {
            let is_credential = SECRETS.iter().any(|end| name.to_lowercase().ends_with(end));
            if is_credential {
                taken.push((name.clone(), field.take()));
            } else if name != "properties" {
                // A schema may describe a password, and holds none.
                take_credentials(field, taken);
            }
            !is_credential
        }),
        _ => {}
    }
}

fn headers(all: &HeaderMap) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for name in HEADERS {
        let values: Vec<_> =
            all.get_all(name).iter().filter_map(|value| value.to_str().ok()).collect();
        if let Ok(joined) = HeaderValue::try_from(values.join(","))
            && !joined.is_empty()
        {
            headers.insert(name, joined);
        }
    }
    headers
}

fn read_chat(
    protocol: Protocol,
    body: &Value,
    remainder: &mut Remainder,
) -> Result<(Request, Sources, Catalog), Refusal> {
    let server = protocol.server();
    let is_read_elsewhere =
        |name: &str| [server.history, "tools", "model", "stream"].contains(&name);
    let others =
        body.as_object().into_iter().flatten().filter(|(name, _)| !is_read_elsewhere(name));
    let others = others.map(|(name, value)| (name.clone(), value.clone())).collect();
    let mut fields =
        Fields::new(if protocol == Protocol::Gemini { in_camel_case(others) } else { others });

    let system = server.system.and_then(|name| fields.0.shift_remove(name)).unwrap_or_default();
    let History { messages, sources, .. } = History::read(protocol, &system, body, remainder)?;
    let catalog = Catalog::read(protocol, body)?;
    catalog.add_to(remainder);
    let (tools, mut settings) = (catalog.specs(), read_settings(server, &mut fields));
    if let Some(ToolChoice::Tool(name)) = &mut settings.tool_choice
        && let Some(full) = full_name(name, tools.iter().map(ToolSpec::name))
    {
        *name = full.to_owned();
    }
    // Calls that evalkit does not see could be neither scored nor withheld.
    let has_tools = !items(&body["tools"]).is_empty();
    let several = ["n", "generationConfig.candidateCount"].into_iter().filter(|_| has_tools);
    if let Some(name) = several.chain(["functions"]).find(|name| !fields.get(name).is_null()) {
        return Err(Refusal::Invalid(format!(
            "the proxy follows the calls of one answer, made with `tools`; leave out `{name}`"
        )));
    }
    server.incidental.iter().for_each(|path| fields.remove(path));
    if !fields.0.is_empty() {
        remainder.rest.insert("fields".into(), fields.0.clone().into());
    }
    server.hints.iter().for_each(|path| fields.remove(path));
    remainder.untranslatable.extend(names_set(server, &fields));
    let system = sources.system.joined();
    Ok((Request { system, messages, tools, settings, ..Request::default() }, sources, catalog))
}

fn read_settings(server: &Server, fields: &mut Fields) -> Settings {
    let paths = &server.paths;
    let stop = fields.take_first(paths.stop);
    let mut settings = Settings {
        temperature: fields.take_first(paths.temperature),
        top_p: fields.take_first(paths.top_p),
        max_tokens: fields.take_first(paths.max_tokens),
        seed: fields.take_first(paths.seed),
        stop: stop.unwrap_or_else(|| Vec::from_iter(fields.take_first(paths.stop))),
        ..Settings::default()
    };
    (server.read_settings)(fields, &mut settings);
    settings
}

/// The fields that ask for something. Many clients spell out a default, such as a penalty of 0.
fn names_set(server: &Server, fields: &Fields) -> Vec<String> {
    let is_set = |value: &Value| {
        value.as_f64() != Some(0.0) && ![json!(false), json!(""), json!([])].contains(value)
    };
    let is_group = |name: &str| {
        server.hints.iter().any(|hint| hint.split_once('.').is_some_and(|parts| parts.0 == name))
    };
    let mut names = Vec::new();
    for (name, value) in &fields.0 {
        match value {
            Value::Object(group) if is_group(name) => {
                let set = group.iter().filter(|(_, value)| is_set(value));
                names.extend(set.map(|(inner, _)| format!("`{name}.{inner}`")));
            }
            _ if is_set(value) => names.push(format!("`{name}`")),
            _ => {}
        }
    }
    names
}
