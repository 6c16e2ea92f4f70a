//! Tells an agent's own error from a timeout, a cancellation or an outage that it passes on.

use std::error::Error as StdError;
use std::io;
use std::sync::{LazyLock, mpsc};

use evalkit_providers::ProviderError;
use regex::Regex;

use super::AgentError;
use crate::context::{Context, Invocation, ModelError, ToolError};
use crate::support::error::Error;
use crate::support::lock;
use crate::trace::Step;

/// How HTTP clients and vendors word an outage. Their error types are unknown here, and are often
/// flattened to text on the way.
static OUTAGE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = [
        r"\b(?:http(?:/[0-9.]+)?|status|(?:status|error)[ _]?code|api error)[[:punct:] ]{0,3}(?:40[1238]|429|5[0-9]{2})\b",
        r"\b(?:401 unauthorized|402 payment required|403 forbidden|408 request timeout)\b",
        r"\b(?:429|5[0-9]{2})[[:punct:] ]+(?:too many|internal|bad gateway|service|gateway|unknown status)",
        r"rate[ _]limit(?:ed|[ _](?:exceeded|reached|error))|resource_exhausted|insufficient_quota",
        r"\b(?:overloaded|server|authentication)_error\b|invalid_api_key",
        r"error sending request|connection (?:refused|reset|closed)|dns error|timed out",
        r"deadline (?:has elapsed|exceeded)|task [0-9]+ was cancelled",
    ];
    Regex::new(&format!("(?i-u){}", pattern.join("|"))).expect("the pattern is fixed")
});

/// Whether `error` says something about the agent, and so may satisfy `should_error`.
pub(super) fn is_own_doing(cx: &Context, error: &Error) -> bool {
    #[cfg(feature = "mcp")]
    crate::mcp::note_failure(cx, error);
    // A test may inject "503 Service Unavailable" into a tool to see the agent give up.
    let is_tools = error.causes().any(|cause| cause.is::<ToolError>());
    let is_worded_so = !is_tools && OUTAGE.is_match(&error.to_string());
    let trace = cx.trace();
    let last_call = trace.walk().filter_map(Step::as_model).last();
    !is_worded_so
        && !error.causes().any(is_outage)
        && last_call.is_none_or(|call| call.error.is_none())
}

/// Notes the error that an evaluation returned, which may come from an agent that it called
/// without [`Context::invoke`].
pub(crate) fn note_error(cx: &Context, error: &Error) {
    let was_judged = error.causes().any(|cause| cause.is::<AgentError>());
    if !was_judged && !is_own_doing(cx, error) {
        lock(&cx.trial.notes).invocation = Some(Invocation::NoOwnError);
    }
}

fn is_outage(cause: &(dyn StdError + 'static)) -> bool {
    use io::ErrorKind::*;

    cause.is::<ModelError>()
        || cause.is::<ProviderError>()
        || cause.is::<tokio::time::error::Elapsed>()
        || cause.is::<tokio::task::JoinError>()
        || cause.is::<tokio::sync::oneshot::error::RecvError>()
        || cause.is::<mpsc::RecvTimeoutError>()
        || cause.downcast_ref::<io::Error>().is_some_and(|error| {
            matches!(
                error.kind(),
                TimedOut
                    | Interrupted
                    | BrokenPipe
                    | ConnectionRefused
                    | ConnectionReset
                    | ConnectionAborted
                    | HostUnreachable
                    | NetworkUnreachable
                    | NetworkDown
            )
        })
}
