use fastrand::Rng;
use serde_json::{Value, json};

use super::measure::Rate;
use super::shift::{self, Columns, Measured, Row};
use super::*;
use crate::stats::rates::fisher;
use crate::trace::{StepKind, ToolStatus, Trace};

const DAY_MS: i64 = 86_400_000;

fn options(by: &str) -> Options {
    Options { by: by.into(), tools: None, watched: Vec::new(), outcomes: Vec::new() }
}

fn call(name: &str, ok: bool) -> Value {
    let status = if ok { "ok" } else { "error" };
    json!({"tool": {"call": {"name": name, "arguments": {}}, "status": status}})
}

fn run(day: i64, attributes: Value, steps: Vec<Value>) -> Trace {
    let trace = json!({"started_at_ms": day * DAY_MS, "attributes": attributes, "steps": steps});
    serde_json::from_value(trace).unwrap()
}

fn panel(options: Options, runs: impl IntoIterator<Item = Trace>) -> Panel {
    let mut collector = Collector::new(options);
    runs.into_iter().for_each(|run| collector.add(&run).unwrap());
    collector.finish().unwrap()
}

/// `make(day, index)` for 100 runs on each of `days` days.
fn daily(days: i64, make: impl Fn(i64, i64) -> Trace) -> Panel {
    panel(options("day"), (0..days * 100).map(|index| make(index / 100, index % 100)))
}

fn cells(panel: &Panel, kind: Kind, name: &str) -> Vec<Cell> {
    let signal = panel.signals.iter().find(|signal| signal.kind == kind && signal.name == name);
    signal
        .unwrap_or_else(|| panic!("no {name} in {panel:?}"))
        .cells
        .iter()
        .flatten()
        .copied()
        .collect()
}

fn shifted(panel: &Panel) -> Vec<(Kind, &str)> {
    panel.shifts.iter().map(|shift| (shift.kind, shift.name.as_str())).collect()
}

#[test]
fn fishers_test_gives_the_exact_tail_doubled() {
    // The lady tasting tea: 17 of the 70 ways to choose four cups get three or more right.
    assert!((fisher((3, 4), (1, 4)) - 2.0 * 17.0 / 70.0).abs() < 1e-12);
    // One of the 137,846,528,820 ways to choose 20 of 40.
    assert!((fisher((0, 20), (20, 20)) * 137_846_528_820.0 - 2.0).abs() < 1e-6);
    assert_eq!(fisher((500, 1000), (5000, 10_000)), 1.0);
    assert_eq!(fisher((0, 10), (0, 10)), 1.0);
}

#[test]
fn a_lasting_fault_stays_marked_and_a_recovery_does_not() {
    let fails = |day, index| index < if (2..5).contains(&day) { 40 } else { 2 };
    let panel = daily(6, |day, index| run(day, json!({}), vec![call("pay", !fails(day, index))]));
    let marks: Vec<_> =
        cells(&panel, Kind::ToolErrors, "pay").iter().map(|cell| cell.shifted).collect();
    assert_eq!(marks, [false, false, true, true, true, false]);
    let [shift] = &panel.shifts[..] else { panic!("{:?}", panel.shifts) };
    assert_eq!(
        (shift.period.as_str(), shift.before.value, shift.after.value),
        ("1970-01-03", 0.02, 0.4)
    );
}

#[test]
fn shifts_are_ranked_by_when_and_then_by_how_far() {
    let panel = daily(3, |day, index| {
        let broken = |name, from, share| call(name, day < from || index >= share);
        run(
            day,
            json!({}),
            vec![broken("late", 2, 100), broken("mild", 1, 30), broken("worst", 1, 60)],
        )
    });
    assert_eq!(
        Vec::from_iter(shifted(&panel).iter().map(|shift| shift.1)),
        ["worst", "mild", "late"]
    );
}

#[test]
fn one_run_that_retries_is_not_a_shift() {
    let panel = daily(2, |day, index| match (day, index) {
        (1, 0) => run(day, json!({}), vec![call("pay", false); 60]),
        _ => run(day, json!({}), vec![call("pay", true)]),
    });
    let retried = cells(&panel, Kind::ToolErrors, "pay")[1].estimate;
    assert_eq!((retried.value, retried.n), (60.0 / 159.0, 159));
    assert_eq!(shifted(&panel), []);
}

#[test]
fn a_slow_tail_moves_the_p95_and_not_the_median() {
    let panel = daily(2, |day, index| {
        let took = if day == 1 && index % 3 == 0 { 30_000 } else { 200 + index % 5 };
        run(day, json!({"duration_ms": took}), Vec::new())
    });
    assert_eq!(shifted(&panel), [(Kind::LatencyP95, "whole run")]);
    assert_eq!(panel.shifts[0].after.value, 30_000.0);
}

