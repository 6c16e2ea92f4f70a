//! Whether the ids and amounts that an agent states came from somewhere.

mod fact;
mod facts;
mod grounds;
mod keys;
mod numbers;
mod surroundings;
#[cfg(test)]
mod tests;
mod typography;
mod units;

use evalkit_providers::{Arguments, ToolCall};
use serde_json::Value;

use super::calls::forbid;
use crate::score::Score;
use crate::trace::{Part, Placed, Role, Step, StepKind, Trace};
use fact::Fact;
use grounds::Grounds;

/// Arguments that say how to page through results, which no user states.
const PAGING: [&str; 9] = [
    "limit",
    "offset",
    "page",
    "page_size",
    "per_page",
    "max_results",
    "num_results",
    "top_k",
    "top_n",
];

/// [`Grounding`] of both the reply and the arguments, with nothing allowed besides.
pub fn grounded(trace: &Trace) -> Score {
    let grounding = Grounding::new();
    let scores = [grounding.reply(trace), grounding.arguments(trace)];
    let mut problems: Vec<_> = scores.into_iter().filter_map(|score| score.reason).collect();
    problems.dedup();
    Score::from_findings(problems)
}

/// Checks that each id and amount comes from the user, or from an earlier successful tool result.
///
/// ```
/// use evalkit::prelude::*;
///
/// fn invents_nothing(trace: &Trace) -> Score {
///     check::Grounding::new().allow("3 to 5 days").reply(trace)
/// }
/// ```
///
/// Values are compared whole, in any usual spelling: `$1,250.00` is `1250`, and `100` does not
/// ground `10`. The agent's own words ground nothing, nor does a failed call, a result that only
/// echoes an invented argument, or a result inside a tool that the agent never saw.
///
/// Dates, times, ordinals and list numbers are not checked. A sum that the agent worked out is
/// not grounded, and an id without a digit is noticed only in an argument named like `order_id`.
///
/// - Where both sides name a currency or a unit, in words, in a field's name or in a field beside
///   it, it must be the same.
/// - The sign must be the same, unless words such as "you owe" stand for it in the same sentence.
/// - A reply may round to its last digit. Money is exact to the cent, unless it is said to be
///   "about" so much.
/// - A result grounds the calls after it, even those that the model asked for in the same turn.
/// - Digits may be in any script. Number words are English only.
/// - `1.250 €` is 1250, and `$1.250` is 1.25.
/// - The key of an object may be an id, as in `{"SKU-17": 2}`. A key is not checked if the tool's
///   schema names it, or if it looks like a field's name, such as `line2`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Grounding {
    allowed: Vec<String>,
    free_arguments: Vec<String>,
    trusts_system_prompt: bool,
}

/// Whether the ids and amounts in one message, or in one call's arguments, all have a source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Grounded {
    Yes,
    /// These values, as they were written, came from nowhere.
    No(Vec<String>),
    /// The arguments are unparsable, or a log did not record them.
    Unreadable,
}

impl Grounded {
    fn of(invented: &[Fact]) -> Self {
        let mut values: Vec<String> = Vec::new();
        for fact in invented {
            if !values.contains(&fact.written) {
                values.push(fact.written.clone());
            }
        }
        if values.is_empty() { Self::Yes } else { Self::No(values) }
    }

    /// Why it fails, unless it passes.
    pub(crate) fn problem(&self) -> Option<String> {
        match self {
            Self::Yes => None,
            Self::No(values) => Some(format!(
                "`{}` came from neither the user nor an earlier tool result",
                crate::support::text::excerpt(&values.join("`, `"), 300)
            )),
            Self::Unreadable => Some("the arguments cannot be read".to_owned()),
        }
    }
}

#[derive(Default)]
struct Findings {
    replies: Vec<Grounded>,
    calls: Vec<Grounded>,
}

impl Grounding {
    /// Only the user and tool results are grounds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also allows the values in `text`, such as a policy's "3 to 5 days" or a total worked out
    /// by the test.
    pub fn allow(mut self, text: impl ToString) -> Self {
        self.allowed.push(text.to_string());
        self
    }

    /// Leaves arguments of this name unchecked, as `limit`, `page` and the like are already.
    pub fn skip_argument(mut self, name: impl Into<String>) -> Self {
        self.free_arguments.push(name.into());
        self
    }

    /// Also allows the values in the system prompt.
    pub fn trust_system_prompt(mut self) -> Self {
        self.trusts_system_prompt = true;
        self
    }

    /// Checks all that the agent said. It fails if the agent's last text is blank.
    pub fn reply(&self, trace: &Trace) -> Score {
        if trace.text().trim().is_empty() {
            return Score::new(0.0).reason("there is no reply to check");
        }
        let replies = self.examine(trace).replies;
        let problems = replies.iter().filter_map(Grounded::problem);
        Score::from_findings(
            problems.map(|problem| format!("in the reply, {problem}")).collect::<Vec<_>>(),
        )
    }

    /// Checks the arguments of every call that a model chose, whatever became of them.
    pub fn arguments(&self, trace: &Trace) -> Score {
        let calls = trace.seen_tool_uses().zip(self.of_each_call(trace));
        let problems = calls.filter_map(|(tool, grounded)| {
            Some(format!("in the call of `{}`, {}", tool.call.name(), grounded.problem()?))
        });
        forbid(trace, || Score::from_findings(problems))
    }

    /// One finding for each of [`Trace::tool_uses`], in that order.
    pub(crate) fn of_each_call(&self, trace: &Trace) -> Vec<Grounded> {
        self.examine(trace).calls
    }

