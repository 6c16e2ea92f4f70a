//! JUnit XML: a suite for each test, and in it a test case for each case and model.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::de::IgnoredAny;

use super::printable;
use crate::report::run::{conclusion, trial_outcome};
use crate::report::{explanation, stress, verdict};
use crate::results::store::StoredRun;
use crate::results::summary::{Counted, RunSummary, TestSummary, Unjudged, Verdict};
use crate::support::text::excerpt;

/// The most characters of one trial's reason.
const LONGEST_REASON: usize = 4000;

/// One `<testcase>`: all the repeats of a case against one model.
#[derive(Default)]
struct Case {
    seconds: f64,
    /// What each trial that did not pass came to, by repeat.
    wrong: BTreeMap<u32, String>,
    /// Some trial could not be scored.
    is_error: bool,
    /// Some trial was judged. If none was, `skipped` says why not.
    is_judged: bool,
    skipped: Option<String>,
}

impl Case {
    fn why_skipped(&self) -> Option<&String> {
        self.skipped.as_ref().filter(|_| !self.is_judged)
    }

    fn failing(why: String) -> Self {
        Self { wrong: [(0, why)].into(), ..Self::default() }
    }
}

struct Suite {
    name: String,
    cases: Vec<(String, Case)>,
    output: Vec<String>,
}

