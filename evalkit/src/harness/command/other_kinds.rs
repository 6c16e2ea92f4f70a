//! Fields that another kind of case acts on, and that `evalkit run` would keep as mere labels.
//!
//! In Rust the user's function may read any field. Here nothing can, so a row with a `script` beside
//! its `prompt` would pass on its first turn alone.

use serde_json::{Map, Value};

use crate::agent::Scenario;
use crate::cases::dataset::{Dialogue, OUTPUT, Row, same_name};
use crate::registry::Case;
use crate::support::{Problem, declared_fields, row_fields};

/// A scenario's fields that are also ordinary names for a label, as in `persona: vip`.
const ALSO_LABELS: [&str; 4] = ["persona", "situation", "outcome", "goal"];

/// The most words that such a label has. More are a description for a simulated user.
const LABEL_WORDS: usize = 3;

/// The lists of other tools' cases, each with the field of a row that does its job.
const LISTS: [(&str, &str); 8] = [
    ("conversation", "turns"),
    ("history", "messages"),
    ("chat_history", "messages"),
    ("images", "prompt_images"),
    ("function", "tools"),
    ("functions", "tools"),
    ("expected_tools", "expected"),
    ("expected_tool_use", "expected"),
];

/// `row` was read from `fields`. `has_a_check` says that a command is given them too.
pub(super) fn refuse(fields: &Value, row: &Row, has_a_check: bool) -> Result<(), Problem> {
    let is_simulated = matches!(row.dialogue, Dialogue::Simulated(_));
    for (name, value) in fields.as_object().into_iter().flatten() {
        let ignored = || format!("`evalkit run` would ignore the field `{name}`");
        if !is_simulated && is_for_a_scenario(name, value) {
            return Err(Problem::new(format!("{}, which is for a simulated user", ignored())).hint(
                "for a simulated user, give `situation` and `outcome`, or `script`, and no `prompt`; \
                 if the field is only a label, rename it",
            ));
        }
        let is_plain_text =
            |text: &str| !text.trim().is_empty() && !text.trim_start().starts_with('{');
        let lists_no_fields = value
            .as_str()
            .map_or(value.as_object().is_none_or(Map::is_empty) && !value.is_null(), is_plain_text);
        if name == OUTPUT && lists_no_fields && !has_a_check {
            return Err(Problem::new(format!("{}, since it lists no fields", ignored())).hint(
                "write it as {FIELD: VALUE}; for the reply's words, use `expected_reply_contains` \
                 or `expected_reply_rubric`",
            ));
        }
        let is_a_sentence = |text: &str| text.split_whitespace().count() > 1;
        let is_for_a_judge = value.as_str().is_some_and(is_a_sentence) || is_a_list(value);
        if same_name(name, "rubric") && is_for_a_judge && !has_a_check {
            return Err(Problem::new(ignored()).hint(
                "for a judge to apply it, write it as `expected_reply_rubric`; if the field is only \
                 a label, rename it",
            ));
        }
        if let Some((_, own)) = LISTS.iter().find(|(theirs, _)| same_name(name, theirs))
            && is_a_list(value)
        {
            let hint = format!("write it as `{own}`; if the field is only a label, rename it");
            return Err(Problem::new(ignored()).hint(hint));
        }
    }
    Ok(())
}

/// Whether a field of one's own is named as other tools name their checks.
fn reads_as_a_check(name: &str) -> bool {
    let first_word = name.split(['_', '-', ' ']).next().unwrap_or_default().to_lowercase();
    name == "reply"
        || ["assert", "asserts", "assertions", "must", "expect", "expects", "forbidden"]
            .contains(&&*first_word)
}

/// Refuses a field such as `expected_answer`, whose name says that it is checked when nothing would
/// check it. A field that the suite is sliced by is a label, and is allowed.
pub(super) fn refuse_unchecked(case: &Case, slices: &[String]) -> Result<(), Problem> {
    let names = case.fields.as_object().into_iter().flat_map(Map::keys);
    let like_checks = names.filter(|name| reads_as_a_check(name)).cloned();
    let mut unchecked = case.reads.so_far().into_keys().chain(like_checks);
    let Some(name) = unchecked.find(|name| !row_fields::is_sliced(name, slices)) else {
        return Ok(());
    };
    Err(Problem::new(format!("nothing would check the field `{name}`")).hint(
        "put calls in `expected`, and the reply's words in `expected_reply_contains`; for anything \
         else, add a `check` command; if the field is only a label, rename it",
    ))
}

fn is_for_a_scenario(name: &str, value: &Value) -> bool {
    let is_among = |names: &[&str]| names.iter().any(|field| same_name(name, field));
    let most_words = if is_among(&ALSO_LABELS) { LABEL_WORDS } else { 0 };
    is_among(declared_fields::<Scenario>().unwrap_or_default())
        && match value {
            Value::Null => false,
            Value::String(text) => text.split_whitespace().count() > most_words,
            _ => most_words == 0,
        }
}

/// A table holds a list as JSON text.
fn is_a_list(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.is_empty(),
        Value::String(text) => text.trim_start().starts_with('[') && text.trim() != "[]",
        _ => false,
    }
}
