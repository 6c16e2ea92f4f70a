//! Formats that are known and not read. Some hold a list of messages too, but their calls are
//! elsewhere, so they are refused before anything else is tried.

use serde_json::Value;

use crate::support::Problem;

type IsIn = fn(&Value) -> bool;

const FORMATS: &[(&str, IsIn)] = &[
    ("an ATIF trajectory", |log| {
        log["schema_version"].as_str().is_some_and(|version| version.starts_with("ATIF"))
    }),
    ("an OTLP export of logs", |log| log["resourceLogs"].is_array()),
    ("an OTLP export of metrics", |log| log["resourceMetrics"].is_array()),
    ("a Jaeger trace", |log| {
        log["processes"].is_object() || log["data"][0]["processes"].is_object()
    }),
    ("a Zipkin span", |log| log["localEndpoint"].is_object()),
    ("a LangSmith run", |log| log["run_type"].is_string() && log["inputs"].is_object()),
    ("a Langfuse trace", |log| log["observations"].is_array() && log["htmlPath"].is_string()),
    ("a Langfuse trace", |log| log["observations"][0]["traceId"].is_string()),
    ("an MLflow trace", |log| log["info"].is_object() && log["data"]["spans"].is_array()),
    ("a trace of OpenAI's Agents SDK", |log| {
        log["object"] == "trace" || log["object"] == "trace.span"
    }),
    ("an Inspect log", |log| log["eval"]["task"].is_string()),
    ("a Claude Code session", |log| {
        log.get("parentUuid").is_some() && log["sessionId"].is_string()
    }),
    ("an HTTP archive (HAR)", |log| log["log"]["entries"].is_array()),
];

pub(super) fn refuse(export: &Value) -> Result<(), Problem> {
    let Some((name, _)) = FORMATS.iter().find(|(_, is_in)| is_in(export)) else { return Ok(()) };
    Err(format!("this is {name}, which evalkit does not read").into())
}
