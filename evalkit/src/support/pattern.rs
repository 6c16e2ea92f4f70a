//! Compiles a regular expression that the user wrote.

use regex::Regex;

/// The error is the reason alone, such as `unclosed group`. The library's own has several lines,
/// which repeat the pattern and end in a second `error:`.
pub(crate) fn compile(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        let whole = error.to_string();
        whole.rsplit_once("\nerror: ").map_or(&*whole, |(_, reason)| reason).to_owned()
    })
}
