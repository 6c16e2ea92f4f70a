//! What a trial's expectations leave to the agent in so many words. An audit counts none of that as
//! a fault.

use std::cell::RefCell;

use serde_json::Value;

use super::matcher::Rule;
use super::{Expect, ExpectedCall, Matcher, Node};

tokio::task_local! {
    static SCORED: RefCell<Option<Vec<Expect>>>;
}

/// All the expectations that a trial was scored against.
#[derive(Default)]
pub(crate) struct Leeway(Vec<Expect>);

/// Runs `evaluation`, and gives what it scored against if that `is_wanted`.
pub(crate) async fn noting_leeway<T>(
    is_wanted: bool,
    evaluation: impl Future<Output = T>,
) -> (T, Leeway) {
    let noted =
        async { (evaluation.await, Leeway(SCORED.with(RefCell::take).unwrap_or_default())) };
    SCORED.scope(RefCell::new(is_wanted.then(Vec::new)), noted).await
}

pub(super) fn note(expected: &[Expect]) {
    let _ = SCORED.try_with(|all| {
        all.borrow_mut().iter_mut().for_each(|all| all.extend_from_slice(expected))
    });
}

/// How a call comes to be allowed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Required,
    OneChoice,
    AtMost(usize),
}

impl Leeway {
    pub(crate) fn names(&self, tool: &str) -> bool {
        !self.allowed(tool).is_empty()
    }

    /// Whether a call of `tool` is named as one that the agent may make or not.
    pub(crate) fn makes_optional(&self, tool: &str) -> bool {
        self.allowed(tool).iter().any(|(standing, _)| *standing != Standing::Required)
    }

    /// Whether the agent may leave out its calls of `tool`, named or not.
    pub(crate) fn may_leave_out(&self, tool: &str) -> bool {
        let allows_any = self.0.iter().any(|expect| matches!(expect.0, Node::ExtraCalls));
        self.makes_optional(tool) || allows_any && !self.names(tool)
    }

    /// Whether a limit or a choice names `tool` and lets the agent call it more than once.
    pub(crate) fn may_repeat(&self, tool: &str) -> bool {
        let mut allowed = self.allowed(tool).into_iter();
        allowed.any(|(standing, _)| matches!(standing, Standing::AtMost(2..) | Standing::OneChoice))
    }

    /// Whether some expected call of `tool` lists `argument`, and accepts this value for it.
    pub(crate) fn accepts(&self, tool: &str, argument: &str, value: &Value) -> bool {
        self.matchers(tool, argument).iter().any(|matcher| matcher.accepts(Some(value)))
    }

    /// Whether the right values of `argument` are listed one by one, so that each was meant.
    pub(crate) fn lists_values(&self, tool: &str, argument: &str) -> bool {
        let matchers = self.matchers(tool, argument);
        !matchers.is_empty() && matchers.into_iter().all(is_a_list_of_values)
    }

    fn matchers(&self, tool: &str, argument: &str) -> Vec<&Matcher> {
        let mut matchers = Vec::new();
        for (_, call) in self.allowed(tool) {
            for (name, matcher) in &call.arguments {
                if name == argument {
                    matchers.push(matcher);
                }
            }
        }
        matchers
    }

    /// The expected calls of `tool`, but for those that are forbidden.
    fn allowed(&self, tool: &str) -> Vec<(Standing, &ExpectedCall)> {
        let mut found = Vec::new();
        collect(&self.0, Standing::Required, &mut found);
        found.retain(|(standing, call)| call.name == tool && *standing != Standing::AtMost(0));
        found
    }
}

fn collect<'a>(
    expected: &'a [Expect],
    standing: Standing,
    found: &mut Vec<(Standing, &'a ExpectedCall)>,
) {
    for expect in expected {
        match &expect.0 {
            Node::Call(call) => found.push((standing, call)),
            Node::AtMost(times, call) => found.push((Standing::AtMost(*times), call)),
            Node::InOrder(inner) | Node::AnyOrder(inner) => collect(inner, standing, found),
            Node::AnyOf(choices) => collect(choices, Standing::OneChoice, found),
            Node::ExtraCalls | Node::Reply(_) | Node::Output(_) | Node::Mistake(_) => {}
        }
    }
}

fn is_a_list_of_values(matcher: &Matcher) -> bool {
    match &matcher.0 {
        Rule::Equals(_) | Rule::IgnoreCase(_) | Rule::Absent => true,
        Rule::OneOf(inner) | Rule::List(inner) | Rule::Unordered(inner) => {
            inner.iter().all(is_a_list_of_values)
        }
        Rule::Object { fields, exact } => {
            *exact && fields.iter().all(|(_, field)| is_a_list_of_values(field))
        }
        _ => false,
    }
}
