use serde_json::json;

use super::scripted::{Script, TEST, failing, gate, trial};
use super::*;
use crate::results::flags::Shard;
use crate::results::record::{ProblemRecord, Shift, TrialRecord};
use crate::results::store::Record;
use crate::score::{CallScore, Fault, Route};
use crate::stats::Estimate;

fn metric(summary: &TestSummary, name: &str) -> (f64, u64) {
    let model = &summary.models[0];
    let mut all = model.metrics.iter().chain(model.calls.iter().flat_map(|calls| &calls.metrics));
    let Estimate { value, n, .. } = all.find(|metric| metric.name == name).unwrap().estimate;
    ((value * 1e6).round() / 1e6, n)
}

/// Asserts that `summary` failed, and that the first reason given starts with `words`.
#[track_caller]
pub(super) fn assert_fails(summary: &TestSummary, words: &str) {
    let reasons = crate::report::verdict::reasons(summary);
    assert!(reasons.first().is_some_and(|first| first.starts_with(words)), "{reasons:#?}");
}

#[test]
fn a_mean_of_exactly_the_threshold_meets_it_and_nearly_one_is_no_pass() {
    assert!(
        Script::new(&["score >= 0.7"], (0..1000).map(|row| trial(row, 0.7))).summary().passed()
    );
    assert!(Script::new(&["pass >= 0.9"], failing(3, 30)).summary().passed());
    let thirds = [trial(0, 1.0 / 3.0), trial(1, 1.0 / 3.0), trial(2, 1.0 / 3.0), trial(3, 1)];
    assert!(Script::new(&["score >= 0.5"], thirds).summary().passed());
    for gates in [&[][..], &["score >= 1"]] {
        assert!(!Script::new(gates, [trial(0, 1), trial(1, 1.0 - 1e-12)]).summary().passed());
    }
}

#[test]
fn an_absent_metric_is_not_counted_but_a_fault_is_at_each_gates_worst() {
    let trials = [
        trial(0, 1).with("right", 1).with("rude", 0).with("ungated", 1),
        trial(1, 1),
        trial(2, 1).with("right", 1).with("rude", 0).faulted(Fault::Judge),
    ];
    let summary = Script::new(&["right >= 0.5", "rude <= 0.5", "pass >= 0.5"], trials).summary();
    assert!(summary.passed());
    assert_eq!(
        ["right", "rude", "ungated"].map(|name| metric(&summary, name)),
        [(0.5, 2), (0.5, 2), (1.0, 1)]
    );
    assert_eq!(metric(&summary, "score"), (0.666667, 3));
}

#[test]
fn faults_alone_measure_nothing() {
    let trials = || [trial(0, 1), trial(1, 0).faulted(Fault::Panic)];
    assert!(!Script::new(&["typo >= 0"], trials()).summary().passed());
    assert!(Script::new(&["score >= 0"], trials()).summary().passed());
    let outage = Script::new(&["score >= 0"], [trial(0, 0).faulted(Fault::Provider)]);
    assert_fails(&outage.summary(), "the provider failed (fault: provider)");
}

#[test]
fn setup_and_budget_faults_and_recorded_problems_fail_whatever_the_gates_say() {
    for (fault, words) in [(Fault::Setup, "setup failed"), (Fault::Budget, "the budget ran out")] {
        let script = Script::new(&["score >= 0.1"], [trial(0, 1), trial(1, 0).faulted(fault)]);
        assert_fails(&script.summary(), words);
    }
    let reason = "after_all failed".to_owned();
    let problem = ProblemRecord {
        test: TEST.into(),
        model: None,
        fault: Fault::Setup,
        reason,
        unless_offered: None,
    };
    let script = Script::new(&[], failing(0, 2));
    let run = script.store([Record::Problem(&problem)]);
    assert_fails(&summarize(&run, TEST, &Policy::default()).unwrap(), "setup failed: after_all");
}

#[test]
fn nothing_makes_up_for_a_trial_that_never_ran() {
    let script = || Script::new(&["score >= 0"], failing(0, 3));
    assert_fails(&script().changed(|s| s.plan.cases = 4).summary(), "1 of 4 trials never ran");
    assert_fails(&script().changed(|s| s.plan.repeats = 2).summary(), "3 of 6 trials never ran");
    assert_fails(&script().changed(|s| s.plan.models.push("n".into())).summary(), "[n] 3 of 3");
    assert!(!script().changed(|s| s.trials[0] = trial(1, 1).repeated(1)).summary().passed());
    assert_fails(&Script::new(&["score >= 0"], []).summary(), "there are no cases");
    assert!(!summarize(&script().store([]), "unknown", &Policy::default()).unwrap().passed());
}

