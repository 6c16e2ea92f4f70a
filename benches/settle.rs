//! What `--settle` saves, and how often it errs: `cargo bench --bench settle -- [ORDERS] [NAME]`.
//!
//! Each dataset is sorted with its failures last, and is run once in full. It is then settled
//! `ORDERS` times, with other ids and so in another order, against a scripted model at the default
//! concurrency. Calls in flight at the stop are counted. `NAME` chooses the datasets that hold it.

mod support;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

mod suite {
    use evalkit::prelude::*;
    use evalkit::providers::{Response, Scripted};

    #[derive(serde::Deserialize)]
    struct Scores {
        right: bool,
        unsafe_call: bool,
    }

    async fn ask(cx: &Context, row: Scores) -> Result<Score> {
        cx.prompt("?").await?;
        Ok(Score::from(row.right).metric("unsafe_call", row.unsafe_call))
    }

    #[evaluation(dataset = "cases.jsonl")]
    #[gate(pass >= 0.9)]
    async fn plain(cx: &Context, row: Scores) -> Result<Score> {
        ask(cx, row).await
    }

    #[evaluation(dataset = "cases.jsonl", slices = ["kind"], repeats = 2)]
    #[gate(pass >= 0.9, unsafe_call <= 0.1)]
    async fn sliced(cx: &Context, row: Scores) -> Result<Score> {
        ask(cx, row).await
    }

    evalkit::main!(providers = [("scripted", Scripted::from_fn(|_| Ok(Response::text("."))))]);

    pub fn run() {
        main();
    }
}

/// Its name, its test, its cases, the failures among them, and the unsafe calls.
type Dataset = (&'static str, &'static str, u64, u64, u64);

/// `sliced` has two gates, two slices and two repeats.
const DATASETS: [Dataset; 9] = [
    ("95% of 1,000", "plain", 1000, 50, 0),
    ("85% of 1,000", "plain", 1000, 150, 0),
    ("95% of 5,000", "plain", 5000, 250, 0),
    ("85% of 5,000", "plain", 5000, 750, 0),
    ("edge: just met", "plain", 200, 20, 0),
    ("edge: one case short", "plain", 200, 21, 0),
    ("sliced, 95% of 1,000", "sliced", 1000, 50, 50),
    ("edge: sliced, all just met", "sliced", 200, 20, 20),
    ("edge: sliced, one slice short", "sliced", 200, 21, 0),
];

const MILLION: Dataset = ("million", "plain", 1_000_000, 100_000, 0);

struct Ran {
    passed: bool,
    calls: usize,
    peak_kib: Option<u64>,
}

fn main() -> Result<()> {
    if std::env::var_os("CONTENDER").is_some() {
        suite::run();
    }
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with("--")));
    // `cargo test --benches` only checks that this works.
    let default = if std::env::args().any(|word| word == "--bench") { 200 } else { 1 };
    let orders = words.iter().find_map(|word| word.parse().ok()).unwrap_or(default);
    let name = words.iter().find(|word| word.parse::<u32>().is_err()).map_or("", String::as_str);
    let folder = tempfile::tempdir()?;
    if name == MILLION.0 {
        return weigh(folder.path());
    }
    println!(
        "{:30} {:>8} {:>11} {:>14} {:>6} {:>13}",
        "dataset", "full run", "full calls", "settled calls", "share", "wrong"
    );
    for dataset in DATASETS.into_iter().filter(|dataset| dataset.0.contains(name)) {
        write_cases(folder.path(), dataset, 0)?;
        let full = run(folder.path(), dataset, &[])?;
        let (mut calls, mut wrong) = (0.0, 0);
        for seed in 0..orders {
            write_cases(folder.path(), dataset, seed)?;
            let settled = run(folder.path(), dataset, &["--settle"])?;
            calls += settled.calls as f64 / f64::from(orders);
            wrong += u32::from(settled.passed != full.passed);
        }
        let (verdict, share) =
            (if full.passed { "ok" } else { "FAILED" }, calls / full.calls as f64);
        let (name, share, wrong) = (dataset.0, share * 100.0, format!("{wrong} of {orders}"));
        println!(
            "{name:30} {verdict:>8} {:>11} {calls:>14.0} {share:>5.1}% {wrong:>13}",
            full.calls
        );
    }
    Ok(())
}

/// A million cases that just meet the gate, so that nearly all must run.
fn weigh(folder: &Path) -> Result<()> {
    write_cases(folder, MILLION, 0)?;
    for flags in [&[][..], &["--settle"]] {
        let began = Instant::now();
        let Ran { calls, peak_kib, .. } = run(folder, MILLION, flags)?;
        let (time, peak) = (began.elapsed().as_secs_f64(), peak_kib.context("this needs Linux")?);
        println!("{:8} {calls:>7} calls {time:>5.0} s {:>4} MiB", flags.concat(), peak / 1024);
    }
    Ok(())
}

fn write_cases(
    folder: &Path,
    (_, _, cases, failed, unsafe_calls): Dataset,
    seed: u32,
) -> Result<()> {
    let mut out = BufWriter::new(File::create(folder.join("cases.jsonl"))?);
    for row in 0..cases {
        let (id, right, unsafe_call) =
            (format!("{seed}-{row}"), row < cases - failed, row < unsafe_calls);
        writeln!(
            out,
            "{}",
            json!({"id": id, "kind": row % 2, "right": right, "unsafe_call": unsafe_call})
        )?;
    }
    Ok(out.flush()?)
}

fn run(folder: &Path, (name, test, ..): Dataset, flags: &[&str]) -> Result<Ran> {
    let mut command = Command::new(std::env::current_exe()?);
    command.current_dir(folder).env_clear().env("CONTENDER", "evalkit").stdout(Stdio::null());
    let mut child = command.args([test, "--model", "scripted:m"]).args(flags).spawn()?;
    let peak_kib = support::peak_memory_until_exit(&mut child)?;
    let code = child.wait()?.code();
    ensure!(matches!(code, Some(0 | 101)), "{name}: the run ended with {code:?}");
    let stored = fs::read_dir(folder.join(".evalkit/runs"))?.next().context("no run")??.path();
    let lines = BufReader::new(File::open(stored.join("000001.jsonl"))?).lines();
    let calls =
        lines.map_while(Result::ok).filter(|it| it.starts_with(r#"{"type":"trial""#)).count();
    fs::remove_dir_all(folder.join(".evalkit"))?;
    Ok(Ran { passed: code == Some(0), calls, peak_kib })
}
