//! What `--explain` found, in the sentences that every report shares.

use super::text::plural;
use crate::results::record::{Explanation, SearchOutcome};
use crate::results::summary::{Explained, TestSummary};

/// One sentence for each explained case of `test`.
pub(crate) fn sentences(test: &TestSummary) -> Vec<String> {
    let told = |Explained { row, column, explanation }: &Explained| {
        let case = row.as_ref().unwrap_or(&test.name);
        let whose = if test.models.len() > 1 { format!("{column}: ") } else { String::new() };
        format!("{whose}{case} {}", sentence(explanation))
    };
    test.explained.iter().map(told).collect()
}

/// Says how many failing cases remain unexplained, if the run explained some but not all.
pub(crate) fn left(tests: &[TestSummary]) -> Option<String> {
    let explained = tests.iter().map(|test| test.explained.len() as u64).sum();
    let failing = tests.iter().flat_map(|test| &test.models).map(|model| model.failed_cases);
    let left = failing.sum::<u64>().saturating_sub(explained);
    (explained > 0 && left > 0).then(|| {
        let left = plural(left, "failing case");
        format!("{left} left unexplained: filter the run, or ask for more with `--explain=N`")
    })
}

/// What follows a case's name. Each line of the system prompt that it names is quoted below it.
pub(crate) fn sentence(explanation: &Explanation) -> String {
    let Explanation { outcome, passes, tries, system_lines, system_texts, reason, .. } =
        explanation;
    let requests = plural(explanation.requests.into(), "request");
    let tries = format!("{passes} of {tries} tries; {requests}");
    let first = match outcome {
        SearchOutcome::Cause => format!("passes without {} ({tries})", cause(explanation)),
        SearchOutcome::Flaky => {
            format!("does not fail every time, so this may be noise (passed {tries})")
        }
        SearchOutcome::NotConfirmed => {
            format!("has no confirmed cause: one pass was noise (it came back in {tries})")
        }
        SearchOutcome::NothingToRemove => {
            format!("fails every time, with no tool or line that could be removed ({requests})")
        }
        SearchOutcome::NothingHelps => {
            format!("fails every time, and no removal that was tried helps ({requests})")
        }
        SearchOutcome::Stopped => {
            let why = reason.as_ref().and_then(|why| why.lines().next()).unwrap_or("it stopped");
            format!("was not explained: {why} ({requests})")
        }
    };
    let quoted = system_lines.iter().zip(system_texts);
    quoted.fold(first, |all, (number, text)| format!("{all}\n  line {number}: {text}"))
}

fn cause(Explanation { tools, system_lines, .. }: &Explanation) -> String {
    let listed = |one: &str, items: Vec<String>| match &items[..] {
        [] => None,
        [only] => Some(format!("{one} {only}")),
        [first @ .., last] => Some(format!("{one}s {} and {last}", first.join(", "))),
    };
    let tools = listed("the tool", tools.iter().map(|tool| format!("`{tool}`")).collect());
    let lines = listed("line", system_lines.iter().map(usize::to_string).collect());
    let lines = lines.map(|lines| format!("{lines} of the system prompt"));
    Vec::from_iter(tools.into_iter().chain(lines)).join(" and ")
}
