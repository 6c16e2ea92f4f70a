//! Tells which format one JSON document is in, and reads it.

use evalkit_providers::conversation::word;
use evalkit_providers::json::without_lone_surrogates;
use evalkit_providers::long_integer;
use serde::Deserialize;
use serde_json::Value;

use super::limits::VALUES;
use super::otlp::{self, Fragment};
use super::{foreign, json, record, vapi};
use crate::results::record::FORMAT_VERSION;
use crate::support::{Problem, stable_hash};
use crate::trace::{self, Trace};

/// The attribute that names the evaluation, on a trace that was taken from a stored run.
pub(crate) const TEST_ATTRIBUTE: &str = "evalkit.test";

/// What one document holds.
#[allow(clippy::large_enum_variant, reason = "it is taken apart at once, and never stored")]
pub(super) enum Export {
    /// A whole conversation, and a hash that is the same if it is delivered again.
    Conversation(Trace, u64),
    /// Parts of traces, which later documents may add to.
    Spans(Vec<Fragment>),
    /// A record of a stored run that holds no trace.
    Nothing,
}

pub(super) fn read(text: &str) -> Result<Export, Problem> {
    let logged = without_lone_surrogates(text);
    let text = &*long_integer::wrap(&logged);
    if let Some(fragments) = otlp::read(text)? {
        return Ok(Export::Spans(fragments));
    }
    let mut export: Value = json::parse(text, VALUES)?;
    foreign::refuse(&export)?;
    if let Some(export) = otlp::as_export(&export) {
        return Ok(Export::Spans(otlp::read(&export.to_string())?.unwrap_or_default()));
    }
    let version = export.get("evalkit_trace");
    if version.is_some_and(|version| *version != trace::FORMAT_VERSION) {
        return Err("the trace is in a newer format than this evalkit reads".into());
    }
    // A `Trace` that went through serde, and not `to_json`, has no version.
    let is_bare_trace = export["steps"].is_array()
        && (export["steps"][0].is_object() || export["started_at_ms"].is_i64())
        && export["messages"].is_null();
    let trace = if version.is_some() || is_bare_trace {
        own_trace(&export)?
    } else if let Some(body) = vapi::body(&export) {
        let trace = vapi::to_trace(body)?;
        // A call and its report differ in their wrapping alone.
        let content = stable_hash(&[&serde_json::to_string(&trace.steps).map_err(Problem::new)?]);
        return Ok(Export::Conversation(trace, content));
    } else {
        match export["type"].as_str() {
            Some("trial") => stored_trial(&export)?,
            Some("run") if export["version"].as_u64() > Some(FORMAT_VERSION.into()) => {
                return Err("the run was stored by a newer evalkit".into());
            }
            Some("run" | "test" | "problem") if export.get("messages").is_none() => {
                return Ok(Export::Nothing);
            }
            Some("offer") if export["tools"].is_array() && export.get("messages").is_none() => {
                return Ok(Export::Nothing);
            }
            Some("baseline" | "end") if export["test"].is_string() => return Ok(Export::Nothing),
            // evalkit stores an integer that is too long for 64 bits as a special object. In
            // another program's log, an object of that shape is ordinary data, so such a log is
            // parsed again.
            _ => match long_integer::wrap_foreign(&logged) {
                foreign if foreign == text => record::to_trace(&mut export)?,
                foreign => record::to_trace(&mut json::parse(&foreign, VALUES)?)?,
            },
        }
    };
    export.sort_all_objects();
    Ok(Export::Conversation(trace, stable_hash(&[&export.to_string()])))
}

fn own_trace(stored: &Value) -> Result<Trace, Problem> {
    Trace::deserialize(stored).map_err(serde::de::Error::custom)
}

fn stored_trial(record: &Value) -> Result<Trace, Problem> {
    let mut trace = own_trace(&record["trace"])?;
    let parts = ["test", "row", "model", "repeat"].map(|key| word(record, &[key]));
    trace.id =
        Some(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/"));
    trace.attributes.insert(TEST_ATTRIBUTE.to_owned(), record["test"].clone());
    Ok(trace)
}
