//! The items of OpenAI's Responses, and the parts of those that are messages.

use serde_json::Value;

use crate::conversation::{CallPart, CallResult, Form, Part, is_raised};
use crate::protocol::values::str_of;

pub(super) const FORM: Form = Form { fields: &[], beside_content: |_| Vec::new(), part };

fn part(item: &Value) -> Vec<Part<'_>> {
    vec![match str_of(&item["type"]) {
        "input_text" | "output_text" => Part::Text(str_of(&item["text"])),
        "function_call" | "custom_tool_call" => Part::Call(CallPart::read(item)),
        kind if kind.ends_with("_call_output") => {
            Part::Result(CallResult::read(item, &["call_id", "id"], &["output"]))
        }
        "tool_search_output" => Part::Result(CallResult {
            name: "tool_search".to_owned(),
            ..CallResult::read(item, &["call_id"], &["tools"])
        }),
        "program" => return built_in("programmatic_tool_calling", item),
        "program_output" => Part::Result(CallResult::read(item, &["call_id"], &["result"])),
        "reasoning" | "compaction" | "mcp_list_tools" => Part::Internal,
        kind @ ("input_image" | "input_file") => Part::Media(kind),
        // A call in another framework's form, and not one of a tool named `tool`.
        "tool_call" => return Vec::new(),
        kind => {
            return kind.strip_suffix("_call").map_or_else(Vec::new, |tool| built_in(tool, item));
        }
    }]
}

/// The vendor's own tools are named by their type. A call with a `call_id`, and a search for tools,
/// is answered in a later item. Any other carries its outcome.
fn built_in<'a>(tool: &str, item: &'a Value) -> Vec<Part<'a>> {
    let mut call = CallPart::read(item);
    if call.name.is_empty() {
        call.name = tool.to_owned();
    }
    let content = if is_raised(&item["error"]) { "error" } else { "output" };
    let result =
        CallResult { name: call.name.clone(), ..CallResult::read(item, &["id"], &[content]) };
    let is_answered_later = !item["call_id"].is_null() || tool == "tool_search";
    let result = (!is_answered_later).then_some(Part::Result(result));
    [Part::Call(call)].into_iter().chain(result).collect()
}
