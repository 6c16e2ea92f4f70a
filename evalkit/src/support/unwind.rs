//! Turns a panic in the user's code into a message with its location, without noise on stderr.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::Once;
use std::task::Poll;

use super::Problem;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static LOCATION: RefCell<Option<String>> = const { RefCell::new(None) };
    static TRIPWIRE: Tripwire = const { Tripwire(Cell::new(false)) };
}

/// Shows as `panicked at FILE:LINE:COLUMN: MESSAGE`.
#[derive(Debug)]
pub(crate) struct Panic {
    location: Option<String>,
    pub(crate) message: String,
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Some(location) => write!(f, "panicked at {location}: {}", self.message),
            None => write!(f, "panicked: {}", self.message),
        }
    }
}

impl From<Panic> for Problem {
    fn from(panic: Panic) -> Self {
        Self::new(panic)
    }
}

/// Runs `work`, and catches its panic.
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    install_hook();
    let was_catching = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(was_catching);
    outcome.map_err(|payload| Panic {
        location: LOCATION.take(),
        message: message(&*payload).to_owned(),
    })
}

/// [`catch`] for each poll of a future.
pub(crate) async fn catch_async<T>(future: impl Future<Output = T>) -> Result<T, Panic> {
    let mut future = pin!(future);
    std::future::poll_fn(|cx| match catch(|| future.as_mut().poll(cx)) {
        Ok(poll) => poll.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    })
    .await
}

/// While this guard lives, a call of `process::exit` on its thread aborts the process, because
/// `exit(0)` would look like a passing run.
///
/// On Linux and macOS, `exit` drops the calling thread's thread-locals but nothing on its stack. So
/// the thread-local `Tripwire` is dropped while it is still armed only if the guard never was.
pub(crate) struct ExitGuard(());

struct Tripwire(Cell<bool>);

impl ExitGuard {
    pub(crate) fn new() -> Self {
        TRIPWIRE.with(|armed| armed.0.set(true));
        Self(())
    }
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        TRIPWIRE.with(|armed| armed.0.set(false));
    }
}

impl Drop for Tripwire {
    fn drop(&mut self) {
        if self.0.get() {
            let what = "an evaluation or a hook called `process::exit`, so the run has no verdict";
            let problem = Problem::new(what).hint("return an error instead");
            let _ = writeln!(io::stderr(), "error: {problem}");
            crate::support::children::kill_all();
            std::process::abort();
        }
    }
}

fn message(payload: &(dyn Any + Send)) -> &str {
    let literal = payload.downcast_ref::<&str>().copied();
    literal.or(payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("(no message)")
}

fn install_hook() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if CATCHING.get() {
                LOCATION.set(info.location().map(ToString::to_string));
            } else {
                previous(info);
            }
        }));
    });
}
