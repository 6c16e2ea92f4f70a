//! The fields of a request that have not been read yet.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Reading a field removes it, so whatever remains at the end has no neutral form. Nested fields
/// are named by a dotted path, such as `tool_choice.type`.
#[derive(Clone)]
pub(super) struct Fields(pub(super) Map<String, Value>);

impl Fields {
    /// Clients write null for what they leave unset.
    pub(super) fn new(mut fields: Map<String, Value>) -> Self {
        fields.retain(|_, value| !value.is_null());
        for group in fields.values_mut().filter_map(Value::as_object_mut) {
            group.retain(|_, value| !value.is_null());
        }
        Self(fields)
    }

    pub(super) fn get(&self, path: &str) -> &Value {
        let mut steps = path.split('.');
        let first = steps.next().and_then(|name| self.0.get(name));
        steps.fold(first.unwrap_or(&Value::Null), |value, step| &value[step])
    }

    /// Takes a value of the right type. One of another type stays, for the server to judge.
    pub(super) fn take<T: DeserializeOwned>(&mut self, path: &str) -> Option<T> {
        let value = self.get(path);
        let read = if value.is_null() { None } else { Some(T::deserialize(value).ok()?) };
        self.remove(path);
        read
    }

    pub(super) fn take_first<T: DeserializeOwned>(&mut self, paths: &[&str]) -> Option<T> {
        paths.iter().find_map(|path| self.take(path))
    }

    /// Takes a field if it has this value, and says whether it did.
    pub(super) fn take_if(&mut self, path: &str, value: impl Into<Value>) -> bool {
        let is_it = *self.get(path) == value.into();
        if is_it {
            self.remove(path);
        }
        is_it
    }

    /// Takes a field that is one of these words in any case, and gives what the word stands for.
    pub(super) fn take_word<T>(
        &mut self,
        path: &str,
        words: impl IntoIterator<Item = (&'static str, T)>,
    ) -> Option<T> {
        let written = self.get(path).as_str()?;
        let (_, meaning) =
            words.into_iter().find(|(word, _)| word.eq_ignore_ascii_case(written))?;
        self.remove(path);
        Some(meaning)
    }

    /// Removes a field, and the objects on its path that are then empty.
    pub(super) fn remove(&mut self, path: &str) {
        fn remove(fields: &mut Map<String, Value>, path: &str) {
            let Some((name, inner)) = path.split_once('.') else {
                fields.shift_remove(path);
                return;
            };
            if let Some(Value::Object(group)) = fields.get_mut(name) {
                remove(group, inner);
                if group.is_empty() {
                    fields.shift_remove(name);
                }
            }
        }
        remove(&mut self.0, path);
    }
}

/// Converts field names to camel case, since Gemini also accepts snake case. The names inside
/// schemas and `labels` are the user's own, and are left alone.
pub(super) fn in_camel_case(fields: Map<String, Value>) -> Map<String, Value> {
    let renamed = fields.into_iter().map(|(name, value)| {
        let name = camel_case(&name);
        match value {
            Value::Object(inner) if !name.ends_with("Schema") && name != "labels" => {
                (name, in_camel_case(inner).into())
            }
            value => (name, value),
        }
    });
    renamed.collect()
}

pub(super) fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let mut joined = words.next().unwrap_or_default().to_owned();
    for mut letters in words.map(str::chars) {
        joined.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        joined.extend(letters);
    }
    joined
}

/// The type of a tool or a part. Gemini's have none, and one field that says what they are.
pub(super) fn kind_of(entry: &Value) -> &str {
    let only_field = entry.as_object().and_then(|fields| fields.keys().next());
    entry["type"].as_str().or(only_field.map(String::as_str)).unwrap_or_default()
}
