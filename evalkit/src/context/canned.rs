//! A row's result for one tool, which may depend on the call's arguments.

use evalkit_providers::ToolCall;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::support::Problem;

const BY_ARGUMENTS: &str = "$by_arguments";

/// One entry of `{"$by_arguments": [..]}`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    /// Without any, it fits every call.
    #[serde(default)]
    arguments: Map<String, Value>,
    result: Value,
}

/// Refuses a result with a misspelt or malformed `$by_arguments`.
pub(crate) fn check(canned: &Value) -> Result<(), Problem> {
    choices(canned).map(drop)
}

/// The arguments that the choices of `canned` name.
pub(crate) fn argument_names(canned: &Value) -> Vec<String> {
    let Ok(Some(choices)) = choices(canned) else { return Vec::new() };
    let mut names = Vec::new();
    for choice in choices {
        for (name, _) in choice.arguments {
            names.push(name);
        }
    }
    names
}

/// What `canned` gives `call`; `None` if it has nothing for these arguments.
pub(super) fn result_for(canned: &Value, call: &ToolCall) -> Option<Value> {
    let Some(choices) = choices(canned).ok()? else { return Some(canned.clone()) };
    let is_given = |(name, wanted): (&String, &Value)| match (call.arg(name), wanted) {
        (Some(Value::Number(given)), Value::Number(wanted))
            if given.is_f64() || wanted.is_f64() =>
        {
            given.as_f64() == wanted.as_f64()
        }
        (given, wanted) => given == Some(wanted),
    };
    choices
        .into_iter()
        .find(|choice| choice.arguments.iter().all(is_given))
        .map(|choice| choice.result)
}

fn choices(canned: &Value) -> Result<Option<Vec<Choice>>, Problem> {
    let Some(fields) = canned.as_object() else { return Ok(None) };
    let is_meant = |key: &&String| strsim::damerau_levenshtein(key, BY_ARGUMENTS) <= 2;
    let Some(key) = fields.keys().filter(|key| key.len() < 20).find(is_meant) else {
        return Ok(None);
    };
    let form =
        format!(r#"write {{"{BY_ARGUMENTS}": [{{"arguments": {{..}}, "result": ..}}, ..]}}"#);
    if key != BY_ARGUMENTS || fields.len() > 1 {
        return Err(
            Problem::new(format!("`{key}` would be given to the model as it is")).hint(form)
        );
    }
    let choices = Vec::deserialize(&fields[key]);
    choices.map(Some).map_err(|error| Problem::new(format!("in `{key}`, {error}")).hint(form))
}
