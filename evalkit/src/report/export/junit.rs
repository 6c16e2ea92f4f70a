//! JUnit XML: a suite for each test, and in it a test case for each case and model.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, Write};
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite, XmlString};
use serde::de::IgnoredAny;

use super::printable;
use crate::report::run::{conclusion, trial_outcome};
use crate::report::{explanation, stress, verdict};
use crate::results::store::StoredRun;
use crate::results::summary::{Counted, RunSummary, TestSummary, Unjudged, Verdict};
use crate::support::secrets::redact;
use crate::support::text::excerpt;

/// The most characters of one trial's reason.
const LONGEST_REASON: usize = 4000;

/// One `<testcase>`: all the repeats of a case against one model.
#[derive(Default)]
struct Repeats {
    time: Duration,
    /// What each trial that did not pass came to, by repeat.
    wrong: BTreeMap<u32, String>,
    /// Some trial could not be scored.
    is_error: bool,
    /// Some trial was judged. If none was, `skipped` says why not.
    is_judged: bool,
    skipped: Option<String>,
}

impl Repeats {
    fn failing(why: String) -> Self {
        Self { wrong: [(0, why)].into(), ..Self::default() }
    }

    fn status(self) -> TestCaseStatus {
        if let Some(why) = self.skipped.filter(|_| !self.is_judged) {
            let mut status = TestCaseStatus::skipped();
            status.set_message(attribute(&why));
            return status;
        }
        let outcomes = Vec::from_iter(self.wrong.into_values());
        let Some(first) = outcomes.first() else { return TestCaseStatus::success() };
        let on_one_line = Vec::from_iter(first.split_whitespace()).join(" ");
        let kind = if self.is_error { NonSuccessKind::Error } else { NonSuccessKind::Failure };
        let mut status = TestCaseStatus::non_success(kind);
        status.set_message(attribute(&excerpt(&on_one_line, 200)));
        status.set_description(xml_text(&outcomes.join("\n")));
        status
    }
}

pub(crate) fn junit(run: &StoredRun, summary: &RunSummary, out: &mut dyn Write) -> io::Result<()> {
    let mut report = Report::new(attribute(&format!("evalkit {}", run.header().id)));
    for test in &summary.tests {
        report.add_test_suite(suite_of_test(run, test)?);
    }
    if matches!(summary.verdict, Verdict::Damaged | Verdict::Empty) {
        let case = ("(run)".to_owned(), Repeats::failing(conclusion(summary)));
        report.add_test_suite(suite("evalkit", [case], &run.warnings()));
    }
    report.set_time(total(report.test_suites.iter().map(|suite| suite.time)));
    // Only the error's source says what went wrong, such as a full disk.
    let cause = |error: &dyn Error| error.source().unwrap_or(error).to_string();
    report.serialize(out).map_err(|error| io::Error::other(cause(&error)))
}

fn suite_of_test(run: &StoredRun, test: &TestSummary) -> io::Result<TestSuite> {
    let mut cases = BTreeMap::<_, Repeats>::new();
    for listed in test.counting.listed::<IgnoredAny>(run, &test.name) {
        let (trial, counted) = listed.map_err(io::Error::other)?;
        let case = cases.entry((trial.row.clone(), trial.column().to_string())).or_default();
        let seconds = trial.latency_ms.unwrap_or_default() / 1000.0;
        let latency = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        case.time = case.time.saturating_add(latency);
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
    let named = |((row, model), case): ((Option<String>, String), Repeats)| {
        let name = row.unwrap_or_else(|| test.name.clone());
        (if asked > 1 { format!("{name} [{model}]") } else { name }, case)
    };
    let reasons = verdict::reasons(test);
    // A slow model, a trial that never ran or a failed hook must not leave the report green.
    let is_explained = cases.values().any(|case| !case.wrong.is_empty())
        && test.problems.is_empty()
        && test.baseline.as_ref().is_none_or(|baseline| baseline.deleted.is_empty())
        && test.models.iter().all(|model| model.unrun == 0);
    let needs_verdict = !test.passed() && !is_explained;
    let verdict_case =
        needs_verdict.then(|| ("(verdict)".to_owned(), Repeats::failing(reasons.join("\n"))));
    let outcome = format!("{}: {}", test.name, if test.passed() { "ok" } else { "FAILED" });
    let outcome = outcome + &verdict::but(Unjudged::in_passed([test]));
    let stress = stress::paragraphs(test).into_iter().map(|(paragraph, _)| paragraph);
    let notes = verdict::notes(test).into_iter().chain(stress).chain(explanation::sentences(test));
    let output = Vec::from_iter([outcome].into_iter().chain(reasons).chain(notes));
    Ok(suite(&test.name, cases.into_iter().map(named).chain(verdict_case), &output))
}

fn suite(
    name: &str,
    cases: impl IntoIterator<Item = (String, Repeats)>,
    output: &[String],
) -> TestSuite {
    let mut suite = TestSuite::new(attribute(name));
    for (case_name, repeats) in cases {
        let time = repeats.time;
        let mut case = TestCase::new(attribute(&case_name), repeats.status());
        case.set_classname(suite.name.clone()).set_time(time);
        suite.add_test_case(case);
    }
    suite.set_time(total(suite.test_cases.iter().map(|case| case.time)));
    suite.set_system_out(xml_text(&output.join("\n")));
    suite
}

fn total(times: impl Iterator<Item = Option<Duration>>) -> Duration {
    times.flatten().fold(Duration::ZERO, Duration::saturating_add)
}

/// Spells out the characters that XML cannot hold. quick-junit would drop the control characters
/// silently, and would write the two noncharacters, which no parser accepts.
fn xml_text(text: &str) -> XmlString {
    // Redact first, because a secret would no longer be recognised after XML escaping.
    let text = printable(&redact(text));
    text.replace('\u{fffe}', r"\u{fffe}").replace('\u{ffff}', r"\u{ffff}").into()
}

/// quick-junit writes a line break in an attribute as it is, and a parser would read it as a space.
fn attribute(text: &str) -> XmlString {
    xml_text(text).replace('\n', r"\n").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_characters_that_xml_forbids_become_text() {
        let report = Report::new(attribute("]]><a b=\"&\">\0\x1b[0m\u{ffff}\né"));
        let xml = report.to_string().unwrap();
        let name = r#"name="]]&gt;&lt;a b=&quot;&amp;&quot;&gt;\u{0}\u{1b}[0m\u{ffff}\né""#;
        assert!(xml.contains(name), "{xml}");
    }
}
