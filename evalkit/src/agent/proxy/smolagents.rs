//! smolagents sends a call's result as the user's words, in these forms.

const OBSERVATION: &str = "Observation:\n";

/// An error stands between these two, and the call that failed is left out of the history.
const ERROR: &str = "Error:\n";
const AFTER_AN_ERROR: &str = "\nNow let's retry: take care not to repeat previous";

/// The results in `text`, without their heading.
pub(super) fn observation_in(text: &str) -> &str {
    text.strip_prefix(OBSERVATION).unwrap_or(text)
}

/// The last error that was added to `text`, if that is how it ends.
pub(super) fn error_in(text: &str) -> Option<&str> {
    let (before, rest) = text.rsplit_once(AFTER_AN_ERROR)?;
    let latest = before.rsplit(AFTER_AN_ERROR).next()?;
    let error = &latest[latest.find(ERROR)?..];
    (rest.trim_end().lines().count() == 1).then_some(error)
}
