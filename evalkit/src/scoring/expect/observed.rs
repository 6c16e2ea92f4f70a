//! The calls of a reply or a trace, with all that can be said of them before any pairing.

use evalkit_providers::{Arguments, ToolCall};
use serde_json::{Map, Value};

use super::{Expect, ExpectedCall, Node, success};
use crate::score::schema::Schema;
use crate::support::Problem;
use crate::support::secrets::first_marker;
use crate::trace::{Definition, Handling, ScoredCall, ToolStatus, ToolUse, Trace};

pub(super) struct Observed<'a> {
    pub(super) calls: Vec<Made<'a>>,
    pub(super) excesses: Vec<Excess<'a>>,
    pub(super) tools_known: bool,
    /// Why more calls might have followed.
    pub(super) unfinished: Option<&'static str>,
}

/// A `never` or an `at_most` that was broken.
pub(super) struct Excess<'a> {
    pub(super) pattern: &'a ExpectedCall,
    pub(super) limit: usize,
    /// The calls past the limit.
    pub(super) calls: Vec<usize>,
}

/// A call that was made.
pub(super) struct Made<'a> {
    pub(super) call: &'a ToolCall,
    pub(super) tool: &'a ToolUse,
    pub(super) invented: bool,
    /// The call needs no expectation because it is not an action. It may deliver the final answer,
    /// for example, or search for tools.
    pub(super) is_incidental: bool,
    /// `None` if the call's status is not the agent's doing, as when the evaluation made it fail.
    succeeded: Option<bool>,
    /// The arguments that the tool's schema does not declare.
    pub(super) undeclared: Vec<&'a str>,
    pub(super) violations: Vec<String>,
    /// A rule allows it, so it needs no slot.
    pub(super) allowed: bool,
}

impl<'a> Observed<'a> {
    pub(super) fn new(
        calls: &[ScoredCall<'a>],
        trace: &Trace,
        tools_known: bool,
        unfinished: Option<&'static str>,
    ) -> Result<Self, Problem> {
        let calls = calls.iter().zip(success::of_each(calls, trace));
        let calls = calls.map(|(call, succeeded)| Made::new(call, succeeded, trace));
        let calls = calls.collect::<Result<_, _>>()?;
        Ok(Self { calls, excesses: Vec::new(), tools_known, unfinished })
    }

    /// Whether the model called no tool in order to do something.
    pub(super) fn has_no_action(&self) -> bool {
        self.calls.iter().all(|made| made.is_incidental)
    }

    pub(super) fn apply_rules(&mut self, expected: &'a [Expect]) {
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
                        let ends_so =
                            pattern.status.is_none_or(|status| status == made.tool.status);
                        made.allowed |= fits && ends_so && !made.invented;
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
    /// Whether it ended as it should; `None` where nothing is demanded of its end.
    pub(super) ended_well: Option<bool>,
}

impl Fit {
    pub(super) fn is_right(self) -> bool {
        self.wrong == 0
    }
}

impl<'a> Made<'a> {
    fn new(
        scored: &ScoredCall<'a>,
        succeeded: Option<bool>,
        trace: &Trace,
    ) -> Result<Self, Problem> {
        let (tool, call) = (scored.tool, &scored.tool.call);
        let invented = call.name().is_empty() || matches!(scored.definition, Definition::Missing);
        let (mut undeclared, mut violations) = (Vec::new(), Vec::new());
        if let (Some(spec), Some(arguments)) = (scored.definition.spec(), call.arguments()) {
            let schema = Schema::of_tool(spec)?;
            undeclared
                .extend(arguments.keys().map(String::as_str).filter(|key| !schema.declares(key)));
            violations = schema.violations(&Value::Object(arguments.clone()));
        }
        let is_incidental = !invented && success::is_incidental(tool, trace);
        let allowed = is_incidental;
        // An agent checks the form of its own answer, and asks again or fails if it must.
        if tool.provenance.handling == Handling::Owed
            && trace.call_rules.is_answer_tool(call.name())
        {
            violations.clear();
        }
        Ok(Self { call, tool, invented, is_incidental, succeeded, undeclared, violations, allowed })
    }

    /// Whether a proxied agent was given the call, and never came back with a result.
    pub(super) fn ends_the_agent_s_work(&self) -> bool {
        self.tool.provenance.handling == Handling::Owed && self.tool.is_waiting()
    }

    pub(super) fn is_invalid(&self) -> bool {
        self.invented || self.call.unparsable().is_some() || !self.violations.is_empty()
    }

    pub(super) fn is_unrecorded(&self) -> bool {
        *self.call.raw_arguments() == Arguments::Unknown
    }

    /// `None` when it is a call of another tool.
    pub(super) fn fit(&self, pattern: &ExpectedCall) -> Option<Fit> {
        if self.call.name() != pattern.name {
            return None;
        }
        let ended_well = pattern.status.map(|status| status == self.tool.status).or(self.succeeded);
        let Some(arguments) = self.call.arguments() else {
            let checked = !self.is_unrecorded() || pattern.exact || !pattern.arguments.is_empty();
            return Some(Fit { right: 0, wrong: checked.into(), checked, ended_well });
        };
        let listed = pattern.arguments.iter();
        let right = listed.filter(|(name, matcher)| matcher.accepts(arguments.get(name))).count();
        let unwanted = match pattern.exact {
            true => arguments.keys().filter(|name| !pattern.lists(name)).count(),
            false => self.undeclared.len(),
        };
        let wrong = pattern.arguments.len() - right + unwanted;
        Some(Fit { right, wrong, checked: true, ended_well })
    }

    /// Whether this call counts towards a `never` or `at_most` of `pattern`. When in doubt it does:
    /// unreadable arguments, additional arguments, a hidden secret or a missing result must not get a
    /// call past a limit.
    pub(super) fn may_be(&self, pattern: &ExpectedCall) -> bool {
        let has_all_listed = |arguments: &Map<String, Value>| {
            pattern.arguments.iter().all(|(name, matcher)| matcher.may_accept(arguments.get(name)))
        };
        let may_end = |status: ToolStatus| status == self.tool.status || self.tool.is_waiting();
        self.call.name() == pattern.name
            && self.call.arguments().is_none_or(has_all_listed)
            && pattern.status.is_none_or(may_end)
    }

    /// The marker of the hidden secret, if only that makes this call count towards `pattern`.
    pub(super) fn doubt_about(&self, pattern: &ExpectedCall) -> Option<String> {
        let arguments = self.call.arguments()?;
        let (name, _) = pattern
            .arguments
            .iter()
            .find(|(name, matcher)| !matcher.accepts(arguments.get(name)))?;
        first_marker(&arguments.get(name)?.to_string()).map(str::to_owned)
    }
}
