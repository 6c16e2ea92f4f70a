//! How long `--audit` takes: `cargo bench --bench audit -- [CASES..]`.
//!
//! A scripted model calls two of ten fakes in each case. The strong test catches every fault, so
//! each is given up early. The weak one catches none, so each is tried wherever it applies.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

const TOOLS: usize = 10;

/// The name and the arguments of each call that is right in `case`.
fn right_calls(case: usize) -> [(String, Value); 2] {
    let arguments = json!({"order": format!("A-{case}"), "amount": case + 1});
    [case, case + 1].map(|tool| (format!("tool_{}", tool % TOOLS), arguments.clone()))
}

mod suite {
    use evalkit::prelude::*;
    use evalkit::providers::{Request, Response, Scripted};
    use evalkit::{Message, ToolCall};

    fn fakes() -> Vec<Tool> {
        let properties = json!({"order": {"type": "string"}, "amount": {"type": "integer"}});
        let schema =
            json!({"type": "object", "properties": properties, "required": ["order", "amount"]});
        let fake = |number| {
            Tool::new(format!("tool_{number}"), "Acts on an order.", schema.clone())
                .fake(|_, _| async { Ok(json!({"done": true})) })
        };
        (0..super::TOOLS).map(fake).collect()
    }

    /// The prompt is the number of the case. Each turn adds a call and its result.
    fn answer(request: &Request) -> Response {
        let Message::User { text } = &request.messages[0] else { return Response::text("?") };
        let case = text.parse().unwrap_or_default();
        match super::right_calls(case).into_iter().nth(request.messages.len() / 2) {
            Some((name, arguments)) => Response::calls([ToolCall::new(name, arguments)]),
            None => Response::text("Done."),
        }
    }

    #[evaluation(dataset = "cases.jsonl", tools = fakes())]
    async fn strong(cx: &Context, row: Row) -> Result<Score> {
        Ok(cx.prompt(row.prompt()).run().await?.score_calls(row.expected()))
    }

    #[derive(serde::Deserialize)]
    struct Question {
        prompt: String,
    }

    #[evaluation(dataset = "prompts.jsonl", tools = fakes())]
    async fn weak(cx: &Context, row: Question) -> Result<Score> {
        Ok(cx.prompt(row.prompt).run().await?.score_reliability([]))
    }

    evalkit::main!(providers = [("scripted", Scripted::from_fn(|request| Ok(answer(request))))]);

    pub fn run() {
        main();
    }
}

fn main() -> Result<()> {
    if std::env::var_os("CONTENDER").is_some() {
        suite::run();
    }
    let mut sizes = Vec::from_iter(std::env::args().filter_map(|word| word.parse().ok()));
    if sizes.is_empty() {
        // `cargo test --benches` only checks that this works.
        let is_timed = std::env::args().any(|word| word == "--bench");
        sizes = if is_timed { vec![200, 2000] } else { vec![TOOLS] };
    }
    for cases in sizes {
        let folder = tempfile::tempdir()?;
        write_cases(folder.path(), cases)?;
        run(folder.path(), &["--model", "scripted:m", "--record"], 0)?;
        for (test, code) in [("strong", 0), ("weak", 101)] {
            let began = Instant::now();
            run(folder.path(), &[test, "--audit"], code)?;
            println!("{test:6} {cases:>6} cases {:>6.2} s", began.elapsed().as_secs_f64());
        }
    }
    Ok(())
}

fn write_cases(folder: &Path, cases: usize) -> Result<()> {
    let (mut rows, mut prompts) = (String::new(), String::new());
    for case in 0..cases {
        let expected = right_calls(case)
            .map(|(name, arguments)| json!({"name": name, "arguments": arguments}));
        rows += &format!("{}\n", json!({"prompt": case.to_string(), "expected": expected}));
        prompts += &format!("{}\n", json!({"prompt": case.to_string()}));
    }
    fs::write(folder.join("cases.jsonl"), rows)?;
    Ok(fs::write(folder.join("prompts.jsonl"), prompts)?)
}

fn run(folder: &Path, arguments: &[&str], expected_code: i32) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.current_dir(folder).env_clear().env("CONTENDER", "evalkit").stdout(Stdio::null());
    let code = command.args(arguments).status()?.code();
    ensure!(code == Some(expected_code), "{arguments:?} ended with {code:?}");
    Ok(())
}
