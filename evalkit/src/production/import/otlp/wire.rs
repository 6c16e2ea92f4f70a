//! The JSON form of an OTLP export, as the specification and protobuf's own printers write it.

use std::borrow::Cow;
use std::fmt::Write;
use std::rc::Rc;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::attributes::Attributes;
use super::{Fragment, Span, conventions, events};
use crate::production::import::json;
use crate::production::import::limits::{EXPORT_VALUES, VALUES};
use crate::support::{Problem, stable_hash};
use crate::trace::logged::number;

#[derive(Deserialize)]
struct Export<'a, S> {
    #[serde(borrow, rename = "resourceSpans", alias = "resource_spans", alias = "batches")]
    resources: Option<Vec<ResourceSpans<'a, S>>>,
    /// Tempo's answer to a query for one trace.
    #[serde(borrow)]
    trace: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourceSpans<'a, S> {
    #[serde(borrow)]
    resource: Option<&'a RawValue>,
    #[serde(alias = "scope_spans", alias = "instrumentationLibrarySpans")]
    scope_spans: Option<Vec<ScopeSpans<S>>>,
}

#[derive(Deserialize)]
struct ScopeSpans<S> {
    #[serde(alias = "instrumentationLibrary")]
    scope: Option<Scope>,
    spans: Option<Vec<S>>,
}

#[derive(Deserialize)]
struct Scope {
    name: Option<String>,
}

/// The exceptions by which a framework stops a run until a person has answered.
const PAUSES: [&str; 4] = ["GraphInterrupt", "NodeInterrupt", "ApprovalRequired", "CallDeferred"];

/// A resource or an event.
#[derive(Deserialize)]
struct Described<'a> {
    name: Option<String>,
    #[serde(borrow, default)]
    attributes: Attributes<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireSpan<'a> {
    #[serde(borrow, alias = "trace_id")]
    trace_id: Cow<'a, str>,
    #[serde(borrow, alias = "span_id")]
    span_id: Cow<'a, str>,
    #[serde(alias = "parent_span_id")]
    parent_span_id: Option<String>,
    name: Option<String>,
    #[serde(default)]
    kind: Value,
    #[serde(default, alias = "start_time_unix_nano", deserialize_with = "nanoseconds")]
    start_time_unix_nano: u64,
    #[serde(default, alias = "end_time_unix_nano", deserialize_with = "nanoseconds")]
    end_time_unix_nano: u64,
    #[serde(borrow, default)]
    attributes: Attributes<'a>,
    #[serde(borrow)]
    events: Option<Vec<Described<'a>>>,
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: Value,
    message: Option<String>,
}

fn nanoseconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let time = match Value::deserialize(deserializer)? {
        Value::Null => Some(0),
        Value::String(digits) => digits.parse().ok(),
        number => number.as_u64().or(number.as_f64().map(|time| time as u64)),
    };
    time.ok_or_else(|| serde::de::Error::custom("a span's time is not a count of nanoseconds"))
}

/// The spans in `text`, by trace; `None` if it is not an OTLP export.
pub(in crate::production::import) fn read(text: &str) -> Result<Option<Vec<Fragment>>, Problem> {
    read_export(text, true)
}

fn read_export(text: &str, may_be_wrapped: bool) -> Result<Option<Vec<Fragment>>, Problem> {
    let holds = |key: &str| memchr::memmem::find(text.as_bytes(), key.as_bytes()).is_some();
    if !text.trim_start().starts_with('{') || !holds("Spans\"") && !holds("\"resource_spans\"") {
        return Ok(None);
    }
    // Holding one span's values at a time takes a second pass, which only a long export needs.
    match text.len() <= VALUES {
        true => read_spans(text, may_be_wrapped, Ok),
        false => read_spans(text, may_be_wrapped, |span| parse_within(text, span)),
    }
}

fn read_spans<'a, S: Deserialize<'a>>(
    text: &'a str,
    may_be_wrapped: bool,
    parse: impl Fn(S) -> Result<WireSpan<'a>, Problem>,
) -> Result<Option<Vec<Fragment>>, Problem> {
    let Export { resources, trace } = json::parse::<Export<S>>(text, EXPORT_VALUES)?;
    let Some(resources) = resources else {
        let inner = trace.filter(|_| may_be_wrapped).map(|trace| read_export(trace.get(), false));
        return inner.unwrap_or(Ok(None));
    };
    let mut fragments = Vec::new();
    for ResourceSpans { resource, scope_spans } in resources {
        let resource =
            resource.map(|resource| parse_within::<Described>(text, resource)).transpose()?;
        let resource = resource.map(|resource| resource.attributes).unwrap_or_default();
        let resource = resource.scalars(|key| !key.starts_with("telemetry."));
        let resource = Rc::new(to_raw_value(&resource).map_err(Problem::new)?);
        let mut traces = IndexMap::<_, Vec<_>>::new();
        for ScopeSpans { scope, spans } in scope_spans.unwrap_or_default() {
            let scope = scope.and_then(|scope| scope.name).unwrap_or_default();
            for span in spans.unwrap_or_default() {
                let span = parse(span)?;
                let spans = traces.entry(hex_id(&span.trace_id)).or_default();
                spans.push(to_raw_value(&span.cut_down(&scope)?).map_err(Problem::new)?);
            }
        }
        for (trace_id, spans) in traces {
            fragments.push(Fragment { trace_id, resource: resource.clone(), spans });
        }
    }
    Ok(Some(fragments))
}

