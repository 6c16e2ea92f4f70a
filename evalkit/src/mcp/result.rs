//! What a model and a trace are given of a server's result.

use evalkit_providers::long_integer;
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
        (false, Some(structured)) => with_every_digit(structured, text),
        (false, None) => Ok(text.into()),
    }
}

/// The MCP client has already rounded any integer beyond 64 bits in a structured result. Servers
/// repeat that result as text, where the digits survive.
fn with_every_digit(structured: Value, text: String) -> Result<Value> {
    let floats = huge_floats(&structured);
    let is_in_text = |float: &f64| {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit() && !".eE+".contains(c));
        numbers.any(|number| number.trim_end_matches('.').parse() == Ok(float.abs()))
    };
    // A float that is written with few digits, such as 5.97e24, was one all along.
    let has_lost_digits = |float: &&f64| float.abs().to_string().trim_end_matches('0').len() > 12;
    if !floats.is_empty() && floats.iter().all(is_in_text) {
        return Ok(long_integer::parse(&text).unwrap_or(text.into()));
    }
    match floats.iter().find(has_lost_digits) {
        Some(float) => Err(Error::unlocated(format!(
            "the structured result holds a number near {float:e}, which cannot be read with all \
             its digits; have the server return it as a string, or repeat the result as text"
        ))),
        None => Ok(structured),
    }
}

/// The numbers in `value` that are too large for 64 bits.
fn huge_floats(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(huge_floats).collect(),
        Value::Object(fields) => fields.values().flat_map(huge_floats).collect(),
        _ => {
            let float = value.as_f64().filter(|_| value.is_f64());
            float.filter(|float| float.abs() >= i64::MAX as f64).into_iter().collect()
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn given(structured: &str, text: &str) -> Option<String> {
        let content = json!([{"type": "text", "text": text}]);
        let result = format!(r#"{{"content": {content}, "structuredContent": {structured}}}"#);
        read(serde_json::from_str(&result).unwrap()).ok().as_ref().map(long_integer::to_text)
    }

    #[test]
    fn a_long_integer_keeps_its_digits_or_fails_the_call() {
        let (sim, mass) = (r#"{"sim":89014103211118510721}"#, r#"{"kg":5.97e+24}"#);
        assert_eq!(given(sim, sim).unwrap(), sim);
        assert_eq!(
            given(sim, "Card 89014103211118510721.").unwrap(),
            r#""Card 89014103211118510721.""#
        );
        assert_eq!(given(sim, "Found it."), None);
        assert_eq!(given(mass, "Found it.").unwrap(), mass);
    }
}
