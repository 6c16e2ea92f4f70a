//! Tells a key that is data, as in `{"SKU-17": 2}`, from the name of a field, such as `line2`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::fact::Fact;
use super::facts;

/// Names that programmers give to fields, although they hold digits. A lone digit is an index.
static FIELD_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let standard = "(?i:sha_?(?:224|256|384|512)|base_?(?:32|64)|iso_?(?:639|3166|4217|8601)|\
        e_?164|(?:utf|u?int|float)_?(?:16|32|64)|p(?:50|90|95|99)|i18n|x509|pm_?(?:10|25))";
    let words = "(?:[a-z]|[A-Z][a-z])[A-Za-z_ -]*";
    let pattern =
        format!("^(?:(?:{words})?(?:[0-9]|{standard})(?:[_ -][A-Za-z_ -]+|[A-Z][a-z][A-Za-z]*)?)$");
    Regex::new(&pattern).expect("the pattern is fixed")
});

/// The ids and amounts that `key` states, in arguments for a tool with this `schema`.
pub(super) fn facts(key: &str, schema: &Value) -> Vec<Fact> {
    let mut facts = facts::in_text(key);
    facts.retain(Fact::needs_ground);
    if !facts.is_empty() && (FIELD_NAME.is_match(key) || names(schema, key)) {
        facts.clear();
    }
    facts
}

/// Whether `schema` has a property of this name at any depth, or offers it among the names of a map.
fn names(schema: &Value, key: &str) -> bool {
    match schema {
        Value::Array(schemas) => schemas.iter().any(|inner| names(inner, key)),
        Value::Object(keywords) => {
            let offered = schema["propertyNames"]["enum"].as_array();
            schema["properties"].get(key).is_some()
                || offered.is_some_and(|all| all.iter().any(|name| name == key))
                || keywords.values().any(|inner| names(inner, key))
        }
        _ => false,
    }
}
