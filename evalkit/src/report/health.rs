//! The health panel, for a terminal.

use std::ops::Range;

use super::text::{self, Style, Tone, WIDTH};
use crate::production::health::{By, Cell, Kind, Panel, Shift, Signal};
use crate::stats::Estimate;

/// The least room for the signals' names. A longer name gets a line of its own.
const NAME_COLUMNS: usize = 15;

/// The most room for a period's name.
const HEADING_COLUMNS: usize = 20;

/// The most moves that are named as too uncertain to tell.
const UNCERTAIN_TOLD: usize = 10;

/// The shifts by rank, and then the panel, in as many blocks as its periods need.
pub(crate) fn health(panel: &Panel, skipped_lines: u64, style: Style) -> String {
    let mut out = findings(panel, skipped_lines, style);
    let lines = lines(panel);
    let widths: Vec<_> = (0..panel.periods.len())
        .map(|column| {
            let cells = lines.iter().filter_map(|line| line.cells.get(column));
            1 + cells.map(|(cell, _)| text::width(cell)).max().unwrap_or(0)
        })
        .collect();
    let mut start = 0;
    while start < widths.len() {
        let fits = |end: &usize| NAME_COLUMNS + widths[start..*end].iter().sum::<usize>() <= WIDTH;
        let end = (start + 2..=widths.len()).take_while(fits).last().unwrap_or(start + 1);
        out += "\n";
        lines.iter().for_each(|line| out += &line.render(&widths, start..end, style));
        start = end;
    }
    let legend = format!(
        "* is part of a shift from the periods before it, at a 5% risk over all {}. \
         ± is the wider side of the 95% interval, in points.",
        text::plural(panel.comparisons as u64, "comparison")
    );
    out + "\n" + &style.paint(Tone::Faint, &text::wrap(&legend, "", ""))
}

fn findings(panel: &Panel, skipped_lines: u64, style: Style) -> String {
    let (verdict, tone) = verdict(panel, skipped_lines);
    let mut out = style.paint(tone, &text::wrap(&format!("{}: {verdict}", scope(panel)), "", "  "));
    let told = |shift: &Shift, margin: &str, tone| {
        let Shift { kind, before, after, .. } = shift;
        let to = match kind.is_rate() {
            true => text::rate(after),
            false => format!("{} (n = {})", figure(*kind, after.value), text::count(after.n)),
        };
        let figures = format!("from {} to {to}", figure(*kind, before.value));
        style.paint(tone, &text::wrap(&headline(panel, shift), margin, "     "))
            + &text::wrap(&figures, "     ", "     ")
    };
    for (rank, shift) in (1..).zip(&panel.shifts) {
        out += &told(shift, &format!("{rank:>3}. "), Tone::Strong);
    }
    let (uncertain, rest) = uncertain(panel);
    if !panel.shifts.is_empty() && !uncertain.is_empty() {
        out += &style.paint(Tone::Warning, &format!("{}:\n", too_few(panel)));
    }
    out.extend(uncertain.iter().map(|shift| told(shift, "  ?  ", Tone::Warning)));
    out.extend(rest.map(|rest| text::wrap(&rest, "     ", "     ")));
    if !uncertain.is_empty() {
        let hint = "hint: to tell, read those conversations with `evalkit trace`, or add the logs of \
                    more days";
        out += &text::wrap(hint, "  ", "    ");
    }
    out
}

/// The first of the moves that are too uncertain to tell, and what is said of the others.
pub(super) fn uncertain(panel: &Panel) -> (&[Shift], Option<String>) {
    let all = &panel.too_few_to_tell;
    let (told, rest) = all.split_at(all.len().min(UNCERTAIN_TOLD));
    let rest = (!rest.is_empty()).then(|| format!("and {} more, in `--format json`", rest.len()));
    (told, rest)
}

/// `too few calls to tell`
pub(super) fn too_few(panel: &Panel) -> &'static str {
    let is_of_runs = |shift: &Shift| matches!(shift.kind, Kind::Outcome | Kind::Metric);
    match panel.too_few_to_tell.iter().all(is_of_runs) {
        true => "too few conversations to tell",
        false => "too few calls to tell",
    }
}

/// `200 conversations by day`
pub(super) fn scope(panel: &Panel) -> String {
    let runs = panel.periods.iter().map(|period| period.runs).sum();
    format!("{} by {}", text::plural(runs, "conversation"), panel.by.name())
}

/// It is green only if all the logs were read, and they had enough calls to show a large fault.
pub(super) fn verdict(panel: &Panel, skipped_lines: u64) -> (String, Tone) {
    let is_whole = panel.warnings.is_empty() && skipped_lines == 0;
    match panel.shifts.len() as u64 {
        0 if panel.comparisons == 0 => ("nothing to compare".to_owned(), Tone::Warning),
        0 if !panel.too_few_to_tell.is_empty() => (too_few(panel).to_owned(), Tone::Warning),
        0 => ("no significant shift".to_owned(), if is_whole { Tone::Good } else { Tone::Warning }),
        count => (
            format!("{} shifted, the earliest and largest first", text::plural(count, "signal")),
            Tone::Bad,
        ),
    }
}

/// `pay: tool error rate rose on Wed 2026-12-02`, not yet escaped.
pub(super) fn headline(panel: &Panel, shift: &Shift) -> String {
    let Shift { kind, name, period, before, after, .. } = shift;
    let way = if after.value > before.value { "rose" } else { "fell" };
    let when = match (&panel.by, weekday(period)) {
        (By::Attribute(key), _) => format!("with {key} = {period}"),
        (_, Some(weekday)) => format!("on {weekday} {period}"),
        (_, None) => format!("in {period}"),
    };
    format!("{name}: {} {way} {when}", title(*kind))
}

