//! A summary for a pull request. Names and models' words appear only as code, where no renderer
//! finds markup, links or mentions.

use std::io::{self, Write};

use crate::report::run::{commit, conclusion, origin};
use crate::report::text::{self, Style, fit, sign};
use crate::report::verdict::{self, range, value};
use crate::report::{audit, terminal};
use crate::results::record::NO_MODEL;
use crate::results::store::StoredRun;
use crate::results::summary::{
    Judging, MetricSummary, ModelSummary, RunSummary, TestSummary, Unjudged,
};

/// A comment on GitHub holds 65,536 characters. Failures, the table and details each have a share.
const SHARE: usize = 18_000;

const TABLE_HEAD: &str = "| Test | Model | Metric | Value | n | 95% interval | Result |\n|---|---|---|--:|--:|--:|---|\n";

pub(crate) fn markdown(
    run: &StoredRun,
    summary: &RunSummary,
    out: &mut dyn Write,
) -> io::Result<()> {
    let header = run.header();
    writeln!(out, "## evalkit: {}\n", conclusion(summary))?;
    let commit = commit(header).map(|commit| format!(" at {}", code(&commit))).unwrap_or_default();
    writeln!(out, "Run {}{commit}: {}\n", code(&header.id), code(&origin(run)))?;

    let answers = terminal::answers(&summary.tests, Style::default());
    if !answers.is_empty() {
        writeln!(out, "{}", fenced(&answers))?;
    }

    let mut tests: Vec<_> = summary.tests.iter().collect();
    tests.sort_by_key(|test| test.passed());
    let (production, release): (Vec<&TestSummary>, Vec<_>) =
        tests.iter().partition(|test| test.production);
    let (mut room, mut left_out) = (SHARE, 0);
    for (title, group) in [("", release), ("Production traces:\n\n", production)] {
        if !group.is_empty() {
            let rows = within(group.into_iter().map(rows), &mut room, &mut left_out);
            writeln!(out, "{title}{TABLE_HEAD}{rows}")?;
        }
    }
    let audited = |test: &&TestSummary| {
        let lines = Vec::from_iter(
            audit::overview(test).iter().map(|line| text::escape(line).into_owned()),
        );
        (!lines.is_empty())
            .then(|| format!("### Audit: {}\n\n{}\n", code(&test.name), fenced(&lines.join("\n"))))
    };
    write!(out, "{}", within(tests.iter().filter_map(audited), &mut room, &mut left_out))?;
    let failure = |test: &&TestSummary| {
        let why = fenced(&terminal::failure(test, Style::default()));
        format!("### Failed: {}\n\n{why}\n", code(&test.name))
    };
    let failed = tests.iter().filter(|test| !test.passed()).map(failure);
    write!(out, "{}", within(failed, &mut { SHARE }, &mut left_out))?;

    let details = fenced(&terminal::summary(&summary.tests, Style::default()));
    if !tests.is_empty() {
        writeln!(out, "<details><summary>All figures</summary>\n\n{details}\n</details>")?;
    }
    if left_out > 0 {
        writeln!(out, "\n{left_out} more entries are left out; `evalkit show` has them all.")?;
    }
    Ok(())
}

/// As many of `pieces` as there is `room` for.
fn within(pieces: impl Iterator<Item = String>, room: &mut usize, left_out: &mut usize) -> String {
    let fits = |piece: &String| {
        let fits = *room > 0;
        *room = room.saturating_sub(piece.len());
        *left_out += usize::from(!fits);
        fits
    };
    pieces.filter(fits).collect()
}

/// For each model, a row with its score and the verdict, and one for each other gated metric.
fn rows(test: &TestSummary) -> String {
    let mut rows = String::new();
    for model in &test.models {
        let name = if model.model == NO_MODEL { String::new() } else { cell(&model.model) };
        let score = model.metrics.iter().find(|metric| metric.name == "score");
        let (figures, result) = (figures(score), result(test, model));
        rows += &format!("| {} | {name} | `score` | {figures} | {result} |\n", cell(&test.name));
        for gate in model.gates.iter().filter(|gate| gate.slice.is_none() && !test.default_gate) {
            let figures = gate.estimate.map_or_else(
                || "not measured | 0 | ".to_owned(),
                |found| {
                    let (shown, range) = (value(found.value, gate.unit), range(&found, gate.unit));
                    format!("{shown} | {} | {range}", found.n)
                },
            );
            let sign = sign(gate.gate.bound);
            let limit = verdict::threshold(gate.gate.threshold, gate.unit);
            let condition = cell(&format!("{} {sign} {limit}", gate.gate.metric));
            let mut results = model.gates.iter().filter(|other| other.gate == gate.gate);
            let result = match (gate.passed, results.all(|other| other.passed)) {
                (true, true) if gate.is_open => verdict::NOT_SETTLED,
                (true, true) => "met",
                (true, false) => "**failed in a slice**",
                (false, _) => "**failed**",
            };
            rows += &format!("| | | {condition} | {figures} | {result} |\n");
        }
    }
    rows
}

fn figures(score: Option<&MetricSummary>) -> String {
    let Some(MetricSummary { estimate, .. }) = score else { return "not run | 0 | ".to_owned() };
    format!("{} | {} | {}", text::percent(estimate.value), estimate.n, text::interval(estimate))
}

fn result(test: &TestSummary, model: &ModelSummary) -> String {
    let word = match test.judging {
        _ if model.stands_in_for.is_some() => "fallback",
        _ if !test.passed_for(model) => "**FAILED**",
        _ if model.is_open() => verdict::NOT_SETTLED,
        Judging::Gates => "ok",
        _ => "gates not judged",
    };
    let unjudged = test.passed_for(model).then(|| Unjudged::of(test, std::slice::from_ref(model)));
    let settled =
        verdict::settled(test).filter(|_| !model.is_open()).map(|note| format!(" ({note})"));
    word.to_owned() + &settled.unwrap_or_default() + &verdict::but(unjudged.unwrap_or_default())
}

/// A run of backticks that `text` does not hold.
fn ticks(text: &str, least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn code(text: &str) -> String {
    let text = fit(text, 200);
    let (ticks, gap) = (ticks(&text, 1), if text.contains('`') { " " } else { "" });
    format!("{ticks}{gap}{text}{gap}{ticks}")
}

/// Inline code for a table cell. A `|` ends the cell even inside backticks, so it is escaped.
fn cell(text: &str) -> String {
    code(text).replace("\\|", "\\ |").replace('|', "\\|")
}

/// Lines that are escaped for a terminal already, as a block of code.
fn fenced(text: &str) -> String {
    let (mut room, mut left_out) = (SHARE / 2, 0);
    let mut text = within(text.lines().map(|line| fit(line, 400) + "\n"), &mut room, &mut left_out);
    if left_out > 0 {
        text += &format!("... and {left_out} more lines\n");
    }
    let fence = ticks(&text, 3);
    format!("{fence}text\n{text}{fence}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_cell_or_its_fence() {
        assert_eq!(cell("`a|b\\|\n<b>"), r"`` `a\|b\ \|\n<b> ``");
        assert_eq!(fenced("````\n# @all\n"), "`````text\n````\n# @all\n`````\n");
    }
}
