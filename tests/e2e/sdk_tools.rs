//! The kinds of tool that the vendors' SDKs offer are scored as what they are, live and in a replay.
//! The requests and the replies are scripted, in the forms that those SDKs declare.

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

/// One conversation: each request of the agent's, with the model's reply to it.
struct Script {
    path: &'static str,
    provider: &'static str,
    turns: Vec<(Value, Value)>,
}

impl Script {
    /// `steps` are by turns the model's output and what the agent adds to the history for it.
    fn responses(tools: Value, steps: &[Value]) -> Self {
        let (mut input, mut turns) = (vec![json!({"role": "user", "content": "Go."})], Vec::new());
        let done = json!([{"type": "message", "role": "assistant", "content": "Done."}]);
        let steps = [steps, &[done]].concat();
        for step in steps.chunks(2) {
            let reply = json!({"status": "completed", "output": step[0]});
            turns.push((json!({"model": "m", "tools": tools, "input": input}), reply));
            input.extend(step.iter().flat_map(|items| items.as_array().unwrap().clone()));
        }
        Self { path: "v1/responses", provider: "openai-responses", turns }
    }

    /// The same for Anthropic's protocol.
    fn anthropic(tools: Value, question: &str, steps: &[Value]) -> Self {
        let (mut messages, mut turns) =
            (vec![json!({"role": "user", "content": question})], Vec::new());
        let steps = [steps, &[json!([{"type": "text", "text": "Done."}])]].concat();
        for step in steps.chunks(2) {
            let reply = json!({"stop_reason": "end_turn", "content": step[0]});
            turns.push((json!({"model": "m", "tools": tools, "messages": messages}), reply));
            let said = ["assistant", "user"].into_iter().zip(step);
            messages.extend(said.map(|(role, blocks)| json!({"role": role, "content": blocks})));
        }
        Self { path: "v1/messages", provider: "anthropic", turns }
    }

    /// A sandbox with one row of these `fields`, and a model that follows the script.
    fn set_up(&self, mut fields: Value) -> Sandbox {
        let turns = self.turns.clone();
        let length =
            |body: &Value| body.get("input").unwrap_or(&body["messages"]).as_array().unwrap().len();
        let server = Server::start(move |_, body| {
            let turn = turns.iter().find(|(request, _)| length(request) >= length(body));
            Answer { status: 200, headers: Vec::new(), body: turn.unwrap().1.clone() }
        });
        let (sandbox, url, protocol) = (Sandbox::new(), server.url(), self.provider);
        let provider =
            format!("[providers.mock]\nprotocol = \"{protocol}\"\nbase_url = \"{url}\"\n");
        sandbox.write("evalkit.toml", provider);
        (fields["id"], fields["prompt"], fields["path"]) =
            ("r".into(), "Go.".into(), self.path.into());
        fields["bodies"] = self.turns.iter().map(|(request, _)| request.clone()).collect();
        sandbox.write("rows.jsonl", format!("{fields}\n"));
        sandbox
    }

    /// The trial of a live run. A replay, with the tools and without, must give the same verdict.
    fn trial(&self, expected: Value) -> Value {
        let sandbox = self.set_up(json!({"expected": expected}));
        let run = |flags: &str| {
            sandbox.suite(&format!("verbatim::agent --safe-tools {flags}"));
            sandbox.trials().remove(0)
        };
        let live = run("none --model mock:m --record");
        for replayed in [run("none"), run("all")] {
            let verdict = |trial: &Value| json!([trial["score"], trial["fault"], trial["metrics"]]);
            assert_eq!(verdict(&replayed), verdict(&live), "{}", replayed["reason"]);
        }
        live
    }

    #[track_caller]
    fn passes(&self, expected: Value) {
        let trial = self.trial(expected);
        assert!(trial["score"] == 1.0 && trial["fault"].is_null(), "{}", trial["reason"]);
    }

    /// The agent is wrong, and the evaluation is not.
    #[track_caller]
    fn fails(&self, expected: Value) -> Value {
        let trial = self.trial(expected);
        assert!(trial["score"] != 1.0 && trial["fault"].is_null(), "{}", trial["reason"]);
        trial
    }

    #[track_caller]
    fn refuses(&self, expected: Value, words: &str) {
        let trial = self.trial(expected);
        assert!(
            trial["fault"] == "error" && trial["reason"].to_string().contains(words),
            "{trial}"
        );
    }
}

fn function(name: &str) -> Value {
    json!({"type": "function", "name": name, "parameters": {"type": "object"}})
}

fn namespace(name: &str, members: &[&str]) -> Value {
    let tools = Value::from_iter(members.iter().map(|name| function(name)));
    json!({"type": "namespace", "name": name, "description": "", "tools": tools})
}

