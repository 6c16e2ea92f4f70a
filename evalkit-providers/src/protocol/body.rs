//! A request's body, being written.

use std::iter;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Exchange;
use crate::{EndpointError, MaxTokensField, Protocol, ToolChoice, ToolSpec, long_integer};

/// How one server's requests differ from its protocol's plain form.
#[derive(Clone, Default)]
pub(crate) struct Dialect {
    pub(crate) extra_body: Map<String, Value>,
    pub(crate) max_tokens_field: MaxTokensField,
    pub(crate) prompt_caching: bool,
    /// The user has chosen the version of Anthropic's API, in place of ours.
    pub(crate) has_own_version: bool,
}

impl Dialect {
    /// Refuses extra fields that would make the server answer another question than was recorded.
    pub(crate) fn check(&self) -> Result<(), EndpointError> {
        let own = ["model", "messages", "input", "contents", "tools", "stream"];
        match own.into_iter().find(|field| self.extra_body.contains_key(*field)) {
            Some(field) => Err(EndpointError(format!(
                "`{field}` is evalkit's to send, not an extra body field"
            ))),
            None => Ok(()),
        }
    }
}

/// [`text_as_sent`] for a part that is kept, and copied into many bodies. serde_json parses it once
/// more, so a body that is sent once is not made of these.
pub(crate) fn as_sent(value: &impl Serialize) -> Box<RawValue> {
    RawValue::from_string(text_as_sent(value)).expect("the text is JSON")
}

/// The JSON of `value`, with each long integer as the plain number that a server expects.
fn text_as_sent(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("every key of a body is a string");
    long_integer::spell_out_json(json)
}

/// The tools are most of a request, so they go straight to text and are never a `Value`.
#[derive(Default, Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    pub(super) fields: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) tools: Vec<ToolEntry<'a>>,
}

/// An entry in a body's list of tools.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum ToolEntry<'a> {
    /// The form of Anthropic, and of OpenAI's Responses.
    Plain(Declaration<'a>),
    /// The form of Chat Completions and of Ollama.
    Function(Function<'a>),
    /// Gemini has all the tools in one entry.
    #[serde(rename_all = "camelCase")]
    Group { function_declarations: Vec<Declaration<'a>> },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct Function<'a> {
    pub(super) function: Declaration<'a>,
}

impl From<Map<String, Value>> for Body<'_> {
    fn from(fields: Map<String, Value>) -> Self {
        Self { fields, tools: Vec::new() }
    }
}

impl Body<'_> {
    /// Sets a field, unless `value` is `None`. A dotted path makes the objects on its way.
    pub(super) fn set(&mut self, path: &str, value: impl Into<Value>) {
        let value = value.into();
        if value.is_null() {
            return;
        }
        if !path.contains('.') && !self.fields.contains_key(path) {
            return drop(self.fields.insert(path.to_owned(), value));
        }
        let nested = path.rsplit('.').fold(value, |inner, name| Value::from_iter([(name, inner)]));
        if let Value::Object(nested) = nested {
            merge(&mut self.fields, nested);
        }
    }

    /// The list of tools; null if there are none.
    pub(super) fn tools_as_json(&self) -> Value {
        let text = (!self.tools.is_empty()).then(|| text_as_sent(&self.tools));
        text.and_then(|text| long_integer::parse(&text).ok()).unwrap_or_default()
    }

    /// The body's JSON, with the fields of `extra` merged into its own.
    pub(super) fn finish(mut self, extra: &Map<String, Value>) -> Vec<u8> {
        merge(&mut self.fields, extra.clone());
        text_as_sent(&self).into_bytes()
    }

    /// [`Self::finish`], with the `earlier` items put before the body's own conversation.
    /// It is `None` if the body has no conversation for them to precede.
    pub(super) fn finish_after(
        mut self,
        earlier: &[Box<RawValue>],
        extra: &Map<String, Value>,
    ) -> Option<Vec<u8>> {
        let take = |name| self.fields.shift_remove_entry(name);
        let (name, latest) = ["messages", "input", "contents"].into_iter().find_map(take)?;
        let latest = latest.as_array().filter(|items| !items.is_empty())?;
        let latest = Vec::from_iter(latest.iter().map(as_sent));
        let conversation = Field::List(earlier.iter().chain(&latest).map(AsRef::as_ref).collect());

        merge(&mut self.fields, extra.clone());
        let tools = (!self.tools.is_empty()).then(|| ("tools".to_owned(), as_sent(&self.tools)));
        let others = self.fields.into_iter().map(|(name, value)| (name, as_sent(&value)));
        let others = others.chain(tools).map(|(name, value)| (name, Field::Whole(value)));
        Some(object_of(iter::once((name, conversation)).chain(others)))
    }
}

/// The name of a field, and its value.
type Entry<'a> = (String, Field<'a>);

