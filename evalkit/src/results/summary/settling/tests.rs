//! Scripted trials in seeded orders. `benches/settle.rs` does the same with whole runs.

use fastrand::Rng;

use super::*;
use crate::results::record::SettleRecord;
use crate::results::summary::scripted::{Script, failing, trial};
use crate::results::summary::{Policy, TestSummary, summarize};
use crate::score::Fault;
use crate::stats::Bet;

/// A test whose cases are numbered, and are visited in the order of their numbers.
fn script(gates: &[&str], trials: impl IntoIterator<Item = TrialRecord>) -> Script {
    let placed = |trial: TrialRecord| TrialRecord {
        place: trial.row.as_ref().unwrap().parse().ok(),
        ..trial
    };
    Script::new(gates, trials.into_iter().map(placed)).changed(|script| {
        let mut settle = SettleRecord::default();
        let first = &script.trials[0].model;
        for trial in script.trials.iter().filter(|trial| trial.repeat == 0 && trial.model == *first)
        {
            for (field, value) in &trial.labels {
                *settle
                    .slices
                    .entry(field.clone())
                    .or_default()
                    .entry(value.clone())
                    .or_default() += 1;
            }
        }
        script.plan.slices = settle.slices.keys().cloned().collect();
        settle.only_failures = !causes::covers_every_cause(&script.plan);
        script.plan.settle = Some(settle);
    })
}

/// The summary of a run that stored only the trials of the first `cases`.
fn stored(cases: u64, script: Script) -> TestSummary {
    script.changed(|script| script.trials.retain(|trial| trial.place < Some(cases))).summary()
}

/// The share of cases used, and the share of verdicts that are not the full run's.
fn simulate(mut script: Script, passes: bool, orders: u32) -> (f64, f64) {
    assert_eq!(script.summary().passed(), passes, "the full run");
    let (mut random, mut used, mut wrong) = (Rng::with_seed(1), 0, 0);
    let per_case = script.trials.len() / script.plan.cases as usize;
    let mut cases: Vec<_> = script.trials.chunks_mut(per_case).collect();
    for _ in 0..orders {
        random.shuffle(&mut cases);
        let mut settling = Settling::of(&script.plan).unwrap();
        while !settling.has_ended() {
            let place = settling.next();
            for trial in cases[place as usize].iter_mut() {
                trial.place = Some(place);
                settling.add(trial);
            }
        }
        used += settling.next();
        wrong += u32::from(settling.columns.values().all(ColumnProgress::has_passed) != passes);
    }
    let orders = f64::from(orders);
    (used as f64 / script.plan.cases as f64 / orders, f64::from(wrong) / orders)
}

#[test]
fn a_model_five_points_from_the_gate_needs_a_fraction_of_the_cases() {
    for (cases, most, orders) in [(1000, 0.35, 50), (5000, 0.12, 15)] {
        for (failed, passes) in [(cases / 20, true), (cases * 3 / 20, false)] {
            let (used, wrong) =
                simulate(script(&["pass >= 0.9"], failing(failed, cases)), passes, orders);
            assert!(used <= most && wrong == 0.0, "{failed} of {cases}: {used}, {wrong}");
        }
    }
}

#[test]
fn a_bet_on_a_mean_that_falls_just_short_wins_in_at_most_one_order_of_a_hundred() {
    let mut random = Rng::with_seed(1);
    for threshold in [0.5, 0.9] {
        let mut values =
            Vec::from_iter((1..=200).map(|at| f64::from(f64::from(at) < threshold * 200.0)));
        let mut wins = |_: &u32| {
            random.shuffle(&mut values);
            let mut bet = Bet::new(threshold, 200);
            values.iter().any(|value| {
                bet.add(Some(*value));
                bet.reaches(RISK)
            })
        };
        let wins = (0..4000).filter(&mut wins).count();
        assert!((1..=40).contains(&wins), "{wins} of 4,000 at {threshold}");
    }
}

#[test]
fn many_gates_slices_and_models_that_are_all_just_met_fail_in_at_most_one_order_of_a_hundred() {
    // Each bit of a case's number is set in exactly half of each slice.
    let case = |row: u32| {
        ["a", "b"].map(|model| {
            let bit = |at: u32| row >> (at + if model == "a" { 0 } else { 3 }) & 1;
            let kind = if row < 64 { "x" } else { "y" };
            trial(row, bit(0)).with("p", bit(1)).with("q", bit(2)).labelled("kind", kind).by(model)
        })
    };
    let gates = ["score >= 0.5", "p >= 0.5", "q <= 0.5"];
    let (_, wrong) = simulate(script(&gates, (0..128).flat_map(case)), true, 200);
    assert!(wrong <= 0.01, "{wrong}");
}

#[test]
fn repeats_that_agree_are_no_more_evidence_than_one() {
    let repeats = |trial: TrialRecord| [0, 1, 2].map(|repeat| trial.clone().repeated(repeat));
    let [once, thrice] =
        [Vec::from_iter(failing(51, 100)), failing(51, 100).flat_map(repeats).collect()]
            .map(|trials| simulate(script(&["pass >= 0.5"], trials), false, 200));
    assert_eq!(once, thrice);
    assert!(once.1 <= 0.01, "{once:?}");
}

