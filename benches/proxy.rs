//! What the proxy adds to a request beside a direct call, and to memory as trials add up.
//!
//! `cargo bench --bench proxy -- [TRIALS]..`. Each trial sends one request straight to a scripted
//! server and the same one through the proxy, one trial at a time. It reads `/proc`, so it needs Linux.

#[allow(dead_code)]
#[path = "../tests/e2e/support/server.rs"]
mod server;

use std::process::Command;
use std::{env, fs};

use anyhow::{Context as _, Result, ensure};
use serde_json::json;
use server::{Answer, Server};

mod suite {
    use std::sync::{LazyLock, Mutex};
    use std::time::{Duration, Instant};

    use evalkit::prelude::*;

    const TOOLS: &str = include_str!("../examples/data/tools.json");

    /// Only so many are timed, so that the times themselves do not add to the memory.
    const TIMED: usize = 2000;

    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(reqwest::Client::new);
    static TIMES: Mutex<[Vec<Duration>; 2]> = Mutex::new([Vec::new(), Vec::new()]);

    #[evaluation(dataset = "cases.jsonl", safe_tools = "all", allow_unanswered)]
    async fn both_ways(cx: &Context, row: Row) -> Result<Score> {
        let tools: serde_json::Value = serde_json::from_str(TOOLS)?;
        let messages = [json!({"role": "user", "content": row.prompt()})];
        let body = json!({"model": "scripted", "messages": messages, "tools": tools}).to_string();
        let bases = [std::env::var("OPENAI_BASE_URL")?, cx.proxy()?.url().to_owned()];
        for (way, base) in bases.iter().enumerate() {
            let (post, began) = (CLIENT.post(format!("{base}/chat/completions")), Instant::now());
            post.body(body.clone()).send().await?.error_for_status()?.bytes().await?;
            let times = &mut TIMES.lock().unwrap()[way];
            times.extend((times.len() < TIMED).then(|| began.elapsed()));
        }
        Ok(cx.trace().score_calls(row.expected()))
    }

    #[after_all]
    async fn report() -> Result<()> {
        let [direct, proxied] = std::mem::take(&mut *TIMES.lock().unwrap()).map(|mut times| {
            times.sort();
            times[times.len() / 2].as_secs_f64() * 1000.0
        });
        let status = std::fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
        let added = proxied - direct;
        eprintln!(
            "direct {direct:.3} ms, proxied {proxied:.3} ms, added {added:.3} ms; peak {}",
            peak.trim()
        );
        Ok(())
    }

    evalkit::main!();

    pub fn run() {
        main();
    }
}

fn main() -> Result<()> {
    if env::var_os("IS_THE_SUITE").is_some() {
        suite::run();
    }
    let counts: Vec<u32> = env::args().filter_map(|argument| argument.parse().ok()).collect();
    for trials in if counts.is_empty() { vec![2_000, 20_000] } else { counts } {
        let server =
            Server::start(|city, _| Answer::call("get_weather", json!({"location": city})));
        let folder = tempfile::tempdir()?;
        let row = |number| {
            let expected = json!([{"name": "get_weather"}]);
            format!(
                "{}\n",
                json!({"id": number, "prompt": format!("City {number}"), "expected": expected})
            )
        };
        fs::write(folder.path().join("cases.jsonl"), (0..trials).map(row).collect::<String>())?;
        let mut suite = Command::new(env::current_exe()?);
        suite.current_dir(&folder).env_clear().env("IS_THE_SUITE", "1");
        suite.env("OPENAI_BASE_URL", format!("{}/v1", server.url())).env("OPENAI_API_KEY", "none");
        let output = suite.args(["--model", "openai-chat:scripted", "--concurrency", "1"]).output();
        let output = output.context("cannot start the suite")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        print!("{trials:>7} trials: median {}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(())
}
