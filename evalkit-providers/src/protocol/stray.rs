//! Calls that a reply holds where its protocol has none: in a later choice, in a part of the
//! content, or in another protocol's form. To pass them over would read as calling nothing.

use serde_json::Value;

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
            let kind = value["type"].as_str().unwrap_or_default();
            let places = [&value["function"]["name"], &value["custom"]["name"], &value["name"]];
            let name = places.into_iter().chain([&value["toolName"]]).find_map(Value::as_str);
            // Servers leave placeholders without a name under these keys.
            let is_call = is_among(kind, &["toolcall", "tooluse", "functioncall", "function"])
                || is_among(key, &["toolcalls", "toolcall", "tooluse", "functioncall"])
                    && name.is_some_and(|name| !name.is_empty());
            // Groq lists the tools that it ran itself.
            if is_call && key != "executed_tools" {
                names.push(name.unwrap_or_default().to_owned());
            } else if value["role"].is_string() || name.is_none() && !kind.ends_with("_result") {
                // Anything else is a tool that the server ran or its result, which hold only data.
                fields.iter().for_each(|(key, value)| search(key, value, names));
            }
        }
        _ => {}
    }
}

/// Whatever its case and its separators.
fn is_among(word: &str, words: &[&str]) -> bool {
    let letters = || word.bytes().filter(u8::is_ascii_alphabetic).map(|it| it.to_ascii_lowercase());
    words.iter().any(|known| letters().eq(known.bytes()))
}
