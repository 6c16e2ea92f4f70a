//! What a team without Rust reads when something is wrong. The sandbox itself refuses any Rust in
//! these outputs.

use super::*;

fn recorded(keys: &str, rows: &[Value]) -> Sandbox {
    let sandbox = project(&model(), keys, rows);
    sandbox.cli("run --model mock:m --record").exits(0);
    sandbox
}

#[test]
fn the_help_leaves_out_what_only_cargo_passes() {
    let help = Sandbox::new().cli("run --help");
    help.exits(0).says("--skip").never_says("--ignored").never_says("--test-threads");
}

#[test]
fn hints_name_flags_and_keys() {
    let sandbox = recorded("", &[row("Oslo", "")]);
    sandbox.cli("run --slices nowhere").exits(101).says("name a short field of the rows");
    sandbox.cli("run --check true").exits(101).says("in evalkit.toml or with `--safe-tools`");
    sandbox.cli("run --gate calls.valid>=1").exits(2).says("does not measure `calls.valid`");
    sandbox.cli("health --run latest").exits(2).says("leave out `--run`").never_says("#[");
    sandbox
        .cli("run --url= --model mock:m --set temperature=0,1 -- true")
        .exits(101)
        .says("the agent sent no model request through evalkit")
        .says("OPENAI_BASE_URL");
}

#[test]
fn the_miss_of_a_renamed_suite_names_the_recording_that_was_left_behind() {
    let sandbox = recorded("", &[row("Oslo", "")]);
    let config = sandbox.read("evalkit.toml");
    sandbox.write("evalkit.toml", format!("{config}[suites.sky]\ndataset = \"rows.jsonl\"\n"));
    sandbox.cli("run sky").exits(101).never_says("left behind");

    sandbox.write("evalkit.toml", config.replace("suites.weather", "suites.sky"));
    let old = "tests/recordings/mock+m/weather.jsonl";
    sandbox.cli("run").exits(101).says(&format!("rename {old} to sky.jsonl"));
    std::fs::rename(sandbox.path(old), sandbox.path(&old.replace("weather", "sky"))).unwrap();
    sandbox.cli("run").exits(0);
}

#[test]
fn only_a_live_run_speaks_of_noise_and_no_run_offers_to_lower_a_gate() {
    let wrong = with(row("Lima", ""), "expected", json!([]));
    let rows = [row("Oslo", ""), row("Rome", ""), row("Bern", ""), wrong];
    let sandbox = project(&model(), "", &rows);
    for (percent, code) in [(70, 0), (80, 101)] {
        let gate = format!("--gate selection>=0.{percent}");
        let live = sandbox.cli(&format!("run {gate} --model mock:m --rerecord"));
        live.exits(code).says(&format!("within noise of {percent}%; about"));
        live.says("more cases would decide it").never_says("hint:");
        for command in [&format!("run {gate}"), "show", "export --format markdown"] {
            let replay = sandbox.cli(command);
            replay.says("75.0%").never_says("noise").never_says("decide").never_says("hint:");
        }
    }
    let tie = sandbox.cli("run --gate selection>=0.75 --model mock:m");
    tie.exits(0).says("within noise of 75%; more cases would decide it");
}

#[test]
fn an_agent_that_always_fails_gets_its_error_and_no_talk_of_gates() {
    let rows = [row("Oslo", "break"), row("Rome", "break")];
    let outcome = project(&model(), "gate = 'selection >= 0.5'", &rows).cli("run --model mock:m");
    outcome.exits(101).says("there was an error in 2 of 2 trials").says("500 Internal");
    outcome.never_says("gate failed").never_says("no gate covers").never_says("pass >=");
}

#[test]
fn a_provider_that_counts_no_tokens_is_said_to_report_none() {
    let model = Server::start(|_, _| {
        let mut answer = Answer::text("Which city?");
        answer.body.as_object_mut().unwrap().remove("usage");
        answer
    });
    let sandbox = project(&model, "", &[with(row("Oslo", ""), "expected", json!([]))]);
    for command in ["run --model mock:m", "show latest Oslo"] {
        let outcome = sandbox.cli(command);
        outcome.exits(0).says("no tokens reported, cost unknown").never_says("tokens in");
    }
}

