//! An address on loopback that stands in for the vendors, so that any agent is evaluated unchanged.
//!
//! The [`listener`] finds a request's trial by its path, and [`relay`] has the trial's backend answer
//! it like any other. [`traffic`] works out from the requests and replies what the agent did.

mod encoding;
mod environment;
mod intake;
mod lasting;
mod listener;
mod overflows;
mod relay;
mod smolagents;
#[cfg(test)]
mod tests;
mod traffic;
mod unseen;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use evalkit_providers::serve::Session;
use tokio::sync::RwLock;
use tokio::task::JoinSet;

use crate::context::Context;
use crate::score::Fault;
use crate::support::error::Result;
use crate::support::lock;
pub(super) use environment::variables;
pub(crate) use environment::without_keys;
pub(super) use lasting::{Switch, Visit};
pub(super) use listener::Address;
use overflows::Overflows;
use traffic::{ReplyId, Traffic};

/// Why the calls of an agent that has the proxy are unknown until a model has answered it there.
const NO_CHAT: &str = "no chat with a model went through the proxy";

/// A trial's stand-in for the vendors' servers. An agent that is pointed at it is traced, recorded,
/// replayed, retried and budgeted like [`Context::prompt`], and needs no change.
///
/// ```
/// use evalkit::prelude::*;
/// # mod my_app {
/// #     pub struct Assistant;
/// #     impl Assistant {
/// #         pub fn new(_: &str) -> Self { Self }
/// #         pub async fn ask(&self, _: &str) -> std::io::Result<()> { Ok(()) }
/// #     }
/// # }
///
/// async fn evaluate(cx: &Context, row: Row) -> Result<Score> {
///     let agent = my_app::Assistant::new(cx.proxy()?.url());
///     agent.ask(row.prompt().as_str()).await?;
///     Ok(cx.trace().score_calls(row.expected()))
/// }
/// ```
///
/// The address works until the trial ends, even if this value is dropped.
///
/// # Limits
///
/// - A trial in which the proxy refused a POST is a `setup` fault, even if the agent went on. It
///   refuses a request of over 32 MiB, `functions`, and several answers (`n`) to a request with
///   tools.
/// - It answers a denied, failed or canned call itself, up to ten times for one request, and the
///   agent sees only the other calls.
/// - A call whose result never goes back to the model is `not_run`. It fails `success` unless the
///   evaluation has `allow_unanswered`, and `effect_at_most` counts it.
/// - Where the provider speaks the agent's protocol, unknown fields go on unchanged.
/// - A recording does not tell the role `developer` from `system`.
#[derive(Clone)]
pub struct Proxy {
    url: Arc<str>,
    cx: Context,
}

/// What the addresses of one trial share.
#[derive(Default)]
struct Proxied {
    addresses: Mutex<Vec<Address>>,
    session: Mutex<Session>,
    traffic: Mutex<Traffic>,
    overflows: Mutex<Overflows>,
    withholds_calls: AtomicBool,
    /// Some request reached the trial, if only one that was refused.
    was_used: AtomicBool,
    /// The requests being answered, which go on if the agent stops waiting: they are paid for.
    requests: Mutex<JoinSet<()>>,
    /// Each request being answered holds a read lock, so taking the write lock waits for them all.
    in_flight: Arc<RwLock<()>>,
}

impl Context {
    /// The trial's [`Proxy`]. A trial that asks for it and sends it nothing is a `setup` fault, since
    /// its agent may have called a vendor itself.
    ///
    /// # Errors
    ///
    /// When no port on loopback can be opened.
    pub fn proxy(&self) -> Result<Proxy> {
        let proxied = self.state::<Proxied>();
        let mut addresses = lock(&proxied.addresses);
        let url = match addresses.iter().find(|address| address.serves(self)) {
            Some(address) => address.url(),
            None => {
                let address = Address::open(self).inspect_err(|problem| {
                    self.note_fault(Fault::Setup, problem.to_string());
                })?;
                if addresses.is_empty() {
                    self.recorder.set_unknown_for_now(Some(NO_CHAT));
                    self.guard_real_tools();
                }
                let url = address.url();
                addresses.push(address);
                url
            }
        };
        Ok(Proxy { url, cx: self.clone() })
    }
}

