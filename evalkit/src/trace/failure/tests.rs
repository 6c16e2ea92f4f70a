use serde_json::json;

use super::*;

/// The forms in which the proxy, logs and MCP servers hand over one result.
fn forms(result: &Value) -> [Value; 6] {
    let text = result.as_str().map_or_else(|| result.to_string(), str::to_owned);
    [
        result.clone(),
        json!(text),
        json!(json!(text).to_string()),
        json!([{"type": "text", "text": text}]),
        json!({"content": [{"type": "text", "text": text}], "isError": false}),
        json!({"result": result}),
    ]
}

#[track_caller]
fn assert_all(results: Value, patterns: &[Regex], has_failed: bool) {
    let all = results.as_array().unwrap().iter().flat_map(forms);
    let misread: Vec<_> = all.filter(|form| is_failure(form, patterns) != has_failed).collect();
    assert!(misread.is_empty(), "{:#}", json!(misread));
}

#[test]
fn fields_that_speak_of_the_call_are_a_failure() {
    let results = json!([
        {"error": "database down"},
        {"error": {"code": 503}, "order_id": "A-1"},
        {"error": 1, "message": "no"},
        {"ok": false, "id": 7},
        {"success": false},
        {"Success": "false"},
        {"is_error": true, "content": []},
        {"isError": true},
        {"status": "error", "attempts": 3},
        {"status": "error", "order_id": "A-1", "message": "no such order"},
        {"status": "ERROR", "error_details": "no such table"},
        {"status": "failed"},
        {"status": "failed", "reason": "timeout", "request_id": "r1"},
        {"status": 503},
        {"status": "503 Service Unavailable"},
        {"status_code": 503, "body": "try later"},
        {"statusCode": 404, "message": "Not Found"},
        {"code": 429, "message": "slow down"},
        {"errorMessage": "Task timed out", "errorType": "Timeout"},
        {"detail": "Internal Server Error"},
        {"errors": [{"message": "no access"}], "data": null},
        [{"type": "web_search_tool_result_error", "error_code": "unavailable"}],
        {"type": "error-text", "value": "sold out"},
        "{'ok': False, 'why': \"it's late\", 'at': datetime.date(2027, 1, 2)}",
        "{'error': 'database down'}",
        {"job_id": 7, "state": "crashed", "error": "OOM"},
        {"errors": [{"message": "boom"}]},
        {"errors": ["boom"], "data": {"refund": null}},
        {"errors": {"amount": ["is too large"]}, "order_id": "A-1"},
        "success=False error='db down'",
        "kind=<Kind.REFUND: 'refund'> at=Stamp(day=Day(n=1)) error=\"it's down\"",
        "Result(success=False, error=None)",
    ]);
    assert_all(results, &[], true);
}

#[test]
fn the_sentences_of_programs_and_frameworks_are_a_failure() {
    let results = json!([
        "Error: sold out",
        " error: sold out",
        "ERROR: relation \"orders\" does not exist\nLINE 1: select",
        "ValueError: no such order",
        "requests.exceptions.ConnectionError: refused",
        "Traceback (most recent call last):\n  File \"tool.py\"",
        "503 Service Unavailable",
        "HTTP 503",
        "HTTP/1.1 404 Not Found",
        "503 Server Error: Service Unavailable for url: /refunds",
        "An error occurred while running the tool.",
        "An error occurred while running the tool. Please try again. Error: no",
        "Tool 'refund' timed out after 5 seconds.",
        "Error: KeyError('id')\n Please fix your mistakes.",
        "Error invoking tool 'refund' with kwargs {} with error:\n no",
        "Tool 'refund' failed after 3 attempts with ValueError: no. Please try again.",
        "No such order.\n\nFix the errors and try again.",
        "Call id: call_1\nError:\nno\nNow let's retry: take care not to repeat previous errors!",
        "I encountered an error while trying to use the tool. This was the error: no.",
        "Error executing tool: no",
        "Encountered error: no",
        "Tool refnd not found. Please select a tool that is available.",
        "An error occurred while invoking the function shop-refund: no",
        "Error: Function failed.",
        "Tool execution failed: no",
        "Failed to invoke Tool `refund` with parameters {'amount': 61}. Error: no",
        "Tool 'refnd' not found. Available tools: refund",
        "Model tried to call unavailable tool 'refnd'. Available tools: refund.",
        "Invalid input for tool refund: Type validation failed",
        "<tool_use_error>No such tool available</tool_use_error>",
        "Error calling tool 'refund': no",
        "MCP error -32602: Input validation error",
        "the tool failed",
        "Error calling refund: boom",
        "Error while processing the refund: boom",
        "Failed to refund: boom",
        "ERROR - boom",
        "User rejected the tool call for `refund` with reason: too much",
        "User rejected the tool call for `refund` with id c1. The tool was not executed.",
        "The tool call `refund` was blocked because it was classified as risky (probability: 0.90).",
        "Execution stopped before this tool call could run because another tool call in the same batch exceeded the limit.",
        "Toolset error: ToolCallError: no",
    ]);
    assert_all(results, &[], true);
}

