use std::path::{Path, PathBuf};

use super::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/traces").join(name)
}

#[test]
fn every_framework_gives_the_calls_of_the_script() {
    let script = [
        (r#"pay_fine ok {"loan":"L-377","amount":3}"#, "paid"),
        (r#"renew_loan error {"loan":"L-377"}"#, "the loan is overdue"),
        (r#"renew_loan ok {"loan":"L-204"}"#, "due 14 March"),
    ];
    let names = "adk adk-schema-1 ai-sdk langchain langchain-three-instrumentors pydantic-ai \
                 smolagents strands strands-latest";
    for name in names.split(' ') {
        let trace = Found::of(read(fixture(&format!("frameworks/{name}.jsonl")))).only();
        let mut found = calls(&trace);
        found.retain(|call| name != "smolagents" || !call.starts_with("final_answer ok"));
        found.sort();
        assert_eq!(found.len(), script.len(), "{name}: {found:#?}");
        for (found, (call, result)) in found.iter().zip(script) {
            assert!(found.starts_with(call) && found.contains(result), "{name}: {found}");
        }
        let usage = trace.usage();
        assert_eq!((usage.input_tokens, usage.output_tokens), (3 * 40, 3 * 8), "{name}");
        assert_eq!(trace.unknown_calls(), None, "{name}");
    }
}

#[test]
fn calls_are_neither_lost_nor_doubled() {
    let renewed = r#"renew_loan ok {"loan":"L-204"} due 14 March"#;
    let booked = r#"book_berth ok {"berth":7,"nights":2} booked"#;
    let cases: [(&str, &[&str]); 11] = [
        ("arguments-elsewhere", &[r#"renew_loan ok {"loan":"L-204"} {"result":"due 14 March"}"#]),
        ("arguments-in-events", &[booked]),
        ("calls-lost-ai-sdk", &[r#"renew_loan error {"loan":"L-204"} loan is overdue"#]),
        ("calls-lost-in-messages", &[renewed]),
        ("calls-lost-in-output", &[r#"renew_loan not_run {"loan":"L-204"}"#]),
        ("doubled-by-two-model-spans", &[renewed]),
        ("doubled-by-two-tool-spans", &[booked]),
        ("doubled-by-wrapper", &[renewed]),
        ("pause-read-as-error", &[r#"book_berth not_run {"berth":7,"nights":2}"#]),
        ("phantom-merged-call", &["renew_loan ok ?", "renew_loan ok ?"]),
        ("span-envelope", &[booked]),
    ];
    let shape = |name: &str| Found::of(read(fixture(&format!("shapes/{name}.json"))));
    for (name, expected) in cases {
        let trace = shape(name).only();
        assert_eq!(calls(&trace), expected, "{name}");
        assert_eq!(trace.unknown_calls(), None, "{name}");
    }
    assert_eq!(shape("doubled-by-two-model-spans").only().usage().input_tokens, 80);
    assert!(!shape("calls-lost-unlogged").only().score_calls([]).passed());
    shape("atif-trajectory").is_refused_with("ATIF");
}

#[test]
fn each_form_of_message_list_gives_its_call_once() {
    let (args, id) = (json!({"n": 1}), "c");
    let sdk_call = json!({"type": "tool-call", "toolCallId": id, "toolName": "t", "input": args});
    let sdk = |kind: &str| {
        let output = json!({"type": kind, "value": "r"});
        let result = json!({"type": "tool-result", "toolCallId": id, "output": output});
        json!([{"role": "assistant", "content": [sdk_call]}, {"role": "tool", "content": [result]}])
    };
    let shown = json!({"toolCallId": id, "toolName": "t", "args": args, "result": "r"});
    let interface = json!([{
        "role": "assistant", "content": "Done.", "toolInvocations": [shown],
        "parts": [{"type": "step-start"}, {"type": "tool-invocation", "toolInvocation": shown}],
    }]);
    let typed = json!({
        "type": "tool-t", "toolCallId": id, "input": args, "state": "output-error", "errorText": "r",
    });
    let failed = json!({"toolUseId": id, "status": "error", "content": [{"text": "r"}]});
    let bedrock = json!([
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": id, "name": "t", "input": args}}]},
        {"role": "user", "content": [{"toolResult": failed}]},
    ]);
    let langchain = json!([
        {"type": "ai", "data": {
            "content": [{"type": "tool_use", "id": id, "name": "t", "input": args}],
            "tool_calls": [{"id": id, "name": "t", "args": args}],
            "additional_kwargs": {"tool_calls": [{"function": {"name": "t"}}]},
        }},
        {"type": "tool", "content": "r", "tool_call_id": id},
    ]);
    let answer = json!({"functionResponse": {"name": "t", "response": {"output": "r"}}});
    let adk = json!([
        {"role": "model", "content": {"parts": [{"functionCall": {"name": "t", "args": args}}]}},
        {"author": "desk", "content": {"role": "user", "parts": [answer]}},
    ]);
    for (list, status) in [
        (sdk("text"), "ok"),
        (sdk("error-text"), "error"),
        (sdk("execution-denied"), "denied"),
        (interface, "ok"),
        (json!([{"role": "assistant", "parts": [typed]}]), "error"),
        (bedrock, "error"),
        (langchain, "ok"),
        (adk, "ok"),
    ] {
        let trace = found_in(list.to_string()).only();
        assert_eq!(calls(&trace), [format!(r#"t {status} {{"n":1}} r"#)], "{list}");
        assert_eq!(trace.unknown_calls(), None, "{list}");
    }
}

#[test]
fn a_vapi_call_that_never_reached_its_assistant_is_an_error() {
    let reasons =
        "assistant-not-found assistant-not-valid assistant-join-timed-out worker-shutdown";
    for reason in reasons.split(' ') {
        let report = json!({"type": "end-of-call-report", "endedReason": reason});
        let ending = found_in(report.to_string()).only().ending;
        assert_eq!(ending, Some(crate::trace::Ending::Error(reason.to_owned())));
    }
}

#[test]
fn a_response_that_shows_a_call_and_lacks_it_has_unknown_calls() {
    let earlier = json!([{"role": "assistant", "tool_calls": [{"name": "t"}]}]);
    let choice = json!({"message": {"role": "assistant"}, "finish_reason": "tool_calls"});
    let searched = json!({"groundingMetadata": {"webSearchQueries": ["tides"]}});
    for response in [json!({"choices": [choice]}), json!({"candidates": [searched]})] {
        let export = json!({"request": {"messages": earlier}, "response": response});
        assert!(found_in(export.to_string()).only().unknown_calls().is_some(), "{export}");
    }
}

#[test]
fn other_known_formats_are_refused_by_name() {
    for (name, export) in [
        ("OTLP export of logs", json!({"resourceLogs": []})),
        ("OTLP export of metrics", json!({"resourceMetrics": []})),
        ("Jaeger", json!({"data": [{"traceID": "ab", "spans": [], "processes": {}}]})),
        ("Zipkin", json!({"traceId": "ab", "id": "1", "localEndpoint": {"serviceName": "shop"}})),
        ("LangSmith", json!({"run_type": "llm", "inputs": {"messages": []}})),
        ("Langfuse", json!({"observations": [{"traceId": "ab"}], "input": []})),
        ("MLflow", json!({"info": {}, "data": {"spans": []}})),
        ("Agents SDK", json!({"object": "trace.span", "span_data": {"type": "function"}})),
        ("Inspect", json!({"eval": {"task": "routing"}, "samples": []})),
        ("HAR", json!({"log": {"entries": []}})),
    ] {
        found_in(export.to_string()).is_refused_with(name);
    }
}