#[test]
fn latency_and_cost_are_marked_only_past_a_tenth() {
    let with_factor = |factor: f64| {
        daily(2, |day, _| {
            let scale = if day == 1 { factor } else { 1.0 };
            run(day, json!({"duration_ms": 500.0 * scale, "cost": 0.25 * scale}), Vec::new())
        })
    };
    assert_eq!(with_factor(1.05).shifts.len(), 0);
    assert_eq!(with_factor(1.5).shifts.len(), 3);
    assert_eq!(with_factor(0.5).shifts.len(), 3);
}

#[test]
fn cost_goes_to_the_layer_that_spent_it_and_an_unknown_one_is_not_zero() {
    let model = |cost: Value| json!({"model": {"usage": {"cost": cost}}});
    let mut plan = call("plan", true);
    plan["steps"] = json!([model(json!(0.5))]);
    let runs =
        [json!(0.25), Value::Null].map(|cost| run(0, json!({}), vec![model(cost), plan.clone()]));
    let panel = panel(options("day"), runs);
    let cost = |layer| {
        cells(&panel, Kind::Cost, layer)
            .iter()
            .map(|cell| (cell.estimate.value, cell.estimate.n))
            .next()
    };
    assert_eq!(
        ["model", "tool plan", "whole run"].map(cost),
        [(0.25, 1), (0.5, 2), (0.75, 1)].map(Some)
    );
}

#[test]
fn a_flag_that_is_only_ever_set_is_a_share_of_all_runs() {
    let panel = daily(1, |day, index| {
        run(day, if index < 7 { json!({"escalated": true}) } else { json!({}) }, Vec::new())
    });
    assert_eq!(cells(&panel, Kind::Outcome, "escalated")[0].estimate.value, 0.07);
}

#[test]
fn a_new_release_is_compared_with_the_old_however_it_is_named() {
    let runs = (0..300).map(|index| {
        let (day, release) = if index < 100 { (0, "zebra") } else { (1, "aardvark") };
        run(day, json!({"release": release}), vec![call("pay", day == 0 || index % 2 == 0)])
    });
    assert_eq!(panel(options("release"), runs).shifts[0].period, "aardvark");
}

#[test]
fn too_many_periods_are_refused_and_too_many_tools_are_pooled() {
    let mut collector = Collector::new(options("user"));
    let added =
        (0..=1000).try_for_each(|user| collector.add(&run(0, json!({"user": user}), vec![])));
    assert!(added.unwrap_err().to_string().contains("limit of 1000"));
    let invented = (0..700).map(|index| run(0, json!({}), vec![call(&format!("t{index}"), false)]));
    let panel = panel(options("day"), invented);
    let errors = panel.signals.iter().filter(|signal| signal.kind == Kind::ToolErrors);
    assert_eq!(errors.map(|signal| signal.cells[0].unwrap().estimate.n).sum::<u64>(), 700);
    assert!(cells(&panel, Kind::ToolErrors, "(other)")[0].estimate.n >= 200);
}

/// Counts the gaps between the rarer outcome, so that 8,000 tries take few draws.
fn binomial(tries: u64, rate: f64, random: &mut Rng) -> u64 {
    let gaps =
        std::iter::repeat_with(|| ((1.0 - random.f64()).ln() / (1.0 - rate).ln()) as u64 + 1);
    let places = gaps.scan(0, |place, gap| {
        *place += gap;
        Some(*place)
    });
    places.take_while(|place| *place <= tries).count() as u64
}

#[test]
fn quiet_weeks_of_8000_runs_a_day_raise_an_alarm_at_most_one_time_in_twenty() {
    let mut random = Rng::with_seed(1);
    let periods = (0..7).map(|day| Period { name: day.to_string(), runs: 8000 }).collect();
    let columns = Columns { periods, numbers: (0..7).collect(), compared: 7 };
    let mut alarms = 0;
    for _ in 0..1000 {
        let rows = [0.0002, 0.001, 0.002, 0.004, 0.005, 0.01, 0.01, 0.02, 0.035, 0.1].map(|rate| {
            let day = |day| (day, Rate::of_runs(binomial(8000, rate, &mut random), 8000));
            let series = (0..7).map(day).collect();
            Box::new(Measured { kind: Kind::ToolErrors, name: rate.to_string(), series })
                as Box<dyn Row>
        });
        alarms += u32::from(!shift::mark(&rows, &columns, &By::Day).shifts.is_empty());
    }
    // Some must be raised, or the test is too blunt to find anything.
    assert!((5..=50).contains(&alarms), "{alarms} alarms in 1,000 weeks");
}

