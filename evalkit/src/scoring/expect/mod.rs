//! Says which tool calls are expected, and scores the calls that were made.
//!
//! By default any order passes, and a missing, extra, repeated, invented, unparsable or failed call
//! fails.
//!
//! ```
//! use evalkit::prelude::*;
//!
//! let expected = [in_order([
//!     call("authenticate"),
//!     any_order([call("get_order").arg("id", 17), call("get_policy")]),
//!     call("refund").arg("amount", arg::approx(19.99, 0.01)),
//! ])];
//! ```
//!
//! The order in which expectations are listed never changes a score. An argument that is not listed
//! must be declared by the tool's schema: in `properties`, `required` or `patternProperties`, or by
//! an explicit `additionalProperties` that is not `false`. A call counts towards [`at_most`] and
//! [`never()`] when its listed arguments match, or cannot be read. Calls within one reply are
//! ordered as the model wrote them.
//!
//! Three kinds of call need not be expected: a call of an answer tool, one that `tool_choice` forced by
//! name and whose result never goes back, and a search for tools. A rule still counts them.
//!
//! In a trace, calls in a history that the case supplied are left out, and arguments that a log did
//! not record satisfy no expectation about arguments.
//!
//! In a dataset, an object that holds a matcher must have no other keys, and `$literal` is for a
//! value that has `$` keys of its own. A row type of your own can hold a `Vec<Expect>` in that
//! form.
//!
//! # Partial credit
//!
//! The score is 1 only when all is right. Otherwise:
//!
//! 1. An expected call earns half of its weight for the tool, and half shared among its arguments.
//! 2. The sum is divided by the total weight, plus 1 for each unwanted call.
//! 3. If the order is wrong, the result is averaged with the credit of the calls that keep the
//!    order.
//! 4. Calls that break their schema take off up to half, by their share of all the calls.
//! 5. A reply that stopped short loses half, or all if it made no call.
//! 6. An expected call that did not end as it should halves the result.
//! 7. A text that is not as the row expects halves the result, and so does a JSON response.
//!
//! # Schemas
//!
//! Schemas may follow drafts 4, 6, 7, 2019-09 or 2020-12. Without `$schema`, the newest that the
//! schema is valid in applies, and from 2019-09 on `format` is not enforced. A `$ref` to a file or
//! URL is never fetched: such a schema counts as broken. A `pattern` is read as ECMA-262, with
//! Python's `\A`, `\Z` and `(?P<name>`, and a match that takes over a second is a violation. The
//! keys of `patternProperties` cannot have look-arounds. `nullable: true` allows null. A tool whose
//! arguments are not under `properties` is refused.
//!
//! The broken schema of a tool that is not expected is found only when the model calls it.
//!
//! # Limits
//!
//! Past a limit the trial is an `error` fault.
//!
//! | What | Limit |
//! |---|---|
//! | Expected calls, or elements of `unordered` | 1,000 |
//! | Combinations of `any_of`, not counting choices between single calls of equal weight | 1,024 |
//! | Expected calls × calls made × those combinations | 4,000,000 |
//! | The search for a pairing in order | 20,000,000 steps. Several `in_order` groups side by side that all want the same tools can reach it |

pub mod arg;
mod assign;
mod causes;
mod equal;
mod explain;
mod grade;
mod json;
mod leeway;
mod matcher;
mod near;
mod observed;
mod output;
mod pairing;
mod plan;
mod score_calls;
mod success;
#[cfg(test)]
mod tests;
mod verify;
mod wording;

pub(crate) use assign::{assign, pair_all};
pub(crate) use equal::json_eq;
pub(crate) use leeway::{Leeway, noting_leeway};
pub use matcher::Matcher;
pub(crate) use score_calls::stopped_short;
pub(crate) use verify::{check, check_name};
pub(crate) use wording::{Wording, noting_reply_scored};

use std::borrow::Cow;

use crate::support::text::excerpt;
use crate::support::{Problem, public_error};
use crate::trace::{ToolStatus, Trace};

