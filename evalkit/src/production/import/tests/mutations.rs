//! A seeded mutator. `EVALKIT_FUZZ_ROUNDS` makes it run for longer.

use std::collections::HashSet;

use fastrand::Rng;

use super::*;

/// The samples of every format, and what they give in evalkit's own.
fn seeds() -> Vec<Vec<Value>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/traces");
    let files = super::super::files::find(&[folder]).unwrap();
    let texts = files.into_iter().map(|file| fs::read_to_string(file).unwrap());
    let documents =
        |text: String| serde_json::Deserializer::from_str(&text).into_iter().flatten().collect();
    let mut seeds: Vec<Vec<Value>> = texts.map(documents).collect();
    let own = found_in(lines(seeds.concat())).traces;
    seeds.extend(own.iter().map(|trace| vec![serde_json::from_str(&trace.to_json()).unwrap()]));
    seeds
}

fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    all.push(at.to_owned());
    let items = value.as_array().into_iter().flatten().enumerate();
    items.for_each(|(index, item)| pointers(item, &format!("{at}/{index}"), all));
    let fields = value.as_object().into_iter().flatten();
    fields.for_each(|(key, field)| pointers(field, &format!("{at}/{key}"), all));
}

/// Replaces a part by an awkward value or by another part, which also makes cycles among spans.
fn mutate_value(export: &mut Value, random: &mut Rng) {
    let mut all = Vec::new();
    pointers(export, "", &mut all);
    let target = &all[random.usize(..all.len())];
    let key = target.rsplit('/').next().unwrap_or_default();
    let alike: Vec<_> =
        all.iter().filter(|other| other.ends_with(&key[key.len().saturating_sub(2)..])).collect();
    let awkward = json!([
        null, true, 0, -1, u64::MAX, i64::MIN, 1e308, -1e308, "", "18446744073709551615", "é\u{1b}\0",
        "__REDACTED__", "{", "[[]]", "9999-12-30T00:00:00Z", [], {}, [null], [[]], {"type": "x_call"},
    ]);
    let replacement = match random.bool() {
        true => awkward.get(random.usize(..20)),
        false => export.pointer(alike[random.usize(..alike.len())]),
    };
    let replacement = replacement.cloned().unwrap_or_default();
    export.pointer_mut(target).into_iter().for_each(|part| *part = replacement.clone());
}

fn mutate_bytes(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..=bytes.len());
    let end = (at + random.usize(..40)).min(bytes.len());
    let marks = b"{}[]\",\\\n\r \xff\xc3\0";
    match random.u8(..4) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..end)),
        2 => bytes.extend_from_within(at..),
        _ => bytes.insert(at, marks[random.usize(..marks.len())]),
    }
}

#[test]
fn no_mutation_panics_goes_unreported_or_gives_a_trace_that_cannot_be_stored() {
    let seeds = seeds();
    let rounds = std::env::var("EVALKIT_FUZZ_ROUNDS").map_or(600, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let mut random = Rng::with_seed(round);
        let mut exports = seeds[random.usize(..seeds.len())].clone();
        for _ in 0..random.usize(..5) {
            let at = random.usize(..exports.len());
            mutate_value(&mut exports[at], &mut random);
        }
        let printed = || exports.iter().map(|export| format!("{export:#}\n")).collect();
        let mut bytes = if random.bool() { printed() } else { lines(exports.clone()) }.into_bytes();
        if round % 10 == 0 {
            bytes = gzip(bytes);
        }
        (0..random.usize(..5).saturating_sub(2))
            .for_each(|_| mutate_bytes(&mut bytes, &mut random));

        let found = std::panic::catch_unwind(|| found_in(&bytes))
            .unwrap_or_else(|_| panic!("round {round}"));
        assert!(!found.traces.is_empty() || found.error.is_some(), "round {round}");
        assert_eq!(HashSet::<_>::from_iter(found.ids()).len(), found.traces.len(), "round {round}");
        for trace in &found.traces {
            assert_eq!(
                found_in(trace.to_json()).traces,
                std::slice::from_ref(trace),
                "round {round}"
            );
            #[cfg(feature = "cli")]
            assert!(is_shown_safely(trace), "round {round}");
        }
    }
}

#[cfg(feature = "cli")]
fn is_shown_safely(trace: &Trace) -> bool {
    use crate::production::health::{By, Collector, Options};
    use crate::report::health::health;
    use crate::report::text::Style;
    use crate::report::tree::tree;

    let options = Options { by: By::Hour, tools: None, watched: Vec::new(), outcomes: Vec::new() };
    let mut collector = Collector::new(options);
    collector.add(trace).unwrap();
    let shown =
        health(&collector.finish().unwrap(), 0, Style::default()) + &tree(trace, Style::default());
    !shown.contains(|character: char| character.is_control() && character != '\n')
}
