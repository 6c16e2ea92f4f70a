//! The cases of `each = VALUES`, and their ids.

use std::any::{Any, type_name};
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Case;
use crate::cases::dataset::written_id;
use crate::support::Problem;
use crate::support::error::{Error, Result};
use crate::support::stable_hash;
use crate::support::text::excerpt;

/// The longest id that is made from a value, without what tells it from its like.
const MAX_SLUG: usize = 40;

/// One value, and what its type lets us learn of it.
pub struct EachValue {
    pub json: Option<Value>,
    pub debug: Option<String>,
    pub kept: Kept,
}

/// What a case keeps of its value.
pub struct Kept {
    pub(super) type_name: &'static str,
    clone: Option<Box<dyn Fn() -> Box<dyn Any> + Send + Sync>>,
    /// The value as JSON, once a type that may hold a `&'static str` has been read from it.
    leaked: OnceLock<&'static Value>,
    serialized: bool,
}

#[diagnostic::on_unimplemented(
    message = "each trial needs its own copy of `{Self}`",
    label = "neither `Clone + Send + Sync` nor `Serialize`",
    note = "derive `Clone` for the values of `each`"
)]
pub trait Copyable {}

#[diagnostic::do_not_recommend]
impl<T: Serialize> Copyable for T {}

impl Kept {
    pub(super) fn cloning<T: Clone + Any + Send + Sync>(value: T) -> Self {
        Self { clone: Some(Box::new(move || Box::new(value.clone()))), ..Self::as_json::<T>() }
    }

    pub(super) fn as_json<T>() -> Self {
        Self {
            type_name: type_name::<T>(),
            clone: None,
            leaked: OnceLock::new(),
            serialized: false,
        }
    }

    pub(super) fn copy(&self) -> Option<Box<dyn Any>> {
        self.clone.as_ref().map(|clone| clone())
    }
}

/// Reads a value as a parameter of another type, by way of JSON: `("Oslo", 3)` as `(String, u8)`.
pub(super) fn convert<T: Deserialize<'static>>(case: &Case) -> Result<T> {
    let Some(kept) = case.payload::<Kept>() else {
        let problem = Problem::new(format!("`{}` borrows from its row", type_name::<T>()));
        return Err(Error::unlocated(problem.hint("use `String` in place of `&str`")));
    };
    require_json::<T>(case)?;
    let json = kept.leaked.get_or_init(|| Box::leak(Box::new(Value::clone(&case.fields))));
    T::deserialize(*json).map_err(|why| mismatch::<T>(kept, why))
}

/// Refuses a value of `each` that has no JSON form, whose `null` might pass for a `T`.
pub(super) fn require_json<T>(case: &Case) -> Result<()> {
    match case.payload::<Kept>() {
        Some(kept) if !kept.serialized => Err(mismatch::<T>(kept, "it cannot be serialised")),
        _ => Ok(()),
    }
}

fn mismatch<T>(kept: &Kept, why: impl Display) -> Error {
    let (given, wanted) = (kept.type_name, type_name::<T>());
    Error::unlocated(format!("the value is a `{given}`, but the function takes `{wanted}`: {why}"))
}

/// The values as cases. An id depends on the value and not on its place, so recordings and
/// baselines survive a change to the list.
pub(super) fn cases(values: impl Iterator<Item = EachValue>) -> Result<Vec<Arc<Case>>> {
    let values: Vec<_> = values.collect();
    let names = values.iter().enumerate().map(|(index, value)| Name::of(value, index));
    let ids = distinct_ids(&names.collect::<Result<Vec<_>>>()?)?;
    let case = |(EachValue { json, kept, .. }, id): (EachValue, String)| {
        let payload = Arc::new(Kept { serialized: json.is_some(), ..kept });
        let fields = Arc::new(json.unwrap_or_default());
        let reads = crate::cases::dataset::Reads::of(&fields);
        Arc::new(Case { id, fields, payload: Some(payload), from_table: false, reads })
    };
    Ok(values.into_iter().zip(ids).map(case).collect())
}

enum Name {
    /// The value's own `id` field.
    Written(String),
    /// Something readable, and a hash of the whole value.
    Derived(String, u64),
}

impl Name {
    fn of(value: &EachValue, index: usize) -> Result<Self> {
        let (words, whole) = match (&value.json, &value.debug) {
            (Some(json), _) => {
                if let Some(id) = written_id(json.get("id")).map_err(Error::unlocated)? {
                    return Ok(Self::Written(id));
                }
                // A `HashMap` serialises in another order in every process.
                let mut sorted = json.clone();
                sorted.sort_all_objects();
                let title = ["name", "prompt"].into_iter().find_map(|key| json[key].as_str());
                (title.map_or_else(|| words(&sorted), str::to_owned), sorted.to_string())
            }
            (None, Some(debug)) if is_repeatable(debug) => (debug.clone(), debug.clone()),
            (None, _) => (format!("case {}", index + 1), String::new()),
        };
        Ok(Self::Derived(slug(&words), stable_hash(&[&whole])))
    }
}

