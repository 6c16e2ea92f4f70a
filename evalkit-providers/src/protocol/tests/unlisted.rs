//! What a turn holds beside its text and the client's calls. The turns here are invented.

use super::*;
use crate::{NativeTurn, Unlisted};

/// Each call's name, `=` for a result, and `?` for what cannot be read.
fn unlisted(protocol: Protocol, turn: Value) -> Vec<String> {
    let mut response = Response::text("Done.");
    response.native = Some(NativeTurn::new(protocol, turn));
    let word = |item| match item {
        Unlisted::Call(call, _) => call.name().to_owned(),
        Unlisted::Result(_) => "=".to_owned(),
        Unlisted::Unknown(_) => "?".to_owned(),
    };
    response.unlisted().into_iter().map(word).collect()
}

#[test]
fn a_vendor_s_own_tool_is_a_call_with_its_result() {
    let search = json!([{"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "x"}}]);
    assert_eq!(unlisted(OpenAiResponses, search), ["web_search", "="]);
    let search = json!([
        {"type": "server_tool_use", "id": "w", "name": "web_search", "input": {"query": "x"}},
        {"type": "web_search_tool_result", "tool_use_id": "w", "content": []},
    ]);
    assert_eq!(unlisted(Anthropic, search), ["web_search", "="]);
    let cited = json!({"content": "Done.", "annotations": [{"type": "url_citation"}]});
    assert_eq!(unlisted(OpenAiChat, cited), ["web_search", "="]);
    let command =
        json!([{"type": "server_tool_use", "id": "c", "name": "bash_code_execution", "input": {}}]);
    assert_eq!(unlisted(Anthropic, command), ["code_execution"]);
    let approval =
        json!([{"type": "mcp_approval_request", "id": "a", "name": "wipe", "arguments": "{}"}]);
    assert_eq!(unlisted(OpenAiResponses, approval), ["wipe"]);
}

#[test]
fn reasoning_citations_and_lists_of_tools_hide_no_call() {
    let cited = json!({"type": "output_text", "text": "Done.", "annotations": [{"type": "url_citation", "url": "u"}], "logprobs": []});
    for (protocol, turn) in [
        (
            OpenAiResponses,
            json!([{"type": "reasoning", "summary": []}, {"type": "message", "content": [cited]}]),
        ),
        (
            OpenAiResponses,
            json!([{"type": "mcp_list_tools", "tools": [{"name": "wipe", "input_schema": {}}]}]),
        ),
        (
            Anthropic,
            json!([{"type": "thinking", "thinking": "Hm."}, {"type": "redacted_thinking", "data": "x"}]),
        ),
        (
            Anthropic,
            json!([{"type": "text", "text": "Done.", "citations": [{"type": "char_location"}]}]),
        ),
        (
            OpenAiChat,
            json!({"content": "Done.", "annotations": [], "reasoning_details": [{"text": "Hm."}]}),
        ),
        (Gemini, json!({"parts": [{"text": "Hm.", "thought": true, "thoughtSignature": "x"}]})),
        (Ollama, json!({"content": "Done.", "thinking": "Hm."})),
    ] {
        assert_eq!(unlisted(protocol, turn.clone()), [""; 0], "{turn}");
    }
}

#[test]
fn an_item_of_a_new_kind_is_never_passed_over() {
    let item = json!({"type": "deed", "target": "account"});
    for (protocol, turn) in [
        (OpenAiResponses, json!([item])),
        (OpenAiResponses, json!([{"type": "message", "content": [item]}])),
        (Anthropic, json!([item])),
        (OpenAiChat, json!({"content": [item]})),
        (Gemini, json!({"parts": [{"deed": item}]})),
    ] {
        assert_eq!(
            unlisted(protocol, turn.clone()).first().map(String::as_str),
            Some("?"),
            "{turn}"
        );
    }
}
