//! Which steps of a trace are scored.
//!
//! Messages are scored only in the main conversation. Calls are scored wherever a model chose them,
//! even inside a tool or in a [side conversation](Step::aside).

use evalkit_providers::{Stop, ToolSpec};

use super::{Chooser, Offered, Step, StepKind, ToolUse, Trace};

/// A step, with its part in the trace.
#[derive(Clone, Copy)]
pub(crate) struct Placed<'a> {
    pub(crate) step: &'a Step,
    pub(crate) part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    /// Neither inside a tool nor aside.
    Main,
    /// The call of a sub-agent, or of a side conversation.
    InnerCall,
    /// All else: a sub-agent's words, and the calls that plain code makes inside a tool.
    Inner,
}

/// A call that the agent made, as opposed to one in the case's history, with the tool definition
/// that it is checked against.
#[derive(Clone, Copy)]
pub(crate) struct ScoredCall<'a> {
    pub(crate) step: &'a Step,
    pub(crate) tool: &'a ToolUse,
    pub(crate) definition: Definition<'a>,
}

/// The tool that a call names, as its own request offered it.
#[derive(Clone, Copy)]
pub(crate) enum Definition<'a> {
    Known(&'a ToolSpec),
    /// No such tool was on offer, so the model invented it.
    Missing,
    /// The trace does not say whether the tool was offered, or how it was defined.
    Unknown,
}

impl<'a> Definition<'a> {
    pub(crate) fn spec(self) -> Option<&'a ToolSpec> {
        match self {
            Self::Known(spec) => Some(spec),
            Self::Missing | Self::Unknown => None,
        }
    }
}

impl Trace {
    /// Every call that a model chose, and those of the main conversation's own code.
    pub(crate) fn scored_calls(&self) -> Vec<ScoredCall<'_>> {
        self.calls_where(|part| part != Part::Inner)
    }

    /// [`Self::scored_calls`], and those that plain code makes inside a tool.
    pub(crate) fn all_calls(&self) -> Vec<ScoredCall<'_>> {
        self.calls_where(|_| true)
    }

    fn calls_where(&self, is_wanted: fn(Part) -> bool) -> Vec<ScoredCall<'_>> {
        let wanted = self.placed_steps().into_iter();
        let wanted = wanted.filter(|placed| !placed.step.given && is_wanted(placed.part));
        let calls = wanted.filter_map(|Placed { step, part }| {
            let tool = step.as_tool()?;
            Some(ScoredCall { step, tool, definition: self.definition(tool, part) })
        });
        calls.collect()
    }

    fn definition<'a>(&'a self, tool: &'a ToolUse, part: Part) -> Definition<'a> {
        let offered = self.offered_tools();
        let among_all = || offered.iter().rfind(|spec| spec.name() == tool.call.name());
        match (&tool.provenance.offered, part) {
            (Offered::As(spec), _) => Definition::Known(spec),
            (Offered::No, _) => Definition::Missing,
            (Offered::Unstated, Part::Main) if !offered.is_empty() => {
                among_all().map_or(Definition::Missing, Definition::Known)
            }
            // A log may list only the main agent's tools.
            _ => Definition::Unknown,
        }
    }

    /// Every step at any depth, each before the steps inside it.
    pub(crate) fn placed_steps(&self) -> Vec<Placed<'_>> {
        let mut placed = Vec::new();
        place(&self.steps, false, &mut placed);
        placed
    }

    /// The main conversation, with every call that a model chose elsewhere, in order.
    pub(crate) fn scored_steps(&self) -> Vec<&Step> {
        let scored = self.placed_steps().into_iter().filter(|placed| placed.part != Part::Inner);
        scored.map(|placed| placed.step).collect()
    }

    /// Like [`Self::tool_uses`], but it does not note that the calls were read. It is for code that
    /// itself allows for calls missing from the trace.
    pub(crate) fn seen_tool_uses(&self) -> impl Iterator<Item = &ToolUse> {
        self.scored_steps().into_iter().filter(|step| !step.given).filter_map(Step::as_tool)
    }

    /// Every step that is neither inside a tool nor aside, in order.
    pub(crate) fn main_steps(&self) -> impl Iterator<Item = &Step> {
        super::descend(&self.steps, |step| step.as_tool().is_none()).filter(|step| !step.aside)
    }
}

fn place<'a>(steps: &'a [Step], is_in_a_tool: bool, placed: &mut Vec<Placed<'a>>) {
    let mut follows_a_model = false;
    for step in steps {
        let part = match &step.kind {
            _ if !is_in_a_tool && !step.aside => Part::Main,
            StepKind::Tool(_) if step.given => Part::Inner,
            StepKind::Tool(tool) if !is_in_a_tool || was_chosen(tool, follows_a_model) => {
                Part::InnerCall
            }
            _ => Part::Inner,
        };
        if let Some(call) = step.as_model().filter(|call| call.purpose.is_agent()) {
            follows_a_model = call.stop != Some(Stop::End);
        }
        placed.push(Placed { step, part });
        place(&step.steps, is_in_a_tool || step.as_tool().is_some(), placed);
    }
}

/// Whether a model chose a call inside a tool. Where a log does not say, any sign of a model will
/// do: an id, which plain code has no use for, or an earlier model call that may have asked for it.
fn was_chosen(tool: &ToolUse, follows_a_model: bool) -> bool {
    match tool.provenance.chooser {
        Chooser::Model => true,
        Chooser::Code => false,
        Chooser::Unstated => follows_a_model || !tool.call.id().is_empty(),
    }
}
