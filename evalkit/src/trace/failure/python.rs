//! A dictionary or a list as Python prints it. Several frameworks send a tool's result so.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// All that Python writes differently from JSON: strings, constants, and objects such as
/// `Decimal('1.5')`.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"'(?<single>(?:[^'\\]|\\.)*)'|"(?<double>(?:[^"\\]|\\.)*)"|\b(?:True|False|None)\b|[A-Za-z_][\w.]*\([^()]*\)"#;
    Regex::new(pattern).expect("the pattern is fixed")
});

/// The value, in which escapes are left as they were written.
pub(super) fn literal(text: &str) -> Option<Value> {
    let as_json = |token: &Captures| match &token[0] {
        "True" => "true".to_owned(),
        "False" => "false".to_owned(),
        "None" => "null".to_owned(),
        whole => {
            let quoted = token.name("single").or(token.name("double"));
            Value::from(quoted.map_or(whole, |content| content.as_str())).to_string()
        }
    };
    serde_json::from_str(&TOKEN.replace_all(text, as_json)).ok()
}
