//! Gates, slices, models and baselines, through the real harness.

use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;

use crate::support::{Answer, Sandbox, Server};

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
        .never_says("[mock:good] gate failed");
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

/// A pass is never plain when its gates left cases unjudged.
mod partly_gated {
    use super::*;
    use crate::support::Outcome;

    /// What each command makes of the latest run.
    fn outputs(sandbox: &Sandbox) -> Vec<Outcome> {
        sandbox.cli("report --output page.html").exits(0);
        let page = Outcome { code: None, stdout: sandbox.read("page.html"), stderr: String::new() };
        let commands =
            ["show", "history -n 1", "export --format markdown", "export --format junit"];
        commands.map(|command| sandbox.cli(command)).into_iter().chain([page]).collect()
    }

    #[test]
    fn a_latency_gate_alone_passes_and_every_output_counts_the_wrong_cases() {
        let sandbox = served(40, |_, row| yes_if(row == 0));
        let words = "but 39 cases failed with no gate over them";
        let outcome = sandbox.suite("gates::only_timed --model mock:m");
        outcome.exits(0).says("39 of 40 cases failed with no gate").says(words);
        for output in outputs(&sandbox) {
            output.says(words);
        }
    }

    #[test]
    fn a_merge_counts_the_cases_that_failed_a_layer_with_no_gate() {
        let sandbox = scripted(39, 40);
        for shard in ["1/2", "2/2"] {
            let outcome = sandbox.suite(&format!("gates::one_layer_of_two --shard {shard}"));
            outcome.exits(0).never_says("no gate over");
        }
        let merged = sandbox.cli("merge .evalkit");
        merged.exits(0).says("ok. 1 of 1 test passed, but 39 cases failed with no gate over them");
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
            output.never_says("no gate over").never_says("rests on").never_says("partly gated");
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
