//! Parses a log's JSON.

use evalkit_providers::json::cut_below;
use serde::Deserialize;
use serde_json::error::Category;

use super::limits::check_size;
use crate::support::Problem;
use crate::support::text::excerpt;

/// serde_json's own limit.
const PARSER_DEPTH: usize = 127;

/// Parses `text` unless it holds more than `most_values`. A mistake's line is counted from its start.
pub(super) fn parse<'a, T: Deserialize<'a>>(
    text: &'a str,
    most_values: usize,
) -> Result<T, Problem> {
    check_size(text, most_values)?;
    serde_json::from_str(text).map_err(|error| {
        let message = match error.classify() {
            _ if cut_below(text, PARSER_DEPTH) != text => {
                format!("the JSON is nested deeper than the limit of {PARSER_DEPTH}")
            }
            Category::Eof => "the JSON is cut short".to_owned(),
            Category::Syntax => format!("not JSON at column {}", error.column()),
            Category::Data | Category::Io => excerpt(&error.to_string(), 160),
        };
        Problem::new(message).at(error.line() as u64)
    })
}
