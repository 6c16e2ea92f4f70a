//! Calls that a reply holds where its protocol has none: in a later choice, in a part of the
//! content, or in another protocol's form. To pass them over would read as calling nothing.

use serde_json::Value;

use super::unlisted::DEFINITIONS;
use crate::conversation::qualified_name;

/// These repeat the request or count tokens, and whatever is in them, the model did not call it.
const NOT_THE_ANSWER: [&str; 7] =
    ["tools", "tool_choice", "text", "metadata", "instructions", "prompt", "usage"];

/// The tool's name for everything in `body` that is written as a call; empty where it has none.
pub(super) fn names_called(body: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for (key, value) in body.as_object().into_iter().flatten() {
        if !NOT_THE_ANSWER.contains(&key.as_str()) {
            search(key, value, &mut names);
        }
    }
    names
}

fn search(key: &str, value: &Value, names: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| search(key, item, names)),
        Value::Object(fields) => {
            // One pass costs less than hashing each name.
            let (mut kind, mut namespace, mut has_role, mut places) = ("", "", false, [None; 4]);
            for (key, value) in fields {
                match key.as_str() {
                    "type" => kind = value.as_str().unwrap_or_default(),
                    "namespace" | "toolset_name" => namespace = value.as_str().unwrap_or_default(),
                    "role" => has_role = value.is_string(),
                    "function" => places[0] = value["name"].as_str(),
                    "custom" => places[1] = value["name"].as_str(),
                    "name" => places[2] = value.as_str(),
                    "toolName" => places[3] = value.as_str(),
                    _ => {}
                }
            }
            let name = places.into_iter().flatten().next();
            // Servers leave placeholders without a name under these keys.
            let is_call = is_among(kind, &["toolcall", "tooluse", "functioncall", "function"])
                || is_among(key, &["toolcalls", "toolcall", "tooluse", "functioncall"])
                    && name.is_some_and(|name| !name.is_empty());
            // Groq lists the tools that it ran itself.
            if is_call && key != "executed_tools" {
                names.push(qualified_name(namespace, name.unwrap_or_default()));
            } else if (has_role || name.is_none()) && !holds_only_data(kind) {
                // Anything else is a tool that the server ran or its result, which hold only data.
                fields.iter().for_each(|(key, value)| search(key, value, names));
            }
        }
        _ => {}
    }
}

/// What a tool search found is a list of definitions, which look like calls.
fn holds_only_data(kind: &str) -> bool {
    kind.ends_with("_result") || kind == "tool_search_output" || DEFINITIONS.contains(&kind)
}

/// Whatever its case and its separators.
fn is_among(word: &str, words: &[&str]) -> bool {
    let letters =
        || word.bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase());
    words.iter().any(|known| word.len() >= known.len() && letters().eq(known.bytes()))
}
