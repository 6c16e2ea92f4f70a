//! Datasets, from the file to the request and the stored trial.

use serde_json::json;

use crate::support::{Answer, Outcome, Sandbox, Server};

const HEADER: &str = "id,prompt,expected_tool,expected_args";

/// A model that asks for Zürich's weather whenever the last message mentions rain.
fn setup() -> (Server, Sandbox) {
    let server = Server::start(|last, _| match last.contains("rain") {
        true => Answer::call("get_weather", json!({"location": "Zürich"})),
        false => Answer::text("Hello."),
    });
    let sandbox = Sandbox::with_server(&server);
    sandbox.write("tools.json", include_str!("../../examples/data/tools.json"));
    (server, sandbox)
}

fn run(sandbox: &Sandbox, test: &str, file: &str, content: impl AsRef<[u8]>) -> Outcome {
    sandbox.write(file, content);
    let mut command = sandbox.suite_command(&format!("datasets::{test} --model mock:m"));
    Outcome::of(command.env("DATASET", file))
}

/// Each row's id, and whether it passed.
fn verdicts(sandbox: &Sandbox) -> Vec<(String, bool)> {
    let trials = sandbox.trials();
    let verdicts =
        trials.iter().map(|t| (t["row"].as_str().unwrap().to_owned(), t["score"] == 1.0));
    let mut verdicts: Vec<_> = verdicts.collect();
    verdicts.sort();
    verdicts
}

#[test]
fn a_spreadsheets_export_is_scored_row_by_row() {
    let (_server, sandbox) = setup();
    let export = b"Routing cases;;;\r\n;;;\r\nID;Prompt;Expected Tool;Expected Args\r\n\
        1;rain in Z\xFCrich?;get_weather;\"{\"\"location\"\": \"\"Z\xFCrich\"\"}\"\r\n\
        2;rain in Bern?;get_weather;\"{\"\"location\"\": \"\"Bern\"\"}\"\r\n\
        3;hello;None;\r\n;;;\r\n";
    run(&sandbox, "rows", "CASES.CSV", export).exits(101).says("Bern");
    assert_eq!(verdicts(&sandbox), [("1".into(), true), ("2".into(), false), ("3".into(), true)]);
}

