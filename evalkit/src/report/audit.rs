//! What `--audit` found, in sentences.

use serde_json::{Value, json};

use super::text::{percent, plural, written};
use crate::results::audit::{
    AgentFault, AuditFinding, AuditRecord, FaultKind, FaultResult, RightCall,
};
use crate::results::record::Listed;
use crate::results::summary::TestSummary;
use crate::support::distinct;
use crate::support::text::excerpt;

/// The most cases that a sentence names.
const CASES_NAMED: usize = 5;

/// Why the audits fail `test`: a paragraph for each survivor.
pub(crate) fn failures(test: &TestSummary) -> Vec<String> {
    let of_audit = |audit: &AuditRecord| {
        let mut paragraphs = Vec::from_iter(
            audit.found(AuditFinding::Survived).map(|fault| survivor(test, audit, fault)),
        );
        if audit.already_fails {
            paragraphs.push(
                "The test already fails as it was recorded, so it was not audited.".to_owned(),
            );
        } else if audit.is_empty() {
            paragraphs.push(why_empty(audit));
        }
        Vec::from_iter(paragraphs.into_iter().map(|text| format!("{}{text}", whose(test, audit))))
    };
    test.audits.iter().flat_map(of_audit).collect()
}

/// The counts of each audit of `test`, what a do-nothing agent scores, and what was not audited.
pub(crate) fn overview(test: &TestSummary) -> Vec<String> {
    let mut lines = Vec::new();
    for audit in test.audits.iter().filter(|audit| !audit.faults.is_empty()) {
        use AuditFinding::{Allowed, Caught, Inconclusive, Survived, Unchecked};
        let counts = [Caught, Survived, Inconclusive, Allowed, Unchecked].into_iter().filter_map(
            |finding| {
                let count = audit.found(finding).count();
                (count > 0 || matches!(finding, Caught | Survived))
                    .then(|| format!("{count} {}", finding.as_str()))
            },
        );
        let faults = plural(audit.faults.len() as u64, "fault");
        lines.push(format!(
            "{}{faults}: {}",
            whose(test, audit),
            Vec::from_iter(counts).join(", ")
        ));
        lines.extend(
            audit
                .do_nothing_score
                .map(|score| format!("an agent that does nothing scores {}", percent(score))),
        );
        lines.extend(not_audited(audit));
    }
    lines
}

fn whose(test: &TestSummary, audit: &AuditRecord) -> String {
    if test.audits.len() > 1 { format!("{}: ", audit.column()) } else { String::new() }
}

fn not_audited(audit: &AuditRecord) -> Vec<String> {
    // Where other cases caught a fault, those without a verdict change nothing.
    let open =
        Vec::from_iter(audit.faults.iter().filter(|fault| fault.finding != AuditFinding::Caught));
    let reasons = distinct(open.iter().filter_map(|fault| fault.why_inconclusive.as_deref()));
    let of_reason = |why: &str| {
        let faults = open.iter().filter(|fault| fault.why_inconclusive.as_deref() == Some(why));
        let named = faults.map(|result| {
            format!("{} ({})", name(&result.fault), plural(result.inconclusive.count, "case"))
        });
        format!("not audited, since {why}: {}", Vec::from_iter(named).join(", "))
    };
    let failing = Some(&audit.failing_cases).filter(|cases| !cases.is_empty());
    let failing = failing
        .map(|failing| format!("not audited, since they fail as recorded: {}", cases(failing)));
    reasons.into_iter().map(of_reason).chain(failing).collect()
}

fn why_empty(audit: &AuditRecord) -> String {
    let why = match audit.faults.is_empty() {
        true => "no passing case has a recorded model that was offered a tool to act with",
        false => "no fault could be played to a verdict",
    };
    format!(
        "Nothing could be audited: {why}.\n  hint: to audit only the other tests, add `--skip {}`",
        audit.test
    )
}

/// `dropped refund`, or `argument refund.amount`.
pub(crate) fn name(fault: &AgentFault) -> String {
    format!("{} {}", fault.kind.as_str(), excerpt(&fault.subject(), 100)).trim_end().to_owned()
}

