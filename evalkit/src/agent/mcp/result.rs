//! What a model and a trace are given of a server's result.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use crate::support::error::{Error, Result};

/// The structured result if there is one, and otherwise the text. `isError` is a failed call.
pub(super) fn read(result: CallToolResult) -> Result<Value> {
    let text = result.content.iter().map(as_text).collect::<Vec<_>>().join("\n");
    match (result.is_error == Some(true), result.structured_content) {
        (true, Some(structured)) if text.is_empty() => {
            Err(Error::unlocated(structured.to_string()))
        }
        (true, _) => Err(Error::unlocated(text)),
        (false, structured) => Ok(structured.unwrap_or(text.into())),
    }
}

/// Results reach a model as text, so an image or a sound is only named.
fn as_text(block: &ContentBlock) -> String {
    let block = json!(block);
    let resource = block.get("resource").unwrap_or(&block);
    resource["text"].as_str().map(str::to_owned).unwrap_or_else(|| {
        let facts = [&block["type"], &resource["mimeType"], &resource["uri"]];
        format!("[{}]", facts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "))
    })
}