#[test]
fn a_broken_last_row_stops_the_run_before_any_request() {
    let (server, sandbox) = setup();
    for (row, cause) in [
        ("b,hi,get_wether,", "did you mean `get_weather`?"),
        (r#"b,hi,get_weather,{"locaton": "Bern"}"#, "did you mean `location`?"),
        (r#"b,hi,get_weather,{"location": {"$like": "B"}}"#, "`$like`"),
        ("b,hi,,", "the expectation is blank"),
        ("a,hi,none,", "duplicate id `a`"),
        ("b,\"hi,none,", "never closed"),
    ] {
        let table = format!("{HEADER}\na,hello,none,\n{row}\n");
        run(&sandbox, "rows", "cases.csv", table).exits(2).says("cases.csv:3: ").says(cause);
    }
    run(&sandbox, "rows", "cases.csv", HEADER).exits(101).says("cases.csv: the file has no rows");
    assert!(server.requests().is_empty());
}

#[test]
fn a_rows_history_system_prompt_and_tools_reach_the_model() {
    let (server, sandbox) = setup();
    let yaml = "
- system: Be brief.
  tools: [{name: clock}]
  messages:
    - {role: user, content: Hi}
    - {role: assistant, content: Yes?}
  prompt: Never mind
  expected: []
";
    run(&sandbox, "rows", "cases.yaml", yaml).exits(0);
    let request = &server.requests()[0];
    let said: Vec<_> =
        request["messages"].as_array().unwrap().iter().map(|m| &m["content"]).collect();
    assert_eq!(said, ["Be brief.", "Hi", "Yes?", "Never mind"]);
    let tools = request["tools"].as_array().unwrap();
    assert_eq!(tools.iter().map(|tool| &tool["function"]["name"]).collect::<Vec<_>>(), ["clock"]);
}

#[test]
fn a_rows_results_answer_its_calls() {
    let (server, sandbox) = setup();
    let row = json!({"prompt": "rain?", "expected_tool": "get_weather", "results": {"get_weather": "fog"}});
    run(&sandbox, "looped", "cases.jsonl", row.to_string()).exits(0);
    assert_eq!(server.requests()[1]["messages"][2]["content"], "fog");
}

#[test]
fn a_generated_id_selects_its_row_after_another_is_inserted() {
    let (_server, sandbox) = setup();
    run(&sandbox, "oracle", "plain.tsv", "Prompt\tAbout weather\nrain?\tyes\n").exits(0);
    let before = verdicts(&sandbox);
    let longer = "Prompt\tAbout weather\nhello\tyes\nrain?\tyes\n";
    run(&sandbox, &format!("oracle::{}", before[0].0), "plain.tsv", longer).exits(0);
    assert_eq!(verdicts(&sandbox), before);
}

#[test]
fn a_bfcl_file_runs_under_its_own_ids() {
    let (_server, sandbox) = setup();
    let parameters = json!({"type": "dict", "properties": {"location": {"type": "string"}}});
    let (mut questions, mut answers) = (String::new(), String::new());
    for (id, town) in [("simple_python_0", "zürich"), ("simple_python_1", "Bern")] {
        let question = json!([[{"role": "user", "content": "rain?"}]]);
        let function = json!([{"name": "get.weather", "parameters": parameters}]);
        let truth = json!([{"get.weather": {"location": [town]}}]);
        questions +=
            &format!("{}\n", json!({"id": id, "question": question, "function": function}));
        answers += &format!("{}\n", json!({"id": id, "ground_truth": truth}));
    }
    sandbox.write("possible_answer/BFCL_v4_simple_python.json", answers);
    run(&sandbox, "leaderboard", "BFCL_v4_simple_python.json", questions)
        .exits(101)
        .says("[value_error:string]");
    let expected = [("simple_python_0".into(), true), ("simple_python_1".into(), false)];
    assert_eq!(verdicts(&sandbox), expected);
}

/// What `test` says of a table with three fields of expectations and a blank one.
fn unread_by(test: &str, reply_column: &str) -> (Sandbox, Outcome) {
    let (_server, sandbox) = setup();
    let table = format!(
        "id,prompt,expected_tool,{reply_column},expected_intent,expected_blank\n\
         a,Hi,none,Hello.,greet,\nb,Hey,none,Hello.,greet,\n"
    );
    let outcome = run(&sandbox, test, "rows.csv", table);
    outcome.exits(0).never_says("expected_blank");
    (sandbox, outcome)
}

#[test]
fn an_expectation_that_nothing_reads_is_named_and_stays_named_when_shown() {
    let (sandbox, outcome) = unread_by("rows", "expected_reply");
    for output in [outcome, sandbox.cli("show")] {
        output.says("nothing read the fields `expected_intent` and `expected_reply`, so they");
    }
    unread_by("loaded", "expected_reply").1.says("nothing read the field `expected_reply`, so it");
}

#[test]
fn a_type_leaves_unread_the_expectations_that_it_does_not_declare() {
    for column in ["expected_reply", "Expected Reply"] {
        let (_, outcome) = unread_by("typed", column);
        outcome.says("nothing read the field `expected_intent`, so it");
    }
}

#[test]
fn an_expectation_that_any_trial_may_have_read_is_not_named() {
    for test in ["reads_on_demand", "passes_the_row_on", "flattened"] {
        unread_by(test, "expected_reply").1.never_says("nothing read");
    }
}

#[test]
fn run_refuses_the_fields_of_another_kind_of_case_and_keeps_labels() {
    let sandbox = Sandbox::new();
    let run = |name: &str, value| {
        let row = json!({"prompt": "Hello.", "expected": [], name: value});
        sandbox.write("cases.jsonl", row.to_string());
        sandbox.cli("run cases.jsonl --dry-run -- agent")
    };
    for (name, value) in [
        ("script", json!(["Hello.", "Refund A-1."])),
        ("maxTurns", json!(3)),
        ("situation", json!("Your parcel came a week late.")),
        ("conversation", json!([{"prompt": "Refund A-1."}])),
        ("expected_tools", json!(r#"[{"name": "refund"}]"#)),
    ] {
        run(name, value).exits(2).says("cases.jsonl:1").says(&format!("ignore the field `{name}`"));
    }
    for (name, value) in [
        ("script", json!("")),
        ("persona", json!("new customer")),
        ("turns", json!(1)),
        ("notes", json!("Written after the outage in March.")),
        ("tags", json!(["smoke"])),
    ] {
        run(name, value).exits(0);
    }
}
