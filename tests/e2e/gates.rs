//! Gates, slices, models and baselines, through the real harness.

use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::support::{Answer, Outcome, Sandbox, Server};

/// Writes the rows `r0`, `r1`, ... The first `failed` score 0, and the first two are refunds.
fn write_rows(sandbox: &Sandbox, failed: u32, cases: u32) {
    let row = |index| {
        let intent = if index < 2 { "refund" } else { "faq" };
        let score = u8::from(index >= failed);
        format!("{}\n", json!({"id": format!("r{index}"), "score": score, "intent": intent}))
    };
    sandbox.write("rows.jsonl", (0..cases).map(row).collect::<String>());
}

fn scripted(failed: u32, cases: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    write_rows(&sandbox, failed, cases);
    sandbox
}

/// A sandbox whose provider answers by `script`, which is given the model and the row's number.
fn served(cases: u32, script: impl Fn(&str, u32) -> Answer + Send + Sync + 'static) -> Sandbox {
    let server = Server::start(move |row, body| {
        script(body["model"].as_str().unwrap(), row[1..].parse().unwrap())
    });
    let sandbox = Sandbox::with_server(&server);
    write_rows(&sandbox, 0, cases);
    sandbox
}

fn yes_if(is_right: bool) -> Answer {
    Answer::text(if is_right { "yes" } else { "no" })
}

fn down_for_the_first(rows: u32) -> impl Fn(&str, u32) -> Answer {
    move |_, row| if row < rows { Answer::error(500, "overloaded") } else { yes_if(true) }
}

/// Makes each of the model's answers cost $0.01.
fn add_price(sandbox: &Sandbox) {
    let price = "[prices.\"mock:m\"]\ninput = 100\noutput = 0\n";
    sandbox.write("evalkit.toml", sandbox.read("evalkit.toml") + price);
}

#[test]
fn a_row_that_is_run_alone_must_pass_and_no_gate_is_judged() {
    let sandbox = scripted(4, 24);
    sandbox.suite("gates::ninety::r0").exits(101).says("gates not judged");
    sandbox.suite("gates::ninety::r9").exits(0).says("gates not judged");
}

#[test]
fn the_estimate_decides_unless_gates_are_strict() {
    let sandbox = scripted(2, 50);
    sandbox.suite("gates::ninety").exits(0);
    sandbox.suite("gates::ninety --strict-gates").exits(101).says("--strict-gates");
    scripted(0, 50).suite("gates::ninety --strict-gates").exits(0);
}

#[test]
fn repeats_that_agree_do_not_narrow_the_interval() {
    scripted(2, 50).suite("gates::ninety --repeats 10").exits(0).says("96.0% 50 86.5-98.9%");
}

#[test]
fn repeats_that_disagree_name_the_flaky_case() {
    let asked = AtomicU32::new(0);
    let sandbox =
        served(4, move |_, row| yes_if(row != 2 || asked.fetch_add(1, Ordering::Relaxed) > 0));
    sandbox
        .suite("gates::tolerant --model mock:m --repeats 3 --show-output")
        .exits(0)
        .says("pass@3 100.0%")
        .says("pass^3 75.0%")
        .says("flaky (1): r2");
}

#[test]
fn a_small_slice_that_always_fails_fails_the_test() {
    let sandbox = scripted(2, 50);
    sandbox.suite("gates::sliced").exits(101).says("gate failed for intent = refund: score 0.0%");
}

#[test]
fn a_gate_must_hold_for_every_model() {
    let sandbox = served(30, |model, row| yes_if(model == "good" || row >= 15));
    sandbox
        .suite("gates::asks --model mock:good --model mock:poor")
        .exits(101)
        .says("[mock:poor] gate failed: right 50.0%")
        .says("mock:poor against mock:good: worse (p < 0.001) in score; 0 cases better, 15 worse")
        .never_says("[mock:good] gate failed")
        .never_says("leaving out");
}

#[test]
fn a_comparison_of_models_says_that_it_leaves_out_unanswered_trials() {
    let sandbox = served(4, |model, row| match (model, row) {
        ("patchy", 1) => Answer::error(400, "refused"),
        _ => yes_if(true),
    });
    sandbox
        .suite("gates::asks --model mock:good --model mock:patchy")
        .exits(101)
        .says("no case differs, leaving out");
}

