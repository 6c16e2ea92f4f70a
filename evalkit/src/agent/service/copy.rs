//! One running process of a service.

use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::io::AsyncRead;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::port::{Port, listens};
use super::request::Location;
use crate::agent::Process;
use crate::agent::process::{BASE_URL, QUOTED_LINES, Start, last_lines};
use crate::agent::proxy::{Address, Switch, Visit};
use crate::context::Context;
use crate::support::children::{self, Registration};
use crate::support::secrets::Tail;
use crate::support::{Problem, lock, text};
use crate::trace::milliseconds;

const POLL: Duration = Duration::from_millis(10);

/// A server logs an error only after it has answered, and its last words take a moment to be read.
const LAST_OUTPUT: Duration = Duration::from_millis(100);

/// How many lines of each stream are shown of a service that did not start.
const START_LINES: usize = 20;

pub(super) struct Copy {
    pub(super) port: Port,
    pub(super) switch: Arc<Switch>,
    name: String,
    host: String,
    address: Address,
    exit: watch::Receiver<Option<ExitStatus>>,
    /// What it has written to `stdout` and `stderr` since its trial began.
    output: [Arc<Mutex<Tail>>; 2],
    /// It was sent a turn, and is not known to be done with it.
    is_busy: AtomicBool,
    has_had_a_turn: AtomicBool,
    process: Mutex<Option<Registration>>,
}

/// How far a start is followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    Listening,
    /// Or until it asks a model something, since no test has said yet which model answers.
    ListeningOrAsking,
}

impl Copy {
    pub(super) async fn spawn(program: &Process, location: &Location) -> Result<Self, Problem> {
        let port = match location.port {
            Some(port) => Port::named(&location.host, port).await?,
            None => Port::choose(&location.host).await?,
        };
        let switch = Arc::default();
        let (address, name) = (Address::lasting(&switch)?, program.name());
        let mut command = program.command(&address.url(), Start::AsAService { port: port.number });
        command.env("PORT", port.number.to_string());
        // Some servers end when their input does, so it stays open.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, registration) = children::register(&mut command).map_err(|error| {
            Problem::new(format!("cannot run `{name}`: {error}"))
                .hint("check the program's path, and the folder that it starts in")
        })?;

        let output = [keep(child.stdout.take()), keep(child.stderr.take())];
        let (input, (ended, exit)) = (child.stdin.take(), watch::channel(None));
        tokio::spawn(async move {
            ended.send_replace(child.wait().await.ok());
            drop(input);
        });
        Ok(Self {
            port,
            switch,
            name,
            host: location.host.clone(),
            address,
            exit,
            output,
            is_busy: AtomicBool::new(false),
            has_had_a_turn: AtomicBool::new(false),
            process: Mutex::new(Some(registration)),
        })
    }

    /// Follows its start for at most `patience`, which does not count the time of a model.
    pub(super) async fn wait(&self, until: Until, patience: Duration) -> Result<(), Problem> {
        let mut deadline = Instant::now() + patience;
        loop {
            if let Some(status) = self.exit_status() {
                let problem =
                    self.not_started(&format!("ended with {status} before it listened")).await;
                return Err(match status.success() {
                    true => problem.hint("a service must stay in the foreground"),
                    false => problem,
                });
            }
            let is_asking = self.switch.is_being_asked();
            if is_asking && until == Until::ListeningOrAsking
                || listens(&self.host, self.port.number).await
            {
                return Ok(());
            }
            if Instant::now() > deadline {
                let (port, time) = (self.port.number, text::duration(milliseconds(patience)));
                let what = format!("did not listen on port {port} of {} within {time}", self.host);
                let problem = self.not_started(&what).await;
                return Err(problem.hint(
                    "have it listen on the host of the `url`, and take its port from the argument \
                     `{port}` or the variable PORT; if it is only slow, raise `start_timeout`",
                ));
            }
            sleep(POLL).await;
            deadline += if is_asking { POLL } else { Duration::ZERO };
        }
    }

    async fn not_started(&self, what: &str) -> Problem {
        sleep(LAST_OUTPUT).await;
        let output: String =
            self.output().iter().map(|text| last_lines(text, START_LINES)).collect();
        Problem::new(format!("the service `{}` {what}{output}", self.name))
    }

    pub(super) fn begin_turn(&self, cx: &Context, visit: Visit) {
        self.is_busy.store(true, Ordering::Relaxed);
        self.switch.note_visit(visit);
        self.switch.connect(cx);
    }

    /// Says whether this is the first call.
    pub(super) fn take_first_turn(&self) -> bool {
        !self.has_had_a_turn.swap(true, Ordering::Relaxed)
    }

    /// Says that it is done with a turn, which fails if it has not survived that.
    pub(super) async fn end_turn(&self) -> Result<(), Problem> {
        if let Some(status) = self.exit_status() {
            return Err(self.failed(&format!("ended with {status}")).await);
        }
        self.is_busy.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Why a turn had no whole response. `why` is what the connection said.
    pub(super) async fn broke_off(&self, why: &str) -> Problem {
        let mut exit = self.exit.clone();
        drop(timeout(5 * LAST_OUTPUT, exit.wait_for(Option::is_some)).await);
        match self.exit_status() {
            Some(status) => self.failed(&format!("ended with {status}")).await,
            None => self.failed(&format!("gave no whole response: {why}")).await,
        }
    }

    /// The agent's error, with the end of its log. `what` goes on from "the service".
    pub(super) async fn failed(&self, what: &str) -> Problem {
        sleep(LAST_OUTPUT).await;
        let [_, errors] = self.output();
        Problem::new(format!("the service {what}{}", last_lines(&errors, QUOTED_LINES)))
    }

    /// Whether it can take another trial. If it has ended since its last one, that test fails.
    pub(super) fn is_usable(&self) -> bool {
        let is_busy = self.is_busy.load(Ordering::Relaxed);
        if let Some(status) = self.exit_status().filter(|_| !is_busy) {
            let errors = last_lines(&self.output()[1], QUOTED_LINES);
            let hint = format!("it must keep running; the end of its log:{errors}");
            self.switch.report(&format!("ended with {status}"), &hint);
        }
        !is_busy && self.exit_status().is_none()
    }

    /// What it has written to `stdout` and `stderr`. Its address and port differ in each copy, and
    /// would make the same failure look like a new one.
    pub(super) fn output(&self) -> [String; 2] {
        self.output.each_ref().map(|tail| {
            let text = lock(tail).text().replace(&*self.address.url(), BASE_URL);
            text.replace(&format!(":{}", self.port.number), ":{port}")
        })
    }

    pub(super) fn clear_output(&self) {
        self.output.iter().for_each(|tail| *lock(tail) = Tail::default());
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        *self.exit.borrow()
    }

    /// Ends it and all that it started, even if a thread that has timed out still holds it.
    pub(super) fn kill(&self) {
        lock(&self.process).take();
        self.port.release();
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        self.kill();
        // This lets go of a request that is still waiting for a test to claim it.
        self.switch.disconnect();
    }
}

/// The end of `stream`, which is kept up to date for as long as the service writes to it.
fn keep(stream: Option<impl AsyncRead + Unpin + Send + 'static>) -> Arc<Mutex<Tail>> {
    let tail = Arc::<Mutex<Tail>>::default();
    let kept = Arc::clone(&tail);
    tokio::spawn(children::read_output(stream, move |bytes| lock(&kept).push(bytes)));
    tail
}
