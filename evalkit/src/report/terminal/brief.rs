//! What ends a run: the answers first, then each test's score and gates. `evalkit show` has the rest.

use super::confusion::mistaken_tools;
use super::details::{estimate_cells, notes};
use super::overview::{label, only_model, spender};
use super::{closing, paragraphs, sides};
use crate::report::text::{
    Cell, Style, Table, Tone, interval, percent, plural, spending, total_tokens, wrap,
};
use crate::report::verdict::{self, metric_name};
use crate::results::record::{Comparison, Finding, Listed};
use crate::results::summary::{ModelSummary, TestSummary, row_order, spend};
use evalkit_providers::Usage;

/// The most failed cases that are named for one model.
const CASES_NAMED: usize = 8;

pub(crate) fn brief(tests: &[TestSummary], style: Style) -> String {
    let mut sections = vec![answers(tests, style)];
    for (title, group) in sides(tests, style) {
        let heading = only_model(&group).map(|name| wrap(&format!("model: {name}"), "", "  "));
        let table = table(&group, heading.is_some(), style);
        let heading = heading.filter(|_| !table.is_empty()).unwrap_or_default();
        let heading = style.paint(Tone::Strong, &heading);
        sections.push(format!("{title}{heading}{table}{}", spent(&group, style)));
    }
    sections.extend(closing(tests, style));
    sections.retain(|section| !section.trim().is_empty());
    sections.join("\n")
}

/// How each test stands against the baseline, and each model or variant against the first.
pub(crate) fn answers(tests: &[TestSummary], style: Style) -> String {
    let (mut text, mut unchanged) = (String::new(), 0);
    for test in tests {
        let is_still = |comparison: &Comparison| {
            comparison.passed()
                && comparison.broke.count
                    + comparison.fixed.count
                    + comparison.unanswered
                    + comparison.added
                    == 0
        };
        let mut lines = Vec::new();
        match &test.baseline {
            Some(found) if found.passed() && found.comparisons.iter().all(is_still) => {
                unchanged += u64::from(!found.comparisons.is_empty());
            }
            Some(found) => {
                let passed = found.comparisons.iter().filter(|comparison| comparison.passed());
                let tones = passed.map(|comparison| match comparison.finding {
                    _ if !comparison.broke.is_empty() || comparison.unanswered > 0 => Tone::Warning,
                    Finding::Better => Tone::Good,
                    _ => Tone::Plain,
                });
                lines.extend(verdict::against_baseline(test).into_iter().zip(tones));
            }
            None => {}
        }
        lines.extend(verdict::against_first(test));
        if !lines.is_empty() {
            text += &style.paint(Tone::Strong, &wrap(&test.name, "", "  "));
        }
        text.extend(lines.into_iter().map(|(line, tone)| paragraphs(&[line], tone, "  ", style)));
    }
    if let Some(baseline) =
        tests.iter().find_map(|test| test.baseline.as_ref()).filter(|_| unchanged > 0)
    {
        let (name, tests) = (&baseline.name, plural(unchanged, "test"));
        text += &wrap(&format!("no case changed from the baseline `{name}` in {tests}"), "", "  ");
    }
    text
}

fn table(tests: &[&TestSummary], has_one_model: bool, style: Style) -> String {
    let mut table = Table::new(["test", ">score", ">n", ">95% interval", ">tokens", "gate"]);
    let mut singles = String::new();
    for test in tests {
        let tone = |passed| if passed { Tone::Plain } else { Tone::Bad };
        let name = Cell::toned(&test.name, tone(test.passed()));
        let notes = notes(test);
        match &test.models[..] {
            // One trial is no rate, and the runner's own line has said how it went.
            all if all
                .iter()
                .all(|model| model.trials + model.unrun <= 1 && model.calls.is_none()) =>
            {
                if !notes.is_empty() {
                    singles += &wrap(&test.name, "", "  ");
                    singles += &paragraphs(&notes, Tone::Warning, "  ", style);
                }
                continue;
            }
            [only] if has_one_model || !only.has_a_name() => {
                rows(&mut table, name, "  ", test, only, style);
            }
            models => {
                table.row([name]);
                for model in models {
                    let name = Cell::toned(format!("  {}", label(model)), tone(model.passed));
                    rows(&mut table, name, "    ", test, model, style);
                }
            }
        }
        table.lines(paragraphs(&notes, Tone::Warning, "  ", style));
    }
    table.render(style) + &singles
}

