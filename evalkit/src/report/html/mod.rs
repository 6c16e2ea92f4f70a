//! Pages that need no server and make no request. Their templates are in `templates/`.
//!
//! Whatever users and models wrote is escaped by the templates, or travels as JSON that the script
//! only ever shows as text. Should either fail, the page's policy still runs and loads nothing.
//!
//! Figures always count every trial. Where a page leaves something out, it says what and how much.
//!
//! | What | Limit | Past it |
//! |---|---|---|
//! | Trials listed | 20,000 | Failures and broken cases are kept first, and tests and models take turns. |
//! | Transcripts, traces and data | 24 MB | Failures keep theirs first. Other trials stay listed, with the command that shows them. |
//! | One trial | 200 kB of steps; 20,000 characters of a message, and 2,000 of a tool's arguments or result | The end of a message is cut, and the middle of a value. |
//! | Tests with a section of their own | 200 | Failures keep theirs first. Every test keeps its verdict, its score and its cases. |
//! | Models and variants compared with each other | 5 in a test | Each is compared only with the first. |
//! | Slices of one field | 50 | The worst are kept. |
//! | Confusion matrix | 30 tools | The most confused are kept. |
//! | Runs read for trends | 100, and 256 MB in all | Older runs are not read, and those that do not fit are counted. |
//! | Health | 10,000 cells | Signals that shifted are kept first. |

mod address;
mod audit;
mod cases;
mod changes;
mod chart;
mod figures;
mod health;
mod heat;
mod menus;
mod moves;
mod page;
mod section;
mod steps;
#[cfg(test)]
mod tests;
mod trend;
mod trial;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

pub(crate) use health::HealthPage;
pub(crate) use page::{RunPage, Sources};
pub(crate) use trend::Trend;

use super::export::printable;
use super::text::{Tone, count, fit};

/// The most columns shown of a name.
const LONGEST_NAME: usize = 200;

/// The most characters shown of any other text.
const LONGEST_TEXT: usize = 20_000;

/// A page's style and script, and the policy that admits those and nothing else.
struct Assets {
    style: String,
    script: String,
    policy: String,
}

impl Assets {
    fn new() -> Self {
        // A browser turns CRLF into LF before it hashes the text, so the policy's hash must too.
        let [style, script] = [
            concat!(
                include_str!("../../../templates/page.css"),
                include_str!("../../../templates/cases.css")
            ),
            concat!(
                include_str!("../../../templates/text.js"),
                include_str!("../../../templates/direction.js"),
                include_str!("../../../templates/trials.js"),
                include_str!("../../../templates/steps.js"),
                include_str!("../../../templates/sheet.js"),
                include_str!("../../../templates/cases.js")
            ),
        ]
        .map(|text| text.replace("\r\n", "\n"));
        let hash = |text: &str| STANDARD.encode(Sha256::digest(text));
        let policy = format!(
            "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; img-src data:; \
             base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
            hash(&style),
            hash(&script)
        );
        Self { style, script, policy }
    }
}

impl Tone {
    /// The class that gives its colour.
    fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Warning => "warning",
            Self::Faint => "faint",
            Self::Plain | Self::Strong => "plain",
        }
    }
}

/// A name on one line, without characters that would reorder the text around it.
fn name(text: &str) -> String {
    fit(text, LONGEST_NAME)
}

/// Any text, with its lines, up to [`LONGEST_TEXT`].
fn text(text: &str) -> String {
    let end = text.char_indices().nth(LONGEST_TEXT).map_or(text.len(), |(end, _)| end);
    let shown = printable(&text[..end].replace('\t', "    "));
    match text[end..].chars().count() as u64 {
        0 => shown,
        more => format!("{shown}… ({} more characters)", count(more)),
    }
}

/// One of [`super::verdict`]'s sentences, with its further lines apart.
#[derive(askama::Template)]
#[template(path = "sentence.html", whitespace = "minimize")]
struct Sentence {
    first: String,
    rest: String,
    tone: Tone,
}

impl askama::filters::HtmlSafe for Sentence {}

impl Sentence {
    fn new(text: &str, tone: Tone) -> Self {
        let text = printable(text).replace("\n  ", "\n");
        let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
        Self { first: first.to_owned(), rest: rest.to_owned(), tone }
    }

    fn all(texts: &[String], tone: Tone) -> Vec<Self> {
        texts.iter().map(|text| Self::new(text, tone)).collect()
    }
}
