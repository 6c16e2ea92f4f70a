//! An agent that meets a context overflow, or compacts its history: live, and then replayed.

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

/// A scripted model that asks for the weather, and refuses a last message of over 40 bytes.
fn short_of_context() -> Server {
    Server::start(|last, body| {
        match body["messages"].as_array().unwrap().last().unwrap()["role"].as_str() {
            _ if last.len() > 40 => Answer::error(400, "prompt is too long: 9 tokens > 8 maximum"),
            Some("tool") => Answer::text("Foggy."),
            _ if body["tools"].is_null() => Answer::text("Words."),
            _ => Answer::call("get_weather", json!({"location": "Oslo"})),
        }
    })
}

/// A scripted server of Responses. Each answer counts 100 tokens in.
fn compactor() -> Server {
    let mut said = json!({"type": "message", "role": "assistant"});
    said["content"] = json!([{"type": "output_text", "text": "Foggy."}]);
    Server::start(move |_, body| {
        let input = body["input"].as_array().unwrap();
        let arguments = r#"{"location": "Oslo"}"#;
        let item = match input.len() {
            _ if body["prompt_cache_key"] == "responses/compact" => {
                json!({"type": "compaction", "id": "cmp_1", "encrypted_content": "SEALED"})
            }
            1 => {
                json!({"type": "function_call", "call_id": "c1", "name": "get_weather", "arguments": arguments})
            }
            _ => said.clone(),
        };
        let usage = json!({"input_tokens": 100, "output_tokens": 10});
        let body = json!({"status": "completed", "output": [item], "usage": usage});
        Answer { status: 200, headers: Vec::new(), body }
    })
}

fn with_row(server: &Server, expected: Value) -> Sandbox {
    let sandbox = Sandbox::with_server(server);
    let row = json!({"id": "r", "prompt": "Oslo", "expected": expected});
    sandbox.write("rows.jsonl", format!("{row}\n"));
    sandbox
}

fn expecting_the_weather(server: &Server) -> Sandbox {
    with_row(server, json!([{"name": "get_weather", "arguments": {"location": "Oslo"}}]))
}

fn on_responses(server: &Server) -> Sandbox {
    let sandbox = expecting_the_weather(server);
    let config = sandbox.read("evalkit.toml").replace("openai-chat", "openai-responses");
    sandbox
        .write("evalkit.toml", config + "[prices]\n\"mock:m\" = { input = 10000, output = 0 }\n");
    sandbox
}

fn run(sandbox: &Sandbox, flags: &str, variables: &[(&str, &str)]) -> Outcome {
    let mut command = sandbox.cli_command(&format!("run rows.jsonl {flags} --"));
    Outcome::of(command.arg(env!("CARGO_BIN_EXE_fixture-agent")).envs(variables.iter().copied()))
}

const RECORD: &str = "--model mock:m --record";

#[test]
fn an_agent_recovers_from_an_overflow_live_and_in_a_replay() {
    let long_result = "fog ".repeat(20);
    for cause in [("PADDING", "80"), ("RESULT", &long_result)] {
        let server = short_of_context();
        let sandbox = expecting_the_weather(&server);
        for flags in [RECORD, "", "--safe-tools all", RECORD] {
            run(&sandbox, flags, &[cause, ("ON_OVERFLOW", "shortens")]).exits(0);
        }
        assert_eq!(server.requests().len(), 3);
        // The tool ran when it was recorded, and when it was called safe.
        assert_eq!(sandbox.read("ran.log"), "Oslo\nOslo\n");
        run(&sandbox, "--safe-tools all", &[cause, ("BEHAVIOUR", "swallows")]).exits(101);
    }
}

#[test]
fn an_agent_that_does_not_recover_does_not_pass_for_one_that_called_nothing() {
    for reaction in [("BEHAVIOUR", ""), ("BEHAVIOUR", "swallows"), ("ON_OVERFLOW", "apologises")] {
        let sandbox = with_row(&short_of_context(), json!([]));
        for flags in [RECORD, ""] {
            run(&sandbox, flags, &[("PADDING", "80"), reaction])
                .exits(101)
                .says("a request overflowed the model's context")
                .says("9 tokens > 8 maximum");
            assert_eq!(sandbox.trials()[0]["fault"], "provider");
        }
    }
}

#[test]
fn an_overflow_that_was_swallowed_after_a_tool_fails_a_replay_that_skips_the_tool() {
    let (sandbox, result) = (expecting_the_weather(&short_of_context()), "fog ".repeat(20));
    for flags in [RECORD, ""] {
        run(&sandbox, flags, &[("RESULT", &result), ("BEHAVIOUR", "swallows")])
            .exits(101)
            .says("a request overflowed the model's context");
    }
}

#[test]
fn a_compaction_is_paid_for_recorded_and_replayed() {
    let server = compactor();
    let sandbox = on_responses(&server);
    for flags in [RECORD, "", "--safe-tools all"] {
        run(&sandbox, flags, &[("BEHAVIOUR", "compacts")]).exits(0);
        // Four answers of 100 tokens, at $10,000 for a million.
        assert_eq!(sandbox.trials()[0]["usage"]["agent"]["cost"], 4.0);
    }
    let requests = server.requests();
    assert_eq!((requests.len(), &requests[2]["model"]), (4, &json!("m")));
    assert_eq!(requests[3]["input"][0]["encrypted_content"], "SEALED");
}

#[test]
fn a_result_that_only_a_compaction_holds_is_on_its_call() {
    let (sandbox, agent) = (on_responses(&compactor()), [("BEHAVIOUR", "compacts_early")]);
    run(&sandbox, RECORD, &agent).exits(0);
    run(&sandbox, "--safe-tools all", &agent).exits(0);
    run(&sandbox, "", &agent).exits(101).says("--safe-tools get_weather");
}

#[test]
fn a_provider_that_cannot_compact_says_so() {
    let sandbox = expecting_the_weather(&short_of_context());
    run(&sandbox, "--model mock:m", &[("BEHAVIOUR", "compacts")])
        .exits(101)
        .says("`/responses/compact` needs a provider that speaks `openai-responses`");
}
