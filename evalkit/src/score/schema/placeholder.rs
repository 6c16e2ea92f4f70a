//! Makes up the least value that a schema asks for.

use serde_json::{Map, Value, json};

/// A schema may refer to itself, or ask for more items than anyone could want.
const MOST_VALUES: u32 = 1000;
const MOST_DEPTH: u32 = 16;

/// A value of the types and bounds that `schema` states, with `text` for each string. Patterns and
/// formats other than dates are not met.
pub(crate) fn placeholder(schema: &Value, text: &str) -> Value {
    Maker { root: schema, text, values_left: MOST_VALUES }.make(schema, 0)
}

struct Maker<'a> {
    root: &'a Value,
    text: &'a str,
    values_left: u32,
}

impl Maker<'_> {
    fn make(&mut self, schema: &Value, depth: u32) -> Value {
        if self.values_left == 0 || depth > MOST_DEPTH {
            return Value::Null;
        }
        self.values_left -= 1;
        if let Some(given) = schema.get("const").or(schema["enum"].get(0)) {
            return given.clone();
        }
        let referred =
            schema["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
        let first_choice = ["anyOf", "oneOf", "allOf"].iter().find_map(|key| schema[key].get(0));
        if let Some(inner) = referred.or(first_choice) {
            return self.make(inner, depth + 1);
        }
        let kind = schema["type"].as_str().or(schema["type"][0].as_str());
        // Gemini writes types in capitals.
        match kind.map(str::to_lowercase).as_deref() {
            Some("object") => self.object(schema, depth),
            None if schema.get("properties").is_some() || depth == 0 => self.object(schema, depth),
            Some("array") => {
                let least = schema["minItems"].as_u64().unwrap_or(0).min(MOST_VALUES.into());
                (0..least).map(|_| self.make(&schema["items"], depth + 1)).collect()
            }
            Some("integer" | "number") => least_number(schema),
            Some("boolean") => false.into(),
            Some("null") => Value::Null,
            _ => match schema["format"].as_str() {
                Some("date") => "1970-01-01".into(),
                Some("date-time") => "1970-01-01T00:00:00Z".into(),
                _ => self.text.into(),
            },
        }
    }

    fn object(&mut self, schema: &Value, depth: u32) -> Value {
        let required =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let field =
            |name: &str| (name.to_owned(), self.make(&schema["properties"][name], depth + 1));
        Map::from_iter(required.map(field)).into()
    }
}

fn least_number(schema: &Value) -> Value {
    let above =
        schema["exclusiveMinimum"].as_f64().map(|bound| json!((bound.floor() + 1.0) as i64));
    let bound =
        [&schema["minimum"], &schema["maximum"]].into_iter().find(|bound| bound.is_number());
    above.or(bound.cloned()).unwrap_or(json!(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_fills_what_is_required_and_ends_on_a_schema_that_refers_to_itself() {
        let schema = json!({
            "$defs": {"Mood": {"enum": ["calm", "angry"]}},
            "properties": {
                "message": {"type": "string"},
                "mood": {"$ref": "#/$defs/Mood"},
                "risk": {"type": "integer", "minimum": 1},
                "tags": {"type": "array", "items": {"type": "boolean"}, "minItems": 1},
                "note": {"type": "string"},
            },
            "required": ["message", "mood", "risk", "tags"],
        });
        let expected = json!({"message": "Done.", "mood": "calm", "risk": 1, "tags": [false]});
        assert_eq!(placeholder(&schema, "Done."), expected);
        assert_eq!(placeholder(&json!({"$ref": "#"}), ""), Value::Null);
    }
}
