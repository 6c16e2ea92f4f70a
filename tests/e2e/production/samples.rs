//! The files of `tests/fixtures/traces` against the calls that they are known to hold.

use serde_json::{Value, json};

use super::json_lines;
use crate::support::Sandbox;

const SAIL: &str = r#"{"from":"Gullhaven","to":"Skerry Point","date":"2027-03-09"}"#;
const TIDE: &str = r#"{"port":"Skerry Point"}"#;
const BOOK: &str = r#"{"sailing":"GS-0715","passengers":2}"#;
const FOUND: &str = r#"{"sailings":["GS-0715"]}"#;

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/fixtures/traces/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

#[track_caller]
fn imported(log: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("log", log);
    let mut lines = json_lines(&sandbox.cli("trace log --format jsonl").exits(0).stdout);
    assert_eq!(lines.len(), 1);
    lines.remove(0)
}

/// Each call as `id name status arguments result`.
fn calls(conversation: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let describe = |call: &Value| {
        let arguments = if call["unparsable"].is_null() { "arguments" } else { "unparsable" };
        ["id", "name", "status", arguments, "result"].map(|key| text(&call[key])).join(" ")
    };
    conversation["tool_calls"].as_array().unwrap().iter().map(describe).collect()
}

fn each(conversation: &Value, key: &str) -> Value {
    conversation["tool_calls"].as_array().unwrap().iter().map(|call| call[key].clone()).collect()
}

fn tokens(conversation: &Value) -> Value {
    json!([conversation["usage"]["input_tokens"], conversation["usage"]["output_tokens"]])
}

#[test]
fn openai_results_are_paired_by_id_and_a_broken_call_stays_broken() {
    let found = imported(&sample("openai-messages.json"));
    let expected = [
        format!("call_1 find_sailings ok {SAIL} {FOUND}"),
        format!(r#"call_2 get_tide ok {TIDE} {{"high":"14:20"}}"#),
        r#"call_3 book_ticket ok {"sailing":"GS-0715","passengers": The arguments were not valid JSON."#.to_owned(),
        format!(r#"call_1 book_ticket ok {BOOK} {{"ticket":"T-88"}}"#),
    ];
    assert_eq!(calls(&found), expected);
    assert_eq!(found["text"], "Booked as T-88. High water is at 14:20.");
}

#[test]
fn anthropic_errors_are_read_from_either_field() {
    let found = imported(&sample("anthropic-messages.json"));
    let expected = [
        format!("toolu_1 find_sailings ok {SAIL} {FOUND}"),
        format!("toolu_2 get_tide error {TIDE} Tide gauge offline."),
        format!("toolu_3 book_ticket error {BOOK} Sold out."),
    ];
    assert_eq!(calls(&found), expected);
    assert_eq!(found["text"], "That sailing is full, and I could not get the tide.");
}

#[test]
fn a_vapi_call_counts_once_however_often_it_is_stored_or_delivered() {
    let (call, report) = (sample("vapi-call.json"), sample("vapi-end-of-call-report.json"));
    let expected = [
        format!("call_v1 find_sailings ok {SAIL} {FOUND}"),
        format!("call_v2 get_tide error {TIDE} No result returned."),
        format!(r#"call_v3 book_ticket ok {BOOK} {{"ticket":"T-88"}}"#),
        "call_v4 endCall not_run {} null".to_owned(),
    ];
    for log in [format!("{report}{report}{call}"), call, report] {
        let found = imported(&log);
        assert_eq!(calls(&found), expected);
        assert_eq!(found["text"], "You are booked as T-88. I could not get the tide. Goodbye.");
        assert_eq!(each(&found, "duration_ms"), json!([500.0, 2000.0, 1000.0, null]));
    }
}

/// The export as it is; then a span to a line, backwards and twice; then without its root.
fn arrangements(name: &str) -> [String; 3] {
    let export: Value = serde_json::from_str(&sample(name)).unwrap();
    let scopes = export["resourceSpans"][0]["scopeSpans"].as_array().unwrap();
    let spans = || scopes.iter().flat_map(|scope| scope["spans"].as_array().unwrap());
    let line =
        |span| format!("{}\n", json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}));
    let rootless = spans().filter(|span| span.get("parentSpanId").is_some());
    [sample(name), spans().rev().chain(spans()).map(line).collect(), rootless.map(line).collect()]
}

#[test]
fn genai_spans_give_one_tree_in_any_arrangement() {
    let plan = r#"{"request":"Gullhaven to Skerry Point, 2027-03-09"} {"best":"GS-0715"}"#;
    let expected = [
        format!("call_g1 plan_trip ok {plan}"),
        format!("call_g2 find_sailings ok {SAIL} {FOUND}"),
        format!("call_g3 book_ticket error {BOOK} Sold out."),
    ];
    for log in arrangements("otlp-genai.json") {
        let found = imported(&log);
        assert_eq!(calls(&found), expected);
        assert_eq!(each(&found, "parent"), json!([null, "plan_trip", null]));
        assert_eq!(each(&found, "duration_ms"), json!([1100.0, 250.0, 300.0]));
        assert_eq!(
            (&found["text"], tokens(&found)),
            (&json!("The 07:15 is sold out."), json!([570, 85]))
        );
        assert_eq!(imported(&found.to_string()), found);
    }
}

#[test]
fn openinference_spans_give_one_tree_in_any_arrangement() {
    let expected = [
        format!("call_i1 find_sailings ok {SAIL} {FOUND}"),
        format!("call_i2 get_tide error {TIDE} Tide gauge offline."),
        format!("call_i3 book_ticket not_run {BOOK} null"),
    ];
    for log in arrangements("otlp-openinference.json") {
        let found = imported(&log);
        assert_eq!(calls(&found), expected);
        assert_eq!(
            (each(&found, "parent"), tokens(&found)),
            (json!([null, null, null]), json!([340, 80]))
        );
        assert_eq!(found["text"], "The 07:15 is free; booking needs your approval.");
    }
}

#[test]
fn exports_of_real_instrumentation_give_what_their_script_printed() {
    for (name, id) in [("openinference", "call_ngyn33j1"), ("genai", "call_etijx2j2")] {
        let found = imported(&sample(&format!("captured/{name}.jsonl")));
        let call = r#"get_weather ok {"city":"Lisbon"} {"city":"Lisbon","celsius":14,"sky":"fog"}"#;
        assert_eq!(calls(&found), [format!("{id} {call}")]);
        assert_eq!(tokens(&found), json!([156 + 212, 22 + 17]));
        let answer = "The current weather in Lisbon is partly cloudy with a temperature of 14°C.";
        assert_eq!(found["text"], answer);
    }
}

#[test]
fn arguments_that_were_not_recorded_are_printed_as_unknown() {
    let log = sample("otlp-genai.json")
        .replace("gen_ai.tool.call.arguments", "x")
        .replace("gen_ai.output", "y");
    assert_eq!(each(&imported(&log), "arguments"), json!(["unknown", "unknown", "unknown"]));
}
