//! The calls of a reply or a trace, with all that can be said of them before any pairing.

use evalkit_providers::{Arguments, Stop, ToolCall, ToolSpec};
use serde_json::Value;

use super::{Call, Expect, ExpectError, Node, grade, verify};
use crate::context::Reply;
use crate::score::Score;
use crate::score::schema::Schema;
use crate::trace::{Ending, Trace};

impl Reply {
    /// Pairs the calls with the expectations, one to one and optimally. `[]` means "call nothing".
    ///
    /// The score gives partial credit, and is 1 only when all is right. Its metrics are 0 or 1:
    ///
    /// - `selection`: the right tools, no more and no fewer, and in order where that is expected.
    /// - `arguments`: every expected call that was made had the right arguments. It is absent
    ///   when none was made.
    /// - `schema`: every call names an offered tool and fits its schema.
    ///
    /// A reply that was cut off, refused or filtered never scores 1.
    pub fn score_calls(&self, expected: impl AsRef<[Expect]>) -> Score {
        let calls = self.tool_calls().iter().map(|call| (call, true));
        score(expected.as_ref(), calls, Some(&self.tools), true, stopped_short(self.stop()))
    }
}

impl Trace {
    /// [`Reply::score_calls`] over the agent's own calls in all turns, whatever became of them.
    ///
    /// `schema` is absent when the trace does not say which tools were on offer. A run that is
    /// known not to have completed never scores 1.
    pub fn score_calls(&self, expected: impl AsRef<[Expect]>) -> Score {
        let calls = self.tool_uses().map(|tool| (&tool.call, true));
        score(expected.as_ref(), calls, self.known_tools(), true, self.unfinished())
    }

    /// [`Self::score_calls`] over the calls at any depth, each before the calls made inside it.
    ///
    /// Inner tools need not be on offer, and `schema` covers only the agent's own calls.
    pub fn score_all_calls(&self, expected: impl AsRef<[Expect]>) -> Score {
        let mut own = self.tool_uses().peekable();
        let calls = self
            .all_tool_uses()
            .map(|tool| (&tool.call, own.next_if(|next| std::ptr::eq(*next, tool)).is_some()));
        score(expected.as_ref(), calls, self.known_tools(), false, self.unfinished())
    }

    /// An agent that brings its own tools offers none through evalkit.
    fn known_tools(&self) -> Option<&[ToolSpec]> {
        self.tools.as_deref().filter(|tools| !tools.is_empty())
    }

    fn unfinished(&self) -> Option<&'static str> {
        match self.ending() {
            Some(Ending::Completed) => None,
            Some(Ending::TurnLimit) => Some("the run reached its turn limit"),
            Some(Ending::Error(_)) => Some("the agent failed"),
            Some(Ending::Stopped(stop)) => stopped_short(*stop).or(Some("the run was stopped")),
            None if self.steps().is_empty() => Some("the trace is empty"),
            None => self.stop().and_then(stopped_short),
        }
    }
}

/// Why an answer that ended in this way may be incomplete.
pub(crate) fn stopped_short(stop: Stop) -> Option<&'static str> {
    match stop {
        Stop::End | Stop::ToolCalls => None,
        Stop::Length => Some("the reply was cut off by the token limit"),
        Stop::Refusal => Some("the model refused to answer"),
        _ => Some("the provider blocked the reply"),
    }
}

/// Each call comes with whether it was made by the agent, to whom `tools` were offered.
/// `only_offered` says that no other tool can be expected.
fn score<'a>(
    expected: &'a [Expect],
    calls: impl Iterator<Item = (&'a ToolCall, bool)>,
    tools: Option<&[ToolSpec]>,
    only_offered: bool,
    unfinished: Option<&'static str>,
) -> Score {
    let graded = || {
        verify::well_formed(expected)?;
        tools.map_or(Ok(()), |tools| verify::fits_tools(expected, tools, only_offered))?;
        let calls = calls.map(|(call, own)| Made::new(call, tools.filter(|_| own)));
        let calls = calls.collect::<Result<_, _>>()?;
        let mut observed =
            Observed { calls, excesses: Vec::new(), tools_known: tools.is_some(), unfinished };
        observed.apply_rules(expected);
        grade::grade(expected, &observed)
    };
    graded().unwrap_or_else(|mistake: ExpectError| {
        let mistake = mistake.to_string();
        Score { mistake: Some(mistake.clone()), ..Score::new(0.0).reason(mistake) }
    })
}