/// Goes on from "An agent that".
pub(crate) fn behaviour(fault: &AgentFault) -> String {
    let subject = excerpt(&fault.subject(), 100);
    match fault.kind {
        FaultKind::Nothing => "makes no call at all".to_owned(),
        FaultKind::Dropped => format!("never calls `{subject}`"),
        FaultKind::Repeated => format!("always calls `{subject}` twice"),
        FaultKind::Argument => format!("always gets `{subject}` wrong"),
        FaultKind::Extra => format!("also calls `{subject}`"),
        FaultKind::Failed => format!("gives the same reply after `{subject}` has failed"),
    }
}

fn survivor(test: &TestSummary, audit: &AuditRecord, result: &FaultResult) -> String {
    let FaultResult { fault, passed, failed, gate, right_call, was_not_run, .. } = result;
    let why = match (failed.count, passed.count) {
        (0, _) if result.inconclusive.is_empty() => "no case checks it".to_owned(),
        (0, _) => "no case that could be audited checks it".to_owned(),
        (count, 0) => format!("{} would fail, and the gates allow that", plural(count, "case")),
        (count, _) => {
            format!("only {} would fail, and the gates allow that", plural(count, "case"))
        }
    };
    let mut text = format!("An agent that {} would still pass: {why}.", behaviour(fault));
    if !passed.rows.is_empty() {
        text += &format!("\n  still scoring 1: {}", cases(passed));
    }
    if let Some(RightCall { call, times, turn }) = right_call {
        let row = passed.rows.first().map(|row| format!(" in `{}`", excerpt(row, 60)));
        let turn = turn.map(|turn| format!(" at turn {turn}"));
        let place = String::from_iter([row, turn].into_iter().flatten());
        let expectation = if audit.has_rows {
            as_a_row(fault, call, *times)
        } else {
            in_rust(fault, call, *times)
        };
        text += &format!("\n  expect{place}: {expectation}");
        if fault.kind == FaultKind::Argument {
            text += "\n    (if that call is expected already, add the argument to it)";
        }
    }
    if *was_not_run {
        let tool = excerpt(&fault.tool, 100);
        text += &format!("\n  or, for a check to see its effects, add `{tool}` to `safe_tools`");
    }
    if !failed.rows.is_empty() {
        text += &format!("\n  failing: {}", cases(failed));
    }
    if let Some(gate) = gate {
        text += &format!("\n  gate on: {}", written(gate));
    }
    if test.baseline.is_some() && !failed.is_empty() {
        text += "\n  only gates count in an audit, since a baseline may be saved over";
    }
    text + &format!("\n  or accept it: unchecked = {}", json!([fault.waiver()]))
}

fn as_a_row(fault: &AgentFault, call: &Value, times: usize) -> String {
    let expectation = match fault.kind {
        FaultKind::Nothing | FaultKind::Dropped | FaultKind::Argument => call.clone(),
        FaultKind::Repeated => json!({"$at_most": call, "$times": times}),
        FaultKind::Extra => json!({"$never": call}),
        FaultKind::Failed => json!({"$never": {"name": call["name"], "status": "error"}}),
    };
    expectation.to_string()
}

fn in_rust(fault: &AgentFault, call: &Value, times: usize) -> String {
    let mut expected = format!("call({})", call["name"]);
    for (name, value) in call["arguments"].as_object().into_iter().flatten() {
        let value = if value.is_array() || value.is_object() {
            format!("json!({value})")
        } else {
            value.to_string()
        };
        expected += &format!(".arg({name:?}, {value})");
    }
    let expectation = match fault.kind {
        FaultKind::Nothing | FaultKind::Dropped | FaultKind::Argument => expected,
        FaultKind::Repeated => format!("at_most({times}, {expected})"),
        FaultKind::Extra => format!("never({expected})"),
        FaultKind::Failed => format!("never({expected}.status(\"error\"))"),
    };
    format!("{expectation}, in `score_calls`")
}

fn cases(Listed { count, rows }: &Listed) -> String {
    let ids = rows.iter().filter(|row| !row.is_empty());
    let named = Vec::from_iter(ids.take(CASES_NAMED).map(|row| excerpt(row, 60)));
    match count.saturating_sub(named.len() as u64) {
        _ if named.is_empty() => plural(*count, "case"),
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
