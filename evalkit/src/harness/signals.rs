//! Ctrl-C, and a request to terminate.

use std::future::poll_fn;
use std::io;
use std::time::Duration;

use super::{Exit, exit};
use crate::run::Run;

/// How long the trials in flight have to end, since their requests are paid for.
const GRACE: Duration = Duration::from_secs(2);

/// The signals that would otherwise kill the process from now on.
pub(super) struct Signals {
    #[cfg(unix)]
    streams: Vec<tokio::signal::unix::Signal>,
    #[cfg(windows)]
    streams: Vec<tokio::signal::windows::CtrlC>,
}

impl Signals {
    /// Needs a runtime to be entered.
    pub(super) fn catch() -> io::Result<Self> {
        #[cfg(unix)]
        let streams = {
            use tokio::signal::unix::{SignalKind, signal};
            vec![signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]
        };
        #[cfg(windows)]
        let streams = vec![tokio::signal::windows::ctrl_c()?];
        Ok(Self { streams })
    }

    /// The first signal stops the run, the second cuts its grace short, and the third exits.
    pub(super) async fn stop(mut self, run: Run) {
        self.next().await;
        run.stop();
        let _ = tokio::time::timeout(GRACE, self.next()).await;
        run.interrupt();
        self.next().await;
        exit(Exit::Failed);
    }

    async fn next(&mut self) {
        poll_fn(|cx| {
            let polls = self.streams.iter_mut().map(|stream| stream.poll_recv(cx));
            polls
                .map(|poll| poll.map(drop))
                .find(|poll| poll.is_ready())
                .unwrap_or(std::task::Poll::Pending)
        })
        .await;
    }
}
