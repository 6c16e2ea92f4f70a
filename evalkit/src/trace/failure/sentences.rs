//! How a text says that a call failed.

use std::sync::LazyLock;

use hyper::StatusCode;
use regex::Regex;

/// How a failure begins, in any case. A sentence of a framework that starts with `Error:` needs
/// no entry, which covers most of those of LangGraph, AutoGen, Agent Framework and Strands.
const OPENINGS: &[&str] = &[
    // Any program, and an exception as Python, JavaScript and Java print it.
    r"(?:(?:tool|toolset|api|http|fatal|internal|unexpected|validation) )?(?:error|exception)(?: ?:| [-–—|] )",
    r"(?:error (?:while |when |during )?\w+ing|failed to) [^:\n]{1,80}:",
    r"\[error\]|error (?:code:? ?)?\(?[45]\d\d\b",
    r"(?-i:(?:[a-z_]+\.)*[A-Z]\w*(?:Error|Exception)(?::|\())",
    r"traceback \(most recent call last\)",
    r"(?:internal server error|bad gateway|service unavailable|gateway time-?out)\.?$",
    // requests, httpx and axios.
    r"[45]\d\d (?:client|server) error:|(?:client|server) error '[45]\d\d ",
    r"request failed with status code [45]\d\d",
    // OpenAI's Agents SDK and Semantic Kernel.
    r"an (?:unexpected )?error occurred(?: while |:|\.?$)",
    r"invalid (?:json )?(?:input|arguments) for tool |tool execution was not approved",
    r"the tool call (?:with name `.*` is not part of|arguments are malformed)",
    r"(?:missing required|received unexpected) argument\(s\): ",
    // LangChain, smolagents, CrewAI, FastMCP and the MCP SDKs.
    r"error (?:executing|invoking|calling) (?:mcp )?(?:tool|request to team member)\b",
    r"tool (?:execution|input validation) error|tool call limit exceeded\.",
    r"user rejected the tool call for `|the tool call `[^`]*` was blocked because ",
    r"execution stopped before this tool call could run|output blocked: detected ",
    r"received tool input did not match expected schema",
    r"mcp error -?\d+:|(?:input|output) validation error:|unknown tool(?: name)?:",
    // Most frameworks, in a sentence that names the tool.
    r"tool (?:\S+ )?not found(?:\.|$| on )",
    r"tool \S+ (?:timed out after|failed after \d+ attempt|has reached its (?:maximum )?usage limit)",
    // smolagents.
    r"call id: \S+\nerror:",
    // pydantic-ai.
    r"the tool call was (?:denied|interrupted)|tool not executed - ",
    // CrewAI and LlamaIndex.
    r"(?:i encountered an|encountered) error(?::| while trying to use the tool)",
    r"you tried to use the tool .*, but it doesn't exist|i tried reusing the same input,",
    // CrewAI and Strands.
    r"tool execution (?:failed|blocked by hook)|tool cancelled by hook",
    r"validation failed for \S+ please fix",
    // Haystack.
    r"failed to (?:invoke tool `|convert tool result from tool )",
    // The AI SDK.
    r"model tried to call unavailable tool |tool (?:call )?execution denied",
    // The Claude Agent SDK.
    r"<tool_use_error>",
    // Codex.
    r"(?:mcp )?tool call (?:error:|failed for `)|unsupported call: ",
    // rig.
    r"the tool (?:failed|provider failed|denied the request|was rate limited|could not reach its)",
    r"tool arguments were invalid|tool execution (?:timed out|was cancelled)",
    r"the requested tool or resource was not found",
];

/// pydantic-ai puts this after the tool's own words.
const RETRY_PROMPT: &str = "Fix the errors and try again.";

static OPENING: LazyLock<Regex> =
    LazyLock::new(|| fixed(&format!("(?i)^(?:{})", OPENINGS.join("|"))));

/// Data that begins as a failure does: a report of no error, a title such as "Error handling in
/// Rust: a guide", or several lines of a log.
static LOOK_ALIKE: LazyLock<Regex> = LazyLock::new(|| {
    let topic = "(?:handling|reporting|logging|tracking|monitoring)";
    let level = r"\[?(?:ERROR|WARN|WARNING|INFO|DEBUG)\b";
    fixed(&format!(
        r"^(?:(?i:error(?::| -) *(?:none|null|false|0)\.?(?:\n|$)|error {topic} (?:in|for|with|and) )|{level}.*\n{level})"
    ))
});

static STATUS_LINE: LazyLock<Regex> = LazyLock::new(|| {
    fixed(r"(?i)^(?<http>HTTP(?:/[\d.]+)? (?:error |status )?)?(?<code>[45]\d\d)\b[ :-]*")
});

fn fixed(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

pub(super) fn reports_failure(text: &str) -> bool {
    let text = text.trim();
    OPENING.is_match(text) && !LOOK_ALIKE.is_match(text)
        || text.ends_with(RETRY_PROMPT)
        || is_http_failure(text)
}

/// Whether `text` starts with an HTTP error status. A number alone may be a count or a house
/// number, so it must follow `HTTP` or precede its reason phrase, as in `404 Not Found`.
fn is_http_failure(text: &str) -> bool {
    let Some(line) = STATUS_LINE.captures(text) else { return false };
    let status = line["code"].parse::<StatusCode>().ok();
    let rest = &text[line[0].len()..];
    let begins_rest = |reason: &str| {
        rest.get(..reason.len()).is_some_and(|start| start.eq_ignore_ascii_case(reason))
            && !rest[reason.len()..].starts_with(char::is_alphabetic)
    };
    line.name("http").is_some()
        || status.and_then(|status| status.canonical_reason()).is_some_and(begins_rest)
}