fn rows(
    table: &mut Table,
    name: Cell,
    margin: &str,
    test: &TestSummary,
    model: &ModelSummary,
    style: Style,
) {
    let Some(score) = &model.score else { return table.row([name, "not run".into(), "0".into()]) };
    let tokens = model.own_usage().filter(|_| test.models.len() > 1).map(total_tokens);
    let (value, n) = (percent(score.value).into(), score.n.to_string().into());
    table.row([name, value, n, interval(score).into(), tokens.unwrap_or_default().into()]);

    let gates = model.gates.iter().filter(|result| result.slice.is_none() && model.answered > 0);
    let gates = gates.filter(|_| !test.default_gate);
    for result in gates.clone() {
        let [value, n, range] = estimate_cells(result.estimate.as_ref(), result.unit);
        let metric = model.metrics.iter().find(|metric| metric.name == result.gate.metric);
        let name =
            metric.map_or(result.gate.metric.clone(), |metric| metric_name(metric, test.repeats));
        let name = format!("{margin}{name}").into();
        let (outcome, tone) = verdict::one_gate_outcome(&result.gate, model);
        table.row([name, value, n, range, Cell::default(), Cell::toned(outcome, tone)]);
    }
    // Without this line, a table of gates that all hold would read as a pass.
    let all_hold = gates.clone().all(|result| result.passed);
    if let Some(uncovered) = verdict::uncovered_failures(test, model).filter(|_| all_hold) {
        let line = wrap(&format!("FAILED: {uncovered}"), margin, "      ");
        table.lines(style.paint(Tone::Bad, &line));
    }
    let mut lines = Vec::new();
    // A test that failed has shown its cases.
    if model.passed && model.failed_cases > 0 {
        let mut rows: Vec<_> =
            model.failures.iter().filter_map(|failure| failure.row.clone()).collect();
        rows.sort_by(|a, b| row_order(a).cmp(&row_order(b)));
        rows.dedup();
        rows.truncate(CASES_NAMED);
        if !rows.is_empty() {
            let failed = Listed { count: model.failed_cases, rows };
            lines.push(format!("{} failed: {}", failed.count, verdict::list(&failed)));
        }
    }
    lines.extend(model.confusion.as_ref().and_then(mistaken_tools).filter(|_| model.trials > 1));
    let blamed = model.metrics.iter().filter(|metric| metric.blamed > 0);
    let blamed = Vec::from_iter(blamed.map(|layer| format!("{} in {}", layer.name, layer.blamed)))
        .join(", ");
    lines.extend((!blamed.is_empty()).then(|| format!("first to fail: {blamed}")));
    if model.flaky.count > 0 {
        lines.push(format!("{} flaky: {}", model.flaky.count, verdict::list(&model.flaky)));
    }
    lines.extend(gates.filter_map(verdict::narrow_pass));
    let lines: String = lines.iter().map(|line| wrap(line, margin, "      ")).collect();
    table.lines(style.paint(Tone::Warning, &lines));
}

fn spent(tests: &[&TestSummary], style: Style) -> String {
    let mut text = String::new();
    // Calls that all failed used nothing.
    for spend in spend(tests.iter().copied()).iter().filter(|spent| spent.usage != Usage::zero()) {
        let line = format!("{}: {}", spender(spend), spending(spend.usage));
        text += &style.paint(Tone::Faint, &wrap(&line, "", "  "));
    }
    if text.is_empty() { text } else { format!("\n{text}") }
}
