//! The form in which a judge reports a text's claims.

use schemars::JsonSchema;
use schemars::transform::transform_subschemas;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::inquiry::misshapen;
use crate::score::schema::Schema;
use crate::support::Problem;
use crate::support::type_schema;

// Vendors take only an object at the top. A doc comment here would be sent to the judge.
#[derive(Deserialize, JsonSchema)]
struct Extracted<T> {
    claims: T,
}

pub(super) fn schema<T: JsonSchema>() -> Value {
    let mut schema = type_schema::generator().into_root_schema_for::<Extracted<T>>();
    type_schema::simplify(&mut schema);
    tighten(&mut schema);
    schema.ensure_object().shift_remove("$schema");
    schema.to_value()
}

/// Demands each field and no other, or a misspelt one would read as "nothing was claimed".
fn tighten(schema: &mut schemars::Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    // A wrong claim must be reported as it was made, and some vendors refuse these.
    for bound in ["minimum", "maximum"] {
        keywords.shift_remove(bound);
    }
    if let Some(Value::Object(fields)) = keywords.get("properties") {
        // A flattened enum spreads one object's fields over several schemas.
        if ["oneOf", "anyOf", "allOf"].iter().any(|choice| keywords.contains_key(*choice)) {
            return;
        }
        let names: Value = fields.keys().cloned().collect();
        keywords.insert("required".to_owned(), names);
        keywords.entry("additionalProperties").or_insert(false.into());
    }
    transform_subschemas(&mut tighten, schema);
}

pub(super) fn read<T: DeserializeOwned>(answer: &str, schema: &Value) -> Result<T, Problem> {
    let value: Value = serde_json::from_str(answer).map_err(misshapen)?;
    if let Some(violation) = Schema::of(schema)?.violations(&value).first() {
        return Err(misshapen(violation));
    }
    // The text is parsed again so that a duplicate key is an error. `value` silently kept the last
    // one.
    serde_json::from_str(answer).map(|Extracted { claims }| claims).map_err(misshapen)
}
