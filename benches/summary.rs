//! Times `evalkit show` on a synthetic run: `cargo bench --bench summary [-- TRIALS...]`.
//!
//! Each figure is for the whole process: reading the run, checking it, summarising and printing.

mod support;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

const TEST: &str = "bench::routing";
const MODEL: &str = "synthetic:model";
const TOOLS: [&str; 4] = ["get_weather", "calculator", "search", "refund"];

fn main() -> io::Result<()> {
    let mut sizes: Vec<u64> = std::env::args().filter_map(|arg| arg.parse().ok()).collect();
    if sizes.is_empty() {
        // `cargo test --benches` only checks that this works.
        let is_timed = std::env::args().any(|arg| arg == "--bench");
        sizes = if is_timed { vec![100_000, 1_000_000] } else { vec![1000] };
    }
    println!("{:>9}  {:>7}  {:>8}  {:>11}", "trials", "repeats", "time", "peak memory");
    for trials in sizes {
        for repeats in [1, 5] {
            let store = tempfile::tempdir()?;
            write_run(&store.path().join("runs/bench"), trials / repeats, repeats)?;
            let (time, peak) = show(store.path(), trials / repeats)?;
            let peak = peak.map_or("unknown".to_owned(), |kib| format!("{} MiB", kib / 1024));
            println!("{trials:>9}  {repeats:>7}  {:>6.2} s  {peak:>11}", time.as_secs_f64());
        }
    }
    Ok(())
}

fn write_run(folder: &Path, cases: u64, repeats: u64) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut out = BufWriter::new(File::create(folder.join("000001.jsonl"))?);
    writeln!(out, "{}", json!({"type": "run", "version": 1, "id": "bench", "target": "bench"}))?;
    let gate = |metric| json!({"metric": metric, "bound": ">=", "threshold": 0.5});
    let plan = json!({
        "type": "test", "name": TEST, "models": [MODEL], "repeats": repeats, "cases": cases,
        "selected": cases, "gates": [gate("selection"), gate("arguments")], "slices": ["tool"],
    });
    writeln!(out, "{plan}")?;
    let mut random = fastrand::Rng::with_seed(1);
    for index in 0..cases * repeats {
        writeln!(out, "{}", trial(index / repeats, index % repeats, &mut random))?;
    }
    out.flush()
}

fn trial(case: u64, repeat: u64, random: &mut fastrand::Rng) -> Value {
    let tool = TOOLS[case as usize % TOOLS.len()];
    let is_right = random.f64() < 0.9;
    let prompt = format!("Please look into request number {case} for me.");
    let usage = json!({"input_tokens": 180, "output_tokens": 24, "cost": 0.0009});
    let call = json!({"id": "call_1", "name": tool, "arguments": {"query": prompt}});
    json!({
        "type": "trial", "test": TEST, "row": format!("row-{case}"), "model": MODEL,
        "repeat": repeat, "score": if is_right { 1.0 } else { 0.5 },
        "reason": (!is_right).then_some("query: expected \"this\", got \"that\""), "fault": null,
        "metrics": {"selection": 1, "arguments": u8::from(is_right), "schema": 1},
        "data": {"turns": random.u8(1..4)}, "labels": {"prompt": prompt, "tool": tool},
        "routes": [{"expected": tool, "called": tool}], "usage": {"agent": usage},
        "latency_ms": random.u32(200..2000),
        "trace": {"steps": [
            {"message": {"role": "user", "text": prompt}},
            {"model": {"name": MODEL, "stop": "tool_calls", "usage": usage}},
            {"tool": {"call": call, "status": "not_run"}},
        ]},
    })
}

/// The time taken and, on Linux, the peak resident memory in KiB.
fn show(store: &Path, cases: u64) -> io::Result<(Duration, Option<u64>)> {
    let printed = store.join("printed.txt");
    let start = Instant::now();
    let mut child = Command::new(env!("CARGO_BIN_EXE_fixture-cli"))
        .args(["show", "latest"])
        .env("EVALKIT_DIR", store)
        .stdin(Stdio::null())
        .stdout(File::create(&printed)?)
        .spawn()?;
    let peak = support::peak_memory_until_exit(&mut child)?;
    let time = start.elapsed();
    let printed = fs::read_to_string(printed)?;
    assert!(printed.contains(&format!("{TEST} ({cases} cases")), "no summary in:\n{printed}");
    Ok((time, peak))
}