/// One expected call, a group of them, or a rule about the calls. Start with [`call`].
///
/// ```
/// use evalkit::prelude::*;
///
/// fn one_refund(trace: &Trace) -> Score {
///     let refund: Expect = call("refund").arg("order", "A-1042");
///     trace.score_calls([refund, extra_calls(), at_most(1, call("refund"))])
/// }
/// ```
///
/// A mistake in building one, such as a weight of 0, makes the trial an `error` fault.
#[derive(Clone, Debug)]
#[must_use]
pub struct Expect(Node);

#[derive(Clone, Debug)]
enum Node {
    Call(ExpectedCall),
    InOrder(Vec<Expect>),
    AnyOrder(Vec<Expect>),
    AnyOf(Vec<Expect>),
    AtMost(usize, ExpectedCall),
    ExtraCalls,
    Reply(Wording),
    /// What the agent's JSON response must be.
    Output(Matcher),
    Mistake(Problem),
}

#[derive(Clone, Debug)]
struct ExpectedCall {
    name: String,
    arguments: Vec<(String, Matcher)>,
    exact: bool,
    /// How it should end, where that is stated.
    status: Option<ToolStatus>,
    weight: f64,
}

impl Expect {
    /// One that makes the trial an `error` fault when it is scored.
    pub(crate) fn mistaken(problem: Problem) -> Self {
        Self(Node::Mistake(problem))
    }

    /// The tool of each call that this expectation requires. For `any_of`, only the first choice
    /// counts.
    pub(crate) fn required_tools(&self) -> Vec<&str> {
        match &self.0 {
            Node::Call(call) => vec![&call.name],
            Node::InOrder(all) | Node::AnyOrder(all) => {
                all.iter().flat_map(Self::required_tools).collect()
            }
            Node::AnyOf(choices) => choices.first().map(Self::required_tools).unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    /// The most calls of `tool` that it can require, whichever choices are taken.
    pub(crate) fn most_calls_of(&self, tool: &str) -> u64 {
        let of_part = |part: &Self| part.most_calls_of(tool);
        match &self.0 {
            Node::Call(call) => u64::from(call.name == tool),
            Node::InOrder(all) | Node::AnyOrder(all) => all.iter().map(of_part).sum(),
            Node::AnyOf(choices) => choices.iter().map(of_part).max().unwrap_or(0),
            _ => 0,
        }
    }
}

/// `expected`, with each tool name that omits its namespace replaced by the full name in the trace.
fn with_full_names<'a>(
    expected: &'a [Expect],
    trace: &Trace,
) -> Result<Cow<'a, [Expect]>, Problem> {
    fn complete(expected: &mut [Expect], trace: &Trace) -> Result<(), Problem> {
        expected.iter_mut().try_for_each(|expect| match &mut expect.0 {
            Node::Call(call) | Node::AtMost(_, call) => {
                call.name = trace.clearly_meant(&call.name)?.to_owned();
                Ok(())
            }
            Node::InOrder(inner) | Node::AnyOrder(inner) | Node::AnyOf(inner) => {
                complete(inner, trace)
            }
            Node::ExtraCalls | Node::Reply(_) | Node::Output(_) | Node::Mistake(_) => Ok(()),
        })
    }
    let mut expected = Cow::from(expected);
    if trace.tool_names().any(|name| name.contains('.')) {
        complete(expected.to_mut(), trace)?;
    }
    Ok(expected)
}

/// Every tool that `expected` names, in a call, a choice or a rule. `None` if it allows any call.
pub(crate) fn named_tools(expected: &[Expect]) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for expect in expected {
        match &expect.0 {
            Node::Call(call) | Node::AtMost(_, call) => names.push(call.name.clone()),
            Node::InOrder(inner) | Node::AnyOrder(inner) | Node::AnyOf(inner) => {
                names.extend(named_tools(inner)?);
            }
            Node::ExtraCalls => return None,
            Node::Reply(_) | Node::Output(_) | Node::Mistake(_) => {}
        }
    }
    Some(names)
}

impl ExpectedCall {
    fn lists(&self, argument: &str) -> bool {
        self.arguments.iter().any(|(name, _)| name == argument)
    }
}

/// An expectation is malformed, or does not fit the tools on offer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpectError(Problem);
public_error!(ExpectError);

