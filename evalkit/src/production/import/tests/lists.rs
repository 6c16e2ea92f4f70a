use super::*;
use crate::trace::{Ending, Recorder, Role};

fn imported(export: Value) -> Trace {
    found_in(export.to_string()).only()
}

#[test]
fn responses_items_are_paired_by_call_id() {
    let trace = imported(json!({"instructions": "Be brief.", "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Tide?"}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc_1", "call_id": "1", "name": "tide", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "14:20"},
    ], "output": [
        {"type": "mcp_call", "id": "m", "name": "moon", "arguments": "{}", "error": "down"},
        {"type": "web_search_call", "id": "w", "status": "completed"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "14:20."}]},
    ]}));
    assert_eq!(calls(&trace), ["tide ok {} 14:20", "moon error {} down", "web_search ok ?"]);
    assert_eq!((trace.text(), trace.messages().count(), trace.completed()), ("14:20.", 3, true));
}

#[test]
fn the_old_function_role_is_paired_by_name() {
    let trace = imported(json!([
        {"role": "assistant", "function_call": {"name": "tide", "arguments": "{\"at\": 1}"}},
        {"role": "function", "name": "tide", "content": "high"},
    ]));
    assert_eq!(calls(&trace), [r#"tide ok {"at":1} high"#]);
}

#[test]
fn a_running_result_is_not_a_success_until_another_follows() {
    let result = |id, status| json!({"type": "tool_result", "tool_use_id": id, "status": status, "content": status});
    let call = |id| json!({"type": "tool_use", "id": id, "name": id, "input": {}});
    let trace = imported(json!([
        {"role": "assistant", "content": [call("a"), call("b")]},
        {"role": "user", "content": [result("a", "running"), result("b", "running"), result("a", "completed")]},
    ]));
    assert_eq!(calls(&trace), ["a ok {} completed", "b not_run {}"]);
}

#[test]
fn arguments_that_were_left_out_or_hidden_are_unknown() {
    let functions = [json!({"name": "a"}), json!({"name": "b", "arguments": "__REDACTED__"})];
    let asked = functions.map(|function| json!({"function": function}));
    let trace = imported(json!([{"role": "assistant", "tool_calls": asked}]));
    assert_eq!(calls(&trace), ["a not_run ?", "b not_run ?"]);
    assert!(trace.tool_calls().iter().all(|call| call.unparsable().is_none()));
}

#[test]
fn a_request_logged_with_its_response_has_its_answer_and_usage() {
    let trace = imported(json!({
        "request": {"messages": [{"role": "user", "content": "Hi"}], "metadata": {"tier": "gold"}},
        "response": {
            "choices": [{"message": {"role": "assistant", "content": "Hel"}, "finish_reason": "length"}],
            "usage": {"prompt_tokens": 9, "completion_tokens": 2},
        },
    }));
    assert_eq!((trace.text(), trace.usage().input_tokens), ("Hel", 9));
    assert_eq!(trace.ending(), Some(&Ending::Stopped(evalkit_providers::Stop::Length)));
    assert_eq!(trace.attribute("tier"), Some(&json!("gold")));
}

#[test]
fn the_answers_of_gemini_and_ollama_are_read_beside_their_requests() {
    let call = json!({"name": "tide", "args": {"at": 1}});
    let gemini = json!({
        "request": {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
        "response": {"candidates": [{"content": {"role": "model", "parts": [{"functionCall": call}]}}]},
    });
    let message = json!({"role": "assistant", "tool_calls": [{"function": call}]});
    for export in [gemini, json!({"request": chat("a"), "response": {"message": message}})] {
        assert_eq!(calls(&imported(export)), [r#"tide not_run {"at":1}"#]);
    }
}

#[test]
fn a_time_is_read_in_any_unit_and_put_in_utc() {
    let seconds = 1_796_115_600_u64;
    let counts = [1, 1000, 1_000_000, 1_000_000_000].map(|unit| json!(seconds * unit));
    let texts =
        ["2026-12-01T09:00:00Z", "2026-11-30T23:00:00-10:00", "2026-12-01 09:00:00", "1796115600"];
    for time in counts.into_iter().chain(texts.map(Value::from)) {
        let mut export = chat("a");
        export["timestamp"] = time;
        assert_eq!(hour(&imported(export.clone())), "2026-12-01T09", "{export}");
    }
    assert_eq!(day(&imported(chat("a"))), "undated");
    let dated = imported(json!({"ts": seconds, "messages": chat("a")["messages"]}));
    let began = std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
    assert_eq!(dated.started_at(), Some(began));
}

#[test]
fn a_time_is_read_under_the_names_and_in_the_spellings_of_loggers() {
    let texts = [
        "2026-12-01 09:00:00 UTC",
        "2026-12-01 16:00:00 +0700",
        "2026-12-01T04:00:00.000 -05:00",
        "2026-12-01 16:00:00 UTC+07:00",
        "2026-12-01 16:00:00 +0700 WIB m=+0.25",
        "2026-12-01T10:00:00+01:00[Europe/Oslo][u-ca=iso8601]",
        "Tue, 01 Dec 2026 09:00:00 GMT",
        "01/Dec/2026:10:00:00 +0100",
    ];
    for (key, text) in ["startTime", "@timestamp", "Created At"].iter().cycle().zip(texts) {
        let trace = imported(json!({*key: text, "messages": chat("a")["messages"]}));
        assert_eq!(
            (trace.started_at_ms, trace.attributes.len()),
            (Some(1_796_115_600_000), 0),
            "{text}"
        );
    }
}

#[test]
fn a_time_that_cannot_be_read_is_noted_and_never_guessed() {
    let noted = |time: Value| {
        let trace = imported(json!({"time": time, "messages": chat("a")["messages"]}));
        assert_eq!(day(&trace), UNDATED);
        trace.attribute(super::super::time::UNREAD_TIME_ATTRIBUTE).cloned()
    };
    let written = ["01/12/2026 09:00", "2026-12-01 09:00:00 IST", "20261201090000", "202612010900"];
    for time in written.map(Value::from).into_iter().chain([json!({"at": 1})]) {
        assert_eq!(noted(time.clone()), Some(json!(format!("time: {time}"))));
    }
    assert_eq!(noted(Value::Null).or(noted(json!(""))), None);
}

#[test]
fn a_vapi_call_that_failed_before_anyone_spoke_is_a_failed_run() {
    let report = |kind| json!({"message": {"type": kind, "call": {"id": "v"}, "endedReason": "pipeline-error-x"}});
    let found = found_in(lines([report("status-update"), report("end-of-call-report")]));
    assert_eq!(found.lines(), [1]);
    assert_eq!(found.traces[0].ending(), Some(&Ending::Error("pipeline-error-x".to_owned())));
}

#[test]
fn what_a_recorder_wrote_is_read_back_whole() {
    let recorder = Recorder::new();
    recorder.set_id("chat-17");
    recorder.set_attribute("resolved", true);
    recorder.message(Role::User, "Where is it?");
    let lookup = recorder.tool("lookup", json!({"id": 1})).server("orders");
    lookup.evidence("order:1", json!({"late": true}));
    lookup.rule("refund", json!({"late": true}), true);
    lookup.tool("carrier", json!({})).fail("down");
    lookup.ok("late");
    let trace = recorder.trace();
    assert_eq!(found_in(trace.to_json()).only(), trace);
    assert_eq!(found_in(serde_json::to_string(&trace).unwrap()).only(), trace);
}

#[test]
fn calls_in_a_form_that_is_not_read_do_not_pass_for_none() {
    let messages = [
        json!({"role": "assistant", "content": [{"type": "toolCall", "name": "refund"}]}),
        json!({"role": "assistant", "additional_kwargs": {"tool_outputs": [{"name": "refund"}]}}),
        json!({"role": "assistant", "content": {"parts": [{"name": "refund"}]}}),
        json!({"role": "assistant", "toolCalls": [{"name": "refund"}]}),
    ];
    for message in messages {
        let trace = imported(json!([message]));
        let stored = found_in(trace.to_json()).only();
        assert!(stored.unknown_calls().is_some() && !stored.score_calls([]).passed(), "{message}");
    }
}

#[test]
fn calls_without_ids_are_answered_in_the_order_of_their_turn() {
    let ask = |port| json!({"function": {"name": "tide", "arguments": {"port": port}}});
    for name in [json!("tide"), Value::Null] {
        let trace = imported(json!([
            {"role": "assistant", "tool_calls": [ask(0)]},
            {"role": "user", "content": "No, the others"},
            {"role": "assistant", "tool_calls": [ask(1), ask(2)]},
            {"role": "tool", "tool_name": name, "content": "high"},
            {"role": "tool", "tool_name": name, "content": "low"},
        ]));
        let answered = [r#"tide ok {"port":1} high"#, r#"tide ok {"port":2} low"#];
        assert_eq!(calls(&trace)[1..], answered);
    }
}

#[test]
fn a_results_status_is_read_in_any_words() {
    for (key, value, status) in [
        ("status", json!("success"), "ok"),
        ("status", json!(200), "ok"),
        ("error", json!(""), "ok"),
        ("is_error", json!(false), "ok"),
        ("status", json!("denied"), "denied"),
        ("status", json!("ERROR"), "error"),
        ("status", json!("cancelled"), "error"),
        ("is_error", json!("true"), "error"),
        ("isError", json!(true), "error"),
        ("error", json!("down"), "error"),
        ("content", json!({"isError": true}), "error"),
    ] {
        let trace = imported(json!([
            {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "tide"}}]},
            {"role": "tool", "tool_call_id": "1", key: value},
        ]));
        assert_eq!(trace.tool_uses().next().unwrap().status.as_str(), status, "{key}: {value}");
    }
}

#[test]
fn a_custom_tools_text_is_not_unparsable() {
    let trace = imported(json!([
        {"role": "assistant", "tool_calls": [{"type": "custom", "custom": {"name": "sql", "input": "a"}}]},
        {"type": "custom_tool_call", "call_id": "2", "name": "sql", "input": "b"},
    ]));
    assert_eq!(calls(&trace), [r#"sql not_run {"input":"a"}"#, r#"sql not_run {"input":"b"}"#]);
}

#[test]
fn a_response_that_was_cut_off_or_failed_has_not_completed() {
    let ending = |response: Value| {
        imported(json!({"request": chat("a"), "response": response})).ending().cloned()
    };
    let cut = json!({
        "incomplete_details": {"reason": "max_output_tokens"},
        "output": [{"role": "assistant", "content": "Hel"}],
    });
    assert_eq!(ending(cut), Some(Ending::Stopped(evalkit_providers::Stop::Length)));
    let failed = json!({"error": {"message": "Overloaded"}});
    assert_eq!(ending(failed), Some(Ending::Error("Overloaded".to_owned())));
}

#[test]
fn a_log_that_shows_a_call_which_its_messages_lack_has_unknown_calls() {
    let user = json!({"role": "user", "content": "Pay"});
    let done = json!({"role": "assistant", "content": "Done"});
    let listed = json!([{"id": "1", "function": {"name": "pay", "arguments": "{}"}}]);
    let asks = json!({"role": "assistant", "tool_calls": listed});
    let result = json!({"role": "tool", "tool_call_id": "1", "content": "paid"});
    let promise = json!({"choices": [{"message": done, "finish_reason": "tool_calls"}]});
    let output = json!({"type": "function_call_output", "call_id": "1", "output": "paid"});
    let stopped = json!({"content": "x", "response_metadata": {"finish_reason": "tool_calls"}});
    let stopped = json!({"type": "ai", "data": stopped});
    for (export, is_unknown) in [
        (json!([user, stopped]), true),
        (json!([user, asks, result, stopped]), true),
        (json!([user, asks, stopped, result, done]), false),
        (json!([user, result, done]), true),
        (json!({"messages": [user, done], "tool_calls": listed}), true),
        (json!({"request": {"messages": [user]}, "response": promise}), true),
        (json!({"messages": [user, asks, result, result, done], "tool_calls": listed}), false),
        (json!({"previous_response_id": "resp_1", "input": [output, done]}), false),
    ] {
        assert_eq!(imported(export.clone()).unknown_calls().is_some(), is_unknown, "{export}");
    }
}

#[test]
fn the_baseline_and_end_records_of_a_stored_run_are_no_bad_lines() {
    let records = ["baseline", "end"].map(|kind| json!({"type": kind, "test": "routing"}));
    assert_eq!(found_in(lines(records.into_iter().chain([chat("a")]))).only().id(), Some("a"));
}

#[test]
fn a_response_that_was_logged_as_null_leaves_the_calls_unknown() {
    let tools = json!([{"type": "function", "function": {"name": "refund"}}]);
    let request = json!({"messages": [{"role": "user", "content": "Refund it."}], "tools": tools});
    let trace = found_in(lines([json!({"request": request, "response": null})])).only();
    assert!(json!(trace)["unknown_calls"].is_string(), "{trace:?}");
}

#[test]
fn a_logged_call_that_is_still_running_has_no_result() {
    let call = json!({"type": "tool_use", "id": "1", "name": "refund", "input": {}});
    let progress =
        json!({"type": "tool_result", "tool_use_id": "1", "status": "running", "content": "sent"});
    let messages = json!([
        {"role": "user", "content": "Refund it."},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [progress]},
    ]);
    let trace = found_in(lines([json!({"messages": messages})])).only();
    assert!(trace.tool_uses().next().unwrap().is_waiting());
    assert!(!trace.score_calls([crate::scoring::expect::call("refund")]).passed());
}