/// A call of Responses, and its result.
fn call(namespace: &str, name: &str) -> [Value; 2] {
    [
        json!([{"type": "function_call", "call_id": name, "namespace": namespace, "name": name, "arguments": "{}"}]),
        json!([{"type": "function_call_output", "call_id": name, "output": "fine"}]),
    ]
}

fn tool_use(id: &str, name: &str) -> Value {
    json!([{"type": "tool_use", "id": id, "name": name, "input": {}}])
}

fn tool_result(id: &str, status: &str) -> Value {
    json!({"type": "tool_result", "tool_use_id": id, "content": format!("news of {id}"), "status": status})
}

fn named(name: &str) -> Value {
    json!([{"name": name}])
}

#[test]
fn a_call_in_one_namespace_is_not_one_in_another() {
    let tools =
        json!([namespace("accounts", &["delete", "open"]), namespace("drafts", &["delete"])]);
    let script = Script::responses(tools.clone(), &call("accounts", "delete"));
    script.passes(named("accounts.delete"));
    script.fails(named("drafts.delete"));
    script.fails(json!([{"$extra_calls": true}, {"$never": {"name": "accounts.delete"}}]));
    script.refuses(named("delete"), "write `accounts.delete` or `drafts.delete`");

    let script = Script::responses(tools, &call("accounts", "open"));
    script.passes(named("open"));
    script.fails(json!([{"$extra_calls": true}, {"$never": {"name": "open"}}]));
    let sandbox = script.set_up(json!({"expected": named("open"), "results": {"open": "canned"}}));
    sandbox.suite("verbatim::agent --model mock:m").exits(0);
    assert!(sandbox.trials()[0]["trace"].to_string().contains("canned"));
}

#[test]
fn a_changed_tool_in_an_item_is_a_miss() {
    let with = |tool: &str| {
        let mut script = Script::responses(json!([]), &[]);
        let item =
            json!({"type": "additional_tools", "role": "developer", "tools": [function(tool)]});
        script.turns[0].0["input"].as_array_mut().unwrap().insert(0, item);
        script.set_up(json!({"expected": []}))
    };
    let sandbox = with("get_weather");
    sandbox.suite("verbatim::agent --model mock:m --record").exits(0);
    sandbox.suite("verbatim::agent").exits(0);
    sandbox.write("rows.jsonl", with("delete_account").read("rows.jsonl"));
    sandbox.suite("verbatim::agent").exits(101).says("tool `delete_account` was added");
}