/// One shard of a test of ten cases.
fn shard(gates: &[&str], trials: impl IntoIterator<Item = TrialRecord>) -> Script {
    Script::new(gates, trials).changed(|script| {
        script.header.flags.shard = Some(Shard { index: 1, count: 2 });
        script.header.flags.baseline = Some("main".into());
        script.plan.cases = 10;
    })
}

#[test]
fn a_shard_fails_on_outside_faults_and_unrun_trials() {
    assert!(shard(&[], []).summary().passed());
    assert_fails(&shard(&[], [trial(0, 0).faulted(Fault::Judge)]).summary(), "the judge failed");
    assert_fails(&shard(&[], [trial(0, 1)]).changed(|s| s.plan.selected = 2).summary(), "1 of 2");
}

#[test]
fn a_shard_loses_a_gate_on_a_tool_by_the_calls_that_the_other_rows_expect() {
    // Of four calls here, two were missed. With six right calls elsewhere, recall is 80%.
    let passes = |gate: &str, this_shard, other_shards| {
        let trials = (0..4).map(|row| {
            let (expected, called) = (Some("a".to_owned()), (row >= 2).then(|| "a".to_owned()));
            let routes = vec![Route { expected, called, invented: false }];
            TrialRecord { routes, ..trial(row, row >= 2).with("selection", row >= 2) }
        });
        let calls = crate::results::record::ExpectedCalls { this_shard, other_shards };
        let script = shard(&[gate], trials);
        script
            .changed(|script| script.plan.expected_calls = [("a".into(), calls)].into())
            .summary()
            .passed()
    };
    for gate in ["recall.a >= 0.8", "recall.* >= 0.8"] {
        assert!(passes(gate, 4, 6) && !passes(gate, 4, 5), "{gate}");
        assert!(passes(gate, 3, 5), "the function expects more than its rows: {gate}");
    }
}

#[test]
fn a_shard_fails_exactly_when_no_other_shard_could_save_the_run() {
    // Of four cases, `failed` are wrong, slow and dear. The other shard has six.
    let trials = |failed| {
        (0..4).map(move |row| {
            let is_bad = row < failed;
            let (latency, cost) = if is_bad { (900.0, 1.0) } else { (1.0, 0.0) };
            trial(row, !is_bad).with("rude", is_bad).taking(latency, Some(cost))
        })
    };
    for (gates, most_that_may_fail) in [
        (&[][..], 0),
        (&["pass >= 0.8"], 2),
        (&["rude <= 0.1"], 1),
        (&["pass >= 0", "cost <= 0.3"], 3),
        (&["pass >= 0", "latency_p95 <= 500"], 0),
        (&["latency_p50 <= 500"], 0),
    ] {
        assert!(shard(gates, trials(most_that_may_fail)).summary().passed(), "{gates:?}");
        let lost = shard(gates, trials(most_that_may_fail + 1));
        assert_fails(&lost.summary(), "the merged run will fail");
        assert!(lost.summary_as_version(2).passed());
    }
    assert!(shard(&["pass >= 0", "latency_p50 <= 500"], trials(4)).summary().passed());
    assert!(shard(&["unmeasured >= 1"], trials(0)).summary().passed());
    let filtered = shard(&["pass >= 0"], trials(1)).changed(|script| script.plan.filtered = true);
    assert!(!filtered.summary().passed());
}

#[test]
fn filtered_rows_must_pass_and_their_gates_are_not_judged() {
    let filtered = |gate, score: f64| {
        Script::new(&[gate], [trial(0, score)])
            .changed(|s| (s.plan.filtered, s.plan.cases) = (true, 9))
    };
    assert!(filtered("absent >= 0.9", 1.0).summary().passed());
    assert_fails(&filtered("score >= 0.1", 0.9).summary(), "gates not judged");
}