#[test]
fn a_mistake_in_the_file_is_told_in_plain_words() {
    let model = model();
    for (key, words) in [
        ("mask = 'a'", r#"expected a list in square brackets, found string "a""#),
        ("withhold_calls = 'yes'", "expected true or false"),
        ("mask = ['(']", "the mask `(` is not a regular expression: unclosed group"),
        ("gate = selection >= 0.9", "hint: put text in quotes"),
        ("gate = 'selection > 0.9'", "write a metric, `>=` or `<=`, and a number"),
        ("gate = 'selection >= 57%'", "for 57%, write 0.57"),
    ] {
        project(&model, key, &[row("Oslo", "")]).cli("run").exits(2).says(words);
    }
}

#[test]
fn a_rubric_or_images_under_another_name_do_not_pass_unused() {
    let model = model();
    let run = |name, value| {
        project(&model, "", &[with(row("Oslo", ""), name, value)]).cli("run --model mock:m")
    };
    run("rubric", json!("Is polite")).exits(2).says("write it as `expected_reply_rubric`");
    run("images", json!(["sky.png"])).exits(2).says("write it as `prompt_images`");
    assert_eq!(model.requests().len(), 0);
    run("rubric", json!("v2")).exits(0);
}

#[test]
fn the_first_run_after_init_says_once_that_nothing_is_recorded() {
    let sandbox = Sandbox::new();
    sandbox.cli("init").exits(0);
    let first = sandbox.cli("run");
    first.exits(101).says("setup failed in 3 of 3 trials");
    assert_eq!(first.text().matches("no model is selected").count(), 1, "{}", first.text());
}

#[test]
fn a_misspelt_metric_is_refused_before_any_request() {
    let model = model();
    let sandbox = project(&model, "", &[row("Oslo", "")]);
    sandbox
        .cli("run --model mock:m --gate selecton>=0.9")
        .exits(2)
        .says("did you mean `selection`?");
    sandbox.cli("run --model mock:m --gate latency_p99<=900").exits(2).says("`latency_p9");
    assert!(model.requests().is_empty());
    let gates = "selection>=1,recall.*>=1,precision.get_weather>=1,pass^1>=1,latency_p95<=60000";
    sandbox.cli(&format!("run --model mock:m --gate {gates}")).exits(0);
}

#[test]
fn an_expectation_that_nothing_would_check_is_refused_unless_it_is_a_slice() {
    let model = model();
    let of_a_row = with(row("Oslo", ""), "expected_answer", json!("Sunny"));
    let of_a_turn = json!({"id": "talk", "turns": [{"prompt": "Oslo", "expected": [], "expected_answer": "Sunny"}]});
    for refused in [of_a_row.clone(), of_a_turn] {
        project(&model, "", &[refused])
            .cli("run --model mock:m")
            .exits(2)
            .says("`expected_answer`");
    }
    for name in ["must_not_call", "assert", "reply"] {
        let refused = with(row("Oslo", ""), name, json!(["get_weather"]));
        project(&model, "", &[refused]).cli("run --model mock:m").exits(2).says(name);
    }
    assert!(model.requests().is_empty());
    project(&model, "", &[of_a_row]).cli("run --model mock:m --slices expected_answer").exits(0);
}

#[test]
fn a_variable_for_a_suite_s_key_is_refused_unless_its_flag_is_given() {
    let model = model();
    let sandbox = project(&model, "", &[row("Oslo", "")]);
    for variable in ["EVALKIT_WITHHOLD_CALLS", "EVALKIT_GATE", "EVALKIT_CHECK"] {
        run_with(&sandbox, "run --model mock:m", (variable, "1")).exits(2).says(variable);
    }
    assert!(model.requests().is_empty());
    run_with(&sandbox, "run --model mock:m --gate pass>=1", ("EVALKIT_GATE", "pass>=1")).exits(0);
}
