mod answers;
mod files;
mod frameworks;
mod lists;
mod mutations;
mod spans;

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::sample::Pick;
use super::*;

/// All that a log gave.
#[derive(Debug, Default)]
struct Found {
    traces: Vec<Trace>,
    skipped: Vec<(u64, String)>,
    error: Option<String>,
}

impl Found {
    fn of(conversations: Conversations) -> Self {
        let mut found = Self::default();
        for entry in conversations {
            match entry {
                Ok(Entry::Trace(trace)) => found.traces.push(trace),
                Ok(Entry::Skipped(bad)) => found.skipped.push((bad.line, bad.reason)),
                Err(error) => found.error = Some(error.to_string()),
            }
        }
        found
    }

    fn ids(&self) -> Vec<&str> {
        self.traces.iter().filter_map(Trace::id).collect()
    }

    fn lines(&self) -> Vec<u64> {
        self.skipped.iter().map(|(line, _)| *line).collect()
    }

    #[track_caller]
    fn only(mut self) -> Trace {
        assert!(
            self.traces.len() == 1 && self.skipped.is_empty() && self.error.is_none(),
            "{self:?}"
        );
        self.traces.remove(0)
    }

    #[track_caller]
    fn is_refused_with(&self, words: &str) {
        assert!(self.error.as_ref().is_some_and(|error| error.contains(words)), "{:?}", self.error);
    }
}

fn found_in(bytes: impl AsRef<[u8]>) -> Found {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Found::of(read(&file))
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn chat(id: &str) -> Value {
    json!({"id": id, "messages": [{"role": "user", "content": "Hello"}]})
}

fn lines(exports: impl IntoIterator<Item = Value>) -> String {
    exports.into_iter().map(|export| format!("{export}\n")).collect()
}

/// Each call as `name status arguments result`.
fn calls(trace: &Trace) -> Vec<String> {
    let describe = |tool: &crate::trace::ToolUse| {
        let arguments =
            tool.call.arguments().map_or("?".to_owned(), |arguments| json!(arguments).to_string());
        let (name, status) = (tool.call.name(), tool.status.as_str());
        format!("{name} {status} {arguments} {}", tool.result_text()).trim_end().to_owned()
    };
    trace.all_tool_uses().map(describe).collect()
}

#[test]
fn a_sample_takes_so_many_a_day_in_any_order_and_adds_the_high_risk() {
    let dated = |index: i64| Trace {
        id: Some(index.to_string()),
        started_at_ms: Some(index % 3 * 86_400_000),
        ..Trace::default()
    };
    let drawn = |seed, order: Vec<i64>| {
        let mut sample = Sample::new(5, seed);
        order.into_iter().for_each(|index| sample.offer(&dated(index)));
        let is_drawn = |index: &i64| sample.pick(&dated(*index), false).is_some();
        let (drawn, rest): (Vec<_>, Vec<_>) = (0..300).partition(is_drawn);
        assert_eq!(sample.pick(&dated(drawn[0]), true), Some(Pick::Random));
        assert_eq!(sample.pick(&dated(rest[0]), true), Some(Pick::HighRisk));
        let mut marked = dated(rest[0]);
        marked.attributes.insert("high_risk".to_owned(), true.into());
        assert_eq!(sample.pick(&marked, false), Some(Pick::HighRisk));
        drawn
    };
    let forwards = drawn(0, (0..300).collect());
    assert!((0..3).all(|day| forwards.iter().filter(|index| *index % 3 == day).count() == 5));
    assert_eq!(forwards, drawn(0, (0..300).rev().collect()));
    assert_ne!(forwards, drawn(1, (0..300).collect()));
}
