use super::*;

/// A span of the trace `ab`, whose id is also its start in seconds. Parent 0 is none.
fn span(id: u64, parent: u64, attributes: Value) -> Value {
    let pair = |(key, value): (&String, &Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        json!({"key": key, "value": {"stringValue": text}})
    };
    let time = |offset: u64| ((1_796_115_600 + id) * 1_000_000_000 + offset).to_string();
    json!({
        "traceId": "ab", "spanId": format!("{id:016x}"), "parentSpanId": format!("{parent:016x}"),
        "startTimeUnixNano": time(0), "endTimeUnixNano": time(5_000_000),
        "attributes": Vec::from_iter(attributes.as_object().unwrap().iter().map(pair)),
    })
}

fn tool(id: u64, parent: u64, name: &str, arguments: Option<Value>) -> Value {
    let mut attributes = json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name});
    if let Some(arguments) = arguments {
        attributes["gen_ai.tool.call.arguments"] = arguments;
    }
    span(id, parent, attributes)
}

fn model(id: u64, parent: u64, input: Value, output: Value) -> Value {
    let attributes = json!({
        "gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 10,
        "gen_ai.input.messages": input,
        "gen_ai.output.messages": [{"role": "assistant", "parts": output}],
    });
    span(id, parent, attributes)
}

fn asks(name: &str, arguments: Value) -> Value {
    json!({"type": "tool_call", "name": name, "arguments": arguments})
}

fn export(spans: impl IntoIterator<Item = Value>) -> Value {
    json!({"resourceSpans": [{"scopeSpans": [{"spans": Vec::from_iter(spans)}]}]})
}

fn assembled(spans: impl IntoIterator<Item = Value>) -> Found {
    found_in(export(spans).to_string())
}

#[test]
fn spans_that_wait_on_disk_give_the_same_traces() {
    let mut exports = Vec::new();
    for trace in 0..40 {
        for mut span in
            [tool(1, 0, "outer", None), tool(2, 1, "inner", None), tool(2, 1, "inner", None)]
        {
            span["traceId"] = json!(format!("{trace:032x}"));
            exports.push(export([span]));
        }
    }
    fastrand::Rng::with_seed(1).shuffle(&mut exports);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, lines(exports)).unwrap();
    let [held, spilt] = [usize::MAX, 2000].map(|limit| {
        let mut traces = Found::of(read(&file).spilling_after(limit)).traces;
        traces.sort_by(|a, b| a.id.cmp(&b.id));
        traces
    });
    assert_eq!((held.len(), &held), (40, &spilt));
    assert!(
        held.iter()
            .all(|trace| calls(trace) == ["outer ok ?", "inner ok ?"] && trace.steps.len() == 1)
    );
}

#[test]
fn a_cycle_is_refused_and_costs_no_other_trace() {
    assembled([tool(1, 1, "a", None)]).is_refused_with("cycle");
    let cycle = export([tool(1, 0, "a", None), tool(2, 3, "b", None), span(3, 2, json!({}))]);
    let found = found_in(lines([chat("fine"), cycle]));
    assert_eq!((found.ids(), found.lines(), &found.error), (vec!["fine"], vec![2], &None));
}

#[test]
fn only_calls_count_towards_the_limit_on_depth() {
    let calls_deep = |depth| assembled((1..=depth).map(|id| tool(id, id - 1, "t", None)));
    assert_eq!(calls(&calls_deep(32).only()).len(), 32);
    calls_deep(33).is_refused_with("limit of 32");
    let chain = (1..5000).map(|id| span(id, id - 1, json!({})));
    assert_eq!(calls(&assembled(chain.chain([tool(5000, 4999, "t", None)])).only()), ["t ok ?"]);
}

