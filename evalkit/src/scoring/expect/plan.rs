//! Expands `any_of` into plans. A plan takes one choice from each `any_of`, which leaves a list of
//! slots that each want one call, and the order that is required among them.
//!
//! For example, `any_of([in_order([a, b]), c])` has two plans: the slots `a` then `b`, and the slot
//! `c`.

use std::ops::Range;

use super::{Expect, ExpectedCall, Node};

pub(super) const MAX_CALLS: usize = 1000;
pub(super) const MAX_PLANS: usize = 1024;

/// One way to satisfy the expectations.
pub(super) struct Plan<'a> {
    /// For each call that is wanted, the patterns that it may fit, all of one weight.
    pub(super) slots: Vec<Vec<&'a ExpectedCall>>,
    pub(super) shape: Shape,
}

/// The order that is required among a range of slots.
pub(super) struct Shape {
    pub(super) slots: Range<usize>,
    pub(super) ordered: bool,
    /// Empty for a single slot. An unordered shape holds its ordered parts first, then single slots.
    pub(super) parts: Vec<Shape>,
}

/// How many plans the alternatives combine into.
pub(super) fn plan_count(expected: &[Expect]) -> usize {
    expected.iter().map(ways).fold(1, usize::saturating_mul)
}

fn ways(expect: &Expect) -> usize {
    match &expect.0 {
        Node::InOrder(members) | Node::AnyOrder(members) => plan_count(members),
        Node::AnyOf(choices) if as_one_slot(choices).is_none() => {
            choices.iter().map(ways).fold(0, usize::saturating_add)
        }
        _ => 1,
    }
}

/// The choices of an `any_of`, if all are single calls of equal weight. Such choices share one
/// slot, and so do not multiply the number of plans.
fn as_one_slot(choices: &[Expect]) -> Option<Vec<&ExpectedCall>> {
    let calls = choices.iter().map(|choice| match &choice.0 {
        Node::Call(call) => Some(call),
        _ => None,
    });
    let calls: Vec<&ExpectedCall> = calls.collect::<Option<_>>()?;
    calls.windows(2).all(|pair| pair[0].weight == pair[1].weight).then_some(calls)
}

impl<'a> Plan<'a> {
    /// Plan number `index` of the [`plan_count`] that well-formed expectations have.
    pub(super) fn new(expected: &'a [Expect], index: usize) -> Self {
        let mut slots = Vec::new();
        let shape = group(expected, false, index, &mut slots);
        Self { slots, shape }
    }
}

/// Adds the slots of a group's members to `slots`, and returns the order among them. `index` is
/// read as a mixed-radix number, with one digit for each member that selects among its
/// alternatives.
fn group<'a>(
    members: &'a [Expect],
    ordered: bool,
    mut index: usize,
    slots: &mut Vec<Vec<&'a ExpectedCall>>,
) -> Shape {
    let start = slots.len();
    let mut parts = Vec::new();
    for member in members {
        let ways = ways(member);
        match shape(member, index % ways, slots) {
            // A nested group of the same kind is flattened into this one.
            Some(part) if part.slots.len() > 1 && part.ordered == ordered => {
                parts.extend(part.parts)
            }
            Some(part) if !part.slots.is_empty() => parts.push(part),
            _ => {}
        }
        index /= ways;
    }
    if parts.len() == 1 {
        return parts.remove(0);
    }
    if !ordered {
        let (sequences, others): (Vec<_>, Vec<_>) =
            parts.into_iter().partition(|part| part.ordered);
        parts = sequences;
        parts.extend(others);
    }
    Shape { slots: start..slots.len(), ordered, parts }
}

fn shape<'a>(
    expect: &'a Expect,
    mut index: usize,
    slots: &mut Vec<Vec<&'a ExpectedCall>>,
) -> Option<Shape> {
    let patterns = match &expect.0 {
        Node::Call(call) => vec![call],
        Node::InOrder(members) => return Some(group(members, true, index, slots)),
        Node::AnyOrder(members) => return Some(group(members, false, index, slots)),
        Node::AnyOf(choices) => match as_one_slot(choices) {
            Some(patterns) => patterns,
            None => {
                for choice in choices {
                    match index.checked_sub(ways(choice)) {
                        Some(rest) => index = rest,
                        None => return shape(choice, index, slots),
                    }
                }
                return None;
            }
        },
        Node::AtMost(..)
        | Node::ExtraCalls
        | Node::Reply(_)
        | Node::Output(_)
        | Node::Mistake(_) => return None,
    };
    slots.push(patterns);
    Some(Shape { slots: slots.len() - 1..slots.len(), ordered: false, parts: Vec::new() })
}
