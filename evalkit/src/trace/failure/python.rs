//! A dictionary, a list or an object as Python prints it. Several frameworks send a tool's result so.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

/// All that Python writes differently from JSON: strings, constants, and objects such as
/// `Decimal('1.5')`.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"'(?<single>(?:[^'\\]|\\.)*)'|"(?<double>(?:[^"\\]|\\.)*)"|\b(?:True|False|None)\b|[A-Za-z_][\w.]*\([^()]*\)"#;
    Regex::new(pattern).expect("the pattern is fixed")
});

/// Parses a Python literal by rewriting it as JSON. Escapes inside its strings are not decoded.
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

/// The fields of a pydantic model or a dataclass, from `ok=False why='late'` or
/// `Result(ok=False, why='late')`.
pub(super) fn object(text: &str) -> Option<Value> {
    let text = text.trim();
    let in_brackets = text.strip_suffix(')').and_then(|call| call.split_once('('));
    let mut rest =
        in_brackets.filter(|(class, _)| is_name(class)).map_or(text, |(_, fields)| fields);
    let mut fields = Map::new();
    while !rest.is_empty() {
        let (name, after) = rest.split_once('=').filter(|(name, _)| is_name(name))?;
        let (written, after) = after.split_at(value_length(after));
        // An enum or a nested object is no literal, and its text shows that the field is set.
        let opaque = || written.ends_with([')', '>', ']', '}']).then(|| written.into());
        fields.insert(name.to_owned(), literal(written).or_else(opaque)?);
        rest = after.trim_start_matches([',', ' ']);
    }
    Some(fields.into())
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

/// How far it is to the first comma or space that is outside all quotes and brackets.
fn value_length(text: &str) -> usize {
    let (mut quote, mut depth) = (None, 0_usize);
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => _ = bytes.next(),
            (Some(opening), _) if byte == opening => quote = None,
            (Some(_), _) => {}
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'(' | b'[' | b'{' | b'<') => depth += 1,
            (None, b')' | b']' | b'}' | b'>') => depth = depth.saturating_sub(1),
            (None, b',' | b' ') if depth == 0 => return at,
            (None, _) => {}
        }
    }
    text.len()
}
