//! What became of a call, in whichever words a log or an agent says it.

use serde_json::Value;

use super::values::number;
use crate::trace::ToolStatus;

/// The status of the call that `entry` answers with `content`; `None` while it is still running.
///
/// A `status` that is not known to mean success is a failure.
pub(crate) fn status(entry: &Value, content: &Value) -> Option<ToolStatus> {
    let word = entry["status"].as_str().unwrap_or_default().trim().to_ascii_lowercase();
    let is_good = match (number(&entry["status"]), word.as_str()) {
        (Some(code), _) => code == 0.0 || (200.0..300.0).contains(&code),
        (_, "running" | "in_progress" | "pending" | "queued") => return None,
        (_, "denied" | "rejected" | "declined" | "blocked") => return Some(ToolStatus::Denied),
        (_, "" | "ok" | "success" | "successful" | "succeeded") => true,
        (_, "completed" | "complete" | "finished" | "done") => true,
        _ => false,
    };
    let failed = !is_good
        || ["is_error", "isError", "error"].iter().any(|key| is_raised(&entry[key]))
        || ["success", "ok", "status"].iter().any(|key| entry[key] == false)
        || reports_failure(content);
    Some(if failed { ToolStatus::Error } else { ToolStatus::Ok })
}

/// Whether a flag, or the message in its place, is set.
pub(crate) fn is_raised(flag: &Value) -> bool {
    match flag {
        Value::Null => false,
        Value::Bool(set) => *set,
        Value::Number(count) => count.as_f64() != Some(0.0),
        Value::String(text) => !text.trim().is_empty() && !text.eq_ignore_ascii_case("false"),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

/// Whether a result is a protocol's own form of failure: MCP's, or that of a tool Anthropic runs.
pub(super) fn reports_failure(result: &Value) -> bool {
    match result.as_str() {
        Some(text) if text.contains("\"isError\"") => {
            serde_json::from_str::<Value>(text).is_ok_and(|result| result["isError"] == true)
        }
        _ => {
            result["isError"] == true
                || result["type"].as_str().is_some_and(|kind| kind.ends_with("_tool_result_error"))
        }
    }
}
