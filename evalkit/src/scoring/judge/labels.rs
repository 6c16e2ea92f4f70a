//! What a review sheet and a calibration both know of labelled rows.

use serde::Deserialize;
use serde_json::Value;

use crate::support::Problem;
use crate::support::text::excerpt;

/// Whether a conversation passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum Label {
    Pass,
    Fail,
}

impl TryFrom<Value> for Label {
    type Error = Problem;

    fn try_from(value: Value) -> Result<Self, Problem> {
        let word = match value {
            Value::Null => String::new(),
            Value::String(word) => word,
            other => other.to_string(),
        };
        match word.trim().to_lowercase().as_str() {
            "pass" | "passed" | "true" | "yes" | "1" => Ok(Self::Pass),
            "fail" | "failed" | "false" | "no" | "0" => Ok(Self::Fail),
            "" => Err("it is blank, but must be `pass` or `fail`".into()),
            _ => Err(format!("{:?} is neither `pass` nor `fail`", excerpt(&word, 40)).into()),
        }
    }
}

/// Whether a spreadsheet would compute `text`, and not show it.
pub(crate) fn is_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