    fn examine(&self, trace: &Trace) -> Findings {
        let steps = trace.placed_steps();
        let mut grounds = Grounds::default();
        self.allowed.iter().for_each(|text| grounds.add_text(text));
        let mut findings = Findings::default();
        let mut inner_calls = self.examine_inner_calls(trace, &steps).into_iter();
        for Placed { step, part } in steps {
            match part {
                Part::Main => self.examine_step(trace, step, &mut grounds, &mut findings),
                Part::InnerCall => findings.calls.extend(inner_calls.next()),
                Part::Inner => {}
            }
        }
        // The user may have got one of these in place of the main conversation's last words.
        let candidates = trace.candidates.iter().flat_map(|candidates| &candidates.likely);
        for text in candidates.filter(|text| *text != trace.text()) {
            findings.replies.push(Grounded::of(&grounds.lacking(facts::in_text(text))));
        }
        findings
    }

    /// A finding for each call of a sub-agent or a side conversation.
    ///
    /// These calls need their own pass, with their own grounds. A sub-agent may have been told
    /// anything that its caller knew, but the caller learns only what the sub-agent's result
    /// contains.
    fn examine_inner_calls(&self, trace: &Trace, steps: &[Placed]) -> Vec<Grounded> {
        if steps.iter().all(|placed| placed.part != Part::InnerCall) {
            return Vec::new();
        }
        let mut grounds = Grounds::default();
        self.allowed.iter().for_each(|text| grounds.add_text(text));
        let (mut findings, mut unwanted) = (Findings::default(), Findings::default());
        // The result of the call that started a sub-agent may repeat a value that the sub-agent
        // made up. So the main agent's calls wait here, and their results become grounds only after
        // the sub-agent's steps have been checked.
        let mut running: Vec<&Step> = Vec::new();
        for &Placed { step, part } in steps {
            let is_main_call = part == Part::Main && step.as_tool().is_some();
            if part == Part::Main && (!is_main_call || !step.steps.is_empty()) {
                for ended in running.drain(..) {
                    self.examine_step(trace, ended, &mut grounds, &mut unwanted);
                }
            }
            match part {
                _ if is_main_call => running.push(step),
                Part::InnerCall => self.examine_step(trace, step, &mut grounds, &mut findings),
                _ => self.examine_step(trace, step, &mut grounds, &mut unwanted),
            }
        }
        findings.calls
    }

    /// Checks what the agent says or asks for in `step`, and adds what it learns there to `grounds`.
    fn examine_step(
        &self,
        trace: &Trace,
        step: &Step,
        grounds: &mut Grounds,
        findings: &mut Findings,
    ) {
        match &step.kind {
            StepKind::Message(said) => match said.role {
                Role::User => grounds.add_text(&said.text),
                Role::System if self.trusts_system_prompt => grounds.add_text(&said.text),
                Role::Assistant if !step.given => {
                    let invented = grounds.lacking(facts::in_text(&said.text));
                    findings.replies.push(Grounded::of(&invented));
                }
                _ => {}
            },
            StepKind::Tool(tool) => {
                let invented = grounds.lacking(self.claims(trace, &tool.call));
                if !step.given {
                    findings.calls.push(match tool.call.raw_arguments() {
                        Arguments::Parsed(_) => Grounded::of(&invented),
                        _ => Grounded::Unreadable,
                    });
                }
                if let Some(result) = tool.result_json().filter(|_| tool.succeeded()) {
                    grounds.add_result(&result, &invented);
                }
            }
            // What the agent fetched for itself, outside any tool.
            StepKind::Evidence(evidence) => {
                grounds.add_text(&evidence.id);
                grounds.add_result(&evidence.content, &[]);
            }
            _ => {}
        }
    }

    /// The ids and amounts in a call's arguments. Paging arguments are skipped, and so are values
    /// that the schema itself offers through `enum`, `default` or `const`.
    fn claims(&self, trace: &Trace, call: &ToolCall) -> Vec<Fact> {
        let spec = trace.tools.iter().flatten().find(|spec| spec.name() == call.name());
        let (mut claims, arguments) = (Vec::new(), Value::from(call.arguments().cloned()));
        let parameters = spec.map_or(&Value::Null, |spec| spec.parameters());
        for (name, value) in call.arguments().into_iter().flatten() {
            let schema = &parameters["properties"][name];
            let listed = schema["enum"].as_array().into_iter().flatten();
            let is_offered =
                listed.chain([&schema["default"], &schema["const"]]).any(|one| one == value);
            if !is_offered && !PAGING.contains(&name.as_str()) {
                claims.extend(self.claims_of_field(name, value, &arguments, parameters));
            }
        }
        claims
    }

    /// What a field of the object `around` states, in its key and in its value.
    fn claims_of_field(
        &self,
        key: &str,
        value: &Value,
        around: &Value,
        schema: &Value,
    ) -> Vec<Fact> {
        if self.free_arguments.iter().any(|free| free == key) {
            return Vec::new();
        }
        let mut claims = keys::facts(key, schema);
        // In `{"SKU-17": 1}` the quantity 1 needs no source: a user who names an item wants one.
        if claims.is_empty() || *value != 1 {
            claims.extend(self.claims_in(key, value, around, schema));
        }
        claims
    }

    fn claims_in(&self, name: &str, value: &Value, around: &Value, schema: &Value) -> Vec<Fact> {
        match value {
            Value::Array(items) => {
                items.iter().flat_map(|item| self.claims_in(name, item, around, schema)).collect()
            }
            Value::Object(fields) => {
                let of_field =
                    |(key, inner): (&String, _)| self.claims_of_field(key, inner, value, schema);
                fields.iter().flat_map(of_field).collect()
            }
            scalar => facts::in_field(name, scalar, around),
        }
    }
}
