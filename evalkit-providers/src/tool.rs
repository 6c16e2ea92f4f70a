//! What a model is told about a tool.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// A tool's name, description and JSON Schema. Clones share their data.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ToolSpec(Arc<Definition>);

#[derive(Debug, Serialize, Deserialize)]
struct Definition {
    name: String,
    #[serde(default)]
    description: String,
    #[serde(serialize_with = "write_schema")]
    parameters: Value,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    strict: bool,
    #[serde(skip)]
    fingerprint: OnceLock<u64>,
    #[serde(skip)]
    id: OnceLock<Arc<str>>,
    #[serde(skip)]
    wire_schema: OnceLock<Box<RawValue>>,
    #[serde(skip)]
    wire_description: OnceLock<Box<RawValue>>,
    #[serde(skip)]
    json: OnceLock<String>,
}

fn write_schema<S: Serializer>(schema: &Value, writer: S) -> Result<S::Ok, S::Error> {
    crate::json::storable_schema(schema).serialize(writer)
}

impl ToolSpec {
    /// Describes a tool whose arguments fit the JSON Schema `parameters`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self::define(name.into(), description.into(), parameters, false)
    }

    fn define(name: String, description: String, parameters: Value, strict: bool) -> Self {
        Self(Arc::new(Definition {
            name,
            description,
            parameters,
            strict,
            fingerprint: OnceLock::new(),
            id: OnceLock::new(),
            wire_schema: OnceLock::new(),
            wire_description: OnceLock::new(),
            json: OnceLock::new(),
        }))
    }

    /// The same tool, whose calls the server is asked to hold to the schema.
    #[must_use]
    pub fn strict(&self) -> Self {
        Self::define(self.name().into(), self.description().into(), self.parameters().clone(), true)
    }

    /// The same tool with another description.
    #[must_use]
    pub fn described(&self, description: impl Into<String>) -> Self {
        let parameters = self.parameters().clone();
        Self::define(self.name().into(), description.into(), parameters, self.is_strict())
    }

    /// Whether the server is asked to hold its calls to the schema.
    pub fn is_strict(&self) -> bool {
        self.0.strict
    }

    /// The name that the model calls it by.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What the model is told that it does.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// The JSON Schema of its arguments.
    pub fn parameters(&self) -> &Value {
        &self.0.parameters
    }

    /// The schema as it is sent, written once. Servers refuse one that does not say `object`.
    pub(crate) fn wire_schema(&self) -> &RawValue {
        self.0.wire_schema.get_or_init(|| {
            let mut schema = self.parameters().as_object().cloned().unwrap_or_default();
            schema.entry("type").or_insert_with(|| "object".into());
            crate::protocol::as_sent(&schema)
        })
    }

    /// The description as JSON, which is escaped once for all requests; `None` if it is empty.
    pub(crate) fn wire_description(&self) -> Option<&RawValue> {
        let text = Some(self.description()).filter(|text| !text.is_empty())?;
        Some(self.0.wire_description.get_or_init(|| crate::protocol::as_sent(&text)))
    }

    /// The whole definition as JSON, which is written once for all requests.
    #[doc(hidden)]
    pub fn json(&self) -> &str {
        self.0.json.get_or_init(|| serde_json::to_string(self).expect("every key is a string"))
    }

    /// What a recorded request calls this definition, which is written once for all requests.
    #[doc(hidden)]
    pub fn id(&self) -> Arc<str> {
        let id = || format!("{}@{:016x}", self.name(), self.fingerprint()).into();
        Arc::clone(self.0.id.get_or_init(id))
    }

    /// A hash of the whole definition that is the same on every machine.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> u64 {
        *self.0.fingerprint.get_or_init(|| {
            let (name, description, schema) = (self.name(), self.description(), self.parameters());
            let strict = if self.is_strict() { "\0strict" } else { "" };
            let text = format!("{name}\0{description}\0{schema}{strict}");
            xxhash_rust::xxh3::xxh3_64(text.as_bytes())
        })
    }
}

impl PartialEq for ToolSpec {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}
