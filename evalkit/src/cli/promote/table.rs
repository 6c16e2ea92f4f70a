//! Draft rows for a CSV or TSV dataset, under its own header and with its own delimiter.

use evalkit_providers::long_integer;
use serde_json::json;

use super::draft::Draft;
use crate::cases::dataset::{self, Entry};
use crate::production::review::is_formula;

/// `text` with the columns that the drafts need, and then the drafts.
pub(super) fn extended(
    text: &str,
    rows: &[Entry],
    drafts: &[Draft],
    usual_delimiter: char,
) -> String {
    let layout = dataset::layout(text);
    let delimiter = layout.as_ref().and_then(|layout| layout.delimiter).unwrap_or(usual_delimiter);
    let mut fields = layout.as_ref().map(|layout| layout.fields.clone()).unwrap_or_default();
    let has = |name: &str| fields.iter().any(|field| field == name);
    let needed = [
        ("id", true),
        ("prompt", drafts.iter().any(|draft| plain_prompt(draft).is_some())),
        ("messages", drafts.iter().any(|draft| plain_prompt(draft).is_none())),
        ("expected", !has("expected_tool")),
        ("draft", true),
        ("observed", layout.is_none()),
    ];
    let added = needed.into_iter().filter(|(name, needed)| *needed && !has(name));
    let added: Vec<_> = added.map(|(name, _)| name.to_owned()).collect();
    let separator = delimiter.to_string();
    let text = match layout {
        Some(layout) => widened(text, layout.line, rows, &added, &separator),
        None => added.join(&separator),
    };
    fields.extend(added);
    let line = |draft| {
        let cells: Vec<_> = fields.iter().map(|field| quoted(cell(draft, field))).collect();
        cells.join(&separator)
    };
    with_lines(&text, drafts.iter().map(line))
}

/// A prompt that a spreadsheet would compute goes under `messages`, as JSON: a guarding quote
/// would become part of the case.
fn plain_prompt(draft: &Draft) -> Option<&str> {
    let is_plain = |text: &str| !text.contains(|c: char| c.is_control() && c != '\n');
    draft.prompt().filter(|text| !is_formula(text) && is_plain(text))
}

fn cell(draft: &Draft, field: &str) -> String {
    match (field, plain_prompt(draft)) {
        ("id", _) => draft.id.clone(),
        ("prompt", Some(text)) => text.to_owned(),
        ("messages", None) => long_integer::to_text(&json!(draft.messages)),
        ("draft", _) => "true".to_owned(),
        ("observed", _) => long_integer::to_text(&draft.observed),
        _ => String::new(),
    }
}

fn quoted(cell: String) -> String {
    let is_bare = cell.chars().all(|c| c.is_alphanumeric() || "-_.~".contains(c));
    if is_bare { cell } else { format!("\"{}\"", cell.replace('"', "\"\"")) }
}

/// Adds headings to the header, and as many blank cells to each row.
fn widened(text: &str, header: u64, rows: &[Entry], added: &[String], separator: &str) -> String {
    let mut lines: Vec<_> = text.split('\n').map(str::to_owned).collect();
    let mut starts: Vec<_> = [header].into_iter().chain(rows.iter().map(|row| row.line)).collect();
    starts.push(lines.len() as u64 + 1);
    for pair in starts.windows(2) {
        let own = lines.get_mut(pair[0] as usize - 1..pair[1] as usize - 1).unwrap_or_default();
        let is_filled = |line: &&mut String| !line.replace(separator, "").trim().is_empty();
        if let Some(last) = own.iter_mut().rfind(is_filled) {
            for heading in added {
                *last += separator;
                *last += if pair[0] == header { heading } else { "" };
            }
        }
    }
    lines.join("\n")
}

/// `text`, whose last line may lack its end, and then `lines`.
pub(super) fn with_lines(text: &str, lines: impl Iterator<Item = String>) -> String {
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    lines.fold(format!("{text}{end}"), |text, line| text + &line + "\n")
}