/// Hints at the name that `word` misspells, or else lists the names under `title`.
fn among(problem: Problem, word: &str, title: &str, names: &[&str]) -> Problem {
    let list = match names {
        [] => format!("there are no {title}"),
        _ => format!("the {title} are {}", excerpt(&names.join(", "), 300)),
    };
    problem.hint(list).suggest(word, names.iter().copied())
}

/// Expects one call of this tool, with any arguments that its schema declares.
pub fn call(name: impl Into<String>) -> Expect {
    let (name, arguments) = (name.into(), Vec::new());
    Expect(Node::Call(ExpectedCall { name, arguments, exact: false, status: None, weight: 1.0 }))
}

/// Expects all of these, each finished before the next begins.
pub fn in_order(steps: impl IntoIterator<Item = Expect>) -> Expect {
    Expect(Node::InOrder(steps.into_iter().collect()))
}

/// Expects all of these in any order, as one step of [`in_order`] or one choice of [`any_of`].
pub fn any_order(members: impl IntoIterator<Item = Expect>) -> Expect {
    Expect(Node::AnyOrder(members.into_iter().collect()))
}

/// Expects exactly one of these, for when more than one tool or plan is right.
pub fn any_of(choices: impl IntoIterator<Item = Expect>) -> Expect {
    Expect(Node::AnyOf(choices.into_iter().collect()))
}

/// Allows from none to `times` such calls in all, counting those that are expected too.
pub fn at_most(times: usize, call: Expect) -> Expect {
    match call.0 {
        Node::Call(call) => Expect(Node::AtMost(times, call)),
        Node::Mistake(_) => call,
        _ => Expect(Node::Mistake("`never` and `at_most` take a single call".into())),
    }
}

/// Forbids such a call, even where [`extra_calls`] allows others.
pub fn never(call: Expect) -> Expect {
    at_most(0, call)
}

/// Allows any further calls of offered tools, repeats included, at any point.
pub fn extra_calls() -> Expect {
    Expect(Node::ExtraCalls)
}

impl Expect {
    /// Expects this argument to equal a value, or to satisfy a matcher from [`arg`].
    pub fn arg(self, name: impl Into<String>, value: impl Into<Matcher>) -> Self {
        self.amend("arg", |call| call.arguments.push((name.into(), value.into())))
    }

    /// Forbids arguments that are not listed, even if the tool's schema declares them.
    pub fn exact(self) -> Self {
        self.amend("exact", |call| call.exact = true)
    }

    /// Expects this call to end so: `"ok"`, `"error"`, `"denied"` or `"not_run"`, or a
    /// [`ToolStatus`]. Without it, a call that ran must end `ok`, unless the evaluation made it fail.
    ///
    /// In [`never()`] and [`at_most`], only the calls that end so are counted.
    pub fn status(self, status: impl AsRef<str>) -> Self {
        use ToolStatus::{Denied, Error, NotRun, Ok};
        let (word, all) = (status.as_ref(), [Ok, Error, Denied, NotRun]);
        match all.into_iter().find(|status| status.as_str() == word) {
            Some(status) => self.amend("status", |call| call.status = Some(status)),
            None => {
                let problem = Problem::new(format!("unknown status `{}`", excerpt(word, 60)));
                Self(Node::Mistake(among(problem, word, "statuses", &all.map(ToolStatus::as_str))))
            }
        }
    }

    /// Sets this call's share of the partial credit, from 0.001 to 1000. The default is 1.
    pub fn weight(self, weight: impl Into<f64>) -> Self {
        self.amend("weight", |call| call.weight = weight.into())
    }

    fn amend(mut self, method: &str, change: impl FnOnce(&mut ExpectedCall)) -> Self {
        match &mut self.0 {
            Node::Call(call) => change(call),
            Node::Mistake(_) => {}
            _ => {
                let problem = Problem::new(format!("`.{method}` was applied to a group or a rule"));
                return Self(Node::Mistake(problem.hint("put it on the `call(..)` inside")));
            }
        }
        self
    }
}

/// Lets one expectation stand where a list is wanted.
impl AsRef<[Expect]> for Expect {
    fn as_ref(&self) -> &[Expect] {
        std::slice::from_ref(self)
    }
}