pub(crate) fn junit(run: &StoredRun, summary: &RunSummary, out: &mut dyn Write) -> io::Result<()> {
    let suites = summary.tests.iter().map(|test| suite(run, test));
    let mut suites = suites.collect::<io::Result<Vec<_>>>()?;
    if matches!(summary.verdict, Verdict::Damaged | Verdict::Empty) {
        let cases = vec![("(run)".to_owned(), Case::failing(conclusion(summary)))];
        suites.push(Suite { name: "evalkit".to_owned(), cases, output: run.warnings() });
    }
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    let all = totals(suites.iter().flat_map(|suite| &suite.cases));
    writeln!(out, r#"<testsuites name="evalkit {}" {all}>"#, attribute(&run.header().id))?;
    for suite in &suites {
        write_suite(suite, out)?;
    }
    writeln!(out, "</testsuites>")
}

fn suite(run: &StoredRun, test: &TestSummary) -> io::Result<Suite> {
    let mut cases = BTreeMap::<_, Case>::new();
    for listed in test.counting.listed::<IgnoredAny>(run, &test.name) {
        let (trial, counted) = listed.map_err(io::Error::other)?;
        let case = cases.entry((trial.row.clone(), trial.column().to_string())).or_default();
        case.seconds += trial.latency_ms.unwrap_or_default() / 1000.0;
        let skipped = match counted {
            Counted::NotApplied => Some("not applied"),
            Counted::InReportOnly if !trial.passed() => Some("failed, but not gated"),
            _ => None,
        };
        if let Some(what) = skipped {
            let why = excerpt(trial.reason.as_deref().unwrap_or_default(), 200);
            case.skipped = Some(format!("{what}: {why}"));
            continue;
        }
        case.is_judged |= counted == Counted::InVerdict;
        if !trial.passed() {
            case.is_error |= trial.fault.is_some() || trial.asked.is_some();
            let mut what = trial_outcome(&trial);
            if test.repeats > 1 {
                what = format!("repeat {}, {what}", trial.repeat);
            }
            what.extend(
                trial.reason.iter().map(|why| format!(": {}", excerpt(why, LONGEST_REASON))),
            );
            case.wrong.insert(trial.repeat, what);
        }
    }
    let asked = test.models.iter().filter(|model| model.stands_in_for.is_none()).count();
    let asked = asked + test.reported.len();
    let named = |((row, model), case): ((Option<String>, String), Case)| {
        let name = row.unwrap_or_else(|| test.name.clone());
        (if asked > 1 { format!("{name} [{model}]") } else { name }, case)
    };
    let mut cases: Vec<_> = cases.into_iter().map(named).collect();
    let reasons = verdict::reasons(test);
    // A slow model, a trial that never ran or a failed hook must not leave the report green.
    let is_explained = cases.iter().any(|(_, case)| !case.wrong.is_empty())
        && test.problems.is_empty()
        && test.baseline.as_ref().is_none_or(|baseline| baseline.deleted.is_empty())
        && test.models.iter().all(|model| model.unrun == 0);
    if !test.passed() && !is_explained {
        cases.push(("(verdict)".to_owned(), Case::failing(reasons.join("\n"))));
    }
    let outcome = format!("{}: {}", test.name, if test.passed() { "ok" } else { "FAILED" });
    let outcome = outcome + &verdict::but(Unjudged::in_passed([test]));
    let stress = stress::paragraphs(test).into_iter().map(|(paragraph, _)| paragraph);
    let notes = verdict::notes(test).into_iter().chain(stress).chain(explanation::sentences(test));
    let output = [outcome].into_iter().chain(reasons).chain(notes).collect();
    Ok(Suite { name: test.name.clone(), cases, output })
}

fn totals<'a>(cases: impl Iterator<Item = &'a (String, Case)>) -> String {
    let (mut tests, mut failures, mut errors, mut skipped, mut seconds) = (0, 0, 0, 0, 0.0);
    for (_, case) in cases {
        tests += 1;
        failures += u64::from(!case.wrong.is_empty() && !case.is_error);
        errors += u64::from(case.is_error);
        skipped += u64::from(case.why_skipped().is_some());
        seconds += case.seconds;
    }
    let skipped = if skipped > 0 { format!(r#" skipped="{skipped}""#) } else { String::new() };
    format!(
        r#"tests="{tests}" failures="{failures}" errors="{errors}"{skipped} time="{seconds:.3}""#
    )
}

fn write_suite(suite: &Suite, out: &mut dyn Write) -> io::Result<()> {
    let class = attribute(&suite.name);
    writeln!(out, r#"  <testsuite name="{class}" {}>"#, totals(suite.cases.iter()))?;
    for (name, case) in &suite.cases {
        let (name, seconds) = (attribute(name), case.seconds);
        write!(out, r#"    <testcase classname="{class}" name="{name}" time="{seconds:.3}""#)?;
        if let Some(why) = case.why_skipped() {
            writeln!(out, ">\n      <skipped message=\"{}\"/>\n    </testcase>", attribute(why))?;
            continue;
        }
        let Some(first) = case.wrong.values().next() else {
            writeln!(out, "/>")?;
            continue;
        };
        let tag = if case.is_error { "error" } else { "failure" };
        let message =
            attribute(&excerpt(&first.split_whitespace().collect::<Vec<_>>().join(" "), 200));
        let body = content(&case.wrong.values().map(String::as_str).collect::<Vec<_>>().join("\n"));
        writeln!(out, ">\n      <{tag} message=\"{message}\">{body}</{tag}>\n    </testcase>")?;
    }
    writeln!(out, "    <system-out>{}</system-out>", content(&suite.output.join("\n")))?;
    writeln!(out, "  </testsuite>")
}

/// XML cannot hold most control characters even as references, so they are spelt out.
fn content(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in printable(text).chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\u{fffe}' | '\u{ffff}' => escaped.extend(character.escape_unicode()),
            _ => escaped.push(character),
        }
    }
    escaped
}

fn attribute(text: &str) -> String {
    content(text).replace('\n', "&#10;")
}

#[cfg(test)]
mod tests {
    #[test]
    fn markup_and_characters_that_xml_forbids_become_text() {
        assert_eq!(
            super::attribute("]]><a b=\"&\">\0\x1b\u{ffff}\né"),
            r"]]&gt;&lt;a b=&quot;&amp;&quot;&gt;\u{0}\u{1b}\u{ffff}&#10;é"
        );
    }
}