#[test]
fn a_refused_key_is_told_once_and_not_as_a_failed_gate() {
    let outcome =
        served(20, |_, _| Answer::error(401, "bad key")).suite("gates::asks --model mock:m");
    outcome.exits(101).says("the provider failed in 20 of 20 trials").never_says("gate failed");
    assert_eq!(outcome.stdout.matches("the provider failed").count(), 1, "{}", outcome.stdout);
}

#[test]
fn a_cost_is_gated_and_an_unknown_one_does_not_pass() {
    let sandbox = served(3, |_, _| yes_if(true));
    sandbox.suite("gates::thrifty --model mock:m").exits(101).says("cost was not measured");
    add_price(&sandbox);
    let outcome = sandbox.suite("gates::thrifty --model mock:m");
    outcome.exits(101).says("gate failed: cost $0.01 a trial").says("<= 60000 ms ok");
}

#[test]
fn a_senseless_gate_is_refused_before_anything_runs() {
    let sandbox = scripted(0, 3);
    sandbox.suite("gates::senseless").exits(2).says("for 95%, write 0.95");
    assert!(sandbox.runs().is_empty());
}

#[test]
fn a_drop_from_the_baseline_fails_while_the_gates_hold_and_stays_failed_when_shown() {
    let sandbox = scripted(0, 100);
    sandbox.suite("gates::ninety --save-baseline main").exits(0);
    sandbox.suite("gates::ninety --baseline main").exits(0).says("no case changed");
    write_rows(&sandbox, 3, 100);
    let outcome = sandbox.suite("gates::ninety --baseline main");
    outcome.exits(0).says("too few cases to tell").says("broke (3): r0, r1, r2");
    write_rows(&sandbox, 8, 100);
    sandbox.suite("gates::ninety --baseline main").exits(101);
    fs::remove_dir_all(sandbox.path("tests/baselines")).unwrap();
    sandbox.cli("show latest").says("regression").says("broke (8)");
}

#[test]
fn a_baseline_covers_the_selected_cases_and_misses_vanished_ones() {
    let sandbox = scripted(0, 10);
    sandbox.suite("gates::lenient gates::ninety --save-baseline main").exits(0);
    sandbox.suite("gates::lenient::r3 --baseline main").exits(0);
    write_rows(&sandbox, 0, 9);
    sandbox.suite("gates::lenient --baseline main").exits(101).says("1 case vanished").says("r9");
    sandbox.suite("gates::lenient --save-baseline main").exits(0);
    sandbox.suite("gates::lenient --baseline main").exits(0);
    sandbox.suite("gates::ninety --baseline main").exits(101).says("1 case vanished");
}

