//! All that happened in a trial or a logged conversation, as one tree.

mod failure;
pub(crate) mod logged;
mod names;
mod offer;
mod output;
mod provenance;
mod recorder;
mod reply;
mod rules;
mod scope;
mod sent;
mod settings;
mod span;
mod step;
mod transcript;
mod unknown;

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use evalkit_providers::{Stop, ToolCall, ToolSpec, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use names::{Listing, UnseenTool, is_a_slip_of, near_miss, noting_unseen_tools};
pub(crate) use offer::{Offer, tool_changes};
pub(crate) use output::structured;
pub(crate) use provenance::{Chooser, Handling, Offered, Provenance};
pub use recorder::Recorder;
pub(crate) use recorder::{RunId, StepId, milliseconds};
pub(crate) use reply::{Candidates, arguments_as_text};
pub(crate) use rules::CallRules;
pub(crate) use scope::{Definition, Part, Placed, ScoredCall};
pub(crate) use sent::{Sending, Sent};
pub(crate) use settings::{CallSettings, SafeTools};
pub use span::{ModelSpan, ToolSpan};
pub use step::{
    Evidence, ModelCall, Purpose, Role, Rule, Step, StepKind, ToolStatus, ToolUse, Utterance,
};
pub(crate) use transcript::{CallResult, Transcript};
pub(crate) use unknown::noting_unknown_calls;

/// The model of a trial that ran with none selected or recorded.
pub(crate) const NO_MODEL: &str = "none";

/// The version of what [`Trace::to_json`] writes, under the key `evalkit_trace`.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// How deep calls may be inside each other. With the limit on values, it keeps a stored trace
/// within the 128 levels that serde_json reads back.
pub(crate) const CALL_DEPTH: usize = 32;

/// All that happened in a trial or a logged conversation: messages, model calls, tool calls and
/// what went on inside them.
///
/// ```
/// use evalkit::prelude::*;
///
/// async fn evaluate(cx: &Context) -> Result<bool> {
///     let trace = cx.prompt("Where is order A-1042?").run().await?;
///     Ok(trace.completed() && trace.called("lookup_order") && trace.text().contains("shipped"))
/// }
/// ```
///
/// A value nested more than 48 deep is kept as JSON text, and steps nest at most 32 deep. A call
/// that is never ended is an `error`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trace {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    /// Milliseconds since 1970, in UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) started_at_ms: Option<i64>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub(crate) attributes: Map<String, Value>,
    /// The tools on offer; `None` when a log does not say. Not stored: they would dwarf the rest.
    #[serde(skip)]
    pub(crate) tools: Option<Vec<ToolSpec>>,
    #[serde(skip)]
    pub(crate) listing: Listing,
    /// The texts that may be the reply. Set only when the proxy cannot be sure that it is the last
    /// message.
    #[serde(skip)]
    pub(crate) candidates: Option<Arc<Candidates>>,
    /// The call rules of the evaluation that recorded or imported this trace.
    #[serde(skip)]
    pub(crate) call_rules: Arc<CallRules>,
    pub(crate) steps: Vec<Step>,
    /// `None` when the run never ended, or a log does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ending: Option<Ending>,
    /// Why `steps` may lack calls that the agent made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unknown_calls: Option<String>,
}

impl Default for Trace {
    fn default() -> Self {
        // A trial makes several traces, and most are given other rules at once.
        static USUAL_RULES: LazyLock<Arc<CallRules>> = LazyLock::new(Arc::default);
        Self {
            id: None,
            started_at_ms: None,
            attributes: Map::new(),
            tools: None,
            listing: Listing::default(),
            candidates: None,
            call_rules: Arc::clone(&USUAL_RULES),
            steps: Vec::new(),
            ending: None,
            unknown_calls: None,
        }
    }
}

/// Why a run or a conversation ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// The agent gave its answer. Only this is completion.
    Completed,
    /// The turn limit was reached first.
    TurnLimit,
    /// The model was cut off, refused or was filtered.
    Stopped(Stop),
    /// The agent failed, with this message.
    Error(String),
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Completed => f.write_str("completed"),
            Self::TurnLimit => f.write_str("reached the turn limit"),
            Self::Stopped(stop) => write!(f, "stopped with `{stop}`"),
            Self::Error(message) => write!(f, "failed: {message}"),
        }
    }
}

impl Trace {
    /// The conversation's id, where a log or a recorder gave one.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// When the conversation began, where a log or a recorder says.
    pub fn started_at(&self) -> Option<SystemTime> {
        let ms = self.started_at_ms?;
        let span = Duration::from_millis(ms.unsigned_abs());
        if ms < 0 { UNIX_EPOCH.checked_sub(span) } else { UNIX_EPOCH.checked_add(span) }
    }