/// The two lines above a period's column.
pub(super) fn heading(by: &By, period: &str) -> [String; 2] {
    match (by, weekday(period)) {
        (By::Day, Some(weekday)) => [weekday.to_owned(), period[5..].to_owned()],
        (By::Hour, Some(_)) => {
            [period[5..10].to_owned(), format!("{}:00", period.get(11..).unwrap_or(""))]
        }
        _ => [String::new(), text::fit(period, HEADING_COLUMNS)],
    }
}

/// What a kind of signal is called.
pub(crate) fn title(kind: Kind) -> &'static str {
    match kind {
        Kind::DependencyErrors => "dependency error rate",
        Kind::ToolErrors => "tool error rate",
        Kind::BadCalls => "share of calls",
        Kind::ToolUse => "share of runs that call it",
        Kind::Outcome => "share of runs",
        Kind::Metric => "evaluated rate",
        Kind::LatencyP50 => "median latency",
        Kind::LatencyP95 => "p95 latency",
        Kind::Cost => "cost per 1,000 runs",
    }
}

/// A signal's value, in the unit of its [`title`].
pub(crate) fn figure(kind: Kind, value: f64) -> String {
    match kind {
        Kind::LatencyP50 | Kind::LatencyP95 => text::duration(value),
        Kind::Cost if value >= 1e-3 => text::dollars(Some(value * 1000.0)),
        Kind::Cost => format!("${:.3}", value * 1000.0),
        _ => text::percent(value),
    }
}

fn weekday(period: &str) -> Option<&'static str> {
    let date: jiff::civil::Date = period.get(..10)?.parse().ok()?;
    let days = date.weekday().to_monday_zero_offset();
    Some(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"][days as usize])
}

/// A name and a cell for each period, or a name alone. Each cell ends in its mark or a space.
struct PanelRow {
    name: String,
    tone: Tone,
    cells: Vec<(String, Tone)>,
}

impl PanelRow {
    fn plain(name: &str, tone: Tone, cells: impl Iterator<Item = String>) -> Self {
        Self { name: name.to_owned(), tone, cells: cells.map(|cell| (cell + " ", tone)).collect() }
    }

    fn render(&self, widths: &[usize], columns: Range<usize>, style: Style) -> String {
        let room = WIDTH.saturating_sub(widths[columns.clone()].iter().sum()).min(WIDTH / 2 - 8);
        let mut name = text::fit(&self.name, WIDTH);
        let mut out = String::new();
        if self.cells.is_empty() || text::width(&name) > room {
            out = style.paint(self.tone, &std::mem::take(&mut name)) + "\n";
        }
        if self.cells.is_empty() {
            return out;
        }
        let mut line = style.paint(self.tone, &name) + &" ".repeat(room - text::width(&name));
        for ((cell, tone), width) in self.cells[columns.clone()].iter().zip(&widths[columns]) {
            line += &" ".repeat(width - text::width(cell));
            line += &style.paint(*tone, cell);
        }
        if line.trim().is_empty() { out } else { out + line.trim_end() + "\n" }
    }
}

fn lines(panel: &Panel) -> Vec<PanelRow> {
    let headings = |row: usize| {
        panel.periods.iter().map(move |period| heading(&panel.by, &period.name)[row].clone())
    };
    let corner = if matches!(panel.by, By::Attribute(_)) { panel.by.name() } else { "UTC" };
    let mut lines = vec![
        PanelRow::plain("", Tone::Strong, headings(0)),
        PanelRow::plain(corner, Tone::Strong, headings(1)),
        PanelRow::plain(
            "runs",
            Tone::Plain,
            panel.periods.iter().map(|period| text::count(period.runs)),
        ),
    ];
    for signals in panel.signals.chunk_by(|a, b| a.kind == b.kind) {
        lines.push(PanelRow::plain(title(signals[0].kind), Tone::Strong, std::iter::empty()));
        signals.iter().for_each(|signal| add_signal(signal, &mut lines));
    }
    lines
}

fn add_signal(Signal { kind, name, cells }: &Signal, lines: &mut Vec<PanelRow>) {
    let value = |cell: &Option<Cell>| match cell {
        Some(cell) if cell.shifted => (figure(*kind, cell.estimate.value) + "*", Tone::Bad),
        Some(cell) => (figure(*kind, cell.estimate.value) + " ", Tone::Plain),
        None => ("- ".to_owned(), Tone::Faint),
    };
    let tone =
        if cells.iter().flatten().any(|cell| cell.shifted) { Tone::Bad } else { Tone::Plain };
    lines.push(PanelRow {
        name: format!("  {name}"),
        tone,
        cells: cells.iter().map(value).collect(),
    });
    if kind.is_rate() {
        let each = |show: fn(Estimate) -> String| {
            cells.iter().map(move |cell| cell.map(|cell| show(cell.estimate)).unwrap_or_default())
        };
        // Rounded up, so that no rate claims to be exact.
        let margin = |estimate: Estimate| {
            let wider = (estimate.high - estimate.value).max(estimate.value - estimate.low);
            format!("±{:.1}", (wider * 1000.0).ceil() / 10.0)
        };
        lines.push(PanelRow::plain("", Tone::Faint, each(margin)));
        lines.push(PanelRow::plain("    n", Tone::Faint, each(|estimate| text::count(estimate.n))));
    }
}
