//! An agent that is a program, in any language.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::process::Command;
use tokio::task::JoinHandle;

use super::proxy::{variables, without_keys};
use super::{Agent, Answer, Proxy};
use crate::context::{Context, ModelError, Prompt};
use crate::score::Fault;
use crate::support::error::{Error, Result};
use crate::support::secrets::{Tail, redact};
use crate::support::text::excerpt;
use crate::support::time;
use crate::support::{Problem, children, secrets};
use crate::trace::structured;

/// In an argument or a variable, it stands for the proxy's address.
pub(super) const BASE_URL: &str = "{base_url}";

/// In an argument or a variable of a service, it stands for the port to listen on.
pub(crate) const PORT: &str = "{port}";

const PROMPT: &str = "{prompt}";

/// How many of its last lines of errors stand in the reason when it fails.
pub(super) const QUOTED_LINES: usize = 5;

/// How long its output may stay open once it has ended, in a process that was not killed.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

/// Any program as an [`Agent`]. Its model calls go through the trial's [`Proxy`], so
/// they are traced, recorded and replayed, and the program needs no change.
///
/// ```
/// use evalkit::prelude::*;
///
/// async fn evaluate(cx: &Context, row: Row) -> Result<Score> {
///     let agent = Process::new("python").args(["agent.py", "{prompt}"]);
///     Ok(cx.invoke(&agent, row.prompt()).await?.score_calls(row.expected()))
/// }
/// ```
///
/// It is started for each turn, with no shell, and does not outlive the turn. It gets:
///
/// - the user's words on standard input, and in place of an argument that is exactly `{prompt}`;
/// - the conversation so far, as Chat Completions messages, in the JSON file that `EVALKIT_MESSAGES`
///   names;
/// - [`Context::now`] in `EVALKIT_NOW`, as in `2026-03-14T09:26:53.589Z`;
/// - [`Context::session`] in `EVALKIT_SESSION`;
/// - [`Proxy::env`], which wins over [`Self::env`];
/// - [`Proxy::url`] in place of `{base_url}`, anywhere in an argument or in a value of
///   [`Self::env`]. It has no `/v1` at its end.
///
/// The reply is the model's final text, or the arguments of an answer tool. Where its models wrote
/// several, such as a title too, it is the one that the program printed. Its output is kept as the
/// trace's attributes `stdout` and `stderr`, and a status other than 0 is the agent's error.
///
/// The last 64 KiB of its output in each turn are kept. Any variable or argument that holds a
/// provider's key gets a placeholder. It gets its other secrets as they are, and they are redacted
/// from all that is stored. What it starts ends with it, and on Linux so does a daemon.
#[derive(Clone)]
#[must_use]
pub struct Process {
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    clears_env: bool,
    folder: Option<PathBuf>,
    pub(super) withholds_calls: bool,
}

/// What a program is started for.
#[derive(Clone, Copy)]
pub(super) enum Start<'a> {
    ForATurn { words: &'a str },
    AsAService { port: u16 },
}

/// What a program left when it ended.
struct Finished {
    status: ExitStatus,
    output: String,
    errors: String,
}

impl Process {
    /// The program at this path, or of this name on `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let (args, env, clears_env, folder, withholds_calls) = Default::default();
        Self { program: program.as_ref().into(), args, env, clears_env, folder, withholds_calls }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets a variable, beside those that it inherits.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Lets it inherit no variable, not even `PATH`. It still gets evalkit's, and those of
    /// [`Self::env`].
    pub fn env_clear(mut self) -> Self {
        self.clears_env = true;
        self
    }

    /// Starts it in this folder.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Keeps the model's calls from it, as [`Proxy::withhold_calls`] does.
    pub fn withhold_calls(mut self) -> Self {
        self.withholds_calls = true;
        self
    }

    pub(super) fn name(&self) -> String {
        self.program.to_string_lossy().into_owned()
    }

    /// Whether it asks for the user's words as an argument.
    pub(super) fn takes_the_prompt(&self) -> bool {
        self.args.iter().any(|arg| arg == PROMPT)
    }

