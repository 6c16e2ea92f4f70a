//! Reads an object of a request field by field, so that none can be dropped unnoticed.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::protocol::serve::Refusal;

/// The fields that have not been read yet. [`Self::finish`] refuses any that are left.
pub(super) struct Object {
    fields: Map<String, Value>,
    /// Its path in the request; empty for the request itself.
    place: String,
}

impl Object {
    /// Null is an object with no fields.
    pub(super) fn new(value: Value, place: String) -> Result<Self, Refusal> {
        match value {
            Value::Null => Ok(Self { fields: Map::new(), place }),
            Value::Object(fields) => Ok(Self { fields, place }),
            _ => Err(Refusal::Invalid(format!("`{place}` is not an object"))),
        }
    }

    pub(super) fn path_of(&self, name: &str) -> String {
        match self.place.as_str() {
            "" => name.to_owned(),
            place => format!("{place}.{name}"),
        }
    }

    /// Null if there is no such field.
    pub(super) fn take_any(&mut self, name: &str) -> Value {
        self.fields.shift_remove(name).unwrap_or_default()
    }

    pub(super) fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Refusal> {
        serde_json::from_value(self.take_any(name)).map_err(|error| {
            let (path, why) = (self.path_of(name), error.to_string());
            Refusal::Invalid(format!("`{path}` cannot be read: {why:.200}"))
        })
    }

    /// A text that must be there.
    pub(super) fn take_text(&mut self, name: &str) -> Result<String, Refusal> {
        self.take(name)?
            .ok_or_else(|| Refusal::Invalid(format!("`{}` has no `{name}`", self.place)))
    }

    pub(super) fn take_object(&mut self, name: &str) -> Result<Self, Refusal> {
        Self::new(self.take_any(name), self.path_of(name))
    }

    /// A list of objects, or the one that stands in its place.
    pub(super) fn take_objects(&mut self, name: &str) -> Result<Vec<Self>, Refusal> {
        let path = self.path_of(name);
        match self.take_any(name) {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => {
                let items = items.into_iter().enumerate();
                items.map(|(at, item)| Self::new(item, format!("{path}[{at}]"))).collect()
            }
            one => Ok(vec![Self::new(one, path)?]),
        }
    }

    /// Refuses the object for being of the type `kind`.
    pub(super) fn unserved_type(&self, kind: &str) -> Refusal {
        unserved(&format!("the type `{kind:.60}` at `{}`", self.place))
    }

    /// Refuses the fields that are left, but for those that are empty.
    pub(super) fn finish(self) -> Result<(), Refusal> {
        let unset = [Value::Null, json!([])];
        let left = self.fields.iter().filter(|(_, value)| !unset.contains(value));
        let names = left.take(10).map(|(name, _)| format!("`{:.100}`", self.path_of(name)));
        let names = Vec::from_iter(names);
        if names.is_empty() { Ok(()) } else { Err(unserved(&names.join(", "))) }
    }
}

pub(super) fn unserved(what: &str) -> Refusal {
    Refusal::Invalid(format!("the proxy does not serve {what} in the Interactions API"))
}
