//! One session with a server. It has a thread and a runtime of its own, so it does not depend on
//! where it was opened, and a case that blocks its thread cannot stall it.

use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use rmcp::model::CallToolRequestParams;
use rmcp::service::ServiceError;
use serde_json::{Map, Value};
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use super::transport::{Process, Session, Transport};
use super::{ServerError, result};
use crate::support::error::{Error, chain};
use crate::support::secrets::redact;
use crate::support::text::excerpt;
use crate::support::{Cause, Problem, lock};

/// A list that has not ended by then is going round in circles.
const MAX_PAGES: usize = 1000;

type Listed = Vec<rmcp::model::Tool>;

pub(super) struct Connection {
    /// Unlike its peer, it follows a result that takes several rounds.
    session: Arc<Session>,
    runtime: Handle,
    timeout: Duration,
    diagnosis: Arc<Diagnosis>,
    /// The thread ends when this is dropped.
    _alive: oneshot::Sender<()>,
}

/// Knows enough to say what became of a server.
struct Diagnosis {
    name: String,
    process: Mutex<Option<Process>>,
    last_words: OnceLock<Option<String>>,
}

impl Diagnosis {
    fn error(&self, what: impl Into<Problem>) -> ServerError {
        // The user's own code may print this error, so it is redacted at once.
        let presentable = |what: &str| excerpt(&redact(what), 2000);
        ServerError::new(&self.name, what.into().reworded(presentable))
    }

    /// For a server that is of no more use. Its stderr usually says why.
    fn abandon(&self, what: Problem) -> ServerError {
        match self.last_words.get_or_init(|| lock(&self.process).take()?.kill()) {
            Some(said) => self.error(what.reworded(|what| format!("{what}; it last said: {said}"))),
            None => self.error(what),
        }
    }
}

impl Connection {
    pub(super) fn open(
        name: String,
        transport: Transport,
        headers: Vec<(String, String)>,
        timeout: Duration,
    ) -> Result<(Self, Listed), ServerError> {
        transport.learn_secrets(&headers);
        let diagnosis =
            Arc::new(Diagnosis { name, process: Mutex::default(), last_words: OnceLock::new() });
        let (opened, outcome) = mpsc::channel();
        let (alive, dropped) = oneshot::channel();
        let shared = Arc::clone(&diagnosis);
        let serve = async move {
            let mut process = None;
            let greeting =
                tokio::time::timeout(timeout, greet(transport, headers, &mut process)).await;
            *lock(&shared.process) = process;
            match greeting
                .unwrap_or_else(|_| Err(format!("did not answer within {timeout:?}").into()))
            {
                Ok((session, listed)) => {
                    let session = Arc::new(session);
                    let _ = opened.send(Ok((Arc::clone(&session), Handle::current(), listed)));
                    let _ = dropped.await;
                    if let Some(mut session) = Arc::into_inner(session) {
                        let _ = session.close_with_timeout(Duration::from_secs(1)).await;
                    }
                }
                Err(what) => drop(opened.send(Err(what))),
            }
        };
        let thread = thread::Builder::new().name("evalkit-mcp".to_owned()).spawn(move || {
            runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map(|runtime| runtime.block_on(serve))
        });
        thread.map_err(|error| diagnosis.error(format!("cannot be given a thread: {error}")))?;

        let outcome = outcome.recv().unwrap_or_else(|_| Err("cannot be given a runtime".into()));
        let (session, runtime, listed) = outcome.map_err(|what| diagnosis.abandon(what))?;
        Ok((Self { session, runtime, timeout, diagnosis, _alive: alive }, listed))
    }

    /// The inner error is the server's answer to a call that failed; the outer, that it gave none.
    pub(super) async fn call(
        &self,
        tool: String,
        arguments: Map<String, Value>,
    ) -> Result<Result<Value, Error>, ServerError> {
        let request = CallToolRequestParams::new(tool.clone()).with_arguments(arguments);
        let (session, timeout) = (self.session.clone(), self.timeout);
        let answer = self
            .runtime
            .spawn(async move { tokio::time::timeout(timeout, session.call_tool(request)).await });
        let failed =
            |what: &str| self.diagnosis.error(format!("gave no answer to `{tool}`: {what}"));
        match answer.await.map_err(|error| failed(&error.to_string()))? {
            Ok(Ok(result)) => Ok(result::read(result)),
            Ok(Err(ServiceError::McpError(refusal))) => Ok(Err(Error::unlocated(refusal.message))),
            Ok(Err(ServiceError::TransportClosed)) => {
                Err(self.diagnosis.abandon(format!("was gone when `{tool}` was called").into()))
            }
            Ok(Err(error)) => Err(failed(&describe(&error))),
            Err(_) => {
                Err(self.diagnosis.error(format!("did not answer `{tool}` within {timeout:?}")))
            }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        drop(lock(&self.diagnosis.process).take());
    }
}

async fn greet(
    transport: Transport,
    headers: Vec<(String, String)>,
    process: &mut Option<Process>,
) -> Result<(Session, Listed), Problem> {
    let session = transport.open(headers, process).await?;
    let listed = session.list_all_tools_with_max_pages(MAX_PAGES).await;
    let listed = listed.map_err(|error| {
        Problem::new(format!("did not list its tools: {}", describe(&error)))
            .because(Cause::BrokenServer)
    })?;
    Ok((session, listed.items))
}

fn describe(error: &ServiceError) -> String {
    match error {
        ServiceError::TransportSend(error) => chain(&*error.error),
        other => chain(other),
    }
}