    /// One fact about the whole conversation, such as its outcome or its channel.
    pub fn attribute(&self, key: &str) -> Option<&Value> {
        self.attributes.get(key)
    }

    /// The top of the tree, in order.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Every step at any depth, each before the steps inside it.
    pub fn walk(&self) -> impl Iterator<Item = &Step> {
        descend(&self.steps, |_| true)
    }

    /// Every call that a model chose, with its result, across all turns: the main agent's, a
    /// sub-agent's, and those that the vendor ran. Calls that plain code makes inside a tool are
    /// left out.
    pub fn tool_uses(&self) -> impl Iterator<Item = &ToolUse> {
        self.note_reading_calls();
        self.seen_tool_uses()
    }

    /// Every tool call with its result, at any depth.
    pub fn all_tool_uses(&self) -> impl Iterator<Item = &ToolUse> {
        self.note_reading_calls();
        self.walk().filter(|step| !step.given).filter_map(Step::as_tool)
    }

    /// The calls of [`Self::tool_uses`], in order, whatever became of them.
    pub fn tool_calls(&self) -> Vec<&ToolCall> {
        self.tool_uses().map(|tool| &tool.call).collect()
    }

    /// Whether a model asked for this tool. A name that no trial of the test has on offer fails the
    /// test.
    pub fn called(&self, name: &str) -> bool {
        self.first_call(name).is_some()
    }

    /// The first call of this tool. The name is checked in the same way as in [`Self::called`].
    pub fn first_call(&self, name: &str) -> Option<&ToolCall> {
        let name = self.meant(name);
        let first = self.tool_uses().map(|tool| &tool.call).find(|call| call.name() == name);
        if first.is_none()
            && let Some(unseen) = self.unseen_tool("the tool", name)
        {
            // Outside a run, there is no test to fail.
            unseen.defer().ok();
        }
        first
    }

    /// What was said, in order, without what went on inside tools.
    pub fn messages(&self) -> impl Iterator<Item = &Utterance> {
        self.main_steps().filter_map(Step::as_message)
    }

    /// The last thing that the agent said; empty if it said nothing.
    pub fn text(&self) -> &str {
        let said = self.main_steps().filter(|step| !step.given).filter_map(Step::as_message);
        let last = said.filter(|message| message.role == Role::Assistant).last();
        last.map_or("", |message| &message.text)
    }

    /// Why the agent's last model call stopped.
    pub fn stop(&self) -> Option<Stop> {
        let calls = self.main_steps().filter_map(Step::as_model);
        calls.filter(|call| call.purpose == Purpose::Agent).last()?.stop
    }

    /// Why the run ended, if that is known.
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    /// Whether the agent gave its answer.
    pub fn completed(&self) -> bool {
        self.ending == Some(Ending::Completed)
    }

    /// The tokens and cost of the agent's model calls at any depth; a judge's and a simulated
    /// user's are left out.
    pub fn usage(&self) -> Usage {
        let mut total = Usage::zero();
        for call in self.walk().filter_map(Step::as_model) {
            if call.purpose == Purpose::Agent {
                total += call.usage;
            }
        }
        total
    }

    /// The records that tools returned, at any depth.
    pub fn evidence(&self) -> impl Iterator<Item = &Evidence> {
        self.walk().filter(|step| !step.given).filter_map(|step| match &step.kind {
            StepKind::Evidence(evidence) => Some(evidence),
            _ => None,
        })
    }

    /// The rules that were applied, at any depth.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.walk().filter(|step| !step.given).filter_map(|step| match &step.kind {
            StepKind::Rule(rule) => Some(rule),
            _ => None,
        })
    }

    /// The trace as one line of JSON in evalkit's own versioned format, which `traces = PATH` and
    /// the `evalkit` command read.
    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Versioned<'a> {
            evalkit_trace: u32,
            #[serde(flatten)]
            trace: &'a Trace,
        }
        serde_json::to_string(&Versioned { evalkit_trace: FORMAT_VERSION, trace: self })
            .expect("a trace holds only JSON")
    }
}

/// Walks `steps` depth first, parents before children. It skips the children of any step for which
/// `enter` is false.
fn descend(steps: &[Step], enter: fn(&Step) -> bool) -> impl Iterator<Item = &Step> {
    let mut stack = vec![steps.iter()];
    std::iter::from_fn(move || {
        loop {
            let Some(step) = stack.last_mut()?.next() else {
                stack.pop();
                continue;
            };
            if !step.steps.is_empty() && enter(step) {
                stack.push(step.steps.iter());
            }
            return Some(step);
        }
    })
}
