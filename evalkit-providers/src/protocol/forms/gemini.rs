//! The parts of Gemini's contents, whose keys clients write in either case.

use serde_json::Value;

use crate::Image;
use crate::conversation::{CallPart, CallResult, Form, Part, first, is_raised};

pub(super) const FORM: Form = Form { fields: &[], beside_content: |_| Vec::new(), part };

const MEDIA: [&str; 4] = ["inlineData", "inline_data", "fileData", "file_data"];

fn part(part: &Value) -> Vec<Part<'_>> {
    if !part["type"].is_null() {
        return Vec::new();
    }
    let is_signed = first(part, &["thoughtSignature", "thought_signature"]).is_some();
    let text = match part["text"].as_str() {
        Some(_) if part["thought"] == true => Some(Part::Internal),
        text => text.map(Part::Text),
    };
    let call = first(part, &["functionCall", "function_call"]).map(CallPart::read).map(Part::Call);
    let result = first(part, &["functionResponse", "function_response"]).map(result);
    let code = first(part, &["executableCode", "executable_code"]).map(code);
    let ran = first(part, &["codeExecutionResult", "code_execution_result"]).map(code_result);
    let media = MEDIA.into_iter().find(|key| !part[key].is_null()).map(Part::Media);
    let is_alone = part.as_object().is_some_and(|fields| fields.len() == 1);
    let signature = (is_signed && is_alone).then_some(Part::Internal);
    [text, call, result, code, ran, media, signature].into_iter().flatten().collect()
}

pub(super) fn image(part: &Value) -> Option<Image> {
    let media = first(part, &MEDIA)?;
    let media_type = first(media, &["mimeType", "mime_type"])?.as_str()?;
    media_type.strip_prefix("image/")?;
    match media["data"].as_str() {
        // Python's SDK writes the alphabet for URLs, which the other vendors refuse.
        Some(data) => {
            Some(Image::from_base64(media_type, data.replace('-', "+").replace('_', "/")))
        }
        None => first(media, &["fileUri", "file_uri"])?.as_str().map(Image::at),
    }
}

/// The tool that Gemini runs code with has parts of its own, which do not name it.
const CODE_TOOL: &str = "code_execution";

fn code(source: &Value) -> Part<'_> {
    let mut call = CallPart::read(source);
    (call.name, call.arguments, call.is_vendors) = (CODE_TOOL.to_owned(), Some(source), true);
    Part::Call(call)
}

fn code_result(source: &Value) -> Part<'_> {
    Part::Result(CallResult {
        name: CODE_TOOL.to_owned(),
        is_error: source["outcome"] != "OUTCOME_OK",
        ..CallResult::read(source, &["id"], &["output"])
    })
}

/// A response is the result itself, unless it has only `output` or `error`.
fn result(source: &Value) -> Part<'_> {
    let response = &source["response"];
    let is_wrapper = response.as_object().is_some_and(|fields| fields.len() == 1);
    Part::Result(CallResult {
        content: first(response, &["output", "error"]).filter(|_| is_wrapper).unwrap_or(response),
        is_error: is_raised(&response["error"]),
        ..CallResult::read(source, &["id"], &[])
    })
}
