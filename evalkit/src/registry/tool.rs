//! What `#[tool]` builds a tool with.

use schemars::{JsonSchema, SchemaGenerator};
use serde::de::{self, DeserializeOwned, Visitor};
use serde_json::{Map, Value, json};

use crate::cases::dataset::Tracked;
use crate::context::{Body, Tool};
use crate::support::Problem;
use crate::support::error::{Error, Result};
use crate::support::type_schema;

/// Gathers a tool's parameters.
pub struct ToolBuilder {
    generator: SchemaGenerator,
    properties: Map<String, Value>,
    required: Vec<&'static str>,
}

impl Default for ToolBuilder {
    fn default() -> Self {
        Self { generator: type_schema::generator(), properties: Map::new(), required: Vec::new() }
    }
}

impl ToolBuilder {
    /// Adds a parameter, with the lines of its doc comment.
    pub fn parameter<T: Argument>(&mut self, name: &'static str, docs: &[&str]) -> Parameter<T> {
        let mut schema = T::schema(&mut self.generator);
        let description = unindent(docs);
        if !description.is_empty() {
            schema.insert("description".to_owned(), description.into());
        }
        type_schema::simplify(&mut schema);
        self.properties.insert(name.to_owned(), schema.to_value());
        if T::read(None).is_err() {
            self.required.push(name);
        }
        Parameter { name, read: T::read }
    }

    /// The tool, described by the lines of its doc comment.
    pub fn build(&mut self, name: impl Into<String>, docs: &[&str]) -> Tool {
        let mut schema = json!({"type": "object", "properties": self.properties});
        if !self.required.is_empty() {
            schema["required"] = json!(self.required);
        }
        // Only a type that contains itself is left to be referred to.
        let mut definitions = self.generator.take_definitions(false);
        if !definitions.is_empty() {
            definitions.values_mut().flat_map(TryInto::try_into).for_each(type_schema::simplify);
            schema["$defs"] = definitions.into();
        }
        Tool::new(name, unindent(docs), schema)
    }

    /// Says whether the function behind the fake of `tool` takes the context.
    pub fn finish(tool: Tool, takes_context: bool) -> Tool {
        Tool { body: if takes_context { Body::WithContext } else { Body::Plain }, ..tool }
    }
}

#[diagnostic::on_unimplemented(
    message = "a model cannot pass `{Self}` to a tool",
    label = "needs `Deserialize` and `JsonSchema`",
    note = "derive both for this type, or take a string, a number, a `bool`, a `Vec` or an `Option`"
)]
pub trait Argument: Sized {
    fn schema(generator: &mut SchemaGenerator) -> schemars::Schema;

    /// `Err` says what is wrong with the value.
    fn read(value: Option<&Value>) -> Result<Self, Problem>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> Argument for T {
    fn schema(generator: &mut SchemaGenerator) -> schemars::Schema {
        generator.subschema_for::<T>()
    }

    fn read(value: Option<&Value>) -> Result<Self, Problem> {
        let Some(value) = value else {
            return T::deserialize(Absent).map_err(|_| "is missing".into());
        };
        T::deserialize(Tracked(value))
            .or_else(|_| T::deserialize(Tracked(&with_whole_numbers(value))))
            .map_err(|why| format!("is not valid: {why}").into())
    }
}

/// Reads one argument of a call.
pub struct Parameter<T> {
    name: &'static str,
    read: fn(Option<&Value>) -> Result<T, Problem>,
}

impl<T> Clone for Parameter<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Parameter<T> {}

impl<T> Parameter<T> {
    /// The argument. An error goes back to the model.
    pub fn read(self, arguments: &Map<String, Value>) -> Result<T> {
        (self.read)(arguments.get(self.name))
            .map_err(|what| Error::unlocated(format!("the argument `{}` {what}", self.name)))
    }
}

/// An argument that was left out, which only an `Option` can be read from.
struct Absent;

impl<'de> de::Deserializer<'de> for Absent {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Problem> {
        Err(Problem::new("absent"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_none()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// `value` with `3.0` written as `3`. JSON Schema counts it as an integer, and serde does not.
fn with_whole_numbers(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(with_whole_numbers).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), with_whole_numbers(value))).collect()
        }
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok());
            whole.map_or_else(|| value.clone(), Value::from)
        }
        _ => value.clone(),
    }
}

/// The text of a doc comment, without the indentation that all its lines share.
fn unindent(docs: &[&str]) -> String {
    let text = docs.join("\n");
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let shared = text.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    let lines: Vec<_> =
        text.lines().map(|line| line[shared.min(indent(line))..].trim_end()).collect();
    lines.join("\n").trim().to_owned()
}
