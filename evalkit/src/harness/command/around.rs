//! The commands that run around a trial: `before_each` resets the world, and `check` reads it.

use std::process::{ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;

use super::metrics::{self, CHECK};
use crate::agent::{PORT, last_lines, printed_json};
use crate::cases::dataset::Row;
use crate::context::Context;
use crate::score::{Fault, Score};
use crate::support::error::{Error, Result};
use crate::support::secrets::Tail;
use crate::support::text::{self, excerpt};
use crate::support::{Problem, children};
use crate::trace::milliseconds;

/// How many lines of each of its streams stand in a reason.
const QUOTED_LINES: usize = 10;

/// How long its output may stay open once it has ended, in a process that was not killed.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

/// One of a suite's commands.
pub(super) struct Around {
    key: &'static str,
    pub(super) words: Vec<String>,
    /// Why it cannot be started, so that later trials need not be paid for to find that out.
    unstartable: OnceLock<Problem>,
}

/// The trial that a command runs for.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub(super) cx: &'a Context,
    pub(super) row: &'a Row,
    /// That of the copy of the service which the trial has.
    pub(super) port: Option<u16>,
}

struct Finished {
    status: ExitStatus,
    output: String,
    errors: String,
}

impl Around {
    pub(super) fn new(key: &'static str, words: Vec<String>) -> Self {
        Self { key, words, unstartable: OnceLock::new() }
    }

    /// Faults the trial if an earlier one could not start this command.
    pub(super) fn demand_startable(&self, cx: &Context) -> Result<()> {
        self.unstartable.get().map_or(Ok(()), |why| Err(setup_fault(cx, why.clone())))
    }

    pub(super) async fn prepare(&self, trial: Trial<'_>) -> Result<()> {
        let finished = self.run(trial, json!({})).await?;
        if finished.status.success() {
            return Ok(());
        }
        Err(setup_fault(trial.cx, Problem::new(self.failure(&finished))))
    }

    /// Adds the command's verdict on the trial, and any metrics that it prints, to `score`.
    pub(super) async fn check(&self, trial: Trial<'_>, score: Score) -> Result<Score> {
        let trace = trial.cx.trace();
        let input = json!({"reply": trace.text(), "output": trace.output(), "trace": trace});
        let finished = self.run(trial, input).await?;
        let verdict = match finished.status.success() {
            true => Score::new(1.0),
            false => Score::new(0.0).reason(self.failure(&finished)),
        };
        let printed = printed_json(&finished.output).unwrap_or_default();
        let mut printed = printed.as_object().into_iter().flatten();
        let score = printed.try_fold(score.and(CHECK, verdict), |score, (name, value)| {
            add_printed(score, name, value)
        });
        score.map_err(Error::unlocated)
    }

    fn failure(&self, Finished { status, output, errors }: &Finished) -> String {
        let [output, errors] = [output, errors].map(|text| last_lines(text, QUOTED_LINES));
        format!("`{}` ended with {status}{output}{errors}", self.key)
    }

    /// Runs it to its end, with `input` and the trial's row and session on its standard input.
    async fn run(&self, Trial { cx, row, port }: Trial<'_>, mut input: Value) -> Result<Finished> {
        input["row"] = json!(row);
        input["row"]["id"] = row.id().into();
        input["session"] = cx.session().into();
        let port = port.map(|port| port.to_string());
        let filled =
            |word: &String| port.as_ref().map_or(word.clone(), |port| word.replace(PORT, port));
        let mut command = Command::new(&self.words[0]);
        command
            .args(self.words[1..].iter().map(filled))
            .envs(port.iter().map(|port| ("PORT", port)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let _not_the_agent_s_time = cx.trial.backend.queue();
        let (mut child, registration) = children::register(&mut command).map_err(|error| {
            let what = format!("`{}` cannot run `{}`: {error}", self.key, self.words[0]);
            let problem = Problem::new(what).hint("check the program's path; no shell runs it");
            setup_fault(cx, self.unstartable.get_or_init(|| problem).clone())
        })?;
        let (stdin, input) = (child.stdin.take(), input.to_string());
        // A command need not read it.
        tokio::spawn(async move { stdin?.write_all(input.as_bytes()).await.ok() });
        let readers = [
            tokio::spawn(tail_of(child.stdout.take())),
            tokio::spawn(tail_of(child.stderr.take())),
        ];
        let allowed = cx.trial.defaults.timeout;
        let Ok(status) = timeout(allowed, child.wait()).await else {
            let what =
                format!("`{}` timed out after {}", self.key, text::duration(milliseconds(allowed)));
            return Err(setup_fault(cx, Problem::new(what)));
        };
        drop(registration);
        let read = async |reader| match timeout(LAST_OUTPUT, reader).await {
            Ok(Ok(text)) => text,
            _ => String::new(),
        };
        let [output, errors] = readers;
        let status = status.map_err(Error::unlocated)?;
        Ok(Finished { status, output: read(output).await, errors: read(errors).await })
    }
}

/// A number or a truth that a check printed is a metric. Anything else is stored with the trial.
fn add_printed(score: Score, name: &str, value: &Value) -> Result<Score, Problem> {
    let Some(number) = value.as_f64().or(value.as_bool().map(f64::from)) else {
        return Ok(score.data(name, value));
    };
    let shown = excerpt(name, 80);
    if metrics::is_taken(name)
        || name.is_empty()
        || name.starts_with("latency")
        || name.contains('.')
    {
        let what = format!("`check` printed the metric `{shown}`, a name that evalkit uses itself");
        return Err(Problem::new(what).hint("give it another name, with no dot in it"));
    }
    if !(0.0..=1.0).contains(&number) {
        let what =
            format!("`check` printed {number} as the metric `{shown}`, which must be from 0 to 1");
        return Err(Problem::new(what).hint("print other figures as text, or to standard error"));
    }
    Ok(score.metric(name, number))
}

async fn tail_of(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut tail = Tail::default();
    children::read_output(stream, |bytes| tail.push(bytes)).await;
    tail.text().into_owned()
}

fn setup_fault(cx: &Context, problem: Problem) -> Error {
    cx.note_fault(Fault::Setup, problem.to_string());
    Error::unlocated(problem)
}
