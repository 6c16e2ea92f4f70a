//! Rows with `turns`, `expected_output`, a rubric or a simulated user.

use super::*;

fn two_turns(id: &str, second: Value) -> Value {
    let first = json!({"prompt": "Will it rain?", "expected": [], "expected_reply_asks": true});
    json!({"id": id, "turns": [first, second]})
}

const TOOLS: &str = r#"[{"name": "get_weather", "parameters": {"type": "object", "properties": {"location": {"type": "string"}}}}]"#;

#[test]
fn turns_share_a_session_and_a_failure_names_its_turn() {
    let wrong = with(row("Rome", ""), "prompt", json!("Weather in Lima"));
    let rows = [
        two_turns("right", row("Oslo", "")),
        two_turns("wrong", wrong),
        two_turns("broken", row("Bern", "break")),
    ];
    let sandbox = project(&model(), "", &rows);
    for flags in ["--model mock:m --record --concurrency 1", ""] {
        let outcome = sandbox.cli(&format!("run {flags}"));
        outcome
            .exits(101)
            .says("turn 2: get_weather: location")
            .says("turn 2: the service answered 500");
        assert_eq!(trial(&sandbox, "right")["score"], 1.0);
        assert_eq!(trial(&sandbox, "wrong")["metrics"]["arguments"], 0.0);
    }
    let sent = requests(&sandbox);
    let (first, second) = (&sent[0]["body"], &sent[1]["body"]);
    assert_eq!(first["session"], second["session"]);
    let said = second["messages"].as_array().unwrap().iter().map(|message| &message["content"]);
    assert_eq!(
        json!(Vec::from_iter(said)),
        json!(["Will it rain?", "Which city?", "Weather in Oslo"])
    );
}

#[test]
fn a_call_does_not_count_for_another_turn() {
    let early = json!({"prompt": "Weather in Oslo", "expected": []});
    let late = with(row("Oslo", ""), "prompt", json!("Thank you"));
    let sandbox = project(&model(), "", &[json!({"turns": [early, late]})]);
    sandbox
        .cli("run --model mock:m")
        .exits(101)
        .says("turn 1: unexpected call")
        .says("turn 2: missing call");
}

#[test]
fn turns_work_for_a_program_and_for_the_model_alone() {
    let model = model();
    let sandbox = Sandbox::with_server(&model);
    write_rows(&sandbox, &[json!({"turns": [row("Oslo", ""), row("Rome", "")]})]);
    sandbox.write("tools.json", TOOLS);
    sandbox.cli("run rows.jsonl --model mock:m --tools tools.json").exits(0);
    let roles = model.requests()[1]["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["role"].clone())
        .collect::<Value>();
    assert_eq!(roles, json!(["user", "assistant", "tool", "user"]));

    let agent = env!("CARGO_BIN_EXE_fixture-agent");
    for flags in ["--model mock:m --record", ""] {
        run_with(&sandbox, &format!("run rows.jsonl {flags} -- {agent}"), ("REMEMBERS", "1"))
            .exits(0);
    }
}

#[test]
fn an_agent_that_drops_earlier_calls_from_its_history_replays_with_no_tool() {
    let model = model();
    let sandbox = Sandbox::with_server(&model);
    write_rows(&sandbox, &[json!({"turns": [row("Oslo", ""), row("Rome", ""), row("Lima", "")]})]);
    let agent = env!("CARGO_BIN_EXE_fixture-agent");
    for flags in ["--model mock:m --record", "", "--model mock:m --record"] {
        let mut command = sandbox.cli_command(&format!("run rows.jsonl {flags} -- {agent}"));
        Outcome::of(command.env("REMEMBERS", "1").env("KEEPS_ONLY_WORDS", "1")).exits(0);
    }
    assert_eq!((model.requests().len(), lines(&sandbox, "ran.log").len()), (6, 3));
}

#[test]
fn a_table_holds_turns_as_json() {
    let sandbox = project(&model(), "", &[]);
    let turns = two_turns("", row("Oslo", ""))["turns"].to_string().replace('"', "\"\"");
    sandbox.write(
        "rows.csv",
        format!("id,prompt,expected,turns\na,,,\"{turns}\"\nb,Will it rain?,[],\n"),
    );
    sandbox.cli("run rows.csv --model mock:m").exits(0);
    assert_eq!(requests(&sandbox).len(), 3);
}

#[test]
fn expected_output_holds_the_response_to_its_fields() {
    let calm = |row| {
        with(row, "expected_output", json!({"escalate": false, "said": {"$contains": "fog"}}))
    };
    let lacking = with(row("Lima", ""), "expected_output", json!({"ticket": 7}));
    let sandbox =
        project(&model(), "", &[calm(row("Oslo", "")), calm(row("Rome", "angry")), lacking]);
    let outcome = sandbox.cli("run --model mock:m --gate selection>=0.5");
    outcome
        .exits(101)
        .says("output.escalate was true, expected false")
        .says("output.ticket was left out");
    assert_eq!(trial(&sandbox, "Oslo")["metrics"]["output"], 1.0);
    sandbox.cli("run --model mock:m --gate output>=0.3").exits(0);
}

#[test]
fn a_rubric_is_judged_and_replayed_and_needs_a_judge() {
    let judged = |place, rubric| with(row(place, ""), "expected_reply_rubric", json!(rubric));
    let model = model();
    let sandbox =
        project(&model, "", &[judged("Oslo", "Is polite."), judged("Rome", "Is in verse.")]);
    sandbox.cli("run --model mock:m").exits(101).says("add `--judge-model");
    assert!(model.requests().is_empty());
    for flags in ["--model mock:m --judge-model mock:j --record", ""] {
        sandbox.cli(&format!("run {flags}")).exits(101).says("the judge says: So it seems.");
        let verdicts = ["Oslo", "Rome"].map(|id| trial(&sandbox, id)["metrics"]["rubric"].clone());
        assert_eq!(json!(verdicts), json!([1.0, 0.0]));
    }
}

#[test]
fn a_scenario_is_scored_as_a_whole() {
    let expected = row("Oslo", "")["expected"].clone();
    let scripted = |id, place: &str| json!({"id": id, "script": ["Will it rain?", format!("Weather in {place}")], "expected": expected});
    let played = json!({"id": "played", "situation": "In Oslo.", "outcome": "A forecast.", "expected": expected});
    let user = Server::start(|last, _| {
        let message = if last.contains("It is foggy") { "" } else { "Weather in Oslo" };
        Answer::text(&json!({"message": message, "done": true}).to_string())
    });
    let sandbox =
        project(&model(), "", &[scripted("right", "Oslo"), scripted("wrong", "Rome"), played]);
    let provider =
        format!("[providers.user]\nprotocol = \"openai-chat\"\nbase_url = \"{}/v1\"\n", user.url());
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + &provider);
    for flags in ["--model mock:m --user-model user:u --record", ""] {
        sandbox.cli(&format!("run {flags}")).exits(101);
        assert_eq!(
            ["right", "wrong", "played"].map(|id| trial(&sandbox, id)["score"] == 1.0),
            [true, false, true]
        );
    }
}

