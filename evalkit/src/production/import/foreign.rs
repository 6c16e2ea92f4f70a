//! Formats that are known and not read. Some hold a list of messages too, but their calls are
//! elsewhere, so they are refused before anything else is tried.

use serde_json::Value;

use crate::support::Problem;

type IsIn = fn(&Value) -> bool;

const FORMATS: &[(&str, IsIn)] = &[
    ("an ATIF trajectory", |it| {
        it["schema_version"].as_str().is_some_and(|it| it.starts_with("ATIF"))
    }),
    ("an OTLP export of logs", |it| it["resourceLogs"].is_array()),
    ("an OTLP export of metrics", |it| it["resourceMetrics"].is_array()),
    ("a Jaeger trace", |it| it["processes"].is_object() || it["data"][0]["processes"].is_object()),
    ("a Zipkin span", |it| it["localEndpoint"].is_object()),
    ("a LangSmith run", |it| it["run_type"].is_string() && it["inputs"].is_object()),
    ("a Langfuse trace", |it| it["observations"].is_array() && it["htmlPath"].is_string()),
    ("a Langfuse trace", |it| it["observations"][0]["traceId"].is_string()),
    ("an MLflow trace", |it| it["info"].is_object() && it["data"]["spans"].is_array()),
    ("a trace of OpenAI's Agents SDK", |it| {
        it["object"] == "trace" || it["object"] == "trace.span"
    }),
    ("an Inspect log", |it| it["eval"]["task"].is_string()),
    ("a Claude Code session", |it| it.get("parentUuid").is_some() && it["sessionId"].is_string()),
    ("an HTTP archive (HAR)", |it| it["log"]["entries"].is_array()),
];

pub(super) fn refuse(export: &Value) -> Result<(), Problem> {
    let Some((name, _)) = FORMATS.iter().find(|(_, is_in)| is_in(export)) else { return Ok(()) };
    Err(format!("this is {name}, which evalkit does not read").into())
}
