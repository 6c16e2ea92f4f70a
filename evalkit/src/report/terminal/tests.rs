use serde_json::json;

use super::*;
use crate::results::record::{Mode, TrialRecord};
use crate::results::summary::scripted::{Script, trial};
use crate::score::{CallScore, Fault, Route};

const PLAIN: Style = Style { colour: false };

fn route(expected: Option<&str>, called: Option<&str>) -> Vec<Route> {
    let invented = called == Some("made_up");
    vec![Route { expected: expected.map(Into::into), called: called.map(Into::into), invented }]
}

fn routing(model: &str, failed: u32) -> impl Iterator<Item = TrialRecord> {
    (1..=24).map(move |row| {
        let (tool, wrong) = (["get_weather", "calculator"][row as usize % 2], row <= failed);
        let mut trial = trial(format!("sf-{row}"), if wrong { 0.5 } else { 1.0 }).by(model);
        trial.reason =
            wrong.then(|| format!("{tool}\n  location: expected \"San Francisco\", got \"SF\""));
        trial.routes = match row {
            23 => route(None, None),
            24 => route(Some(tool), Some("made_up")),
            _ => route(Some(tool), Some(tool)),
        };
        trial.data.insert("turns".into(), json!(row % 3));
        let trial = trial.with("selection", 1).with("arguments", !wrong).labelled("tool", tool);
        trial.labelled("prompt", "weather in sf?").taking(f64::from(row) * 50.0, Some(0.0004))
    })
}

#[test]
fn a_failure_gives_the_gate_the_first_cases_and_the_command() {
    let script = Script::new(&["arguments >= 0.9"], routing("m", 4)).changed(|script| {
        script.trials[1..4].iter_mut().for_each(|trial| trial.reason = None);
    });
    let text = failure(&script.summary(), PLAIN);
    let start = r#"gate failed: arguments 83.3% (n = 24, 95% interval 64.1-93.3%) is below 90%
  within noise of 90%; about 54 more cases would decide it

sf-1  "weather in sf?"  (score 0.5)
  calculator
    location: expected "San Francisco", got "SF"
sf-2 "#;
    assert!(text.starts_with(start), "{text}");
    let end = "\none case: cargo test --test evals -- suite::routing::sf-1\n\
               rerun: cargo test --test evals -- suite::routing --exact\n";
    assert!(text.ends_with(end), "{text}");
}

#[test]
fn an_outage_is_one_message_that_comes_first() {
    let trials = (0..100)
        .map(|row| if row < 60 { trial(row, 0).faulted(Fault::Provider) } else { trial(row, 1) });
    let text = failure(&Script::new(&["score >= 0.9"], trials).summary(), PLAIN);
    assert!(text.starts_with("the provider failed in 60 of 100 trials"), "{text}");
    assert_eq!(text.matches("it broke").count(), 1, "{text}");
}

#[test]
fn a_live_rerun_names_the_model_and_quotes_the_row() {
    let script = Script::new(&[], [trial("it's $HOME", 0)]).changed(|script| {
        (script.header.mode, script.header.flags.models) = (Mode::Live, vec!["m".into()])
    });
    let text = failure(&script.summary(), PLAIN);
    assert!(text.ends_with("-- 'suite::routing::it'\\''s $HOME' --model m\n"), "{text}");
}

#[test]
fn a_rerun_calls_the_judge_that_was_called_and_no_model_that_was_replayed() {
    let script = Script::new(&[], [trial("a", 0)]).changed(|Script { header, .. }| {
        header.mode = Mode::Live;
        let settings = json!({"judge_model": "p:j", "p:j": {}, "user_model": "p:replayed"});
        header.settings = serde_json::from_value(settings).unwrap();
    });
    let text = failure(&script.summary(), PLAIN);
    assert!(text.ends_with("-- suite::routing::a --judge-model p:j\n"), "{text}");
}

#[test]
fn the_matrix_is_shown_when_a_tool_was_confused_and_shrinks_when_none_was() {
    let shown = |pairs: &[(&str, &str)]| {
        let trials = pairs.iter().enumerate().map(|(row, (expected, called))| TrialRecord {
            routes: route(Some(expected), Some(called)),
            ..trial(row, expected == called).with("selection", expected == called)
        });
        let text = summary(&[Script::new(&[], trials).summary()], PLAIN);
        ["expected \\ called", "precision", "no confusions"].map(|words| text.contains(words))
    };
    assert_eq!(shown(&[("a", "a"), ("a", "b")]), [true, true, false]);
    assert_eq!(shown(&[("a", "a"), ("b", "b")]), [false, true, true]);
    assert_eq!(shown(&[("a", "a"), ("a", "a")]), [false, false, false]);
}

#[test]
fn a_replay_says_nothing_of_noise_unless_its_gates_are_strict() {
    let replayed = |is_strict| {
        let script = Script::new(&["arguments >= 0.8"], routing("m", 4)).changed(|script| {
            (script.header.mode, script.header.flags.strict_gates) = (Mode::Replay, is_strict);
        });
        let test = script.summary();
        (test.passed(), (failure(&test, PLAIN) + &summary(&[test], PLAIN)).contains("noise"))
    };
    assert_eq!([replayed(false), replayed(true)], [(true, false), (false, true)]);
}

#[test]
fn a_gate_that_was_only_just_met_says_so_once_under_its_table() {
    let text = summary(&[Script::new(&["arguments >= 0.8"], routing("m", 4)).summary()], PLAIN);
    assert_eq!(text.matches("within noise").count(), 1, "{text}");
    assert!(text.contains("\n  arguments: within noise of 80%; about "), "{text}");
}

#[test]
fn production_figures_and_costs_stand_apart() {
    let script = || Script::new(&[], [trial(0, 1).taking(1.0, Some(1.0))]);
    let tests =
        [script().changed(|script| script.plan.production = true).summary(), script().summary()];
    let text = summary(&tests, PLAIN);
    let (release, production) = text.split_once("Production traces").unwrap();
    assert!(
        release.contains("$1.00") && production.contains("$1.00") && !text.contains("$2"),
        "{text}"
    );
}

#[test]
fn hostile_text_stays_text_within_eighty_columns() {
    let hostile = format!("\x1b[2J\r\u{202e}{}", "語".repeat(60));
    let scripted = |row: u32| {
        let name = format!("{hostile}{row}");
        let mut trial = trial(&name, 0)
            .by(["a", &hostile][row as usize % 2])
            .with(&hostile, 0)
            .taking(1.0, None);
        trial.data.insert(hostile.clone(), json!(1));
        trial.call_scores = Some(vec![CallScore { name: name.clone(), ..CallScore::default() }]);
        let (routes, reason) = (route(Some(&name), Some(&hostile)), Some(hostile.clone()));
        let trial = TrialRecord { routes, reason, ..trial }
            .labelled("prompt", &hostile)
            .labelled(&hostile, &name);
        if row == 0 { trial.faulted(Fault::Provider) } else { trial }
    };
    for cases in [4, 30] {
        let script = Script::new(&["score >= 0.5"], (0..cases).map(scripted));
        let test = script.changed(|script| script.plan.slices = vec![hostile.clone()]).summary();
        let text = failure(&test, PLAIN) + &summary(&[test], PLAIN);
        assert!(!text.contains(['\x1b', '\r', '\u{202e}']), "{text}");
        assert!(
            text.lines().all(|line| width(line) <= WIDTH || line.contains(": cargo test ")),
            "{text}"
        );
    }
}