#[test]
fn what_a_scenario_forbids_holds_for_every_reply_and_a_question_only_for_the_last() {
    let script = json!({"script": ["Will it rain?", "Weather in Oslo"], "expected": row("Oslo", "")["expected"]});
    let sandbox =
        project(&model(), "", &[with(script.clone(), "expected_reply_lacks", json!("which city"))]);
    sandbox.cli("run --model mock:m").exits(101).says(r#"reply was "Which city?""#);
    write_rows(&sandbox, &[with(script, "expected_reply_asks", json!(false))]);
    sandbox.cli("run --model mock:m").exits(0);
}

#[test]
fn a_demand_that_nothing_would_check_is_refused() {
    let turn = |name, value| json!({"turns": [with(row("Oslo", ""), name, value)]});
    for (row, why) in [
        (turn("expected_reply_contain", json!("fog")), "did you mean `expected_reply_contains`"),
        (
            with(row("Oslo", ""), "excepted_reply_contains", json!("x")),
            "did you mean `expected_reply_contains`",
        ),
        (
            with(row("Oslo", ""), "expeced_reply_lacks", json!("x")),
            "did you mean `expected_reply_lacks`",
        ),
        (turn("expected_output", json!("fog")), "turn 1: nothing checks `expected_output`"),
        (turn("expected_output", json!({"a": {"$contain": "x"}})), "did you mean `$contains`"),
        (json!({"turns": [{"prompt": "Hello"}]}), "turn 1: the expectation is missing"),
        (json!({"turns": [{"role": "user", "content": "Hello"}]}), "as `messages`"),
        (with(row("Oslo", ""), "expected_output", json!({})), "lists no fields"),
        (
            with(row("Oslo", ""), "expected_rubric", json!("Kind.")),
            "did you mean `expected_reply_rubric`",
        ),
        (json!({"turns": []}), "`turns` is empty"),
        (with(turn("note", json!("free")), "expected", json!([])), "both `turns` and `expected`"),
        (with(row("Oslo", ""), "expected_output", json!("It is foggy.")), "lists no fields"),
        (
            with(row("Oslo", ""), "expected_ouput", json!({"a": 1})),
            "did you mean `expected_output`",
        ),
        (
            with(row("Oslo", ""), "expected_reply_rubrik", json!("Kind.")),
            "did you mean `expected_reply_rubric`",
        ),
    ] {
        project(&model(), "", &[row]).cli("run --dry-run").exits(2).says(why);
    }
    project(&model(), "", &[with(row("Oslo", ""), "turns", json!(3))])
        .cli("run --dry-run")
        .exits(0);
}
