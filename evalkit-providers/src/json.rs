//! Limits on JSON that others wrote, so that it can be held, stored and read back.

use std::borrow::Cow;

use serde_json::{Map, Value};

/// How deep an argument, a result or an attribute may nest. Inside the deepest trace that is still
/// within the 128 levels that serde_json reads.
pub const VALUE_DEPTH: usize = 48;

/// serde_json takes an object that begins with such a key for one of its own types, and fails to read it.
const RESERVED_KEYS: &str = "$serde_json::private::";

/// Whether `value` has at most `room` levels of lists and objects, and no object begins with a key
/// that serde_json reserves. Only then can it be read back.
pub fn fits(value: &Value, room: usize) -> bool {
    match value {
        Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
        Value::Object(fields) => room > 0 && fields_fit(fields, room - 1),
        _ => true,
    }
}

pub(crate) fn fields_fit(fields: &Map<String, Value>, room: usize) -> bool {
    let is_reserved = fields.keys().next().is_some_and(|first| first.starts_with(RESERVED_KEYS));
    !is_reserved && fields.values().all(|field| fits(field, room))
}

/// `value`, or its JSON text if it does not [fit](fits) in [`VALUE_DEPTH`], so that it can be read back.
pub fn storable(value: Value) -> Value {
    if fits(&value, VALUE_DEPTH) { value } else { value.to_string().into() }
}

/// The same for a schema, which has less around it in a file.
pub(crate) fn storable_schema(schema: &Value) -> Cow<'_, Value> {
    if fits(schema, 2 * VALUE_DEPTH) {
        Cow::Borrowed(schema)
    } else {
        Cow::Owned(schema.to_string().into())
    }
}

/// The bytes of `json` that are outside its strings, with their offsets.
pub fn outside_strings(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut escaped) = (false, false);
    json.bytes().enumerate().filter(move |(_, byte)| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            _ => return !in_string,
        }
        false
    })
}

/// Whether `json` holds more than `limit` values. A parsed value takes up to some 200 times the
/// room of its text. Strings that hold JSON are parsed too, so their values count.
pub fn has_more_values(json: &str, limit: usize) -> bool {
    if json.len() <= limit {
        return false;
    }
    let begins_value = |byte: &u8| matches!(byte, b',' | b'[' | b'{');
    let (mut values, mut next) = (0, 0);
    outside_strings(json).any(|(at, byte)| {
        let string = json.as_bytes()[next..at].strip_prefix(b"\"").unwrap_or_default();
        if string.trim_ascii_start().first().is_some_and(|first| b"[{\\".contains(first)) {
            values += string.iter().filter(|byte| begins_value(byte)).count();
        }
        (values, next) = (values + usize::from(begins_value(&byte)), at + 1);
        values > limit
    })
}

/// `json` with the string `"…"` in place of each list and object that is deeper than `limit`.
pub fn cut_below(json: &str, limit: usize) -> Cow<'_, str> {
    let (mut cut, mut kept_from, mut depth) = (String::new(), 0, 0_usize);
    for (at, byte) in outside_strings(json) {
        if matches!(byte, b'[' | b'{') {
            depth += 1;
            if depth == limit + 1 {
                cut.extend([&json[kept_from..at], "\"…\""]);
                kept_from = json.len();
            }
        } else if matches!(byte, b']' | b'}') {
            if depth == limit + 1 {
                kept_from = at + 1;
            }
            depth = depth.saturating_sub(1);
        }
    }
    if cut.is_empty() { json.into() } else { (cut + &json[kept_from..]).into() }
}

/// `json` with U+FFFD for each half of a surrogate pair that stands alone, as one does when a
/// writer cuts a text inside an emoji. JSON allows that, and a Rust string does not.
pub fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut next) = (Cow::Borrowed(json), 0);
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + 2;
        if json.as_bytes().get(at + 1) != Some(&b'u') {
            continue;
        }
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => next = at + 12,
            (Some(0xd800..0xe000), _) => mended.to_mut().replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_count_inside_quoted_json_and_not_inside_prose() {
        for (json, values) in [(r#"[1,{"a":"b,\",c"},[2]]"#, 5), (r#"{"a":" [1,2,3]"}"#, 4)] {
            assert!(has_more_values(json, values - 1) && !has_more_values(json, values), "{json}");
        }
    }

    #[test]
    fn only_what_is_too_deep_is_cut() {
        assert_eq!(cut_below(r#"[["[[",{"a":[1]},[]],[2]]"#, 2), r#"[["[[","…","…"],[2]]"#);
        assert_eq!(cut_below("[[[[", 2), "[[\"…\"");
    }

    #[test]
    fn what_begins_with_a_reserved_key_is_stored_as_text_and_reads_back() {
        let key = "$serde_json::private::RawValue";
        let reads_back = |stored: String| serde_json::from_str::<Value>(&stored).is_ok();
        for value in [serde_json::json!({key: "x"}), serde_json::json!({"a": [{key: "x"}]})] {
            assert!(!reads_back(value.to_string()));
            assert!(reads_back(storable(value.clone()).to_string()));
            let call = crate::ToolCall::new("get", Value::from(value.to_string()));
            assert!(reads_back(serde_json::to_string(&call).unwrap()));
        }
        assert!(fits(&serde_json::json!({"$ref": key}), 1));
    }

    #[test]
    fn only_a_surrogate_without_its_other_half_is_replaced() {
        assert_eq!(
            without_lone_surrogates(r"\ud83d\ud83d\ude00\\ud83d\uDE00\u00e9\ud8é"),
            r"\ufffd\ud83d\ude00\\ud83d\ufffd\u00e9\ud8é"
        );
    }
}
