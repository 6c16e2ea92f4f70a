//! An agent that is a program, in any language.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use evalkit_providers::Message;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::task::JoinHandle;

use super::proxy::without_keys;
use super::{Agent, Answer, Proxy};
use crate::context::{Context, ModelError, Prompt};
use crate::score::Fault;
use crate::support::error::{Error, Result};
use crate::support::secrets::{Tail, redact};
use crate::support::text::excerpt;
use crate::support::time;
use crate::support::{Problem, children, secrets};

/// In an argument or a variable, it stands for the proxy's address.
const BASE_URL: &str = "{base_url}";

/// How many of its last lines of errors stand in the reason when it fails.
const QUOTED_LINES: usize = 5;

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
    withholds_calls: bool,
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

    fn name(&self) -> String {
        self.program.to_string_lossy().into_owned()
    }

    /// The program with its arguments and variables filled in, and no provider's key among them.
    fn command(&self, cx: &Context, prompt: &Prompt, proxy: &Proxy) -> Command {
        secrets::learn_arguments(&self.args);
        for (name, value) in &self.env {
            secrets::learn_named(&name.to_string_lossy(), &value.to_string_lossy());
        }
        let own_keys = &cx.trial.defaults.secret_variables;
        let filled = |given: &OsString| match given.to_str() {
            Some(text) => without_keys(text, own_keys).replace(BASE_URL, proxy.url()).into(),
            None => given.clone(),
        };
        let argument =
            |arg: &OsString| if arg == "{prompt}" { prompt.as_str().into() } else { filled(arg) };

        let mut command = Command::new(&self.program);
        command.args(self.args.iter().map(argument));
        if self.clears_env {
            command.env_clear();
        }
        command.envs(self.env.iter().map(|(name, value)| (name, filled(value))));
        for (name, value) in proxy.env() {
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
        let system = prompt.system().or(cx.trial.defaults.system.as_deref());
        messages.write_all(chat_messages(system, prompt.messages()).to_string().as_bytes())?;
        let messages = messages.into_temp_path();
        let ms = time::epoch_ms(cx.now());
        let now =
            time::in_utc(ms).ok_or_else(|| io::Error::other("the recorded time is no date"))?;
        // Always with a fraction, so that one pattern reads it.
        let now = format!("{}.{:03}Z", &now[..19], ms.rem_euclid(1000));

        let mut command = self.command(cx, prompt, proxy);
        command.env("EVALKIT_MESSAGES", &messages).env("EVALKIT_NOW", now);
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
            return Ok(proxy.answer_since(since, &output).unwrap_or_else(|| Answer::new("")));
        }
        let errors = redact(&errors);
        let lines: Vec<_> = errors.trim().lines().collect();
        let quoted = lines[lines.len().saturating_sub(QUOTED_LINES)..].iter();
        let quoted: String = quoted.map(|line| format!("\n  {}", excerpt(line, 300))).collect();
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
    let Some(mut output) = output else { return String::new() };
    let earlier = cx.recorder.attribute(name);
    let earlier = earlier.as_ref().and_then(Value::as_str).unwrap_or_default();
    let (mut kept, mut chunk) = (Tail::default(), vec![0; 8 << 10]);
    // The address differs in each trial, and would make the same failure look like a new one.
    let text = |kept: &Tail| kept.text().replace(proxy.url(), BASE_URL);
    while let Ok(count @ 1..) = output.read(&mut chunk).await {
        kept.push(&chunk[..count]);
        cx.recorder.set_attribute(name, format!("{earlier}{}", text(&kept)));
    }
    text(&kept)
}

/// The form that most programs can pass straight to their client.
fn chat_messages(system: Option<&str>, messages: &[Message]) -> Value {
    let system = system.map(|text| json!({"role": "system", "content": text}));
    system.into_iter().chain(messages.iter().map(evalkit_providers::serve::chat_message)).collect()
}