#[test]
fn repeats_give_pass_at_k_pass_all_k_and_the_flaky_cases() {
    let rows =
        [("always", [1, 1, 1]), ("flaky", [1, 0, 1]), ("never", [0, 0, 0]), ("rare", [0, 0, 1])];
    let repeats = |(row, scores): (_, [i32; 3])| {
        (0..3).map(move |k| trial(row, scores[k]).repeated(k as u32))
    };
    let summary = Script::new(&["pass_all_k >= 0.5"], rows.into_iter().flat_map(repeats)).summary();
    let rates = ["pass", "pass_at_k", "pass_all_k"].map(|name| metric(&summary, name));
    assert_eq!(rates, [(0.5, 4), (0.75, 4), (0.25, 4)]);
    assert_eq!(summary.models[0].flaky.rows, ["flaky", "rare"]);
    assert_fails(&summary, "gate failed: pass_all_k 25.0%");

    let gated = |gate| Script::new(&[gate], rows.into_iter().flat_map(repeats)).summary();
    assert_fails(&gated("pass@3 >= 0.8"), "gate failed: pass_at_k 75.0%");
    assert_fails(&gated("pass^2 >= 0.8"), "gate failed: pass^2 33.3%");
    assert_fails(&gated("pass@4 >= 0"), "gate failed: pass@4 was not measured");
}

#[test]
fn a_busy_slice_cannot_hide_a_small_one_that_fails() {
    let script = |gate| {
        let trials = (0..42).map(|row| {
            trial(row, row < 40).labelled("intent", if row < 40 { "faq" } else { "refund" })
        });
        Script::new(&[gate], trials).changed(|script| script.plan.slices = vec!["intent".into()])
    };
    let summary = script("pass >= 0.9").summary();
    assert_fails(&summary, "gate failed for intent = refund: pass 0.0% (n = 2");
    assert_eq!(summary.models[0].slices[0].slices[0].value, "refund");
    assert!(script("overall pass >= 0.9").summary().passed());

    let unlabelled =
        script("pass >= 0.9").changed(|s| s.trials[40..].iter_mut().for_each(|t| t.labels.clear()));
    assert_fails(&unlabelled.summary(), "gate failed for intent = (none)");
    let misspelt =
        script("pass >= 0.9").changed(|script| script.plan.slices = vec!["intnt".into()]);
    let closest = Some("intent".to_owned());
    assert_eq!(
        misspelt.summary().problems,
        [TestProblem::UnknownSlice { field: "intnt".into(), closest }]
    );
}

#[test]
fn slicing_for_a_reader_changes_no_verdict() {
    let script = Script::new(
        &["pass >= 0.5"],
        [trial(0, 1).labelled("x", "a"), trial(1, 0).labelled("x", "b")],
    );
    let policy = Policy { by: vec!["x".into(), "unknown".into()], ..Policy::default() };
    let summary = summarize(&script.store([]), TEST, &policy).unwrap();
    assert!(summary.passed());
    assert_eq!(
        Vec::from_iter(summary.models[0].slices.iter().map(|field| field.slices.len())),
        [2, 0]
    );
}

#[test]
fn strict_gates_need_the_interval_to_clear_the_threshold() {
    let strict = |gates, trials| {
        Script::new(gates, trials).changed(|s| s.header.flags.strict_gates = true).summary()
    };
    assert!(Script::new(&["pass >= 0.95"], failing(2, 50)).summary().passed());
    assert!(!strict(&["pass >= 0.95"], failing(2, 50)).passed());
    // Wilson's lower end for n of n is n / (n + 3.8415).
    assert!(!strict(&["pass >= 0.95"], failing(0, 72)).passed());
    assert!(strict(&["pass >= 0.95"], failing(0, 73)).passed());
    assert!(strict(&[], failing(0, 1)).passed());
}

#[test]
fn latency_and_cost_are_gated_and_neither_gains_from_faults_or_unknowns() {
    let script = |gate| {
        Script::new(
            &[gate],
            (1..=20).map(|row| trial(row, 1).taking(f64::from(row) * 10.0, Some(0.002))),
        )
    };
    for (gate, passes) in [
        ("latency_p50 <= 100", true),
        ("latency_p95 <= 189", false),
        ("cost <= 0.002", true),
        ("cost <= 0.0019", false),
    ] {
        assert_eq!(script(gate).summary().passed(), passes, "{gate}");
    }
    let fail_fast = |script: &mut Script| {
        (0..2).for_each(|row| {
            script.trials[row] = trial(row + 1, 0).taking(1.0, Some(0.0)).faulted(Fault::Error)
        });
    };
    assert!(!script("latency_p95 <= 5000").changed(fail_fast).summary().passed());
    assert!(!script("cost <= 0.0019").changed(fail_fast).summary().passed());
    let unpriced =
        script("cost <= 1").changed(|script| script.trials[0] = trial(1, 1).taking(1.0, None));
    assert_fails(&unpriced.summary(), "gate failed: cost was not measured");
    assert_fails(
        &Script::new(&["latency_p50 <= 9"], failing(0, 2)).summary(),
        "gate failed: latency_p50 was not",
    );
}

