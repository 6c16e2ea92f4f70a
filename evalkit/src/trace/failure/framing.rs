//! What coding agents write around a tool's own result.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// The lines that Codex puts before a result.
static CODEX_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let line = "(?:Chunk ID:|Wall time|Process |Exit code:|Script |Original token count:|Total output lines:).*";
    Regex::new(&format!(r"^(?:{line}\n)+Output:\s*")).expect("the pattern is fixed")
});

static FAILED_PROCESS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m)^(?:(?:Process exited with code|Exit code:) -?[1-9]|Script failed)";
    Regex::new(pattern).expect("the pattern is fixed")
});

/// The Claude Agent SDK puts its own notes after a result.
const REMINDER: (&str, &str) = ("<system-reminder>", "</system-reminder>");

pub(super) enum Framed<'a> {
    /// The frame says that the call failed.
    Failure,
    /// The tool's own words.
    Result(&'a str),
}

/// `None` if `text` has no frame.
pub(super) fn read(text: &str) -> Option<Framed<'_>> {
    if let Some(header) = CODEX_HEADER.find(text) {
        let has_failed = FAILED_PROCESS.is_match(header.as_str());
        return Some(if has_failed {
            Framed::Failure
        } else {
            Framed::Result(&text[header.end()..])
        });
    }
    let (own, _) = text.trim_end().strip_suffix(REMINDER.1)?.split_once(REMINDER.0)?;
    Some(Framed::Result(own))
}

/// Whether `output` is that of a command that failed or timed out, in OpenAI's shell tool or in
/// Anthropic's code execution.
pub(super) fn is_a_failed_command(output: &Value) -> bool {
    let is_not_zero = |code: &Value| code.as_i64().is_some_and(|code| code != 0);
    if output["type"].as_str().is_some_and(|kind| kind.ends_with("code_execution_result")) {
        return is_not_zero(&output["return_code"]);
    }
    let outcome = &output["outcome"];
    output["stderr"].is_string()
        && (outcome["type"] == "timeout" || is_not_zero(&outcome["exit_code"]))
}