#[test]
fn the_stop_does_not_depend_on_the_order_of_the_records_or_on_those_past_it() {
    let trials = || (0..1000).map(|row| trial(row, row % 25 != 3 && !(600..700).contains(&row)));
    let first = stored(500, script(&["pass >= 0.9"], trials()));
    let after = first.settled.as_ref().unwrap().after;
    assert!(first.passed() && first.models[0].trials == after && first.models[0].unrun == 0);
    assert!(!first.models[0].score.unwrap().has_interval());

    let shuffled = script(&["pass >= 0.9"], trials())
        .changed(|script| Rng::with_seed(1).shuffle(&mut script.trials));
    let second = stored(900, shuffled);
    assert_eq!(second.models, first.models);
    assert_eq!(second.settled.unwrap().surplus, 900 - after);

    // Where every case ran after all, the verdict is the exact one: 136 failed.
    let whole = script(&["pass >= 0.9"], trials()).summary();
    assert!(!whole.passed() && whole.settled.is_none());
}

#[test]
fn a_run_that_lacks_one_trial_before_the_stop_is_not_settled() {
    let perfect = || script(&["pass >= 0.9"], failing(0, 1000));
    let after = stored(500, perfect()).settled.unwrap().after;
    let gap = perfect().changed(|script| drop(script.trials.remove(7)));
    for summary in [stored(after - 1, perfect()), stored(500, gap)] {
        assert!(!summary.passed() && summary.settled.is_none());
    }
    let strict = Policy { strict_gates: true, ..Policy::default() };
    let short = perfect().changed(|script| script.trials.truncate(500));
    assert!(!summarize(&short.store([]), &short.plan.name, &strict).unwrap().passed());
}

#[test]
fn the_default_gate_fails_at_the_first_failure_and_passes_only_in_full() {
    let summary = stored(999, script(&[], (0..1000).map(|row| trial(row, row != 41))));
    assert_eq!((summary.passed(), summary.settled.unwrap().after), (false, 42));
    assert_eq!(stored(999, script(&[], failing(0, 1000))).settled, None);
}

#[test]
fn without_a_gate_on_the_whole_it_stops_at_an_uncovered_failure_and_never_at_a_pass() {
    let trials = |failed| (0..1000).map(move |row| trial(row, row != failed).with("p", 1));
    let summary = stored(999, script(&["p >= 0.5"], trials(900)));
    assert_eq!((summary.passed(), summary.settled.unwrap().after), (false, 901));
    assert_eq!(stored(999, script(&["p >= 0.5"], trials(1000))).settled, None);
    assert!(script(&["p >= 0.5"], trials(1000)).summary().passed());
    assert!(stored(500, script(&["p >= 0.5", "pass >= 0.5"], trials(900))).passed());
}

#[test]
fn a_pass_waits_for_every_slice_and_for_each_metric_to_be_measured() {
    let kind = |row| if row < 990 { "common" } else { "rare" };
    let sliced = (0..1000).map(|row| trial(row, 1).labelled("kind", kind(row)));
    assert_eq!(stored(990, script(&["pass >= 0.9"], sliced.clone())).settled, None);
    assert!(stored(990, script(&["overall pass >= 0.9"], sliced.clone())).passed());

    let moved =
        sliced.map(|trial| TrialRecord { relabelled: trial.row.as_deref() == Some("3"), ..trial });
    assert_eq!(stored(990, script(&["overall pass >= 0.9"], moved)).settled, None);

    let late =
        (0..1000).map(|row| if row == 700 { trial(row, 1).with("p", 1) } else { trial(row, 1) });
    assert_eq!(stored(999, script(&["p >= 0", "pass >= 0"], late)).settled.unwrap().after, 701);
}

#[test]
fn a_fault_counts_against_a_pass_and_only_the_case_s_own_settles_a_failure() {
    for gate in ["p >= 0.9", "q <= 0.1"] {
        let faulty = |fault| {
            let good = (0..1000).map(|row| (row, trial(row, 1).with("p", 1).with("q", 0)));
            let trials =
                good.map(|(row, trial)| if row % 3 == 1 { trial.faulted(fault) } else { trial });
            stored(999, script(&[gate], trials))
        };
        let (own, outside) = (faulty(Fault::Panic), faulty(Fault::Provider));
        assert!(!own.passed() && own.settled.is_some());
        assert!(!outside.passed() && outside.settled.is_none());
    }
}

#[test]
fn a_failure_leaves_the_other_gates_and_models_open_whatever_their_estimates() {
    let case = |row| {
        [trial(row, 0).with("p", row != 1).by("bad"), trial(row, row != 1).with("p", 1).by("fair")]
    };
    let summary = stored(500, script(&["pass >= 0.9", "p >= 0.99"], (0..1000).flat_map(case)));
    let [bad, fair] = &summary.models[..] else { panic!("two models ran") };
    let told = |model: &ModelSummary| {
        Vec::from_iter(model.gates.iter().map(|result| (result.passed, result.is_open)))
    };
    assert_eq!(told(bad), [(false, false), (true, true)]);
    assert_eq!(told(fair), [(true, true); 2]);
    assert!(!summary.passed() && !bad.is_open() && fair.is_open() && fair.changes.is_empty());
}
