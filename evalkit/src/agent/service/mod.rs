//! An agent that is a web service, in any language.
//!
//! A [`copy`] is one running process, with a port and a proxy address of its own. The [`pool`] lends
//! each to one trial at a time, so whatever comes to that address is the trial's. A turn is a
//! [`request`], a [`response`], and then a wait for [`late`] model requests.

mod copy;
mod late;
mod pieces;
mod pool;
mod port;
mod request;
mod response;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use self::late::DEFAULT_LINGER;
pub(crate) use self::pool::release_services;
use self::pool::{Lease, Pool, Settings};
use self::request::Template;
use self::response::{Received, Unread};
use super::proxy::Visit;
use super::{Agent, Answer, Process};
use crate::context::{Context, ModelError, Prompt};
use crate::score::Fault;
use crate::support::error::{Error, Result};
use crate::support::{Problem, public_error};

const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(60);

/// A web service as an [`Agent`]. It is started once, and is sent each turn over HTTP. Its model
/// calls go through evalkit, so they are traced, recorded and replayed, and it needs no change.
///
/// ```
/// use evalkit::prelude::*;
///
/// #[before_all]
/// async fn start() -> Result<Service> {
///     let program = Process::new("uvicorn").args(["support:app", "--port", "{port}"]);
///     let service = Service::builder(program, "http://127.0.0.1:{port}/chat")
///         .body(json!({"message": "{prompt}", "session_id": "{session}"}))
///         .reply("/message");
///     Ok(service.start().await?)
/// }
///
/// #[evaluation(dataset = "tests/data/support.yaml", safe_tools = "none")]
/// async fn support(cx: &Context, service: &Service, row: Row) -> Result<Score> {
///     cx.play(service, &row).await
/// }
/// ```
///
/// The program gets the variables of [`Proxy::env`](super::Proxy::env), and its port in `PORT` and in
/// place of `{port}`. Each copy of it serves one trial at a time. One that hangs or ends fails its
/// trial, and is replaced. All are killed when the last clone is dropped, or when the run ends.
///
/// The reply is what the response holds, and [`Trace::output`](crate::Trace::output) is all of it.
/// A status other than 2xx is the agent's error, and so is a blank reply, unless the evaluation has
/// `allow_unanswered`.
#[derive(Clone)]
pub struct Service(Arc<Pool>);

/// Says how to start and talk to a [`Service`].
#[must_use = "nothing starts until `start` is called"]
pub struct ServiceBuilder(Settings);

/// A service is described wrongly, or did not start.
#[derive(Clone, Debug)]
pub struct ServiceError(pub(crate) Problem);
public_error!(ServiceError);

impl Service {
    /// The service that `program` runs, to which each turn is posted at `url`.
    ///
    /// The URL, the [body](ServiceBuilder::body) and the [headers](ServiceBuilder::header) are
    /// templates. They may hold `{prompt}`, [`{session}`](Context::session), `{messages}`,
    /// [`{now}`](Context::now) and `{port}`, whose values are put in as data.
    pub fn builder(program: Process, url: impl Into<String>) -> ServiceBuilder {
        ServiceBuilder(Settings {
            program,
            template: Template::new(url.into()),
            reply: None,
            copies: None,
            linger: DEFAULT_LINGER,
            start_timeout: DEFAULT_START_TIMEOUT,
        })
    }

    /// The port of the copy that serves the trial `cx`, which it keeps until the trial ends. Use it
    /// to reset or read that copy's state.
    ///
    /// # Errors
    ///
    /// When a copy has to be started, and does not start.
    pub async fn port(&self, cx: &Context) -> Result<u16> {
        Ok(self.0.lease(cx).await.map_err(Error::unlocated)?.copy.port.number)
    }

    /// Gives the service's background work the time that it has in a live run. A replay waits only
    /// for model calls, so call this before you look at what else the service has done.
    pub async fn linger(&self, cx: &Context) {
        self.0.lateness.make_up_for_a_replay(cx).await;
    }

    /// Sends one turn, and reads the response.
    async fn exchange(
        &self,
        cx: &Context,
        lease: &Lease,
        prompt: &Prompt,
    ) -> Result<Received, Unread> {
        let Settings { template, reply, .. } = &self.0.settings;
        let request = template.request(&self.0.client, lease.copy.port.number, cx, prompt);
        let response = request.map_err(Unread::Misdescribed)?.send().await;
        response::read(response.map_err(Unread::broken)?, reply.as_deref()).await
    }
}

