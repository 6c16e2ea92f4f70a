//! Text for a terminal of 80 columns, in which what users and models wrote stays text.

mod figures;
mod gate;
mod table;
#[cfg(test)]
mod tests;

use std::fmt::Write;

use anstyle::AnsiColor;
use textwrap::WordSeparator;
use textwrap::core::{Word, break_words};
use textwrap::wrap_algorithms::wrap_first_fit;
use unicode_width::UnicodeWidthChar;

pub(crate) use figures::{
    count, dollars, interval, number, percent, plural, rate, spending, tokens, total_tokens,
};
pub(crate) use gate::{condition, sign, written};
pub(crate) use table::{Cell, Table};

use crate::support::direction::opens_or_closes;
pub(crate) use crate::support::text::{duration, escape, shell_quote};

/// The columns that output fits in.
pub(crate) const WIDTH: usize = 80;

/// What a piece of text means, which decides its colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Tone {
    #[default]
    Plain,
    Good,
    Bad,
    Warning,
    Strong,
    Faint,
}

/// Whether output is coloured. The default is not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Style {
    pub(crate) colour: bool,
}

impl Style {
    /// Colour for a terminal, by the usual variables such as `NO_COLOR` and `TERM`.
    pub(crate) fn detect(stream: &impl anstream::stream::RawStream) -> Self {
        Self { colour: anstream::AutoStream::choice(stream) != anstream::ColorChoice::Never }
    }

    /// `text`, which must be escaped already, in the colour of `tone`.
    pub(crate) fn paint(self, tone: Tone, text: &str) -> String {
        let plain = anstyle::Style::new();
        let style = match if self.colour && !text.is_empty() { tone } else { Tone::Plain } {
            Tone::Plain => plain,
            Tone::Good => AnsiColor::Green.on_default(),
            Tone::Bad => AnsiColor::Red.on_default(),
            Tone::Warning => AnsiColor::Yellow.on_default(),
            Tone::Strong => plain.bold(),
            Tone::Faint => plain.dimmed(),
        };
        let line = text.trim_end_matches('\n');
        format!("{style}{line}{style:#}{}", &text[line.len()..])
    }
}

/// The columns that escaped, uncoloured `text` takes.
pub(crate) fn width(text: &str) -> usize {
    text.chars().map(|character| character.width().unwrap_or(0)).sum()
}

/// Splits `text` after at most `columns`, but after one character at least.
fn split_at_width(text: &str, columns: usize) -> (&str, &str) {
    let mut used = 0;
    let end = text.char_indices().find(|(index, character)| {
        used += character.width().unwrap_or(0);
        used > columns && *index > 0
    });
    text.split_at(end.map_or(text.len(), |(index, _)| index))
}

/// `text` escaped and cut to `columns`, with an ellipsis where it was cut.
pub(crate) fn fit(text: &str, columns: usize) -> String {
    let text = escape(text);
    if split_at_width(&text, columns).1.is_empty() {
        return text.into_owned();
    }
    // The cut may have taken the end of an embedding, which would then take in what follows.
    let (kept, _) = split_at_width(&text, columns.saturating_sub(1));
    kept.replace(opens_or_closes, "") + "…"
}

/// `text` escaped and wrapped to [`WIDTH`], after `first` on its first line and `rest` on the
/// others. Its own line breaks and indents are kept, and every line ends in a newline.
pub(crate) fn wrap(text: &str, first: &str, rest: &str) -> String {
    let mut wrapped = String::new();
    let mut prefix = first;
    for line in text.trim_end().split('\n') {
        let line = line.trim_end().replace('\t', "    ");
        let line = escape(&line);
        let words = line.trim_start_matches(' ');
        let indent = " ".repeat((line.len() - words.len()).min(WIDTH / 4));
        let room = |prefix| WIDTH.saturating_sub(width(prefix) + indent.len()).max(WIDTH / 4);
        for part in split_into_lines(words, room(prefix), room(rest)) {
            let _ = writeln!(wrapped, "{}", format!("{prefix}{indent}{part}").trim_end());
            prefix = rest;
        }
    }
    wrapped
}

/// `textwrap::wrap` would leave the first line empty when the text starts with a long word, such as
/// a call's JSON, so this takes its steps one by one.
fn split_into_lines(text: &str, first_width: usize, later_width: usize) -> Vec<String> {
    let words = WordSeparator::AsciiSpace.find_words(text);
    let words = break_words(words, first_width.min(later_width));
    let lines = wrap_first_fit(&words, &[first_width as f64, later_width as f64]);
    let join = |line: &[Word]| line.iter().flat_map(|word| [word.word, word.whitespace]).collect();
    lines.into_iter().map(join).collect()
}