#[test]
fn data_that_speaks_of_errors_is_no_failure() {
    let results = json!([
        null, false, 503, "", "error", {}, [],
        {"error": null}, {"error": ""}, {"error": false}, {"error": []}, {"error": {}},
        {"error": 0}, {"error": "none"}, {"error": {"code": 0, "message": ""}},
        {"ok": true, "status": 200},
        {"order_id": "A-1", "status": "failed"},
        {"paymentId": 7, "status": "failed", "error_code": "card_declined"},
        {"build": 12, "status": "failed"},
        {"id": "job-7", "status": "error"},
        {"request": {"id": 7, "error": "out of memory"}},
        {"id": "hit-1", "status": 503, "path": "/pay"},
        {"code": 415, "city": "San Francisco"},
        {"estimate": 9.81, "error": 0.02},
        {"info": 120, "warn": 4, "error": 3},
        {"errors": [{"line": 3, "message": "unused import"}], "warnings": []},
        {"hits": [{"level": "error", "message": "Error: disk full"}]},
        {"title": "Crash", "text": "Error: disk full"},
        [{"status": "error", "message": "disk full"}],
        ["Error: disk full"],
        "{'error': None, 'total': 61}",
        {"errors": []}, {"errors": 3, "requests": 900},
        {"valid": false, "errors": ["no postcode"]},
        "success=True error=None",
        "Result(success=True, note='error=\\'x\\' success=False', job=Job(id=7, error='OOM'))",
        "Set success=False to see it fail.",
        "Error handling in Rust: a guide",
        "Error-free since March: all systems",
        "ERROR - disk full\nINFO - disk cleared",
        "Errors: 0",
        "Error: none",
        "Error rates fell by 3%.",
        "Found 2 hits:\nError: disk full",
        "ERROR: disk full\nERROR: disk still full",
        "503 Main Street",
        "404 results",
        "409 conflicts were resolved",
        "The payment failed on 3 March.",
    ]);
    assert_all(results, &[], false);
}

#[test]
fn the_users_patterns_add_to_the_rule() {
    let patterns = ["^NOPE", r#""state":"broken""#].map(|pattern| Regex::new(pattern).unwrap());
    let results = json!(["NOPE, sold out", {"state": "broken"}, r#"{"state": "broken"}"#]);
    assert_all(results.clone(), &[], false);
    assert_all(results, &patterns, true);
    assert_all(json!(["Error: no"]), &patterns, true);
    assert_all(json!(["It said NOPE", {"state": "fine"}]), &patterns, false);
}

#[test]
fn a_coding_agent_s_frame_neither_hides_a_failure_nor_makes_one() {
    let claude = |own| format!("{own}\n<system-reminder>\n9 tokens left\n</system-reminder>");
    let codex = |state, own| format!("Wall time: 0.1 seconds\n{state}Output:\n{own}");
    let command = |outcome| json!([{"stdout": "", "stderr": "", "outcome": outcome}]);
    let failures = json!([
        claude(r#"{"error": "down"}"#),
        codex("", r#"{"ok": false}"#),
        codex("Process exited with code 2\n", "no such file"),
        command(json!({"type": "exit", "exit_code": 1})),
        command(json!({"type": "timeout"})),
    ]);
    assert_all(failures, &[], true);
    let successes = json!([
        claude(r#"{"error": null}"#),
        codex("Process exited with code 0\n", "Process exited with code 2"),
        command(json!({"type": "exit", "exit_code": 0})),
    ]);
    assert_all(successes, &[], false);
}
