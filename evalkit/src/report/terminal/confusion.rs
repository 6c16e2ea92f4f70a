//! Expected against called tools.

use crate::report::text::{Cell, Style, Table, Tone, interval, percent, plural, width, wrap};
use crate::results::summary::{Choice, Confusion};
use crate::stats::Estimate;

/// The most rows and columns of a matrix. With more, the most frequent confusions are listed.
const MATRIX_SIZE: usize = 9;

/// The most lines of that list, and of the table of tools that follows it.
const LISTED: usize = 10;

/// The matrix, or its largest confusions, and then precision and recall by tool.
pub(super) fn confusion(confusion: &Confusion, style: Style) -> Vec<String> {
    let Confusion { choices, cells } = confusion;
    if cells.iter().all(|cell| cell.expected == cell.called) {
        // With one tool, `selection` has said it all.
        return Vec::from_iter((choices.len() > 1).then(|| flawless(confusion, style)));
    }
    let counts = if choices.len() <= MATRIX_SIZE { matrix(confusion) } else { list(confusion) };
    vec![counts.indented(2).render(style), by_tool(confusion, style)]
}

/// The short table for a run with no confusions. Precision then equals recall and the matrix is
/// only its diagonal, so one row for each tool says everything.
fn flawless(Confusion { choices, .. }: &Confusion, style: Style) -> String {
    let mut table =
        Table::new(["no confusions", ">precision and recall", ">n", ">95% interval"]).indented(2);
    for tool in choices.iter().take(LISTED) {
        let mut row = vec![tool.choice.label().to_owned()];
        row.extend(figures(tool.recall));
        table.row(row);
    }
    table.render(style) + &more_tools(choices.len().saturating_sub(LISTED))
}

fn figures(estimate: Option<Estimate>) -> [String; 3] {
    match estimate {
        Some(estimate) => [percent(estimate.value), estimate.n.to_string(), interval(&estimate)],
        None => ["-".to_owned(), "0".to_owned(), String::new()],
    }
}

fn more_tools(hidden: usize) -> String {
    match hidden {
        0 => String::new(),
        _ => wrap(&format!("... and {}", plural(hidden as u64, "more tool")), "  ", "  "),
    }
}

fn matrix(Confusion { choices, cells }: &Confusion) -> Table {
    // Where the names do not fit across, columns take the numbers of their rows.
    let names = || choices.iter().map(|summary| summary.choice.label());
    let is_numbered = names().map(|name| width(name) + 2).sum::<usize>() > 56;
    let number = |index: usize| format!("[{}]", index + 1);
    let heading = |(index, name): (usize, &str)| {
        format!(">{}", if is_numbered { number(index) } else { name.into() })
    };
    let mut headings = vec!["expected \\ called".to_owned()];
    headings.extend(names().enumerate().map(heading));
    let mut table = Table::new(headings);
    for (expected, summary) in choices.iter().enumerate() {
        if summary.recall.is_none() && !is_numbered {
            continue;
        }
        let name = summary.choice.label();
        let name =
            if is_numbered { format!("{} {name}", number(expected)) } else { name.to_owned() };
        let cell = |called| match cells
            .iter()
            .find(|cell| (cell.expected, cell.called) == (expected, called))
        {
            Some(cell) => Cell::toned(
                cell.count.to_string(),
                if expected == called { Tone::Plain } else { Tone::Bad },
            ),
            None => Cell::toned(".", Tone::Faint),
        };
        let mut row = vec![Cell::from(name)];
        row.extend((0..choices.len()).map(cell));
        table.row(row);
    }
    table
}

/// The tools that were most often called in each other's place, in one line.
pub(super) fn mistaken_tools(Confusion { choices, cells }: &Confusion) -> Option<String> {
    let tool = |at: usize| Some(&choices[at].choice).filter(|it| matches!(it, Choice::Tool(_)));
    let mistaken = cells.iter().filter(|cell| cell.expected != cell.called).filter_map(|cell| {
        let (called, expected) = (tool(cell.called)?.label(), tool(cell.expected)?.label());
        Some(format!("{called} in place of {expected} ({})", cell.count))
    });
    let mistaken = Vec::from_iter(mistaken.take(3));
    (!mistaken.is_empty()).then(|| format!("confused: {}", mistaken.join(", ")))
}

fn list(Confusion { choices, cells }: &Confusion) -> Table {
    let mut table = Table::new(["most confused: expected", "called", ">times"]);
    let name = |index: usize| choices[index].choice.label();
    for cell in cells.iter().filter(|cell| cell.expected != cell.called).take(LISTED) {
        table.row([name(cell.expected), name(cell.called), &cell.count.to_string()]);
    }
    table
}

fn by_tool(Confusion { choices, .. }: &Confusion, style: Style) -> String {
    let mut tools: Vec<_> =
        choices.iter().filter(|summary| summary.choice != Choice::Invented).collect();
    let hidden = tools.len().saturating_sub(LISTED);
    if hidden > 0 {
        let upper = |estimate: Option<Estimate>| {
            estimate.map_or(1.0, |estimate| {
                if estimate.has_interval() { estimate.high } else { estimate.value }
            })
        };
        tools.sort_by(|a, b| {
            upper(a.recall)
                .min(upper(a.precision))
                .total_cmp(&upper(b.recall).min(upper(b.precision)))
        });
        tools.truncate(LISTED);
    }
    let headings = ["tool", ">precision", ">n", ">interval", ">recall", ">n", ">interval"];
    let mut table = Table::new(headings).indented(2);
    for tool in tools {
        let mut row = vec![tool.choice.label().to_owned()];
        row.extend(figures(tool.precision));
        row.extend(figures(tool.recall));
        table.row(row);
    }
    table.render(style) + &more_tools(hidden)
}