/// Whether a `Debug` text is free of addresses, and of sets and maps, whose order may vary.
fn is_repeatable(debug: &str) -> bool {
    // A struct's brace has a space after it.
    !debug.contains("0x") && debug.split('{').skip(1).all(|rest| rest.starts_with([' ', '}']))
}

fn words(json: &Value) -> String {
    match json {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join(" "),
        Value::Object(fields) => fields.values().map(words).collect::<Vec<_>>().join(" "),
        scalar => scalar.to_string(),
    }
}

/// The words of `text`, joined so that a shell takes them for one.
fn slug(text: &str) -> String {
    let text = text.replace(['\'', '’'], "");
    let words =
        text.split(|letter: char| !letter.is_alphanumeric() && !matches!(letter, '_' | '.' | '-'));
    let mut slug = String::new();
    for word in words.map(|word| word.trim_end_matches(['.', '-'])).filter(|word| !word.is_empty())
    {
        if slug.is_empty() {
            slug = word.chars().take(MAX_SLUG).collect();
        } else if slug.chars().count() + word.chars().count() < MAX_SLUG {
            slug = format!("{slug}-{word}");
        } else {
            break;
        }
    }
    if slug.is_empty() { "blank".to_owned() } else { slug }
}

fn distinct_ids(names: &[Name]) -> Result<Vec<String>> {
    let mut taken = HashSet::new();
    let mut values_by_slug: HashMap<&str, HashSet<u64>> = HashMap::new();
    for name in names {
        match name {
            Name::Written(id) if !taken.insert(id.clone()) => {
                let what = format!("two values of `each` have the id `{}`", excerpt(id, 80));
                return Err(Error::unlocated(Problem::new(what).hint("give each its own")));
            }
            Name::Written(_) => {}
            Name::Derived(slug, hash) => {
                values_by_slug.entry(slug).or_default().insert(*hash);
            }
        }
    }
    let mut copies: HashMap<String, usize> = HashMap::new();
    let id = |name: &Name| {
        let stem = match name {
            Name::Written(id) => return id.clone(),
            Name::Derived(slug, _) if values_by_slug[slug.as_str()].len() == 1 => slug.clone(),
            Name::Derived(slug, hash) => format!("{slug}-{:06x}", hash >> 40),
        };
        let copy = copies.entry(stem.clone()).or_default();
        loop {
            *copy += 1;
            let id = if *copy == 1 { stem.clone() } else { format!("{stem}-{copy}") };
            // Another value may be called `Paris-2` in its own right.
            if (*copy == 1 || !values_by_slug.contains_key(id.as_str())) && taken.insert(id.clone())
            {
                return id;
            }
        }
    };
    Ok(names.iter().map(id).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ids_of(
        values: impl IntoIterator<Item = (Option<Value>, Option<&'static str>)>,
    ) -> Result<Vec<String>> {
        let values = values.into_iter().map(|(json, debug)| EachValue {
            json,
            debug: debug.map(str::to_owned),
            kept: Kept::as_json::<()>(),
        });
        Ok(cases(values)?.iter().map(|case| case.id.clone()).collect())
    }

    fn ids(values: Value) -> Result<Vec<String>> {
        ids_of(values.as_array().unwrap().iter().map(|value| (Some(value.clone()), None)))
    }

    #[test]
    fn an_id_reads_like_its_value() {
        let long = "Please tell me whether it will rain in Bergen on Friday";
        let values = json!([
            "What's up in SF?", -1.5, ["a::b", 3], {"id": 7}, {"x": 1, "name": "Big order"}, "?", long
        ]);
        let cut = "Please-tell-me-whether-it-will-rain-in";
        assert_eq!(
            ids(values).unwrap(),
            ["Whats-up-in-SF", "-1.5", "a-b-3", "7", "Big-order", "blank", cut]
        );
    }

    #[test]
    fn values_that_read_alike_keep_their_ids_in_any_order() {
        let mut forward = ids(json!(["hi!", "hi?", {"a": 1, "b": 2}])).unwrap();
        assert_ne!(forward[0], forward[1]);
        forward.reverse();
        assert_eq!(ids(json!([{"b": 2, "a": 1}, "hi?", "hi!"])).unwrap(), forward);
    }

    #[test]
    fn a_repeated_value_takes_no_other_values_id() {
        let values = json!(["a", "a", "a 2", "b", {"id": "b"}]);
        assert_eq!(ids(values).unwrap(), ["a", "a-3", "a-2", "b-2", "b"]);
    }

    #[test]
    fn a_written_id_cannot_be_repeated() {
        let error = ids(json!([{"id": "a", "n": 1}, {"id": "a", "n": 2}])).unwrap_err();
        assert!(error.to_string().starts_with("two values of `each` have the id `a`"));
    }

    #[test]
    fn a_debug_text_that_varies_between_runs_is_not_used() {
        let texts = [Some("Trip { days: 2 }"), Some("Hook(0x5612)"), Some("{1, 2}"), None];
        let ids = ids_of(texts.map(|text| (None, text))).unwrap();
        assert_eq!(ids, ["Trip-days-2", "case-2", "case-3", "case-4"]);
    }
}