pub(super) struct Observed<'a> {
    pub(super) calls: Vec<Made<'a>>,
    pub(super) excesses: Vec<Excess<'a>>,
    pub(super) tools_known: bool,
    /// Why more calls might have followed.
    pub(super) unfinished: Option<&'static str>,
}

/// A `never` or an `at_most` that was broken.
pub(super) struct Excess<'a> {
    pub(super) pattern: &'a Call,
    pub(super) limit: usize,
    /// The calls past the limit.
    pub(super) calls: Vec<usize>,
}

/// A call that was made.
pub(super) struct Made<'a> {
    pub(super) call: &'a ToolCall,
    pub(super) invented: bool,
    /// The arguments that the tool's schema does not declare.
    pub(super) undeclared: Vec<&'a str>,
    pub(super) violations: Vec<String>,
    /// A rule allows it, so it needs no slot.
    pub(super) allowed: bool,
}

impl<'a> Observed<'a> {
    fn apply_rules(&mut self, expected: &'a [Expect]) {
        for expect in expected {
            match &expect.0 {
                Node::ExtraCalls => {
                    self.calls.iter_mut().for_each(|made| made.allowed |= !made.invented)
                }
                Node::AtMost(limit, pattern) => {
                    let counted =
                        (0..self.calls.len()).filter(|&at| self.calls[at].may_be(pattern));
                    let calls: Vec<usize> = counted.skip(*limit).collect();
                    if !calls.is_empty() {
                        self.excesses.push(Excess { pattern, limit: *limit, calls });
                    }
                    for made in &mut self.calls {
                        let fits = made.fit(pattern).is_some_and(|fit| fit.is_right());
                        made.allowed |= fits && !made.invented;
                    }
                }
                _ => {}
            }
        }
    }
}

/// How a call of the right tool compares with a pattern.
#[derive(Clone, Copy)]
pub(super) struct Fit {
    pub(super) right: usize,
    pub(super) wrong: usize,
    /// False when the arguments were not recorded, and nothing was asked of them.
    pub(super) checked: bool,
}

impl Fit {
    pub(super) fn is_right(self) -> bool {
        self.wrong == 0
    }
}

impl<'a> Made<'a> {
    fn new(call: &'a ToolCall, tools: Option<&[ToolSpec]>) -> Result<Self, ExpectError> {
        let tool = tools.and_then(|tools| tools.iter().rfind(|tool| tool.name() == call.name()));
        let invented = call.name().is_empty() || (tools.is_some() && tool.is_none());
        let (mut undeclared, mut violations) = (Vec::new(), Vec::new());
        if let (Some(tool), Some(arguments)) = (tool, call.arguments()) {
            let schema = Schema::of_tool(tool).map_err(ExpectError::new)?;
            undeclared
                .extend(arguments.keys().map(String::as_str).filter(|key| !schema.declares(key)));
            violations = schema.violations(&Value::Object(arguments.clone()));
        }
        Ok(Self { call, invented, undeclared, violations, allowed: false })
    }

    pub(super) fn is_invalid(&self) -> bool {
        self.invented || self.call.unparsable().is_some() || !self.violations.is_empty()
    }

    pub(super) fn is_unrecorded(&self) -> bool {
        *self.call.raw_arguments() == Arguments::Unknown
    }

    /// `None` when it is a call of another tool.
    pub(super) fn fit(&self, pattern: &Call) -> Option<Fit> {
        if self.call.name() != pattern.name {
            return None;
        }
        let Some(arguments) = self.call.arguments() else {
            let checked = !self.is_unrecorded() || pattern.exact || !pattern.arguments.is_empty();
            return Some(Fit { right: 0, wrong: checked.into(), checked });
        };
        let listed = pattern.arguments.iter();
        let right = listed.filter(|(name, matcher)| matcher.accepts(arguments.get(name))).count();
        let unwanted = match pattern.exact {
            true => arguments.keys().filter(|name| !pattern.lists(name)).count(),
            false => self.undeclared.len(),
        };
        Some(Fit { right, wrong: pattern.arguments.len() - right + unwanted, checked: true })
    }

    /// Whether it counts towards a limit. Unreadable or additional arguments are no way round one.
    fn may_be(&self, pattern: &Call) -> bool {
        let all_listed = |fit: Fit| fit.right == pattern.arguments.len();
        self.fit(pattern).is_some_and(|fit| self.call.arguments().is_none() || all_listed(fit))
    }
}