/// Parses a part of `text`, and counts a mistake's line from the start of the whole.
fn parse_within<'a, T: Deserialize<'a>>(text: &str, part: &'a RawValue) -> Result<T, Problem> {
    json::parse(part.get(), VALUES).map_err(|why| {
        let before = &text[..part.get().as_ptr().addr() - text.as_ptr().addr()];
        Problem::new(why.message())
            .at(before.matches('\n').count() as u64 + why.line().unwrap_or(1))
    })
}

impl WireSpan<'_> {
    fn cut_down(mut self, scope: &str) -> Result<Span, Problem> {
        if self.trace_id.is_empty() || self.span_id.is_empty() {
            return Err("a span has an empty id".into());
        }
        let error = self.error();
        let waits = self.waits(error.as_deref());
        let error = error.filter(|_| !waits);
        let events = self.events.into_iter().flatten().map(|event| (event.name, event.attributes));
        events::move_to_attributes(events, &mut self.attributes);
        // Any span that is not of the kind SERVER (2) counts as a client's, because hand-made
        // client spans often have no kind. A server span's address is its own, and not a
        // dependency's.
        let is_client = number(&self.kind) != Some(2.0)
            && !self.kind.as_str().is_some_and(|kind| kind.ends_with("SERVER"));
        let name = self.name.as_deref().unwrap_or_default();
        let work = conventions::work(&self.attributes, name, is_client, error.as_deref(), waits)?;
        let convention = self.attributes.text(&["openinference.span.kind"]).unwrap_or_default();
        let parent = hex_id(self.parent_span_id.as_deref().unwrap_or_default());
        Ok(Span {
            id: hex_id(&self.span_id),
            parent,
            writer: stable_hash(&[scope, convention]) as u32,
            name: stable_hash(&[name]) as u32,
            is_mcp: name.starts_with("tools/call")
                || self.attributes.get(&["mcp.method.name"]).is_some(),
            start: self.start_time_unix_nano,
            end: self.end_time_unix_nano,
            facts: conventions::facts(&self.attributes, &work),
            error,
            work,
        })
    }

    /// Whether the span ended because the run waits for a person, which is no failure.
    fn waits(&self, error: Option<&str>) -> bool {
        let events = self.events.iter().flatten().map(|event| &event.attributes);
        let thrown = events
            .chain([&self.attributes])
            .filter_map(|event| event.text(&["exception.type", "error.type"]));
        // Some instrumentors give the exception's type only at the start of the message.
        let mut types = thrown.chain(error.and_then(|error| error.split([':', '(']).next()));
        types.any(|kind| kind.rsplit('.').next().is_some_and(|name| PAUSES.contains(&name)))
            || self.attributes.find(|keys| keys.waits).is_some()
    }

    /// The most telling message, if the span failed. An exception alone is no failure, since it
    /// may have been handled.
    fn error(&self) -> Option<String> {
        let code = self.status.as_ref().map_or(&Value::Null, |status| &status.code);
        let kind = self.attributes.get(&["error.type"]).filter(|kind| **kind != "");
        let named = |code: &str| code.to_ascii_uppercase().ends_with("ERROR");
        if !(number(code) == Some(2.0) || code.as_str().is_some_and(named) || kind.is_some()) {
            return None;
        }
        let stated = self.status.as_ref().and_then(|status| status.message.as_deref());
        let mut events = self.events.iter().flatten().rev();
        let thrown = events.find_map(|event| event.attributes.text(&["exception.message"]));
        let message = stated.filter(|text| !text.is_empty()).or(thrown);
        Some(message.or(kind.and_then(Value::as_str)).unwrap_or_default().to_owned())
    }
}

/// An id in lower-case hex, be it written so or in base64.
fn hex_id(id: &str) -> String {
    if id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return id.to_ascii_lowercase();
    }
    from_base64(id).unwrap_or_else(|| id.to_owned())
}

/// Ids have 8 or 16 bytes, so their base64 always ends in padding.
fn from_base64(id: &str) -> Option<String> {
    let digits = id.strip_suffix('=').filter(|_| matches!(id.len(), 12 | 24))?;
    let (mut hex, mut bits, mut held) = (String::new(), 0_u32, 0);
    for digit in digits.trim_end_matches('=').bytes() {
        let value = match digit {
            b'A'..=b'Z' => digit - b'A',
            b'a'..=b'z' => digit - b'a' + 26,
            b'0'..=b'9' => digit - b'0' + 52,
            b'+' | b'-' => 62,
            b'/' | b'_' => 63,
            _ => return None,
        };
        (bits, held) = (bits << 6 | u32::from(value), held + 6);
        if held >= 8 {
            held -= 8;
            write!(hex, "{:02x}", (bits >> held) as u8).ok()?;
        }
    }
    Some(hex)
}
