//! Writes a text as it appears in a URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// What most clients escape in a part of a URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The same, but with its slashes as they are.
pub(crate) fn escaped_path(path: &str) -> String {
    escaped(path).replace("%2F", "/")
}