/// A field's value as it is sent.
#[derive(Serialize)]
#[serde(untagged)]
enum Field<'a> {
    Whole(Box<RawValue>),
    /// Joining these into one `RawValue` would parse a long conversation again in each turn.
    List(Vec<&'a RawValue>),
}

impl Field<'_> {
    fn length(&self) -> usize {
        match self {
            Self::Whole(value) => value.get().len(),
            Self::List(items) => items.iter().map(|item| item.get().len() + 1).sum::<usize>() + 1,
        }
    }
}

fn object_of<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Vec<u8> {
    let entries = Vec::from_iter(entries);
    // Each entry also takes two quotes, a colon and a comma. A body that grew would be copied often.
    let length = |(name, value): &Entry| name.len() + value.length() + 4;
    let capacity = entries.iter().map(length).sum::<usize>() + 1;
    let mut json = serde_json::Serializer::new(Vec::with_capacity(capacity));
    json.collect_map(entries).expect("every key of a body is a string");
    json.into_inner()
}

fn merge(fields: &mut Map<String, Value>, extra: Map<String, Value>) {
    for (name, value) in extra {
        match (fields.get_mut(&name), value) {
            (Some(Value::Object(own)), Value::Object(extra)) => merge(own, extra),
            (_, value) => drop(fields.insert(name, value)),
        }
    }
}

/// A tool on offer. The protocols differ in what they call its schema, and in what they wrap it in.
pub(super) struct Declaration<'a> {
    name: &'a str,
    description: Option<&'a RawValue>,
    schema_field: &'static str,
    schema: &'a RawValue,
    pub(super) more: Vec<(&'static str, Value)>,
}

impl Serialize for Declaration<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", self.name)?;
        if let Some(description) = self.description {
            map.serialize_entry("description", description)?;
        }
        map.serialize_entry(self.schema_field, self.schema)?;
        self.more.iter().try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.end()
    }
}

impl Exchange<'_> {
    pub(super) fn declarations(&self, schema_field: &'static str) -> Vec<Declaration<'_>> {
        let declarations = self.request.tools.iter().map(|tool| Declaration {
            name: self.names.offered(tool.name()),
            description: tool.wire_description(),
            schema_field,
            schema: tool.wire_schema(),
            more: Vec::from_iter(self.strictness(tool).map(|strict| ("strict", strict.into()))),
        });
        declarations.collect()
    }

    /// The field `strict` of a tool, where it is sent.
    fn strictness(&self, tool: &ToolSpec) -> Option<bool> {
        match self.protocol {
            // Left to itself the server makes the schema strict, and the model fills every optional
            // argument.
            Protocol::OpenAiResponses => Some(tool.is_strict()),
            Protocol::OpenAiChat | Protocol::Anthropic => tool.is_strict().then_some(true),
            Protocol::Ollama | Protocol::Gemini => None,
        }
    }

    /// Whether an agent asked that the reply be held to its schema.
    pub(super) fn has_strict_schema(&self) -> bool {
        self.request.wire.as_ref().is_some_and(|wire| wire.has_strict_schema())
    }

    /// Servers refuse a choice among no tools.
    pub(super) fn tool_choice(&self) -> Option<&ToolChoice> {
        self.request.settings.tool_choice.as_ref().filter(|_| !self.request.tools.is_empty())
    }

    pub(super) fn parallel_tool_calls(&self) -> Option<bool> {
        self.request.settings.parallel_tool_calls.filter(|_| !self.request.tools.is_empty())
    }

    pub(super) fn stop_texts(&self) -> Option<Vec<String>> {
        Some(self.request.settings.stop.clone()).filter(|texts| !texts.is_empty())
    }

    /// The same for requests that begin alike, so that OpenAI routes them to one cache.
    pub(super) fn cache_key(&self) -> Option<String> {
        self.dialect.prompt_caching.then(|| {
            let system = self.system.as_deref().unwrap_or_default();
            let seed = self
                .request
                .tools
                .iter()
                .fold(0, |sum: u64, tool| sum.rotate_left(1) ^ tool.fingerprint());
            format!("{:016x}", xxhash_rust::xxh3::xxh3_64_with_seed(system.as_bytes(), seed))
        })
    }
}