#[test]
fn quiet_weeks_with_retries_and_long_tails_raise_an_alarm_at_most_one_time_in_twenty() {
    let mut random = Rng::with_seed(2);
    let templates = [vec![call("pay", true)], vec![call("pay", false); 5]]
        .map(|calls| run(0, json!({}), calls));
    let mut quiet_run = |index: i64| {
        let mut trace = templates[usize::from(random.f64() < 0.1)].clone();
        let long_tailed = (1.0 - random.f64()).powf(-0.6);
        trace.started_at_ms = Some(index % 7 * DAY_MS);
        trace.steps[0].duration_ms = Some(100.0 * long_tailed);
        trace.attributes.insert("cost".to_owned(), json!(0.01 * long_tailed));
        trace.attributes.insert("resolved".to_owned(), json!(random.f64() < 0.8));
        trace
    };
    let weeks = (0..200).map(|_| panel(options("day"), (0..7 * 50).map(&mut quiet_run)));
    let alarms = weeks.filter(|week| !week.shifts.is_empty()).count();
    assert!(alarms <= 10, "{alarms} alarms in 200 weeks");
}

#[test]
fn runs_that_stop_without_an_ending_are_a_shift() {
    let panel = daily(3, |day, index| Trace {
        ending: (day < 2 || index < 50).then_some(crate::trace::Ending::Completed),
        ..run(day, json!({}), Vec::new())
    });
    assert_eq!(shifted(&panel), [(Kind::Outcome, "ending unknown")]);
}

/// A synthetic week with three tools, latencies and an outcome, in which `pay` fails 2% of the
/// time, and `later` from the third day on.
fn week(calls_a_day: i64, later: f64, random: &mut Rng) -> Vec<Trace> {
    let steps = ["pay", "find", "notify"].map(|tool| call(tool, true));
    let template = run(0, json!({}), steps.into());
    let conversation = |index| {
        let (day, mut trace) = (index / calls_a_day, template.clone());
        trace.started_at_ms = Some(day * DAY_MS + random.i64(0..DAY_MS));
        trace.attributes.insert("resolved".to_owned(), json!(random.f64() < 0.8));
        for (step, rate) in
            trace.steps.iter_mut().zip([if day < 2 { 0.02 } else { later }, 0.02, 0.05])
        {
            step.duration_ms = Some(100.0 + 400.0 * random.f64());
            if let (StepKind::Tool(tool), true) = (&mut step.kind, random.f64() < rate) {
                tool.status = ToolStatus::Error;
            }
        }
        trace
    };
    (0..7 * calls_a_day).map(conversation).collect()
}

#[test]
fn a_lasting_rise_is_named_with_its_tool_and_its_day() {
    for (calls_a_day, later, least) in [(30, 0.3, 180), (67, 0.15, 160)] {
        let mut random = Rng::with_seed(3);
        let is_named = |_: &u32| {
            let panel = panel(options("day"), week(calls_a_day, later, &mut random));
            let mut shifts =
                panel.shifts.iter().map(|shift| (shift.kind, &*shift.name, &*shift.period));
            shifts.any(|shift| shift == (Kind::ToolErrors, "pay", "1970-01-03"))
        };
        let named = (0..200).filter(is_named).count();
        println!("{calls_a_day} calls a day rising to {later}: named in {named} of 200 weeks");
        assert!(named >= least);
    }
}

#[test]
fn by_hour_finds_what_by_day_finds() {
    let (mut random, mut found) = (Rng::with_seed(4), 0);
    for _ in 0..20 {
        let week = week(30, 0.25, &mut random);
        let [daily, hourly] = ["day", "hour"].map(|by| panel(options(by), week.clone()));
        for shift in &daily.shifts {
            let same = hourly
                .shifts
                .iter()
                .find(|other| (other.kind, &other.name) == (shift.kind, &shift.name));
            assert!(same.is_some_and(|same| same.period.starts_with(&shift.period)), "{shift:?}");
            assert!(cells(&hourly, shift.kind, &shift.name).iter().any(|cell| cell.shifted));
            found += 1;
        }
    }
    assert!(found >= 10, "only {found} shifts to compare");
}