impl ServiceBuilder {
    /// The JSON to post. A text that is exactly `{messages}` becomes the conversation so far, as
    /// Chat Completions messages. A body that is only a text is posted as plain text.
    ///
    /// The default is `{"prompt": "{prompt}", "session": "{session}", "messages": "{messages}"}`.
    pub fn body(mut self, body: impl Into<Value>) -> Self {
        self.0.template.body = body.into();
        self
    }

    /// Sends this header with each turn. A key in it is redacted.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.template.headers.push((name.into(), value.into()));
        self
    }

    /// Where the reply is in a JSON response, or in each event of a stream, as a JSON pointer such
    /// as `/message`. It may be left out if only one field could be the reply.
    pub fn reply(mut self, pointer: impl Into<String>) -> Self {
        self.0.reply = Some(pointer.into());
        self
    }

    /// Runs at most this many copies side by side. The default is 1 in a replay and 4 in a live run,
    /// and each is started only when a trial would have to wait.
    pub fn copies(mut self, copies: usize) -> Self {
        self.0.copies = Some(copies);
        self
    }

    /// How long the service must send no model request before a turn is over. The default is 1
    /// second. A replay waits only for the requests that were recorded.
    pub fn linger(mut self, quiet: Duration) -> Self {
        self.0.linger = quiet;
        self
    }

    /// Limits the wait until a copy listens. The default is 60 seconds.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.0.start_timeout = timeout;
        self
    }

    /// Starts the first copy, and waits until it listens. If it asks a model something first, its
    /// start goes on in the first trial, whose model then answers.
    ///
    /// # Errors
    ///
    /// When a template is wrong, or the service ends or does not listen. The error has its output.
    pub async fn start(self) -> Result<Service, ServiceError> {
        Pool::start(self.0).await.map(|pool| Service(Arc::new(pool))).map_err(ServiceError)
    }

    /// Finds what is wrong without starting anything.
    #[cfg(feature = "cli")]
    pub(crate) fn check(&self) -> Result<(), Problem> {
        self.0.check().map(drop)
    }
}

impl Agent for Service {
    async fn respond(&self, cx: Context, prompt: Prompt) -> Result<Answer> {
        let lease = self.0.lease(&cx).await.map_err(Error::unlocated)?;
        let (copy, _one_turn_at_a_time) = (&lease.copy, lease.turn.lock().await);
        let proxy = cx.proxy()?;
        let proxy =
            if self.0.settings.program.withholds_calls { proxy.withhold_calls() } else { proxy };
        let since = proxy.now();

        cx.trial.backend.begin_turn();
        copy.begin_turn(&cx, Visit::new(&cx, prompt.as_str(), lease.problems()));
        let received = match self.exchange(&cx, &lease, &prompt).await {
            Err(Unread::Broken(why)) => return Err(Error::unlocated(copy.broke_off(&why).await)),
            received => received,
        };
        self.0.lateness.outwait_a_turn(&cx, copy).await.map_err(Error::unlocated)?;
        copy.end_turn().await.map_err(Error::unlocated)?;

        let Received { reply, output } = match received {
            Ok(received) => received,
            Err(Unread::Misdescribed(problem)) => {
                cx.note_fault(Fault::Setup, problem.to_string());
                return Err(Error::unlocated(ModelError::new(Fault::Setup, problem.to_string())));
            }
            Err(Unread::Failed(what) | Unread::Broken(what)) => {
                return Err(Error::unlocated(copy.failed(&what).await));
            }
        };
        if reply.trim().is_empty() && !cx.call_rules().allow_unanswered {
            cx.recorder.set_attribute(crate::trace::Trace::OUTPUT, output);
            return Err(Error::unlocated(Problem::new("the service's reply is blank").hint(
                "check that `reply` points at the right field; if the service may answer with no \
                 words, set `allow_unanswered`",
            )));
        }
        // The traffic knows whether the model was cut off, which a response seldom says.
        let ending = proxy.answer_since(since, &reply).and_then(|answer| answer.ending);
        Ok(Answer { ending, output: Some(output), hides_its_steps: true, ..Answer::new(reply) })
    }
}

impl std::fmt::Debug for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Service").field(&self.0.settings.program).finish()
    }
}

impl std::fmt::Debug for ServiceBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ServiceBuilder").field(&self.0.program).finish()
    }
}