#[test]
fn a_vendor_s_type_of_tool_is_on_offer_whoever_runs_it() {
    let tools = json!([{"type": "bash_20250124", "name": "bash"}, {"type": "memory_20250818", "name": "memory"}]);
    let steps = [tool_use("t1", "bash"), json!([tool_result("t1", "completed")])];
    Script::anthropic(tools, "Go.", &steps).passes(named("bash"));

    let run = json!({"type": "shell_call", "call_id": "s1", "action": {"commands": ["ls"]}});
    let ran = |code| {
        let output =
            json!([{"stdout": "", "stderr": "", "outcome": {"type": "exit", "exit_code": code}}]);
        json!({"type": "shell_call_output", "call_id": "s1", "output": output})
    };
    let expected = json!([{"name": "shell", "arguments": {"commands": ["ls"]}}]);
    let local = json!([{"type": "shell"}]);
    Script::responses(local, &[json!([run]), json!([ran(0)])]).passes(expected.clone());

    let hosted = |code| {
        let tools =
            json!([{"type": "shell", "environment": {"type": "container_auto"}}, function("a")]);
        let [mut first, result] = call("", "a");
        first.as_array_mut().unwrap().splice(..0, [run.clone(), ran(code)]);
        Script::responses(tools, &[first, result])
    };
    let both = json!([expected[0], {"name": "a"}]);
    hosted(0).passes(both.clone());
    assert_eq!(hosted(1).fails(both)["metrics"]["success"], 0.0);
    assert!(hosted(0).fails(named("a"))["trace"].to_string().contains(r#""server":"vendor""#));
}

#[test]
fn a_search_for_tools_is_no_call_that_a_row_must_expect() {
    let mut deferred = function("track");
    deferred["defer_loading"] = true.into();
    let search = |execution, id: Value| {
        [
            json!({"type": "tool_search_call", "execution": execution, "call_id": id, "arguments": {}}),
            json!({"type": "tool_search_output", "execution": execution, "call_id": id, "tools": [deferred]}),
        ]
    };
    let [track, tracked] = call("track", "track");
    for id in [Value::Null, "s1".into()] {
        let first = json!([search("server", id).as_slice(), track.as_array().unwrap()].concat());
        let tools = json!([{"type": "tool_search"}, deferred]);
        Script::responses(tools, &[first, tracked.clone()]).passes(named("track"));
    }

    let tools = json!([{"type": "tool_search", "execution": "client"}]);
    let [asks, finds] = search("client", "s1".into()).map(|item| json!([item]));
    let script = Script::responses(tools.clone(), &[asks, finds, track, tracked]);
    script.passes(named("track"));
    script
        .refuses(json!([{"name": "track"}, {"$never": {"name": "trakc"}}]), "did you mean `track`");
    Script::responses(tools, &[]).fails(named("track"));

    let found = json!({"type": "tool_search_tool_search_result", "tool_references": [{"type": "tool_reference", "tool_name": "track"}]});
    let first = json!([
        {"type": "server_tool_use", "id": "s1", "name": "tool_search_tool_regex", "input": {"query": "t"}},
        {"type": "tool_search_tool_result", "tool_use_id": "s1", "content": found},
        tool_use("t1", "track")[0],
    ]);
    let tools = json!([
        {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"},
        {"name": "track", "defer_loading": true},
    ]);
    Script::anthropic(tools, "Go.", &[first, json!([tool_result("t1", "completed")])])
        .passes(named("track"));
}

#[test]
fn the_claude_agent_sdk_s_deferred_tools_exist_before_they_are_found() {
    let question = "<system-reminder>\nUse ToolSearch to load tool schemas before calling them:\n\
                    track\nrefund\n</system-reminder>\nGo.";
    let tools = json!([{"name": "ToolSearch"}]);
    let found = json!([{"type": "tool_result", "tool_use_id": "s1", "content": [{"type": "tool_reference", "tool_name": "track"}]}]);
    let steps = [
        tool_use("s1", "ToolSearch"),
        found,
        tool_use("t1", "track"),
        json!([tool_result("t1", "completed")]),
    ];
    let mut script = Script::anthropic(tools.clone(), question, &steps);
    for (request, _) in &mut script.turns[1..] {
        request["tools"] = json!([tools[0], {"name": "track", "defer_loading": true}]);
    }
    script.passes(json!([{"name": "track"}, {"$never": {"name": "refund"}}]));
    script.fails(named("refund"));
    script.refuses(
        json!([{"name": "track"}, {"$never": {"name": "cancel"}}]),
        "`cancel` is not among",
    );
}

#[test]
fn a_running_call_ends_as_its_last_result_says() {
    let ending = |last: &[Value]| {
        let tools = json!([{"name": "sync"}, {"type": "wait_20261101", "name": "wait"}]);
        let later = json!([&[tool_result("w1", "completed")], last].concat());
        let steps = [
            tool_use("t1", "sync"),
            json!([tool_result("t1", "running")]),
            tool_use("w1", "wait"),
            later,
        ];
        Script::anthropic(tools, "Go.", &steps)
    };
    let expected = json!([{"name": "sync"}, {"name": "wait"}]);
    ending(&[tool_result("t1", "completed")]).passes(expected.clone());
    for last in [&[tool_result("t1", "failed")][..], &[tool_result("t1", "running")], &[]] {
        assert_eq!(ending(last).fails(expected.clone())["metrics"]["success"], 0.0);
    }
}

/// How often the output says `words`.
fn times(outcome: &Outcome, words: &str) -> usize {
    outcome.text().matches(words).count()
}

#[test]
fn what_ollama_cannot_do_is_said_once_and_the_agent_still_runs() {
    let server = Server::start(|_, body| match body["think"].is_null() {
        true => {
            let message = json!({"role": "assistant", "content": "Done."});
            Answer {
                status: 200,
                headers: Vec::new(),
                body: json!({"message": message, "done": true}),
            }
        }
        false => {
            let body = json!({"error": "\"m\" does not support thinking"});
            Answer { status: 400, headers: Vec::new(), body }
        }
    });
    let mut script = Script::responses(json!([function("a")]), &[]);
    let request = &mut script.turns[0].0;
    (request["tool_choice"], request["reasoning"]) = ("required".into(), json!({"effort": "low"}));
    request["instructions"] = "Be brief.".into();
    request["input"] = json!([{"role": "system", "content": "It is Monday."}, request["input"][0]]);
    let sandbox = script.set_up(json!({"expected": []}));
    sandbox.write("evalkit.toml", format!("[providers.ollama]\nbase_url = \"{}\"\n", server.url()));
    sandbox.write("kind.txt", "Be kind.");
    let outcome =
        sandbox.suite("verbatim::agent --model ollama:m --repeats 3 --set system=kind.txt");
    outcome.exits(0);
    for words in ["cannot enforce `tool_choice`", "refuses a reasoning effort", "the others stay"] {
        assert_eq!(times(&outcome, words), 1, "{}", outcome.text());
    }
    let prompts =
        server.requests().into_iter().map(|mut body| body["messages"][0]["content"].take());
    assert!(Vec::from_iter(prompts).contains(&json!("Be kind.\n\nIt is Monday.")));
}

#[test]
fn hosted_code_that_exits_with_an_error_is_a_failed_call() {
    let script = |code: u8| {
        let call = json!({"type": "server_tool_use", "id": "s1", "name": "bash_code_execution", "input": {}});
        let output = json!({"type": "bash_code_execution_result", "stdout": "", "stderr": "", "return_code": code});
        let result = json!({"type": "bash_code_execution_tool_result", "tool_use_id": "s1", "content": output});
        let tools = json!([{"type": "code_execution_20250825", "name": "code_execution"}]);
        let mut script = Script::anthropic(tools, "Go.", &[]);
        script.turns[0].1["content"] = json!([call, result, {"type": "text", "text": "Done."}]);
        script
    };
    script(0).passes(json!([{"name": "code_execution"}]));
    assert_eq!(script(1).fails(json!([{"name": "code_execution"}]))["metrics"]["success"], 0.0);
}

/// A model that makes one call, which the agent answers.
fn one_anthropic_call(tools: Value, mut call: Value) -> Script {
    (call["type"], call["id"], call["input"]) = ("tool_use".into(), "t1".into(), json!({}));
    let result = json!([{"type": "tool_result", "tool_use_id": "t1", "content": "ok"}]);
    Script::anthropic(tools, "Go.", &[json!([call]), result])
}

#[test]
fn a_member_of_a_toolset_that_was_not_offered_is_invented() {
    let of = |family: &str| {
        let call = json!({"name": "screenshot", "toolset_name": family});
        one_anthropic_call(json!([{"type": "browser_toolset_20260801"}]), call)
    };
    of("browser").passes(json!([{"name": "screenshot"}]));
    of("computer").fails(json!([{"name": "screenshot"}]));
}

#[test]
fn only_the_vendor_s_own_wait_needs_no_expectation() {
    let with = |tool: Value| one_anthropic_call(json!([tool]), json!({"name": "wait"}));
    with(json!({"type": "wait_20261101", "name": "wait"})).passes(json!([]));
    with(json!({"name": "wait", "input_schema": {"type": "object"}})).fails(json!([]));
}

#[test]
fn a_call_that_tool_choice_rules_out_is_invented() {
    let under = |choice: Value| {
        let call = json!([{"type": "function_call", "call_id": "c1", "name": "delete", "arguments": "{}"}]);
        let result = json!([{"type": "function_call_output", "call_id": "c1", "output": "ok"}]);
        let mut script =
            Script::responses(json!([function("delete"), function("read")]), &[call, result]);
        script.turns.iter_mut().for_each(|(request, _)| request["tool_choice"] = choice.clone());
        script
    };
    let only = |name: &str| json!({"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": name}]});
    under(only("delete")).passes(json!([{"name": "delete"}]));
    under(only("read")).fails(json!([{"name": "delete"}]));
    under(json!("none")).fails(json!([{"name": "delete"}]));
}

#[test]
fn content_with_no_neutral_form_is_compared_like_any_other_text() {
    let sandbox = Script::anthropic(json!([]), "Go.", &[]).set_up(json!({"expected": []}));
    let run = |block: Value, flags: &str| {
        let mut row: Value = serde_json::from_str(&sandbox.read("rows.jsonl")).unwrap();
        // In a row's own field, the block would count as the row's words, which no mask covers.
        sandbox.write("first_block.json", block.to_string());
        row["bodies"][0]["messages"][0]["content"] = json!([null, {"type": "text", "text": "Go."}]);
        sandbox.write("rows.jsonl", format!("{row}\n"));
        sandbox.suite(&format!("verbatim::agent --safe-tools none {flags}"))
    };
    let skill =
        |id: &str, day: u8| json!({"type": "skill", "id": id, "as_of": format!("2026-12-{day}")});
    run(skill("strict", 30), "--model mock:m --record").exits(0);
    run(skill("strict", 30), "").exits(0);
    run(skill("lax", 30), "").exits(101).says("strict");
    run(skill("strict", 31), "").exits(101).says("--mask");
    run(skill("strict", 31), "--mask 2026-12-..").exits(0);
}
