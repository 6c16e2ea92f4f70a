//! A seeded mutator. `FUZZ_ROUNDS` makes it run longer.

use std::collections::HashSet;

use fastrand::Rng;

use super::*;
use crate::context::Tool;

const RICH: &str = r#"{"system": "s", "messages": [{"role": "user", "content": [{"type": "text", "text": "hi"}]}, {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}]}, {"role": "tool", "tool_call_id": "1", "content": "2"}], "tools": [{"name": "f", "parameters": {"type": "OBJECT", "properties": {"x": {"type": "NUMBER", "nullable": true}}}}], "results": {"f": 1}, "expected": [{"$in_order": [{"name": "f", "arguments": {"x": {"$approx": 1, "$tolerance": 0.5}}}]}]}"#;

const TOKENS: &str = "\"|\"\"|,|;|\t|\n|\r|\r\n|[|]|{|}|:|: |- |---\n|&a |*a |*silent|<<: |!!int |? |#|\\|\\ud800|\0|\u{feff}|é|🙂|\u{85}|null|none|[]|{}|1e999|-0|\"id\"|id|sep=|  ";

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(..=bytes.len());
    let end = (at + rng.usize(1..40)).min(bytes.len());
    match rng.u8(..10) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, rng.u8(..)),
        2 => drop(bytes.drain(at..end)),
        3 => drop(bytes.drain(at..end.min(at + 1))),
        4 => {
            let (piece, to) = (bytes[at..end].to_vec(), rng.usize(..=bytes.len()));
            bytes.splice(to..to, piece);
        }
        5 => {
            let text = String::from_utf8_lossy(bytes).into_owned();
            let mut lines: Vec<_> = text.split('\n').collect();
            rng.shuffle(&mut lines);
            *bytes = lines.join("\n").into_bytes();
        }
        _ => {
            let tokens: Vec<_> = TOKENS.split('|').collect();
            bytes.splice(at..at, tokens[rng.usize(..tokens.len())].bytes());
        }
    }
}

fn check(path: &Path, bytes: &[u8]) {
    let lines = 1 + bytes.iter().filter(|byte| matches!(byte, b'\n' | b'\r')).count() as u64;
    let _ = Tool::load(path);
    match load::<Row>(path) {
        Ok(rows) => {
            let ids: HashSet<_> = rows.iter().map(Row::id).collect();
            assert!(!rows.is_empty() && ids.len() == rows.len());
            for row in &rows {
                let _ = row.check(&[]);
                let written = format!("{:?}{:?}", row.get("expected"), row.get("expected_tool"));
                let says_no_call =
                    written.contains("[]") || written.to_lowercase().contains("\"none");
                assert!(!row.prompt().messages().is_empty());
                assert!(!row.expected().is_empty() || says_no_call || written.contains(" none"));
            }
        }
        Err(error) => {
            assert!(error.line().is_none_or(|line| (1..=lines).contains(&line)), "{error}");
            assert!(!error.to_string().contains(|c: char| c.is_control() && c != '\n'));
        }
    }
}

#[test]
fn a_mutated_file_gives_sound_rows_or_an_error_that_points_into_it() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap());
    let mut seeds = samples().to_vec();
    seeds.extend([("rich.jsonl", RICH.to_owned()), ("rich.yaml", RICH.to_owned())]);
    let folder = TempDir::new().unwrap();
    for round in 0..rounds {
        let mut rng = Rng::with_seed(round);
        let (name, text) = &seeds[rng.usize(..seeds.len())];
        let mut bytes = text.clone().into_bytes();
        (0..rng.u8(1..5)).for_each(|_| mutate(&mut bytes, &mut rng));
        let path = folder.path().join(name);
        std::fs::write(&path, &bytes).unwrap();
        let outcome = std::panic::catch_unwind(|| check(&path, &bytes));
        assert!(outcome.is_ok(), "round {round}, {name}: {}", bytes.escape_ascii());
    }
}