#[test]
fn a_senseless_gate_is_refused_with_its_fix() {
    assert!(
        check_gate(&gate("selection >= 95"))
            .unwrap_err()
            .to_string()
            .ends_with("for 95%, write 0.95")
    );
    for text in [
        "score >= -0.1",
        "pass >= NaN",
        "cost >= 1",
        "latency_p95 <= -1",
        "kappa >= 60",
        "latency <= 900",
    ] {
        assert!(check_gate(&gate(text)).is_err(), "{text}");
    }
    for text in
        ["rude <= 0", "cost <= 2.5", "latency_p95 <= 900", "kappa >= -0.2", "calls.score >= 1"]
    {
        assert_eq!(check_gate(&gate(text)), Ok(()));
    }
}

#[test]
fn a_fallbacks_answers_are_its_own_and_pass_no_gate_of_the_model_asked() {
    let stand_in =
        TrialRecord { asked: Some("m".into()), ..trial(1, 1).by("spare").taking(5.0, None) };
    let summary = Script::new(&["score >= 0.9"], [trial(0, 1), stand_in]).summary();
    assert_fails(&summary, "the provider failed in 1 of 2 trials, and the fallback spare answered");
    let [asked, spare] = &summary.models[..] else { panic!("{summary:?}") };
    assert_eq!((asked.score.unwrap().value, asked.own_usage()), (0.5, None));
    assert_eq!((&*spare.model, spare.trials, spare.score.unwrap().value), ("spare", 1, 1.0));
}

#[test]
fn a_gate_must_hold_for_every_model_and_only_real_differences_are_significant() {
    let model =
        |name, failed, ms| failing(failed, 40).map(move |trial| trial.by(name).taking(ms, None));
    let trials = model("a", 0, 10.0).chain(model("b", 2, 5.0)).chain(model("c", 20, 10.0));
    let summary = Script::new(&["pass >= 0.9"], trials).summary();
    assert_fails(&summary, "[c] gate failed");
    let shifts = |index: usize| {
        let differences = summary.models[index].changes.iter();
        Vec::from_iter(differences.filter_map(|found| Some((&*found.metric, found.shift?))))
    };
    assert_eq!([shifts(1), shifts(2)], [[("latency", Shift::Better)], [("score", Shift::Worse)]]);
}

#[test]
fn an_outage_makes_no_model_significantly_worse_than_another() {
    let down = failing(0, 40).map(|trial| trial.by("n").faulted(Fault::Provider));
    let summary = Script::new(&[], failing(0, 40).chain(down)).summary();
    assert_fails(&summary, "[n] the provider failed in 40 of 40 trials");
    assert_eq!(summary.models[1].changes, []);
}

#[test]
fn calls_are_gated_apart_and_a_conversation_without_any_adds_nothing() {
    let conversation = |row, scores: &[f64]| {
        let call = |&score: &f64| CallScore {
            score,
            checks: [("known".into(), 1.0)].into(),
            ..CallScore::default()
        };
        TrialRecord { call_scores: Some(scores.iter().map(call).collect()), ..trial(row, 1) }
    };
    let trials = [conversation(0, &[1.0, 1.0, 0.0]), conversation(1, &[1.0]), conversation(2, &[])];
    let summary = Script::new(&["calls.score >= 0.8", "calls.known >= 1"], trials).summary();
    assert_fails(&summary, "gate failed: calls.score 75.0% (n = 4");
    assert_eq!([metric(&summary, "score"), metric(&summary, "calls.known")], [(1.0, 3), (1.0, 4)]);
    let silent = Script::new(&["calls.score >= 0"], [conversation(0, &[])]);
    assert_fails(&silent.summary(), "gate failed: calls.score was not measured");

    // Nine good calls of eighteen: a fault cannot shrink nine bad ones to one.
    for fault in [Fault::Panic, Fault::Judge] {
        let trials = [conversation(0, &[1.0; 9]), conversation(1, &[0.0; 9]).faulted(fault)];
        let summary = Script::new(&["calls.score >= 0.9"], trials).summary();
        assert_eq!((metric(&summary, "calls.score"), summary.passed()), ((0.5, 18), false));
    }
}

