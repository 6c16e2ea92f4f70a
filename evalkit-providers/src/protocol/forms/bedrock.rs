//! The blocks of Bedrock's Converse, which Strands uses too. Each is named by its one key.

use serde_json::Value;

use crate::conversation::{CallPart, CallResult, Form, Part, first, word};
use crate::protocol::values::items;

pub(super) const FORM: Form = Form { fields: &[], beside_content: |_| Vec::new(), part };

fn part(block: &Value) -> Vec<Part<'_>> {
    let only = block.as_object().filter(|block| block.len() == 1);
    let Some((key, inner)) = only.into_iter().flatten().next() else { return Vec::new() };
    vec![match key.as_str() {
        "toolUse" => {
            let mut call = CallPart::read(inner);
            call.id = word(inner, &["toolUseId"]);
            Part::Call(call)
        }
        "toolResult" => {
            let mut result = CallResult::read(inner, &["toolUseId"], &["content"]);
            if let [only] = items(result.content) {
                result.content = first(only, &["text", "json"]).unwrap_or(result.content);
            }
            result.is_error = inner["status"] == "error";
            Part::Result(result)
        }
        "reasoningContent" | "cachePoint" => Part::Internal,
        kind @ ("image" | "document" | "video" | "audio") => Part::Media(kind),
        _ => return Vec::new(),
    }]
}