#[test]
fn quiet_weeks_raise_an_alarm_at_most_one_time_in_twenty_by_day_or_by_hour() {
    let mut random = Rng::with_seed(5);
    for (by, weeks) in [("day", 200), ("hour", 40)] {
        let panels = (0..weeks).map(|_| panel(options(by), week(30, 0.02, &mut random)));
        let alarms = panels.filter(|panel| !panel.shifts.is_empty()).count();
        println!("by {by}: {alarms} alarms in {weeks} weeks");
        assert!(alarms * 20 <= weeks);
    }
}

#[test]
fn a_day_that_narrowly_misses_is_marked_with_the_rest_of_its_fault() {
    let fails = |day, index| index < if day < 2 { 2 } else { 10 };
    let panel = daily(7, |day, index| run(day, json!({}), vec![call("pay", !fails(day, index))]));
    let marks = cells(&panel, Kind::ToolErrors, "pay").into_iter().map(|cell| cell.shifted);
    assert_eq!(Vec::from_iter(marks), [false, false, true, true, true, true, true]);
    assert_eq!((&*panel.shifts[0].period, panel.shifts[0].after.n), ("1970-01-03", 500));
}

#[test]
fn one_bad_day_is_not_taken_for_a_lasting_rise_or_fall() {
    for bad in 1..7 {
        let fails = |day, index| index < if day == bad { 60 } else { 2 };
        let panel =
            daily(7, |day, index| run(day, json!({}), vec![call("pay", !fails(day, index))]));
        let marks = cells(&panel, Kind::ToolErrors, "pay").into_iter().map(|cell| cell.shifted);
        assert!(marks.eq((0..7).map(|day| day == bad)), "{bad}");
        assert_eq!(panel.shifts[0].after.value, 0.6);
    }
}

#[test]
fn a_large_rise_on_ten_calls_a_day_is_a_shift_or_too_few_to_tell() {
    let mut random = Rng::with_seed(6);
    let is_pay = |shift: &Shift| (shift.kind, &*shift.name) == (Kind::ToolErrors, "pay");
    let (mut shifted, mut uncertain) = (0, 0);
    for _ in 0..200 {
        let panel = panel(options("day"), week(10, 0.3, &mut random));
        shifted += usize::from(panel.shifts.iter().any(is_pay));
        uncertain += usize::from(panel.too_few_to_tell.iter().any(is_pay));
    }
    println!("of 200 weeks, {shifted} shifted and {uncertain} had too few calls to tell");
    assert!(shifted + uncertain >= 198);
}

#[test]
fn healthy_tools_with_many_calls_are_never_too_few_to_tell_by_day_or_by_hour() {
    let mut random = Rng::with_seed(7);
    for _ in 0..10 {
        let week = week(200, 0.02, &mut random);
        for by in ["day", "hour"] {
            assert_eq!(panel(options(by), week.clone()).too_few_to_tell, [], "by {by}");
        }
    }
}

#[test]
fn a_rare_tool_is_in_doubt_only_when_it_fails_more_than_it_did() {
    let in_doubt = |failing_day| {
        let calls = |day| vec![call("refund", day != failing_day)];
        let runs = (0..3).map(|day| run(day, json!({}), calls(day)));
        panel(options("day"), runs).too_few_to_tell.len()
    };
    assert_eq!([in_doubt(-1), in_doubt(0), in_doubt(2)], [0, 0, 1]);
}

#[test]
fn signals_that_never_vary_do_not_raise_a_p_value() {
    let with_steady_tools = |tools: usize| {
        daily(2, |day, index| {
            let steady = (0..tools).map(|tool| call(&format!("t{tool}"), true));
            let pay = call("pay", day == 0 || index >= 8);
            run(day, json!({}), steady.chain([pay]).collect())
        })
    };
    // One test is left, and a panel by day spends four fifths of the risk on it.
    let expected = fisher((8, 100), (0, 100)) / 0.8;
    for tools in [0, 30] {
        assert!((with_steady_tools(tools).shifts[0].p - expected).abs() < 1e-12, "{tools}");
    }
}

#[test]
fn a_tool_that_stops_answering_is_a_shift() {
    let unanswered =
        json!({"tool": {"call": {"name": "pay", "arguments": {}}, "status": "not_run"}});
    let step = |day| if day < 3 { call("pay", true) } else { unanswered.clone() };
    let broken = daily(5, |day, _| run(day, json!({}), vec![step(day)]));
    assert_eq!(Vec::from_iter(broken.shifts.iter().map(|shift| &shift.name)), ["no result"]);

    let healthy = daily(5, |day, _| run(day, json!({}), vec![call("pay", true)]));
    assert!(healthy.signals.iter().all(|signal| signal.name != "no result"));
}
