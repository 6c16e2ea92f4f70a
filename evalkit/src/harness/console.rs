//! What the harness prints beside libtest's own output.

use std::io::{self, Write};

use libtest_mimic::{ColorSetting, FormatSetting};

use super::args::LibtestFlags;
use crate::report::text::{self, Style, Tone};
use crate::support::secrets::redact;

/// Prints to the terminal. Write errors are ignored, so that a closed pipe changes neither the run
/// nor its exit status.
#[derive(Clone, Copy)]
pub(super) struct Console {
    pub(super) style: Style,
    /// Standard output is a stream of JSON events, and must hold nothing else.
    pub(super) is_json: bool,
    /// Each test gets a line of its own.
    pub(super) is_pretty: bool,
    colours_errors: bool,
}

impl Console {
    pub(super) fn new(flags: &LibtestFlags) -> Self {
        let format = flags.format.filter(|_| !flags.quiet);
        let is_json = format == Some(FormatSetting::Json);
        let chosen = match flags.color {
            Some(ColorSetting::Always) => Some(Style { colour: true }),
            Some(ColorSetting::Never) => Some(Style::default()),
            Some(ColorSetting::Auto) | None => None,
        };
        let style = chosen.unwrap_or_else(|| Style::detect(&io::stdout()));
        Self {
            style: if is_json { Style::default() } else { style },
            is_json,
            is_pretty: !flags.quiet && matches!(format, None | Some(FormatSetting::Pretty)),
            colours_errors: chosen.unwrap_or_else(|| Style::detect(&io::stderr())).colour,
        }
    }

    /// Prints `text`, which is escaped already.
    pub(super) fn print(self, text: &str) {
        let text = redact(text);
        let _ = match self.is_json {
            true => io::stderr().write_all(text.as_bytes()),
            false => io::stdout().write_all(text.as_bytes()),
        };
    }

    pub(super) fn warn(self, message: &str) {
        self.complain(Tone::Warning, "warning:", message);
    }

    pub(super) fn error(self, message: &str) {
        self.complain(Tone::Bad, "error:", message);
    }

    fn complain(self, tone: Tone, label: &str, message: &str) {
        let label = Style { colour: self.colours_errors }.paint(tone, label);
        let _ = writeln!(io::stderr(), "{label} {}", escape(message));
    }
}

/// `message` as text for a terminal, with its own line breaks kept.
pub(super) fn escape(message: &str) -> String {
    redact(message).split('\n').map(text::escape).collect::<Vec<_>>().join("\n")
}
