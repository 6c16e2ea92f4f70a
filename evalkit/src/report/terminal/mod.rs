//! A run's results in a terminal: why a test failed, and the summary that follows the tests.

mod brief;
mod confusion;
pub(super) mod details;
pub(super) mod overview;
mod probes;
#[cfg(test)]
mod tests;

pub(crate) use brief::{answers, brief};

use super::text::{Style, Tone, WIDTH, fit, plural, shell_quote, width, wrap};
use super::verdict;
use crate::results::summary::{
    Failure, Judging, ModelSummary, TestProblem, TestSummary, Unjudged, never_expected, row_order,
};

/// The most failed cases shown for one model.
const CASES_SHOWN: usize = 5;

/// The most lines shown of one reason.
const REASON_LINES: usize = 12;

/// Why `test` failed, some cases behind that, and how to run it again. It goes under the
/// runner's own `---- name ----` heading, and is empty for a test that passed.
pub(crate) fn failure(test: &TestSummary, style: Style) -> String {
    if test.passed() {
        return String::new();
    }
    let mut text = paragraphs(&verdict::reasons(test), Tone::Bad, "", style);
    let failed = test.models.iter().filter(|model| test.blames_the_cases_of(model));
    text.extend(failed.map(|model| cases(test, model, style)));
    // Not wrapped, so that they can be pasted.
    let (rerun, case) = test.reruns();
    let case = case.map(|case| format!("one case: {}\n", verdict::command(&case)));
    let (text, case) = (text.trim_matches('\n'), case.unwrap_or_default());
    format!("{text}\n{case}rerun: {}\n", verdict::command(&rerun))
}

