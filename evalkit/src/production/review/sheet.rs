//! A conversation as a row that a spreadsheet shows, and saves again, as it was written.
//!
//! The columns are `id`, `input`, `output`, `label`, `notes`, `calls`, `picked` and `started_at`.
//! Write `pass` or `fail` under `label`. A cell that a spreadsheet would compute, or an id that it
//! would take for a number, starts with `'`. Cells are cut at 16,000 characters.

use evalkit_providers::long_integer;
use serde::{Deserialize, Deserializer};

use super::is_formula;
use crate::production::import::{self, Pick};
use crate::support::text::excerpt;
use crate::trace::{Role, ToolUse, Trace};

pub(crate) const COLUMNS: [&str; 8] =
    ["id", "input", "output", "label", "notes", "calls", "picked", "started_at"];

/// A cell of Excel holds 32,767 UTF-16 units, and a character may take two.
const LONGEST_CELL: usize = 16_000;

/// The most of one call that is shown.
const LONGEST_CALL: usize = 2000;

/// The cells under [`COLUMNS`].
pub(crate) fn cells(trace: &Trace, pick: Pick) -> [String; 8] {
    let calls: Vec<_> = trace.all_tool_uses().map(call).collect();
    [
        guarded_id(trace.id().unwrap_or_default()),
        guarded(&input(trace)),
        guarded(trace.text()),
        String::new(),
        String::new(),
        guarded(&calls.join("\n")),
        pick.as_str().to_owned(),
        import::timestamp(trace).unwrap_or_default(),
    ]
}

/// All that was said but the answer that ends it. A lone request needs no speaker's name.
fn input(trace: &Trace) -> String {
    let mut said: Vec<_> = trace.messages().filter(|said| said.role != Role::System).collect();
    said.pop_if(|last| last.role == Role::Assistant);
    if let [only] = said[..]
        && only.role == Role::User
    {
        return only.text.clone();
    }
    let speaker = |role| if role == Role::User { "user" } else { "assistant" };
    let lines: Vec<_> =
        said.iter().map(|message| format!("{}: {}", speaker(message.role), message.text)).collect();
    lines.join("\n")
}

fn call(tool: &ToolUse) -> String {
    let parsed = tool.call.arguments().map(|object| long_integer::to_text(&object.clone().into()));
    let arguments = parsed.as_deref().or(tool.call.unparsable()).unwrap_or("unknown");
    let (name, status) = (tool.call.name(), tool.status.as_str());
    excerpt(
        format!("{name}({arguments}) -> {status} {}", tool.result_text()).trim_end(),
        LONGEST_CALL,
    )
}

fn guarded(text: &str) -> String {
    let text = excerpt(text.trim(), LONGEST_CELL).replace("\r\n", "\n");
    let text = text.replace(|c: char| c.is_control() && c != '\n', " ");
    if is_formula(&text) { format!("'{text}") } else { text }
}

/// An id must come back exactly, and a spreadsheet rewrites `007`, `1e5` and `2026-12-01`.
fn guarded_id(id: &str) -> String {
    let is_numeric = id.chars().all(|c| c.is_ascii_digit() || " eE.,:/-%$".contains(c));
    if is_numeric || is_formula(id) || id.starts_with('\'') {
        format!("'{id}")
    } else {
        id.to_owned()
    }
}

pub(super) fn unguarded<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let id = String::deserialize(deserializer)?;
    Ok(id.strip_prefix('\'').unwrap_or(&id).to_owned())
}