#[test]
fn kappa_comes_from_a_calibrations_metrics_and_a_fault_lowers_it() {
    let cells =
        [("false_fail", 0, 20), ("false_fail", 1, 5), ("false_pass", 1, 10), ("false_pass", 0, 15)];
    let rows = cells
        .into_iter()
        .flat_map(|(name, wrong, count)| std::iter::repeat_n((name, wrong), count));
    let trials = rows.enumerate().map(|(row, (name, wrong))| {
        trial(row, 1 - wrong).with("agreement", 1 - wrong).with(name, wrong)
    });
    let script = Script::new(&["kappa >= 0.4"], trials);
    assert_eq!(metric(&script.summary(), "kappa"), (0.4, 50));
    assert!(script.summary().passed());
    assert!(
        !script.changed(|script| script.trials[0].fault = Some(Fault::Judge)).summary().passed()
    );
}

#[test]
fn an_evaluations_metric_cannot_pose_as_a_built_in_one() {
    let summary = Script::new(&[], [trial(0, 0).with("pass", 1).with("score", 1)]).summary();
    assert!(!summary.passed());
    assert_eq!([metric(&summary, "pass"), metric(&summary, "metrics.pass")], [(0.0, 1), (1.0, 1)]);
}

#[test]
fn precision_and_recall_follow_the_confusion_matrix() {
    let cells = [("a", "a", 20), ("a", "b", 5), ("b", "a", 10), ("b", "b", 15)];
    let route = |(expected, called, count): (&str, &str, _)| {
        vec![
            Route { expected: Some(expected.into()), called: Some(called.into()), invented: false };
            count
        ]
    };
    let routes = cells.into_iter().flat_map(route).collect();
    let summary = Script::new(&[], [TrialRecord { routes, ..trial(0, 0) }]).summary();
    let tools = summary.models[0].confusion.as_ref().unwrap().choices.iter();
    let rates = tools.map(|tool| (tool.precision.unwrap().value, tool.recall.unwrap().value));
    assert_eq!(Vec::from_iter(rates), [(2.0 / 3.0, 0.8), (0.75, 0.6)]);
}

#[test]
fn the_order_in_which_trials_end_changes_nothing() {
    let mut random = fastrand::Rng::with_seed(1);
    let scripted = |index: u32| {
        let mut trial =
            trial(index / 3, random.f64().max(0.3) * 2.0).repeated(index % 3).with("first", 1);
        trial.score = trial.score.min(1.0);
        trial = if random.bool() { trial.with("middle", random.f64()) } else { trial };
        trial =
            trial.with("last", random.bool()).labelled("half", ["a", "b"][index as usize / 150]);
        trial.data.insert("turns".into(), json!(index % 2));
        trial = if random.u8(..10) == 0 { trial.faulted(Fault::Provider) } else { trial };
        TrialRecord { reason: Some(format!("reason {}", random.u8(..6))), ..trial }
    };
    let mut script = Script::new(&["last >= 0.9"], (0..300).map(scripted));
    script.plan.slices = vec!["half".into()];
    let first = script.summary();
    random.shuffle(&mut script.trials);
    assert_eq!(script.summary(), first);
    let model = &first.models[0];
    assert_eq!(
        Vec::from_iter(model.metrics[4..].iter().map(|metric| &metric.name)),
        ["first", "middle", "last"]
    );
    assert_eq!(model.data, [Mean { name: "turns".into(), value: 0.5, n: 300 }]);
}

fn unjudged(gates: &[&str], trials: Vec<TrialRecord>) -> (u64, u64) {
    let summary = Script::new(gates, trials).summary();
    assert!(summary.passed());
    let Unjudged { failed_cases, sparse_gates, .. } = Unjudged::in_passed([&summary]);
    (failed_cases, sparse_gates)
}

#[test]
fn a_gate_is_sparse_when_under_half_of_the_cases_have_its_metric() {
    let trials = |measured| {
        let one = |row| if row < measured { trial(row, 1).with("right", 1) } else { trial(row, 1) };
        (0..10).map(one).collect()
    };
    assert_eq!(unjudged(&["right >= 1"], trials(4)), (0, 1));
    assert_eq!(unjudged(&["right >= 1"], trials(5)), (0, 0));
}

#[test]
fn a_slight_difference_in_an_amount_is_no_news_however_steady() {
    let model = |name, ms| failing(0, 40).map(move |trial| trial.by(name).taking(ms, None));
    let trials = model("a", 100.0).chain(model("b", 101.0));
    let summary = Script::new(&["pass >= 0.9"], trials).summary();
    assert!(summary.models[1].changes.iter().all(|change| change.shift.is_none()));
}
