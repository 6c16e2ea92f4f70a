//! The ids of rows: written, or made from the content.

use std::collections::{HashMap, HashSet};

use evalkit_providers::long_integer;
use serde_json::{Map, Value};

use super::json;
use super::limits::MAX_ID;
use crate::support::Problem;
use crate::support::stable_hash;

/// The ids of a file so far. It keeps hashes alone, as a file may have millions of rows.
pub(super) struct Ids {
    /// `None` when duplicates are not looked for.
    written: Option<HashSet<u64>>,
    generated: HashSet<u64>,
    /// How often each repeated row has been seen.
    copies: HashMap<u64, u64>,
}

impl Default for Ids {
    fn default() -> Self {
        Self { written: Some(HashSet::new()), generated: HashSet::new(), copies: HashMap::new() }
    }
}

impl Ids {
    pub(super) fn allow_duplicates(&mut self) {
        self.written = None;
    }

    /// The row's id, and whether no earlier row has it. A generated one is added to the row.
    pub(super) fn assign(
        &mut self,
        row: &mut Map<String, Value>,
    ) -> Result<(String, bool), Problem> {
        if let Some(id) = written(row.get("id"))? {
            let is_new = self.written.as_mut().is_none_or(|written| {
                let hash = stable_hash(&[&id]);
                written.insert(hash) && !self.generated.contains(&hash)
            });
            return Ok((id, is_new));
        }
        let mut id = generate(row);
        let mut hash = stable_hash(&[&id]);
        if !self.generated.insert(hash) {
            let copies = self.copies.entry(hash).or_insert(1);
            *copies += 1;
            id = format!("{id}-{copies}");
            hash = stable_hash(&[&id]);
            self.generated.insert(hash);
        }
        row.insert("id".to_owned(), id.as_str().into());
        Ok((id, self.written.as_ref().is_none_or(|written| !written.contains(&hash))))
    }
}

/// The id that a row's `id` field gives, unless it is absent or blank.
pub(crate) fn written(field: Option<&Value>) -> Result<Option<String>, Problem> {
    let id = match field {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::String(text)) => text.trim().to_owned(),
        // A data frame writes whole numbers as `7.0`, which `f64` shows as `7`.
        Some(Value::Number(number)) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(float) => float.to_string(),
            None => number.to_string(),
        },
        Some(other) => long_integer::digits(other).map(str::to_owned).ok_or_else(|| {
            Problem::new(format!("the id must be text or a number, not {}", json::kind(other)))
        })?,
    };
    if id.len() > MAX_ID && id.chars().count() > MAX_ID {
        return Err(Problem::new(format!("the id is over the limit of {MAX_ID} characters")));
    }
    if id.contains(char::is_control) {
        return Err(Problem::new(format!("the id {id:?} holds a control character")));
    }
    Ok(Some(id).filter(|id| !id.is_empty()))
}

/// An id that depends on neither the order of the fields nor the blank ones, so that moving or
/// adding a column keeps it.
pub(super) fn generate(row: &Map<String, Value>) -> String {
    let filled = row.iter().filter(|(_, value)| !json::is_blank(value));
    format!("row-{:012x}", hash_fields(filled) >> 16)
}

fn hash_fields<'a>(fields: impl Iterator<Item = (&'a String, &'a Value)>) -> u64 {
    fields.map(|(key, value)| mix(stable_hash(&[key]), hash(value))).fold(0, u64::wrapping_add)
}

fn hash(value: &Value) -> u64 {
    match value {
        Value::String(text) => stable_hash(&["text", text]),
        Value::Array(items) => items.iter().map(hash).fold(1, mix),
        Value::Object(fields) => mix(2, hash_fields(fields.iter())),
        scalar => stable_hash(&["scalar", &scalar.to_string()]),
    }
}

fn mix(seed: u64, value: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(&value.to_le_bytes(), seed)
}