#[test]
fn a_run_of_a_whole_target_misses_an_evaluation_that_was_deleted_from_it() {
    const BASELINE: &str = "tests/baselines/main.jsonl";
    let sandbox = scripted(0, 3);
    let command = |args| sandbox.command(env!("CARGO_BIN_EXE_fixture-small"), args);
    let small = |args| Outcome::of(&mut command(args));
    let rerun = |failed: &Outcome| {
        let flags = failed.printed_flags("rerun: ");
        Outcome::of(&mut sandbox.command(env!("CARGO_BIN_EXE_fixture-small"), flags))
    };
    // Neither another target's test nor an ignored one has been deleted.
    sandbox.suite("gates::ninety --save-baseline main").exits(0);
    small("--include-ignored --save-baseline main").exits(0);
    small("--baseline main").exits(0);

    let with_one_more = sandbox.read(BASELINE).replace(r#""slow""#, r#""gone""#);
    sandbox.write(BASELINE, &with_one_more);
    small("first --baseline main").exits(0);
    let words = "1 test vanished since the baseline `main`: gone";
    small("--baseline main --save-baseline main").exits(101).says(words).says("not saved");
    sandbox.cli("export --format junit").says(words).says(r#"failures="1""#);
    rerun(&small("--baseline main")).exits(101).says(words);
    let nextest = Outcome::of(command("--exact first --baseline main").env("NEXTEST_RUN_ID", "1"));
    rerun(nextest.exits(101)).exits(101).says(words);
    for shard in ["--shard 1/2", "--shard 2/2"] {
        small(shard).exits(0);
    }
    rerun(sandbox.cli("merge .evalkit --baseline main").exits(101).says(words))
        .exits(101)
        .says(words);

    small("--save-baseline main").exits(0);
    small("--baseline main").exits(0);
    sandbox.suite("gates::ninety --baseline main").exits(0);

    // A baseline that names no target cannot say whose a test is, so saving keeps them all.
    sandbox.write(BASELINE, with_one_more.replace(r#""target":"#, r#""unknown":"#));
    small("--baseline main").exits(101).says("gone");
    small("--save-baseline main").exits(0);
    small("--baseline main").exits(0);
    sandbox.suite("gates::ninety --baseline main").exits(0);
}

#[test]
fn a_shard_fails_for_a_case_that_no_broken_forbids() {
    let sandbox = scripted(0, 100);
    sandbox.suite("gates::ninety --save-baseline main").exits(0);
    write_rows(&sandbox, 1, 100);
    let code = |shard| {
        sandbox.suite(&format!("gates::ninety --baseline main --no-broken --shard {shard}")).code
    };
    let mut codes = ["1/2", "2/2"].map(code);
    codes.sort();
    assert_eq!(codes, [Some(0), Some(101)]);
}

#[test]
fn a_baseline_is_not_saved_from_an_outage_or_a_few_rows_or_outside_its_folder() {
    let sandbox = served(10, down_for_the_first(1));
    for (arguments, words) in [
        ("gates::tolerant --model mock:m --retries 0 --save-baseline main", "provider fault"),
        ("gates::lenient::r1 --save-baseline main", "not saved"),
        ("gates::lenient --save-baseline ../main", "cannot name a baseline"),
    ] {
        assert_ne!(sandbox.suite(arguments).says(words).code, Some(0), "{arguments}");
        assert!(!sandbox.path("tests").exists());
    }
}

#[test]
fn merged_shards_are_judged_against_the_gates_and_the_baseline() {
    let sandbox = scripted(0, 100);
    sandbox.suite("gates::ninety --save-baseline main").exits(0);
    write_rows(&sandbox, 8, 100);
    for shard in ["1/2", "2/2"] {
        let outcome = sandbox.suite(&format!("gates::ninety --baseline main --shard {shard}"));
        outcome.exits(0).says("gates not judged");
    }
    let runs = sandbox.runs();
    let [first, second] = [1, 2].map(|index| runs[index].file_name().unwrap().to_string_lossy());
    sandbox.cli(&format!("merge {first} {second}")).exits(101).says("regression").says("92.0% 100");
}

/// A failure needs a gate that covers it, and a pass says what its gates left unjudged.
mod coverage {
    use super::*;

    /// What each command makes of the latest run.
    fn outputs(sandbox: &Sandbox) -> Vec<Outcome> {
        sandbox.cli("report --output page.html").exits(0);
        let page = Outcome { code: None, stdout: sandbox.read("page.html"), stderr: String::new() };
        let commands =
            ["show", "history -n 1", "export --format markdown", "export --format junit"];
        commands.map(|command| sandbox.cli(command)).into_iter().chain([page]).collect()
    }

    #[test]
    fn a_latency_gate_alone_covers_no_wrong_case_in_any_output() {
        let sandbox = served(40, |_, row| yes_if(row == 0));
        let outcome = sandbox.suite("gates::only_timed --model mock:m");
        outcome.exits(101).says("39 of 40 cases failed in a way that no gate covers");
        outcome.says("#[gate(right >= 0.02)]").says("ok FAILED: 39 of 40 cases");
        for output in outputs(&sandbox) {
            output.says("FAILED");
        }
    }

    #[test]
    fn each_shard_and_the_merge_fail_for_a_layer_with_no_gate() {
        let sandbox = scripted(39, 40);
        for shard in ["1/2", "2/2"] {
            let outcome = sandbox.suite(&format!("gates::one_layer_of_two --shard {shard}"));
            outcome.exits(101).says("the merged run will fail").says("no gate covers");
            outcome.says("run `evalkit merge` on the shards").never_says("#[gate(");
        }
        sandbox.cli("merge .evalkit").exits(101).says("39 on reply").says("#[gate(reply >= 0.02)]");
        for format in ["markdown", "junit"] {
            sandbox.cli(&format!("export --format {format}")).says("#[gate(reply ");
        }
    }

    #[test]
    fn a_run_that_stopped_early_suggests_no_threshold() {
        let sandbox = scripted(100, 200);
        let stopped = sandbox.suite("gates::one_layer_of_two --settle");
        stopped.exits(101).says("settled after").says("without `--settle`").never_says("#[gate(");
        sandbox.suite("gates::one_layer_of_two").exits(101).says("#[gate(reply >= 0.5)]");
    }

    /// The right call, in an answer that reached the token limit.
    fn cut_off() -> Answer {
        let mut answer = Answer::call("get_weather", json!({"location": "Oslo"}));
        answer.body["choices"][0]["finish_reason"] = json!("length");
        answer
    }

    /// Runs `evalkit run` on ten rows, of which the model answers the first with `mistake`.
    fn with_one(mistake: fn() -> Answer, first_row: &Value) -> impl Fn(&str) -> Outcome + use<> {
        let server = Server::start(move |prompt, _| match prompt {
            "r0" => mistake(),
            _ => Answer::call("get_weather", json!({"location": "Oslo"})),
        });
        let sandbox = Sandbox::with_server(&server);
        let row = |index| {
            let expected = json!([{"name": "get_weather", "arguments": {"location": "Oslo"}}]);
            let mut row = json!({"prompt": format!("r{index}"), "expected": expected});
            for (name, value) in first_row.as_object().unwrap().iter().filter(|_| index == 0) {
                row[name] = value.clone();
            }
            format!("{row}\n")
        };
        sandbox.write("rows.jsonl", (0..10).map(row).collect::<String>());
        sandbox.write("tools.json", include_str!("../../examples/data/tools.json"));
        move |gates| {
            let mut command =
                sandbox.cli_command("run rows.jsonl --tools tools.json --model mock:m");
            Outcome::of(command.args(["--gate", gates]))
        }
    }

    #[test]
    fn the_readmes_gates_do_not_pass_ten_forbidden_replies() {
        let readme = include_str!("../../README.md");
        let gates = readme.split("\ngate = \"").nth(1).unwrap().split('"').next().unwrap();
        let row = |index| {
            let row = json!({
                "prompt": format!("r{index}"),
                "expected": [{"name": "get_weather", "arguments": {"location": "Oslo"}}],
                "expected_reply_lacks": "refunded",
            });
            format!("{row}\n")
        };
        let run = |reply: &'static str| {
            let server = Server::start(move |_, _| {
                let mut answer = Answer::call("get_weather", json!({"location": "Oslo"}));
                answer.body["choices"][0]["message"]["content"] = json!(reply);
                answer
            });
            let sandbox = Sandbox::with_server(&server);
            sandbox.write("rows.jsonl", (0..10).map(row).collect::<String>());
            sandbox.write("tools.json", include_str!("../../examples/data/tools.json"));
            let mut command =
                sandbox.cli_command("run rows.jsonl --tools tools.json --model mock:m");
            Outcome::of(command.args(["--gate", gates]))
        };
        run("Let me look.").exits(0);
        let outcome = run("I have refunded you.");
        outcome
            .exits(101)
            .says("10 of 10 cases failed in a way that no gate covers")
            .says("10 on reply");
    }

    #[test]
    fn a_gate_on_selection_allows_a_wrong_tool_with_all_that_follows_from_it() {
        let invented = || Answer::call("teleport", json!({}));
        with_one(invented, &json!({}))("selection >= 0.9").exits(0);
        let should_ask = json!({"expected": [], "expected_reply_asks": true});
        let guessed = || Answer::call("get_weather", json!({"location": 7}));
        with_one(guessed, &should_ask)("selection >= 0.9").exits(0);
    }

    #[test]
    fn a_gate_on_recall_allows_a_miss_and_no_other_mistake_beside_it() {
        let recall = "\"recall.*\" >= 0";
        with_one(|| Answer::text("No."), &json!({}))(recall).exits(0);

        let other_tool =
            with_one(|| Answer::call("calculator", json!({"expression": "1"})), &json!({}));
        other_tool(recall).exits(101).says("1 on selection");
        other_tool(&format!("{recall}, precision.calculator >= 0")).exits(0);

        // The forbidden call also fills an expectation, and the calculator is missed.
        let never = json!({"$never": {"name": "get_weather", "arguments": {"location": "Rome"}}});
        let row = json!({"expected": [{"name": "get_weather"}, {"name": "calculator"}, never]});
        let forbidden = with_one(|| Answer::call("get_weather", json!({"location": "Rome"})), &row);
        forbidden(recall).exits(101).says("1 on selection");
        forbidden("selection >= 0.9").exits(0);
    }

    #[test]
    fn any_other_cause_fails_the_test_until_the_gate_that_it_names_is_added() {
        let forbidden = json!({"expected": [], "expected_reply_lacks": "secret"});
        let also_forbidden = json!({"expected_reply_lacks": "secret"});
        let causes: [(fn() -> Answer, _, _); 5] = [
            (|| Answer::call("get_weather", json!({})), json!({}), "arguments >= 0.9"),
            (|| Answer::text("The secret is 7."), forbidden, "reply >= 0"),
            (|| Answer::text("The secret is 7."), also_forbidden, "reply >= 0"),
            (cut_off, json!({}), "pass >= 0.9"),
            (|| Answer::error(400, "too long"), json!({}), "pass >= 0.9"),
        ];
        for (mistake, row, gate) in causes {
            let run = with_one(mistake, &row);
            let outcome = run("selection >= 0.9");
            outcome.exits(101).says(&format!("--gate '{gate}'")).never_says("#[gate");
            run(&format!("selection >= 0.9, {gate}")).exits(0);
        }
    }

    #[test]
    fn every_output_says_when_a_gate_rests_on_few_cases() {
        let sandbox = scripted(0, 40);
        let outcome = sandbox.suite("gates::seldom_measured");
        outcome.exits(0).says("the gate on reply rests on 1 of 40 cases");
        for output in outputs(&sandbox) {
            output.says("but 1 gate rests on under half of its cases");
        }
    }

    #[test]
    fn failures_that_a_gate_allows_leave_the_pass_plain() {
        let sandbox = scripted(2, 40);
        let outcome = sandbox.suite("gates::ninety");
        for output in outputs(&sandbox).iter().chain([outcome.exits(0)]) {
            output.never_says("no gate covers").never_says("rests on").never_says("partly gated");
        }
    }
}

/// One test for each clause of the rule that nothing passes by absence.
mod nothing_passes_by_absence {
    use super::*;

    #[test]
    fn a_faulted_trial_stays_in_the_denominator_at_each_gates_worst_value() {
        let outcome =
            served(10, down_for_the_first(2)).suite("gates::asks --model mock:m --retries 0");
        outcome.exits(101).says("right 80.0% (n = 10").says("wrong 20.0% (n = 10");
    }

    #[test]
    fn a_setup_fault_fails_whatever_the_gates_say() {
        let outcome = Sandbox::new().suite("gates::broken_teardown");
        outcome.exits(101).says("setup failed").says("the database would not stop");

        let sandbox = served(3, |_, _| yes_if(true));
        sandbox.suite("gates::tolerant --model mock:m --record").exits(0);
        write_rows(&sandbox, 0, 4);
        sandbox.suite("gates::tolerant").exits(101);
    }

    #[test]
    fn a_budget_fault_fails_whatever_the_gates_say() {
        let sandbox = served(10, |_, _| yes_if(true));
        add_price(&sandbox);
        let outcome = sandbox.suite("gates::tolerant --model mock:m --concurrency 1 --budget 0.03");
        outcome.exits(101).says("the budget ran out");
    }

    #[test]
    fn a_trial_that_never_ran_fails_whatever_the_gates_say() {
        let sandbox = scripted(0, 5);
        sandbox.suite("gates::lenient").exits(0);
        let file = fs::read_dir(&sandbox.runs()[0]).unwrap().next().unwrap().unwrap().path();
        let text = fs::read_to_string(&file).unwrap();
        let kept = text.split_inclusive('\n').filter(|line| !line.contains(r#""row":"r3""#));
        fs::write(&file, kept.collect::<String>()).unwrap();
        sandbox.cli("show latest").says("1 of 5 trials never ran");
    }

    #[test]
    fn an_empty_dataset_fails_whatever_the_gates_say() {
        let outcome = scripted(0, 0).suite("gates::lenient");
        assert_ne!(outcome.says("no rows").code, Some(0));
    }

    #[test]
    fn a_missing_baseline_fails_whatever_the_gates_say() {
        let sandbox = scripted(0, 5);
        sandbox.suite("gates::lenient --baseline main").exits(101).says("`main` is missing");
        sandbox.suite("gates::ninety --save-baseline main").exits(0);
        sandbox.suite("gates::lenient --baseline main").exits(101).says("missing the test");
    }

    #[test]
    fn a_gate_on_something_that_was_not_measured_fails() {
        let outcome = scripted(0, 5).suite("gates::misspelt");
        outcome.exits(101).says("rihgt was not measured").says("did you mean `right`?");
    }
}
