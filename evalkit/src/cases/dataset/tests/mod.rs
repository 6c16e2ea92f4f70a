mod fuzz;
mod refusals;
mod rows;
mod saved;
mod tools;
mod types;

use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

/// A file that lasts as long as the folder does.
fn file(name: &str, content: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    (folder, path)
}

/// The rows, or the error without the scratch folder's name.
fn read<T: DeserializeOwned>(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<T>, String> {
    let (folder, path) = file(name, content);
    load(path).map_err(|error| error.to_string()[folder.path().as_os_str().len() + 1..].to_owned())
}

#[track_caller]
fn assert_refused<T: DeserializeOwned>(name: &str, content: impl AsRef<[u8]>, words: &[&str]) {
    let Err(error) = read::<T>(name, content) else { panic!("{name} was read: {words:?}") };
    assert!(words.iter().all(|words| error.contains(words)), "{words:?} not in: {error}");
}

/// All that a run takes from the rows.
#[track_caller]
fn meaning(name: &str, content: impl AsRef<[u8]>) -> Vec<String> {
    let rows = read::<Row>(name, content).unwrap();
    rows.iter().map(|row| format!("{} {:?} {:?}", row.id(), row.prompt(), row.expected())).collect()
}

const JSONL: &str = r#"{"id": "a", "prompt": "Weather in Zürich, please; €5", "expected": [{"name": "weather", "arguments": {"city": "Zürich", "days": 2}}]}
{"id": 7, "prompt": "Say \"hi\"\nto me", "expected": []}
{"id": "c", "prompt": "2+2", "expected": [{"name": "calculator"}]}
"#;

const CSV: &str = r#"id,prompt,expected_tool,expected_args
a,"Weather in Zürich, please; €5",weather,"{""city"": ""Zürich"", ""days"": 2}"
7,"Say ""hi""
to me",none,
c,2+2,calculator,
"#;

const TSV: &str = "id\tprompt\texpected_tool\texpected_args
a\tWeather in Zürich, please; €5\tweather\t{\"city\": \"Zürich\", \"days\": 2}
7\t\"Say \"\"hi\"\"\nto me\"\tNone\t{}
c\t2+2\tcalculator
";

const YAML: &str = r#"# Routing
- id: a
  prompt: Weather in Zürich, please; €5
  expected:
    - name: weather
      arguments: {city: Zürich, days: 2}
- &silent
  id: 7
  prompt: |-
    Say "hi"
    to me
  expected: []
- <<: *silent
  id: c
  prompt: 2+2
  expected: [{name: calculator}]
"#;

fn json_rows() -> Vec<Value> {
    JSONL.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The same three rows in each format.
fn samples() -> [(&'static str, String); 5] {
    [
        ("cases.jsonl", JSONL.to_owned()),
        ("cases.json", format!("{:#}", json!(json_rows()))),
        ("cases.csv", CSV.to_owned()),
        ("cases.tsv", TSV.to_owned()),
        ("cases.yaml", YAML.to_owned()),
    ]
}