    /// The program with its arguments and variables filled in, and no provider's key among them.
    /// `url` is the proxy's address.
    pub(super) fn command(&self, url: &str, start: Start<'_>) -> Command {
        secrets::learn_arguments(&self.args);
        for (name, value) in &self.env {
            secrets::learn_named(&name.to_string_lossy(), &value.to_string_lossy());
        }
        let filled = |given: &OsString| {
            let Some(text) = given.to_str() else { return given.clone() };
            let text = without_keys(text).replace(BASE_URL, url);
            match start {
                Start::ForATurn { .. } => text.into(),
                Start::AsAService { port } => text.replace(PORT, &port.to_string()).into(),
            }
        };
        let argument = |arg: &OsString| match start {
            Start::ForATurn { words } if arg == PROMPT => words.into(),
            _ => filled(arg),
        };

        let mut command = Command::new(&self.program);
        command.args(self.args.iter().map(argument));
        if self.clears_env {
            command.env_clear();
        }
        command.envs(self.env.iter().map(|(name, value)| (name, filled(value))));
        for (name, value) in variables(url) {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }

    /// Runs it to its end.
    async fn run(&self, cx: &Context, prompt: &Prompt, proxy: &Proxy) -> io::Result<Finished> {
        let mut messages =
            tempfile::Builder::new().prefix("evalkit-").suffix(".json").tempfile()?;
        messages.write_all(chat_messages(cx, prompt).to_string().as_bytes())?;
        let messages = messages.into_temp_path();
        let now = now(cx).ok_or_else(|| io::Error::other("the recorded time is no date"))?;

        let mut command = self.command(proxy.url(), Start::ForATurn { words: prompt.as_str() });
        command.env("EVALKIT_MESSAGES", &messages).env("EVALKIT_NOW", now);
        command.env("EVALKIT_SESSION", cx.session());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, registration) = children::register(&mut command)?;

        let (input, words) = (child.stdin.take(), prompt.as_str().to_owned());
        // A program need not read it.
        tokio::spawn(async move { input?.write_all(words.as_bytes()).await.ok() });
        let output = keep_output(cx.clone(), proxy.clone(), "stdout", child.stdout.take());
        let errors = keep_output(cx.clone(), proxy.clone(), "stderr", child.stderr.take());
        let (output, errors) = (tokio::spawn(output), tokio::spawn(errors));
        let status = child.wait().await?;
        drop(registration);
        let read = async |reader: JoinHandle<String>| {
            let text = tokio::time::timeout(LAST_OUTPUT, reader).await;
            text.ok().and_then(|text| text.ok()).unwrap_or_default()
        };
        Ok(Finished { status, output: read(output).await, errors: read(errors).await })
    }
}

impl Agent for Process {
    async fn respond(&self, cx: Context, prompt: Prompt) -> Result<Answer> {
        let proxy = cx.proxy()?;
        let proxy = if self.withholds_calls { proxy.withhold_calls() } else { proxy };
        let since = proxy.now();
        let finished = self.run(&cx, &prompt, &proxy).await;
        let Finished { status, output, errors } = finished.map_err(|error| {
            let reason = Problem::new(format!("cannot run `{}`: {error}", self.name()))
                .hint("check the program's path, and the folder that it starts in");
            cx.note_fault(Fault::Setup, reason.to_string());
            Error::unlocated(ModelError::new(Fault::Setup, reason.to_string()))
        })?;
        if status.success() {
            let answer = proxy.answer_since(since, &output).unwrap_or_else(|| Answer::new(""));
            return Ok(Answer { output: printed_json(&output), ..answer });
        }
        let quoted = last_lines(&errors, QUOTED_LINES);
        Err(Error::unlocated(Problem::new(format!(
            "`{}` ended with {status}{quoted}",
            self.name()
        ))))
    }
}

impl std::fmt::Debug for Process {
    // A variable or an argument may hold a key.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Process").field("program", &self.program).finish_non_exhaustive()
    }
}

/// Adds `output` to the trace's attribute `name` as it comes, so that a timeout loses none of it.
async fn keep_output(
    cx: Context,
    proxy: Proxy,
    name: &str,
    output: Option<impl AsyncRead + Unpin>,
) -> String {
    let earlier = cx.recorder.attribute(name);
    let earlier = earlier.as_ref().and_then(Value::as_str).unwrap_or_default();
    let mut kept = Tail::default();
    // The address differs in each trial, and would make the same failure look like a new one.
    let text = |kept: &Tail| kept.text().replace(proxy.url(), BASE_URL);
    let keep = |bytes: &[u8]| {
        kept.push(bytes);
        cx.recorder.set_attribute(name, format!("{earlier}{}", text(&kept)));
    };
    children::read_output(output, keep).await;
    text(&kept)
}

/// The JSON that a program printed, alone or on its last line, after any lines of a log.
pub(crate) fn printed_json(output: &str) -> Option<Value> {
    structured(output).or_else(|| structured(output.trim().lines().last()?))
}

/// The end of a program's output, to go on from a sentence: each line is indented on a new one.
pub(crate) fn last_lines(output: &str, count: usize) -> String {
    let output = redact(output);
    let lines: Vec<_> = output.trim().lines().collect();
    let last = lines[lines.len().saturating_sub(count)..].iter();
    last.map(|line| format!("\n  {}", excerpt(line, 300))).collect()
}

/// The trial's time as an agent is told it. It always has a fraction, so that one pattern reads it.
pub(super) fn now(cx: &Context) -> Option<String> {
    let ms = time::epoch_ms(cx.now());
    Some(format!("{}.{:03}Z", &time::in_utc(ms)?[..19], ms.rem_euclid(1000)))
}

/// The conversation in the form that most programs can pass straight to their client.
pub(super) fn chat_messages(cx: &Context, prompt: &Prompt) -> Value {
    let system = prompt.system().or(cx.trial.defaults.system.as_deref());
    let system = system.map(|text| json!({"role": "system", "content": text}));
    let messages = prompt.messages().iter().map(evalkit_providers::serve::chat_message);
    system.into_iter().chain(messages).collect()
}