/// All figures: the answers, the details of each test that has any, and then one table of them all.
pub(crate) fn summary(tests: &[TestSummary], style: Style) -> String {
    let mut sections = vec![answers(tests, style)];
    for (title, group) in sides(tests, style) {
        sections.push(title);
        let detailed = group.iter().filter(|test| details::has_details(test, tests.len() == 1));
        sections.extend(detailed.map(|test| details::details(test, style)));
        sections.push(overview::overview(&group, style));
    }
    sections.extend(closing(tests, style));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

/// The release's tests and then production's, whose figures are never mixed, each with its title.
fn sides(tests: &[TestSummary], style: Style) -> Vec<(String, Vec<&TestSummary>)> {
    let (production, release) = tests.iter().partition(|test| test.production);
    let title = style.paint(Tone::Strong, "Production traces (no part of the release figures)\n");
    let mut sides: Vec<(_, Vec<_>)> = vec![(String::new(), release), (title, production)];
    sides.retain(|(_, tests)| !tests.is_empty());
    sides
}

/// What is said once, of all tests.
fn closing(tests: &[TestSummary], style: Style) -> [String; 2] {
    let shard =
        tests.iter().find(|test| matches!(test.judging, Judging::Shard(_)) && test.passed());
    let lines =
        [verdict::never_expected(&never_expected(tests)), shard.and_then(verdict::not_judged)];
    let lines = Vec::from_iter(lines.into_iter().flatten());
    [paragraphs(&lines, Tone::Warning, "", style), probes::probes(tests, style)]
}

/// Qualifies the runner's own `ok`, which cannot say that gates left cases unjudged.
pub(crate) fn caveat(tests: &[TestSummary], style: Style) -> String {
    let unjudged = Unjudged::in_passed(tests);
    if unjudged.is_none() {
        return String::new();
    }
    let passed = plural(tests.iter().filter(|test| test.passed()).count() as u64, "test");
    let line = format!("{passed} passed{}", verdict::but(unjudged));
    format!("\n{}", style.paint(Tone::Warning, &wrap(&line, "", "  ")))
}

/// Sentences of [`verdict`], wrapped, with the first line of each in `tone`.
fn paragraphs(sentences: &[String], tone: Tone, margin: &str, style: Style) -> String {
    let mut text = String::new();
    for sentence in sentences {
        let (first, rest) = sentence.split_once('\n').unwrap_or((sentence, ""));
        let hanging = format!("{margin}  ");
        // Breaking after the colon keeps a rate, its n and its interval on one line.
        let is_long = margin.len() + width(first) > WIDTH;
        let first = match first.split_once(": ") {
            Some((head, tail)) if is_long && hanging.len() + width(tail) <= WIDTH => {
                format!("{head}:\n{tail}")
            }
            _ => first.to_owned(),
        };
        text += &style.paint(tone, &wrap(&first, margin, &hanging));
        text.extend(rest.lines().map(|line| wrap(line, margin, &hanging)));
    }
    text
}

fn cases(test: &TestSummary, model: &ModelSummary, style: Style) -> String {
    let mut text = String::new();
    let mut shown: Vec<_> = model.failures.iter().take(CASES_SHOWN).collect();
    shown.sort_by_key(|failure| (failure.fault.is_none(), failure.row.as_deref().map(row_order)));
    // The reasons for outside faults and for the test's own problems were printed above, so they are
    // not repeated under each case.
    let outside = model.faults.iter().filter(|group| group.fault.is_outside());
    let mut told: Vec<_> =
        outside.flat_map(|group| &group.reasons.first).map(|reason| &reason.0).collect();
    told.extend(test.problems.iter().filter_map(|problem| match problem {
        TestProblem::Recorded(record) => Some(&record.reason),
        _ => None,
    }));
    for (index, failure) in shown.iter().enumerate() {
        let is_repeated =
            failure.fault.is_some() && index > 0 && shown[index - 1].reason == failure.reason;
        let named = (test.models.len() > 1).then(|| verdict::short_name(test, model));
        // The line above has said all there is to say of a test's only trial.
        if failure.row.is_some() || failure.prompt.is_some() || model.trials > 1 || named.is_some()
        {
            text += &heading(failure, named, test.repeats, style);
        }
        if failure.reason.as_ref().is_none_or(|reason| !told.contains(&reason)) {
            text +=
                &if is_repeated { "  the same reason\n".to_owned() } else { reason(failure, "  ") };
        }
    }
    let more = model.failed_cases.saturating_sub(shown.len() as u64);
    if more > 0 && !shown.is_empty() {
        text += &format!(
            "  ... and {more} more: evalkit show {} --failed\n",
            shell_quote(&test.header.id)
        );
    }
    if text.is_empty() { text } else { format!("\n{text}") }
}

/// `sf-3  "weather in sf?"  (score 0.5, repeat 2)`
fn heading(failure: &Failure, model: Option<&str>, repeats: u32, style: Style) -> String {
    let mut facts: Vec<String> = model.map(|model| fit(model, WIDTH / 2)).into_iter().collect();
    match failure.fault {
        Some(fault) => facts.push(fault.to_string()),
        None if failure.score > 0.0 => {
            facts.push(format!("score {}", verdict::score(failure.score)))
        }
        None => {}
    }
    facts.extend((repeats > 1).then(|| format!("repeat {}", failure.repeat)));
    let facts = if facts.is_empty() { String::new() } else { format!("({})", facts.join(", ")) };
    let row =
        fit(failure.row.as_deref().unwrap_or_default(), WIDTH.saturating_sub(width(&facts) + 2));
    let room = WIDTH.saturating_sub(width(&row) + width(&facts) + 6);
    let prompt = failure.prompt.as_ref().filter(|_| room >= 10);
    let prompt = prompt.map_or_else(String::new, |prompt| format!("\"{}\"", fit(prompt, room)));
    let parts = [(row, Tone::Strong), (prompt, Tone::Plain), (facts, Tone::Faint)];
    let parts = parts
        .iter()
        .filter(|(part, _)| !part.is_empty())
        .map(|(part, tone)| style.paint(*tone, part));
    parts.collect::<Vec<_>>().join("  ") + "\n"
}

fn reason(failure: &Failure, margin: &str) -> String {
    let Some(reason) = &failure.reason else { return String::new() };
    let wrapped = wrap(reason, margin, margin);
    let mut lines = wrapped.split_inclusive('\n');
    let text: String = lines.by_ref().take(REASON_LINES).collect();
    if lines.next().is_some() { format!("{text}{margin}...\n") } else { text }
}
