//! A span by itself, as OTLP has it or as the console exporter of Python's SDK prints it.

use evalkit_providers::conversation::first;
use serde_json::{Value, json};

use crate::production::import::time;

/// An export of the one span that `span` is, if it is one.
pub(in crate::production::import) fn as_export(span: &Value) -> Option<Value> {
    let ids = span.get("context").filter(|context| context["span_id"].is_string()).unwrap_or(span);
    let id = |holder, keys| Some(first(holder, keys)?.as_str()?.trim_start_matches("0x"));
    let (span_id, trace_id) =
        (id(ids, &["spanId", "span_id"])?, id(ids, &["traceId", "trace_id"])?);
    // A conversation may be logged with the ids of the span that it was part of.
    let start =
        first(span, &["startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime"])?;
    let is_conversation =
        ["messages", "request", "input", "contents"].iter().any(|key| span.get(key).is_some());
    if is_conversation {
        return None;
    }
    let end = first(span, &["endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"]);
    let event =
        |event: &Value| json!({"name": event["name"], "attributes": pairs(&event["attributes"])});
    let status = &span["status"];
    let wire = json!({
        "traceId": trace_id,
        "spanId": span_id,
        "parentSpanId": id(span, &["parentSpanId", "parent_span_id", "parent_id"]),
        "name": span["name"],
        "kind": span["kind"],
        "startTimeUnixNano": nanoseconds(start),
        "endTimeUnixNano": end.map(nanoseconds),
        "attributes": pairs(&span["attributes"]),
        "events": Vec::from_iter(span["events"].as_array().into_iter().flatten().map(event)),
        "status": {
            "code": first(status, &["code", "status_code"]).or(span.get("status_code")).unwrap_or(status),
            "message": first(status, &["message", "description"]).or(span.get("status_message")),
        },
    });
    let resource = json!({"attributes": pairs(&span["resource"]["attributes"])});
    Some(json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [wire]}]}]}))
}

fn nanoseconds(time: &Value) -> Value {
    let written = time.as_str().and_then(time::read);
    written.map_or_else(|| time.clone(), |time| time.as_nanosecond().to_string().into())
}

fn pairs(attributes: &Value) -> Value {
    let Some(fields) = attributes.as_object() else { return attributes.clone() };
    fields.iter().map(|(key, value)| json!({"key": key, "value": typed(value)})).collect()
}

fn typed(value: &Value) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Bool(_) => json!({"boolValue": value}),
        Value::Number(_) => json!({"doubleValue": value}),
        Value::String(_) => json!({"stringValue": value}),
        Value::Array(items) => {
            json!({"arrayValue": {"values": Vec::from_iter(items.iter().map(typed))}})
        }
        Value::Object(_) => json!({"kvlistValue": {"values": pairs(value)}}),
    }
}