#[test]
fn without_ids_a_request_is_matched_by_its_arguments() {
    let asked = json!([asks("get", json!({"a": 1, "b": 2})), asks("get", json!({"a": 3}))]);
    let spans = [model(1, 0, json!([]), asked), tool(2, 0, "get", Some(json!({"b": 2, "a": 1})))];
    assert_eq!(
        calls(&assembled(spans).only()),
        [r#"get not_run {"a":3}"#, r#"get ok {"b":2,"a":1}"#]
    );
}

#[test]
fn a_span_without_arguments_takes_those_of_its_request() {
    let asked = model(1, 0, json!([]), json!([asks("get", json!({"a": 1}))]));
    let hidden = Some(json!("__REDACTED__"));
    let spans = [asked, tool(2, 0, "get", hidden.clone()), tool(3, 0, "put", hidden)];
    assert_eq!(calls(&assembled(spans).only()), [r#"get ok {"a":1}"#, "put ok ?"]);
}

#[test]
fn a_history_is_taken_once_and_earlier_turns_are_given() {
    let text = |text: &str| json!([{"type": "text", "content": text}]);
    let said = |role: &str, words| json!({"role": role, "parts": text(words)});
    let mut history = vec![said("user", "yes"), said("assistant", "Sure?"), said("user", "yes")];
    let first = model(1, 0, json!(history), text("Really?"));
    history.extend([said("assistant", "Really?"), said("user", "yes")]);
    let trace = assembled([first, model(2, 0, json!(history), text("Done."))]).only();
    let steps = trace
        .steps()
        .iter()
        .filter_map(|step| Some((step.as_message()?.text.as_str(), step.given)));
    let words = ["yes", "Sure?", "yes", "Really?", "yes", "Done."];
    assert_eq!(
        Vec::from_iter(steps),
        Vec::from_iter(words.into_iter().zip((0..).map(|at| at < 2)))
    );
}

#[test]
fn a_model_call_that_two_layers_report_counts_once() {
    let reported = |id| model(id, id - 1, json!([]), json!([asks("get", json!({}))]));
    let trace = assembled([reported(1), reported(2)]).only();
    assert_eq!((calls(&trace).len(), trace.usage().input_tokens), (1, 10));
}

#[test]
fn flattened_keys_are_sorted_as_numbers() {
    let mut attributes = json!({"openinference.span.kind": "LLM"});
    for index in [10, 2, 1] {
        let key =
            format!("llm.output_messages.0.message.tool_calls.{index}.tool_call.function.name");
        attributes[key] = json!(format!("t{index}"));
    }
    let trace = assembled([span(1, 0, attributes)]).only();
    assert_eq!(calls(&trace), ["t1 not_run ?", "t2 not_run ?", "t10 not_run ?"]);
}

#[test]
fn a_request_that_failed_inside_a_tool_is_kept_without_its_credentials() {
    let mut request =
        span(2, 1, json!({"url.full": "https://me:secret@tides.example/a?key=secret"}));
    (request["kind"], request["status"]) = (json!(3), json!({"code": "STATUS_CODE_ERROR"}));
    let trace = assembled([tool(1, 0, "tide", None), request]).only();
    let [request] = &otlp::requests(&trace)[..] else { panic!("{trace:?}") };
    assert_eq!(
        (request.to.as_str(), request.failed, calls(&trace).len()),
        ("tides.example", true, 1)
    );
    assert!(!trace.to_json().contains("secret"));
}

#[test]
fn a_trace_with_no_model_or_tool_is_not_a_conversation() {
    let found = found_in(lines([export([span(1, 0, json!({"http.route": "/up"}))]), chat("a")]));
    assert_eq!(found.only().id(), Some("a"));
}

#[test]
fn an_output_that_an_exporter_cut_short_does_not_pass_for_no_call() {
    let attributes = json!({"gen_ai.operation.name": "chat", "gen_ai.output.messages": "[{\"ro"});
    assembled([span(1, 0, attributes)]).is_refused_with("gen_ai.output.messages");
}

#[test]
fn the_older_flattened_genai_keys_are_read() {
    let attributes = json!({
        "gen_ai.request.model": "m", "gen_ai.prompt.0.content": "Tide?",
        "gen_ai.completion.0.tool_calls.0.name": "tide",
        "gen_ai.completion.0.tool_calls.0.arguments": {},
    });
    let trace = assembled([span(1, 0, attributes)]).only();
    assert_eq!((calls(&trace), trace.messages().count()), (vec!["tide not_run {}".to_owned()], 1));
}

#[test]
fn a_failure_is_read_however_its_code_is_written() {
    for code in [json!(2), json!(2.0), json!("2"), json!("STATUS_CODE_ERROR"), json!("Error")] {
        let mut failed = tool(1, 0, "t", None);
        failed["status"] = json!({"code": code});
        assert_eq!(calls(&assembled([failed]).only()), ["t error ?"], "{code}");
    }
}

#[test]
fn a_span_that_returns_an_mcp_failure_has_failed() {
    let attributes = json!({"gen_ai.tool.name": "t", "gen_ai.tool.call.result": {"isError": true}});
    assert_eq!(
        calls(&assembled([span(1, 0, attributes)]).only()),
        [r#"t error ? {"isError":true}"#]
    );
}

fn with(mut span: Value, key: &str, value: Value) -> Value {
    span[key] = value;
    span
}

#[test]
fn calls_are_unknown_where_no_span_shows_them() {
    let silent = |id, reason: &str| {
        span(id, 0, json!({"gen_ai.request.model": "m", "anthropic.message.stop_reason": reason}))
    };
    let ran = |id| tool(id, 0, "t", None);
    for (spans, is_unknown) in [
        (vec![silent(1, "end_turn")], true),
        (vec![silent(1, "tool_use"), ran(2), silent(3, "end_turn")], false),
        (vec![silent(1, "tool_use"), silent(2, "tool_use"), ran(3)], true),
        (vec![ran(1), silent(2, "tool_use")], true),
        (vec![model(1, 0, json!([]), json!([{"type": "act", "name": "t"}]))], true),
        (vec![model(1, 0, json!([]), json!([{"type": "text"}]))], false),
        (vec![span(1, 0, json!({"gen_ai.operation.name": "invoke_agent"}))], true),
    ] {
        let trace = assembled(spans.clone()).only();
        assert_eq!(trace.unknown_calls().is_some(), is_unknown, "{spans:?}");
    }
}

#[test]
fn two_real_calls_stay_two() {
    let refund = |id, parent| tool(id, parent, "refund", Some(json!({})));
    let at_once = |span| with(span, "startTimeUnixNano", refund(1, 0)["startTimeUnixNano"].clone());
    let mcp = |id| with(refund(id, 1), "name", json!("tools/call refund"));
    let asked = |id| model(id, 0, json!([]), json!([asks("refund", json!({}))]));
    for spans in [
        vec![refund(1, 0), at_once(refund(2, 0))],
        vec![asked(1), at_once(asked(2))],
        vec![asked(1), with(asked(2), "name", json!("later"))],
        vec![refund(1, 0), mcp(2), mcp(3)],
    ] {
        assert_eq!(calls(&assembled(spans.clone()).only()).len(), 2, "{spans:?}");
    }
}

/// A report of a request that was answered with a call of `refund`. Times are in milliseconds.
#[derive(Clone)]
struct Report {
    scope: &'static str,
    times: (u64, u64),
    call_id: &'static str,
    order: u64,
    prompt: &'static str,
    more: Value,
}

const VENDORS_ID: &str = "call_Xq7Lm2Tb9VwR4sKd8NfY1aPc";

impl Report {
    fn new(scope: &'static str, times: (u64, u64), call_id: &'static str) -> Self {
        Self { scope, times, call_id, order: 1, prompt: "Refund it.", more: json!({}) }
    }

    fn with(self, key: &str, value: &str) -> Self {
        Self { more: with(self.more, key, value.into()), ..self }
    }

    fn export(&self, id: u64) -> Value {
        let call = with(asks("refund", json!({"order": self.order})), "id", self.call_id.into());
        let input = json!([{"role": "user", "content": self.prompt}]);
        let mut report = model(id, 0, input, json!([call]));
        let more = span(id, 0, self.more.clone())["attributes"].as_array().unwrap().clone();
        report["attributes"].as_array_mut().unwrap().extend(more);
        let time = |ms: u64| json!(((1_796_115_600_000 + ms) * 1_000_000).to_string());
        report["startTimeUnixNano"] = time(self.times.0);
        report["endTimeUnixNano"] = time(self.times.1);
        let scoped = json!({"scope": {"name": self.scope}, "spans": [report]});
        json!({"resourceSpans": [{"scopeSpans": [scoped]}]})
    }
}

#[track_caller]
fn assert_requests(count: u64, cases: &[Vec<Report>]) {
    for (number, reports) in cases.iter().enumerate() {
        let exports = reports.iter().zip(1..).map(|(report, id)| report.export(id));
        let trace = found_in(lines(exports)).only();
        let found = (calls(&trace).len() as u64, trace.usage().input_tokens);
        assert_eq!(found, (count, count * 10), "case {number}");
    }
}

#[test]
fn sibling_spans_of_one_request_count_once() {
    let outer = |scope, id| Report::new(scope, (0, 300), id);
    let inner = |scope, id| Report::new(scope, (2, 298), id);
    let (response, model) = ("gen_ai.response.id", "gen_ai.request.model");
    assert_requests(
        1,
        &[
            vec![outer("", VENDORS_ID), inner("", VENDORS_ID)],
            vec![outer("", "call_0"), inner("", "call_0").with("gen_ai.system", "openai")],
            vec![
                outer("a", "call_0").with(response, "run-7"),
                inner("b", "call_0").with(response, "chatcmpl-1"),
            ],
            vec![
                outer("a", "call_0").with(model, "my-deployment"),
                inner("b", "call_0").with(model, "gpt"),
            ],
            vec![
                outer("", "call_0").with(response, "chatcmpl-1"),
                inner("", "call_0").with(response, "chatcmpl-1"),
            ],
            vec![outer("a", "call_0"), Report::new("b", (301, 301), "call_0")],
        ],
    );
}

#[test]
fn two_requests_count_twice_although_their_server_reuses_ids() {
    let at = |scope, times| Report::new(scope, times, "call_0");
    let (first, beside, later) = ((0, 300), (2, 298), (400, 700));
    let response = "gen_ai.response.id";
    assert_requests(
        2,
        &[
            vec![at("a", first), at("a", later)],
            vec![at("a", first), at("a", beside)],
            vec![at("a", first), at("b", beside), at("a", later), at("b", (402, 698))],
            vec![at("a", first), Report { order: 2, ..at("b", beside) }],
            vec![at("a", first), Report { prompt: "And the other.", ..at("b", beside) }],
            vec![
                at("a", first).with(response, "chatcmpl-1"),
                at("b", beside).with(response, "chatcmpl-2"),
            ],
            vec![Report::new("a", first, VENDORS_ID), Report::new("a", later, VENDORS_ID)],
        ],
    );
    let ran = export([tool(3, 0, "refund", None)]);
    let after_the_tool = at("b", (4000, 4300)).export(2);
    let trace = found_in(lines([at("a", first).export(1), ran, after_the_tool])).only();
    assert_eq!((calls(&trace).len(), trace.usage().input_tokens), (2, 20));
}

#[test]
fn a_call_that_waits_has_not_run_until_it_is_approved() {
    let call = json!({"gen_ai.tool.name": "t", "gen_ai.tool.call.id": "c"});
    let adk = json!({"error": "This tool call requires confirmation, please approve or reject."});
    for (key, value) in [
        ("pydantic_ai.tool.deferral.name", json!("ApprovalRequired")),
        ("gcp.vertex.agent.tool_response", json!(adk.to_string())),
        ("gen_ai.system", json!("strands-agents")),
    ] {
        let waits = span(1, 0, with(call.clone(), key, value));
        assert_eq!(calls(&assembled([waits.clone()]).only()), ["t not_run ?"], "{key}");
        assert_eq!(
            calls(&assembled([waits, span(2, 0, call.clone())]).only()),
            ["t ok ?"],
            "{key}"
        );
    }
    let strands = with(call, "gen_ai.system", json!("strands-agents"));
    let ran = with(strands, "gen_ai.tool.status", json!("success"));
    assert_eq!(calls(&assembled([span(1, 0, ran)]).only()), ["t ok ?"]);
}

#[test]
fn the_anthropic_sdks_result_is_read_from_its_text_part() {
    let result = json!([{"type": "text", "text": "paid"}]);
    let call = json!({"gen_ai.tool.name": "t", "anthropic.tool_result.content": result});
    assert_eq!(calls(&assembled([span(1, 0, call)]).only()), ["t ok ? paid"]);
}

#[test]
fn a_tool_that_the_vendor_ran_has_its_result() {
    let anthropic = json!([
        {"type": "server_tool_use", "id": "s", "name": "search", "input": {"q": 1}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": "found"},
    ]);
    let genai = json!([
        {"type": "server_tool_call", "id": "s", "name": "search", "server_tool_call": {"q": 1}},
        {"type": "server_tool_call_response", "id": "s", "server_tool_call_response": "found"},
    ]);
    for parts in [anthropic, genai] {
        let trace = assembled([model(1, 0, json!([]), parts)]).only();
        assert_eq!(calls(&trace), [r#"search ok {"q":1} found"#]);
    }
}

#[test]
fn spans_are_read_one_to_a_line_and_from_tempo() {
    let printed = json!({
        "context": {"trace_id": "0xab", "span_id": "0x02"}, "parent_id": "0x0000000000000001",
        "start_time": "2026-12-01T09:00:02.000000Z", "status": {"status_code": "ERROR"},
        "attributes": {"gen_ai.tool.name": "b", "tool_arguments": "{}"},
    });
    let trace = found_in(lines([tool(1, 0, "a", None), printed])).only();
    assert_eq!((calls(&trace).join(", "), trace.steps.len()), ("a ok ?, b error {}".into(), 1));
    let tempo = json!({"trace": export([tool(1, 0, "a", None)])});
    assert_eq!(calls(&found_in(tempo.to_string()).only()), ["a ok ?"]);
}
