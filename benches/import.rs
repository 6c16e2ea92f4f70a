//! Times `evalkit health` on synthetic logs: `cargo bench --bench import [-- CONVERSATIONS...]`.
//! With `-- quiet`, it counts the false alarms in 100 quiet weeks of the production example.
//!
//! Each figure is for the whole process. The logs come through a pipe, since a million traces take
//! 8 GB. Half of each trace's spans come at the end of the log, which is the hardest order.

mod support;
#[path = "../examples/production/week.rs"]
mod week;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

const CLI: &str = env!("CARGO_BIN_EXE_fixture-cli");

/// Stands for the conversation's number in a line.
const ID: &str = "@ID@";

fn main() -> io::Result<()> {
    let has = |word: &str| std::env::args().any(|arg| arg == word);
    if has("quiet") {
        return quiet_weeks();
    }
    let mut sizes: Vec<u64> = std::env::args().filter_map(|arg| arg.parse().ok()).collect();
    if sizes.is_empty() {
        sizes = if has("--bench") { vec![100_000, 1_000_000] } else { vec![100] };
    }
    println!(
        "{:<13}  {:>13}  {:>9}  {:>8}  {:>11}",
        "format", "conversations", "log", "time", "peak memory"
    );
    for (format, lines) in formats() {
        for size in &sizes {
            let megabytes = lines.iter().map(String::len).sum::<usize>() as u64 * size / 1_000_000;
            let (seconds, peak) = health(&lines, *size)?;
            println!("{format:<13}  {size:>13}  {megabytes:>6} MB  {seconds:>6.2} s  {peak:>11}");
        }
    }
    Ok(())
}

/// The lines of one conversation in each format.
fn formats() -> [(&'static str, Vec<String>); 4] {
    let sample = |name: &str| -> Value {
        let path = format!("{}/tests/fixtures/traces/{name}.json", env!("CARGO_MANIFEST_DIR"));
        serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
    };
    let halves = |name| {
        let export = sample(name);
        let scopes = export["resourceSpans"][0]["scopeSpans"].as_array().unwrap();
        let mut spans: Vec<_> =
            scopes.iter().flat_map(|it| it["spans"].as_array().unwrap()).cloned().collect();
        spans.iter_mut().for_each(|span| span["traceId"] = ID.into());
        let line =
            |spans| json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).to_string();
        spans.chunks(spans.len().div_ceil(2)).map(line).collect()
    };
    let messages =
        json!({"id": ID, "timestamp": "2026-12-01", "messages": sample("openai-messages")});
    let mut report = sample("vapi-end-of-call-report");
    report["message"]["call"]["id"] = ID.into();
    [
        ("messages", vec![messages.to_string()]),
        ("Vapi", vec![report.to_string()]),
        ("GenAI", halves("otlp-genai")),
        ("OpenInference", halves("otlp-openinference")),
    ]
}

fn health(lines: &[String], conversations: u64) -> io::Result<(f64, String)> {
    let printed = tempfile::NamedTempFile::new()?;
    let start = Instant::now();
    let mut command = Command::new(CLI);
    command.args(["health", "/dev/stdin", "--format", "json"]).stdin(Stdio::piped());
    let mut child = command.stdout(File::create(&printed)?).spawn()?;
    let mut log = BufWriter::with_capacity(1 << 16, child.stdin.take().unwrap());
    for line in lines {
        let parts: Vec<_> = line.split(ID).collect();
        for number in 0..conversations {
            writeln!(log, "{}", parts.join(&format!("{number:032x}")))?;
        }
    }
    drop(log.into_inner()?);
    let peak = support::peak_memory_until_exit(&mut child)?;
    let seconds = start.elapsed().as_secs_f64();
    let panel: Value = serde_json::from_slice(&fs::read(printed)?)?;
    assert_eq!(panel["periods"][0]["runs"], conversations);
    Ok((seconds, peak.map_or("unknown".to_owned(), |kib| format!("{} MiB", kib / 1024))))
}

fn quiet_weeks() -> io::Result<()> {
    let (folder, mut alarms) = (tempfile::tempdir()?, 0);
    for seed in 0..100 {
        week::Week { runs_per_day: 8000, seed, failing: None }.write(folder.path())?;
        let job =
            Command::new(CLI).args(["health", "--fail-on-shift"]).arg(folder.path()).output()?;
        assert!(matches!(job.status.code(), Some(0 | 101)), "{job:?}");
        alarms += u32::from(!job.status.success());
    }
    println!("{alarms} of 100 quiet weeks raised an alarm");
    Ok(())
}
