use evalkit_providers::{Arguments, Stop};

use super::*;
use crate::trace::{Ending, Step, StepKind, ToolUse, Trace};

fn step(call: ToolCall, inside: Vec<Step>) -> Step {
    Step { steps: inside, ..Step::new(StepKind::Tool(ToolUse::not_run(call))) }
}

fn named(name: &str, inside: Vec<Step>) -> Step {
    step(ToolCall::new(name, json!({})), inside)
}

fn trace(steps: Vec<Step>) -> Trace {
    Trace { steps, tools: Some(tools()), ..Trace::default() }
}

#[test]
fn inner_calls_count_only_when_asked_for_and_a_given_history_never() {
    let given = Step { given: true, ..named("c", vec![]) };
    let trace = trace(vec![given, named("a", vec![named("inner", vec![])]), named("b", vec![])]);
    assert!(trace.score_calls(in_order([call("a"), call("b")])).passed());
    assert!(trace.score_all_calls(in_order([call("a"), call("inner"), call("b")])).passed());
    assert!(!trace.score_all_calls([extra_calls(), never(call("inner"))]).passed());
}

#[test]
fn an_agents_own_call_is_invented_at_any_depth() {
    let trace = trace(vec![named("a", vec![named("z", vec![])]), named("z", vec![])]);
    assert_eq!(metrics(&trace.score_all_calls([extra_calls()])), "0-0");
}

#[test]
fn schema_is_absent_when_the_tools_are_unknown() {
    let logged = |call| Trace { tools: None, ..trace(vec![step(call, vec![])]) };
    let score = logged(ToolCall::new("z", json!({"k": 1}))).score_calls([call("z")]);
    assert_eq!((score.value(), &*metrics(&score)), (1.0, "11-"));
    assert!(!logged(ToolCall::new("z", json!("{k"))).score_calls([extra_calls()]).passed());
}

#[test]
fn arguments_that_were_not_recorded_prove_nothing() {
    let trace = trace(vec![step(ToolCall::new("a", Arguments::Unknown), vec![])]);
    let score = trace.score_calls([call("a")]);
    assert_eq!((score.value(), &*metrics(&score)), (1.0, "1--"));
    for expect in [call("a").arg("x", arg::absent()), call("a").exact()] {
        assert_eq!(metrics(&trace.score_calls(expect)), "10-");
    }
    assert!(!trace.score_calls([extra_calls(), never(call("a").arg("x", 1))]).passed());
}

#[test]
fn a_run_that_did_not_complete_never_passes() {
    for ending in [Ending::TurnLimit, Ending::Stopped(Stop::Length), Ending::Error("down".into())] {
        let trace = Trace { ending: Some(ending), ..trace(vec![named("a", vec![])]) };
        let score = trace.score_calls([call("a")]);
        assert_eq!((score.value(), &*metrics(&score)), (0.5, "111"));
    }
    assert!(!Trace::default().score_calls([]).passed());
}
