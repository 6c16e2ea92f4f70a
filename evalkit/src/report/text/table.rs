//! Aligned columns that fit the terminal.

use super::{Style, Tone, WIDTH, escape, fit, width, wrap};

const GAP: &str = "  ";

/// The narrowest that a column of text is cut to.
const NARROWEST: usize = 8;

/// One cell of a table. Its text is escaped here, so pass it raw.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cell {
    text: String,
    tone: Tone,
}

impl Cell {
    pub(crate) fn toned(text: impl AsRef<str>, tone: Tone) -> Self {
        Self { text: escape(text.as_ref()).into_owned(), tone }
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::toned(text, Tone::Plain)
    }
}

/// A table. A column in which every row is empty is left out.
#[derive(Debug, Default)]
pub(crate) struct Table {
    headings: Vec<Cell>,
    /// For each column, whether it holds figures, which are aligned right and never cut.
    figures: Vec<bool>,
    rows: Vec<Vec<Cell>>,
    /// Finished lines, each to follow that many rows.
    lines: Vec<(usize, String)>,
    indent: usize,
}

impl Table {
    /// A table with these headings. One that starts with `>` heads a column of figures.
    pub(crate) fn new(headings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut table = Self::default();
        for heading in headings {
            let figures = heading.as_ref().strip_prefix('>');
            table.figures.push(figures.is_some());
            table.headings.push(Cell::toned(figures.unwrap_or(heading.as_ref()), Tone::Faint));
        }
        table
    }

    pub(crate) fn indented(mut self, columns: usize) -> Self {
        self.indent = columns;
        self
    }

    /// Adds a row. Cells that it lacks are empty.
    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) {
        let mut cells: Vec<Cell> = cells.into_iter().map(Into::into).collect();
        cells.resize_with(self.headings.len(), Cell::default);
        self.rows.push(cells);
    }

    /// Puts `lines`, which are escaped and wrapped already, below the last row.
    pub(crate) fn lines(&mut self, lines: String) {
        self.lines.push((self.rows.len(), lines));
    }

    /// The table's lines; nothing if it has no rows. Where it is too wide, the widest columns of
    /// text give way: a first cell moves to a line of its own, and any other is cut.
    pub(crate) fn render(&self, style: Style) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let widths = self.widths();
        let margin = " ".repeat(self.indent);
        let mut text = String::new();
        let mut lines = self.lines.iter().peekable();
        for (index, row) in std::iter::once(&self.headings).chain(&self.rows).enumerate() {
            let mut cells = Vec::new();
            for (column, cell) in row.iter().enumerate().filter(|(column, _)| widths[*column] > 0) {
                let mut shown = fit(&cell.text, widths[column]);
                if column == 0 && shown != cell.text {
                    text += &style.paint(cell.tone, &wrap(&cell.text, &margin, &margin));
                    shown.clear();
                }
                let padding = " ".repeat(widths[column].saturating_sub(width(&shown)));
                let shown = if shown.is_empty() { shown } else { style.paint(cell.tone, &shown) };
                cells.push(if self.figures[column] { padding + &shown } else { shown + &padding });
            }
            let line = format!("{margin}{}", cells.join(GAP));
            if !line.trim().is_empty() {
                text = text + line.trim_end() + "\n";
            }
            while let Some((_, lines)) = lines.next_if(|(after, _)| *after == index) {
                text += lines;
            }
        }
        text
    }

    fn widths(&self) -> Vec<usize> {
        let natural = |column: usize| {
            let widest = self.rows.iter().map(|row| width(&row[column].text)).max().unwrap_or(0);
            if widest == 0 { 0 } else { widest.max(width(&self.headings[column].text)).min(WIDTH) }
        };
        let mut widths: Vec<usize> = (0..self.headings.len()).map(natural).collect();
        let gaps = widths.iter().filter(|width| **width > 0).count().saturating_sub(1) * GAP.len();
        while self.indent + gaps + widths.iter().sum::<usize>() > WIDTH {
            let can_shrink = |column: &usize| !self.figures[*column] && widths[*column] > NARROWEST;
            // A first cell that is too wide moves to its own line and is not cut. So the first
            // column counts double when the widest column is chosen to shrink.
            let urgency = |column: &usize| widths[*column] * if *column == 0 { 2 } else { 1 };
            match (0..widths.len()).filter(can_shrink).max_by_key(urgency) {
                Some(column) => widths[column] -= 1,
                None => break,
            }
        }
        widths
    }
}
