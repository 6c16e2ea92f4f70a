//! Checks the names of tools that an evaluation mentions. A check on a misspelt name would hold for
//! ever.
//!
//! One trial cannot show that a name is wrong: it may be a tool of a sub-agent that this case never
//! started. So the trial only notes the name as unseen, and the run decides once it knows what all
//! the test's trials were offered.

use std::cell::RefCell;

use evalkit_providers::ToolSpec;
use evalkit_providers::conversation::{full_name, is_short_for};

use super::{Offered, Step, Trace};
use crate::support::text::excerpt;
use crate::support::{Problem, distinct};

tokio::task_local! {
    static UNSEEN: RefCell<Vec<UnseenTool>>;
}

/// How much a trace's list of tools says about the tools that exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Listing {
    /// If the list is empty, the agent may have tools that evalkit was never shown.
    #[default]
    Declared,
    /// The proxy read it from the agent's requests, so even an empty list is the whole truth.
    Observed,
    /// The agent also has tools that it names only once the model has searched for them.
    Deferred,
    /// A request also offered tools that it did not name, such as a remote MCP server's.
    Open,
}

/// A tool that the evaluation named, and that its trial neither offered nor called.
#[derive(Clone, Debug)]
pub(crate) struct UnseenTool {
    pub(crate) name: String,
    /// What to report if no other trial has it either.
    pub(crate) problem: Problem,
    /// Whether the trial gives reason to think that the name is wrong: it listed all its tools, or
    /// it has a tool whose name is one typo away.
    pub(crate) is_suspect: bool,
}

impl UnseenTool {
    /// `mention` begins the message, as in "expected tool".
    pub(crate) fn new(mention: &str, name: &str, offered: &[ToolSpec]) -> Self {
        let names = Vec::from_iter(offered.iter().map(ToolSpec::name));
        let shown = excerpt(name, 80);
        let list = match &names[..] {
            [] => "there are no tools on offer".to_owned(),
            _ => format!("the tools on offer are {}", excerpt(&names.join(", "), 300)),
        };
        let problem = Problem::new(format!("{mention} `{shown}` is not among the tools offered"));
        let problem = problem.hint(list).suggest(&shown, names);
        Self { name: name.to_owned(), problem, is_suspect: true }
    }

    /// Leaves the decision to the run. Outside a run nothing else will be learnt, so a suspect name
    /// is `Err`.
    pub(crate) fn defer(self) -> Result<(), Problem> {
        let note = |unseen: &RefCell<Vec<Self>>| {
            let mut unseen = unseen.borrow_mut();
            match unseen.iter_mut().find(|known| known.name == self.name) {
                Some(known) => known.is_suspect |= self.is_suspect,
                None => unseen.push(self.clone()),
            }
        };
        let is_in_a_run = UNSEEN.try_with(note).is_ok();
        if is_in_a_run || !self.is_suspect { Ok(()) } else { Err(self.problem) }
    }
}

/// Runs `evaluation`, and also gives the tools that it named and that its traces lacked.
pub(crate) async fn noting_unseen_tools<T>(
    evaluation: impl Future<Output = T>,
) -> (T, Vec<UnseenTool>) {
    let noted = async { (evaluation.await, UNSEEN.with(RefCell::take)) };
    UNSEEN.scope(RefCell::default(), noted).await
}

/// The first offered tool whose name is one typo away from `name`.
pub(crate) fn near_miss<'a>(name: &str, offered: &'a [ToolSpec]) -> Option<&'a str> {
    offered.iter().map(ToolSpec::name).find(|known| is_a_slip_of(name, known))
}

/// Whether `name` is at most one edit away from `known`, with or without the namespace of `known`.
/// Case, `_` and `-` are ignored.
pub(crate) fn is_a_slip_of(name: &str, known: &str) -> bool {
    let bare = |name: &str| excerpt(name, 200).to_lowercase().replace(['_', '-'], "");
    let without_namespace = known.rsplit('.').next().unwrap_or(known);
    let is_near = |known| strsim::damerau_levenshtein(&bare(known), &bare(name)) <= 1;
    is_near(known) || without_namespace != known && is_near(without_namespace)
}

impl Trace {
    /// All the tools of its requests; empty when a log does not say.
    pub(crate) fn offered_tools(&self) -> &[ToolSpec] {
        self.tools.as_deref().unwrap_or_default()
    }

    /// The tools that the trace shows to exist: those on offer, and those that something ran
    /// although no request listed them.
    pub(crate) fn tool_names(&self) -> impl Iterator<Item = &str> {
        let calls = self.walk().filter_map(Step::as_tool);
        let real = calls.filter(|tool| tool.provenance.offered != Offered::No);
        self.offered_tools().iter().map(ToolSpec::name).chain(real.map(|tool| tool.call.name()))
    }

    /// The full name of the tool that `name` refers to. A user may omit the namespace if that is
    /// unambiguous. Any other name is returned unchanged.
    pub(crate) fn meant<'a>(&'a self, name: &'a str) -> &'a str {
        if self.offered_tools().iter().any(|tool| tool.name() == name) {
            return name;
        }
        full_name(name, self.tool_names()).unwrap_or(name)
    }

    /// Like `Self::meant`, but an error if several namespaces have a tool of this name.
    pub(crate) fn clearly_meant<'a>(&'a self, name: &'a str) -> Result<&'a str, Problem> {
        let meant = self.meant(name);
        if meant != name || self.tool_names().any(|known| known == name) {
            return Ok(meant);
        }
        let candidates = distinct(self.tool_names().filter(|known| is_short_for(name, known)));
        if candidates.is_empty() {
            return Ok(name);
        }
        let (name, candidates) = (excerpt(name, 80), candidates.join("` or `"));
        Err(Problem::new(format!("more than one namespace has a tool `{name}`"))
            .hint(format!("write `{}`", excerpt(&candidates, 300))))
    }

    /// `None` if the trace has a tool of this name.
    pub(crate) fn unseen_tool(&self, mention: &str, name: &str) -> Option<UnseenTool> {
        let lists_its_tools = match self.listing {
            Listing::Declared => !self.offered_tools().is_empty(),
            Listing::Observed => true,
            Listing::Deferred | Listing::Open => false,
        };
        let unseen = self.unseen_inner_tool(mention, name)?;
        Some(UnseenTool { is_suspect: unseen.is_suspect || lists_its_tools, ..unseen })
    }

    /// Like `Self::unseen_tool`, for a tool that code may call inside another tool. No request
    /// has to offer such a tool, so its name is suspect only if it looks like a misspelling.
    pub(crate) fn unseen_inner_tool(&self, mention: &str, name: &str) -> Option<UnseenTool> {
        self.tool_names().all(|known| known != name).then(|| UnseenTool {
            is_suspect: near_miss(name, self.offered_tools()).is_some(),
            ..UnseenTool::new(mention, name, self.offered_tools())
        })
    }
}