impl Proxy {
    /// The base URL for a client of any vendor, with or without `/v1` after it.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The variables that point the vendors' SDKs and the usual frameworks here, put placeholders in
    /// place of the keys, and turn off the upload of traces. An empty value means "unset".
    pub fn env(&self) -> Vec<(String, String)> {
        variables(&self.url)
    }

    /// Keeps the model's calls from the agent for the rest of the trial, so that no real tool runs.
    /// They are traced as `not_run`, and the agent gets a placeholder for an answer.
    pub fn withhold_calls(self) -> Self {
        self.cx.state::<Proxied>().withholds_calls.store(true, Ordering::Relaxed);
        self
    }

    /// Marks this moment, to give to [`Self::answer_since`] later.
    pub(super) fn now(&self) -> ReplyId {
        lock(&self.cx.state::<Proxied>().traffic).now()
    }

    /// What the user was told, unless no model has replied `since`. `output` is what the agent
    /// printed.
    pub(super) fn answer_since(&self, since: ReplyId, output: &str) -> Option<super::Answer> {
        let end = lock(&self.cx.state::<Proxied>().traffic).turn_end(since, output)?;
        let candidates = Some(Arc::new(end.candidates));
        Some(super::Answer { ending: end.ending, candidates, ..end.text.into() })
    }
}

impl std::fmt::Debug for Proxy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Proxy").field(&self.url).finish()
    }
}

/// The proxy of a trial that has asked for it, as the run sees it.
pub(crate) struct TrialProxy(Arc<Proxied>);

impl TrialProxy {
    pub(crate) fn of(cx: &Context) -> Option<Self> {
        cx.existing_state().map(Self)
    }

    /// Ends when no request is waiting. A replay would miss one that was never recorded.
    pub(crate) fn answered(&self) -> impl Future<Output = ()> + use<> {
        let in_flight = Arc::clone(&self.0.in_flight);
        async move { drop(in_flight.write().await) }
    }

    pub(crate) fn blind_spot(&self) -> Option<BlindSpot> {
        if !self.0.was_used.load(Ordering::Relaxed) {
            return Some(BlindSpot::Unused);
        }
        lock(&self.0.traffic).lacks_a_reply().then_some(BlindSpot::Unanswered)
    }

    /// The context overflow that the agent did not recover from, if there is one.
    pub(crate) fn unrecovered_overflow(&self) -> Option<String> {
        lock(&self.0.overflows).unrecovered()
    }

    pub(crate) fn withholds_calls(&self) -> bool {
        self.0.withholds_calls.load(Ordering::Relaxed)
    }

    /// Says that the user has spoken again.
    pub(super) fn begin_turn(&self) {
        lock(&self.0.traffic).begin_turn();
        lock(&self.0.overflows).end_turn();
    }

    /// Whether the agent did its work under a system prompt that holds all of `text`.
    #[cfg(feature = "cli")]
    pub(crate) fn sent_as_system(&self, text: &str) -> bool {
        lock(&self.0.traffic).working_system_prompts().any(|sent| sent.contains(text.trim()))
    }

    /// Whether the agent sent `text` to a model in some form, such as inside a template. Copies of
    /// `other` are ignored, so that words which the two share do not count.
    #[cfg(feature = "cli")]
    pub(crate) fn sent_some_of(&self, text: &str, other: &str) -> bool {
        let traffic = lock(&self.0.traffic);
        let other = Some(other).filter(|other| !text.contains(other));
        let without_other =
            |sent: &str| other.map_or(sent.to_owned(), |other| sent.replace(other, "\n"));
        let sent = Vec::from_iter(traffic.sent_texts().map(without_other));
        crate::support::quoting::draws_on(&Vec::from_iter(sent.iter().map(String::as_str)), text)
    }

    /// Whether some request of the agent's offered a tool.
    #[cfg(feature = "cli")]
    pub(crate) fn offered_tools(&self) -> bool {
        lock(&self.0.traffic).has_offered_tools
    }

    /// Closes the trial's addresses, and cancels their requests.
    pub(crate) fn close(self) {
        lock(&self.0.addresses).clear();
        lock(&self.0.requests).abort_all();
    }
}

/// Why a score that was given now would rest on nothing.
pub(crate) enum BlindSpot {
    /// No request has reached the trial.
    Unused,
    /// The agent has asked something that matters, and has not been given the answer.
    Unanswered,
}
