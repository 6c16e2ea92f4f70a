//! What evalkit costs beside a bare HTTP client that sends the same requests to a scripted server.
//!
//! `cargo bench --bench overhead -- [CASES] [LATENCY_MS]`. Each contender is a child process, so
//! that the server's time is not counted. It reads `/proc`, so it needs Linux.
//!
//! `cargo bench --bench overhead -- loops` times one tool loop of each of three lengths.

#[allow(dead_code)]
#[path = "../tests/e2e/support/server.rs"]
mod server;

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};
use server::{Answer, Server};

const CONCURRENCY: usize = 64;
const TOOLS: &str = include_str!("../examples/data/tools.json");

mod suite {
    use evalkit::prelude::*;

    #[evaluation(dataset = "cases.jsonl", tools = Tool::load("tools.json")?)]
    async fn routing(cx: &Context, row: Row) -> Result<Score> {
        Ok(cx.prompt(row.prompt()).await?.score_calls(row.expected()))
    }

    #[evaluation(tools = Tool::load("tools.json")?)]
    async fn one_loop(cx: &Context) -> Result<bool> {
        let turns = std::env::var("TURNS")?.parse()?;
        let weather = cx.tools()[0].clone().fake(|_, _| async { Ok(json!("Foggy.")) });
        let trace = cx.prompt("Go on.").tools([weather]).max_turns(turns).run().await?;
        Ok(trace.tool_calls().len() == turns as usize)
    }

    evalkit::main!();

    pub fn run() {
        main();
    }
}

fn main() -> Result<()> {
    match env::var("CONTENDER").as_deref() {
        Ok("evalkit") => suite::run(),
        Ok(_) => bare_client()?,
        Err(_) if env::args().any(|word| word == "loops") => loops()?,
        Err(_) => compare()?,
    }
    Ok(())
}

fn compare() -> Result<()> {
    let mut numbers = env::args().filter_map(|argument| argument.parse().ok());
    let (cases, latency) = (numbers.next().unwrap_or(20_000), numbers.next().unwrap_or(0));
    let server = Server::start(move |city, _| {
        thread::sleep(Duration::from_millis(latency));
        Answer::call("get_weather", json!({"location": city}))
    });
    let folder = tempfile::tempdir()?;
    let row = |number| {
        let expected = json!([{"name": "get_weather", "arguments": {"location": city(number)}}]);
        format!("{}\n", json!({"id": number, "prompt": city(number), "expected": expected}))
    };
    fs::write(folder.path().join("cases.jsonl"), (0..cases as usize).map(row).collect::<String>())?;
    fs::write(folder.path().join("tools.json"), TOOLS)?;

    println!("{cases} cases at {latency} ms, {CONCURRENCY} at once");
    let mut cpu_times = Vec::new();
    for contender in ["bare client", "evalkit"] {
        let mut command = contender_command(contender, folder.path(), &server)?;
        let (wall, cpu) = timed(command.env("CASES", cases.to_string()).arg("routing"))?;
        println!("{contender:12} wall {wall:6.2} s   CPU {cpu:6.2} s");
        cpu_times.push(cpu);
    }
    println!("evalkit takes {:.1} times the bare client's CPU", cpu_times[1] / cpu_times[0]);
    Ok(())
}

fn loops() -> Result<()> {
    let server = Server::start(|_, _| Answer::call("get_weather", json!({"location": "Oslo"})));
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("tools.json"), TOOLS)?;
    for turns in ["100", "300", "1000"] {
        let mut command = contender_command("evalkit", folder.path(), &server)?;
        let (_, cpu) = timed(command.env("TURNS", turns).args(["one_loop", "--timeout", "10m"]))?;
        println!("{turns:>4} turns   CPU {cpu:6.2} s");
    }
    Ok(())
}

fn contender_command(contender: &str, folder: &Path, server: &Server) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.current_dir(folder).env_clear().stdout(Stdio::null()).env("CONTENDER", contender);
    command.env("OPENAI_BASE_URL", format!("{}/v1", server.url())).env("OPENAI_API_KEY", "none");
    command.args(["--model", "openai-chat:scripted", "--concurrency", &CONCURRENCY.to_string()]);
    Ok(command)
}

/// The wall time and the CPU time of `command`, in seconds.
fn timed(command: &mut Command) -> Result<(f64, f64)> {
    let (began, before) = (Instant::now(), children_cpu_seconds()?);
    ensure!(command.status()?.success(), "{command:?} failed");
    Ok((began.elapsed().as_secs_f64(), children_cpu_seconds()? - before))
}

fn city(number: usize) -> String {
    format!("City {number}")
}

/// The user and system time of the children that have ended, which Linux counts in hundredths.
fn children_cpu_seconds() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat").context("this benchmark needs Linux")?;
    let after_name = stat.rsplit_once(") ").context("unexpected /proc/self/stat")?.1;
    let ticks = after_name.split(' ').skip(13).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / 100.0)
}

/// Sends each request and parses its reply, on one thread. It reads no dataset and stores nothing.
#[tokio::main(flavor = "current_thread")]
async fn bare_client() -> Result<()> {
    let url = format!("{}/chat/completions", env::var("OPENAI_BASE_URL")?);
    let cases: usize = env::var("CASES")?.parse()?;
    let tools: Value = serde_json::from_str(TOOLS)?;
    let (client, next) = (reqwest::Client::new(), Arc::new(AtomicUsize::new(0)));
    let mut workers = tokio::task::JoinSet::new();
    for _ in 0..CONCURRENCY {
        let (client, next, url, tools) = (client.clone(), next.clone(), url.clone(), tools.clone());
        workers.spawn(async move {
            while let Some(case) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|n| *n < cases)
            {
                let messages = [json!({"role": "user", "content": city(case)})];
                let body = json!({"model": "scripted", "messages": messages, "tools": tools});
                let reply = client.post(&url).body(body.to_string()).send().await?.bytes().await?;
                let reply: Value = serde_json::from_slice(&reply)?;
                ensure!(reply["choices"][0]["message"]["tool_calls"].is_array(), "no call");
            }
            Ok(())
        });
    }
    workers.join_all().await.into_iter().collect()
}
