//! Seeded random cases, against references that try every possibility.

use fastrand::Rng;

use super::super::pairing::{Gains, inversions};
use super::super::plan::Plan;
use super::*;

/// An expectation in a form that shares no code with the matcher.
#[derive(Clone, Debug)]
enum Tree {
    Leaf { tool: char, x: Option<u8>, weight: u8 },
    InOrder(Vec<Tree>),
    AnyOrder(Vec<Tree>),
    AnyOf(Vec<Tree>),
}

type Made = (char, u8);

impl Tree {
    fn leaf(rng: &mut Rng) -> Self {
        Self::Leaf {
            tool: rng.char('a'..='c'),
            x: rng.bool().then(|| rng.u8(..2)),
            weight: rng.u8(1..3),
        }
    }

    fn random(rng: &mut Rng, leaves: usize) -> Self {
        if leaves == 1 {
            return Self::leaf(rng);
        }
        let (mut members, mut left) = (Vec::new(), leaves);
        while left > 0 {
            let size = rng.usize(1..=left.min(leaves - 1));
            members.push(Self::random(rng, size));
            left -= size;
        }
        [Self::InOrder, Self::InOrder, Self::AnyOrder, Self::AnyOrder, Self::AnyOf][rng.usize(..5)](
            members,
        )
    }

    /// The expectation, with whatever has no order shuffled.
    fn shuffled(&self, rng: &mut Rng) -> Expect {
        let (Self::InOrder(members) | Self::AnyOrder(members) | Self::AnyOf(members)) = self else {
            let Self::Leaf { tool, x, weight } = *self else { unreachable!() };
            return x.into_iter().fold(call(tool).weight(weight), |call, x| call.arg("x", x));
        };
        let mut members: Vec<Expect> = members.iter().map(|member| member.shuffled(rng)).collect();
        if matches!(self, Self::InOrder(_)) {
            return in_order(members);
        }
        rng.shuffle(&mut members);
        if matches!(self, Self::AnyOf(_)) { any_of(members) } else { any_order(members) }
    }

    /// Each set of calls, as bits, that satisfies the tree.
    fn solutions(&self, calls: &[Made]) -> Vec<u32> {
        match self {
            Self::Leaf { tool, x, .. } => {
                let fits = |&at: &usize| calls[at].0 == *tool && x.is_none_or(|x| x == calls[at].1);
                (0..calls.len()).filter(fits).map(|at| 1 << at).collect()
            }
            Self::AnyOf(choices) => {
                choices.iter().flat_map(|choice| choice.solutions(calls)).collect()
            }
            Self::InOrder(members) | Self::AnyOrder(members) => {
                members.iter().fold(vec![0], |so_far, member| {
                    let next = member.solutions(calls);
                    let both = so_far.iter().flat_map(|&a| next.iter().map(move |&b| (a, b)));
                    let joins = |&(a, b): &(u32, u32)| match self {
                        Self::InOrder(_) => a < 1 << b.trailing_zeros(),
                        _ => a & b == 0,
                    };
                    both.filter(joins).map(|(a, b)| a | b).collect()
                })
            }
        }
    }
}

fn random_calls(rng: &mut Rng, count: usize) -> Vec<Made> {
    (0..count).map(|_| (rng.char('a'..='c'), rng.u8(..2))).collect()
}

fn reply_of(calls: &[Made]) -> Reply {
    reply(calls.iter().map(|&(tool, x)| ToolCall::new(tool, json!({"x": x}))))
}

/// Every way to give each row a column of its own, or none.
fn all_pairings(rows: usize, columns: usize) -> Vec<Vec<Option<usize>>> {
    (0..rows).fold(vec![Vec::new()], |shorter, _| {
        let longer = shorter.iter().flat_map(|start| {
            let unused = (0..columns).map(Some).filter(|column| !start.contains(column));
            unused.chain([None]).map(|column| [&start[..], &[column]].concat())
        });
        longer.collect()
    })
}

fn total(pairing: &[Option<usize>], gains: &[Vec<i128>]) -> i128 {
    pairing.iter().zip(gains).filter_map(|(column, row)| Some(row[(*column)?])).sum()
}

fn random_gains(rng: &mut Rng, rows: usize, columns: usize) -> Vec<Vec<i128>> {
    (0..rows).map(|_| (0..columns).map(|_| rng.i128(-3..9).max(0)).collect()).collect()
}

#[test]
fn the_assignment_is_the_best_of_all() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..400 {
        let (rows, columns) = (rng.usize(..6), rng.usize(..6));
        let gains = random_gains(&mut rng, rows, columns);
        let found = assign(rows, columns, |row, column| gains[row][column]);
        let all = all_pairings(rows, columns);
        assert!(all.contains(&found));
        assert_eq!(
            Some(total(&found, &gains)),
            all.iter().map(|each| total(each, &gains)).max(),
            "{gains:?}"
        );
    }
}

#[test]
fn the_ordered_pairing_is_the_best_of_all_that_keep_the_order() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..400 {
        let (leaves, calls) = (rng.usize(2..6), rng.usize(..6));
        let expect = Tree::random(&mut rng, leaves).shuffled(&mut rng);
        let plan = Plan::new(expect.as_ref(), 0);
        let gains = random_gains(&mut rng, plan.slots.len(), calls);
        let table = Gains::new(plan.slots.len(), calls, |slot, call| gains[slot][call]);
        let found = table.best_in_order(&plan.shape, &mut 0).ok().map(|found| found.gain);
        let mut all = all_pairings(plan.slots.len(), calls);
        all.retain(|each| inversions(&plan.shape, each).is_empty());
        assert_eq!(found, all.iter().map(|each| total(each, &gains)).max(), "{expect:?} {gains:?}");
    }
}

#[test]
fn a_score_is_one_exactly_when_some_pairing_is_flawless_however_it_is_listed() {
    let mut rng = Rng::with_seed(3);
    let mut passes = 0;
    for _ in 0..4000 {
        let (leaves, extras) = (rng.usize(1..7), rng.bool());
        let tree = Tree::random(&mut rng, leaves);
        let count = if extras { rng.usize(..10) } else { rng.usize(..=leaves) };
        let calls = random_calls(&mut rng, count);
        let mut score = || {
            let expected = [tree.shuffled(&mut rng)].into_iter().chain(extras.then(extra_calls));
            reply_of(&calls).score_calls(Vec::from_iter(expected))
        };
        let (first, second) = (score(), score());
        let flawless =
            tree.solutions(&calls).iter().any(|used| extras || used.count_ones() as usize == count);

        assert_eq!(first.invalid(), None, "out of range: {tree:?} {calls:?}");
        assert_eq!(first.passed(), flawless, "{tree:?} {calls:?}");
        assert_eq!(metrics(&first) == "111", flawless, "{tree:?} {calls:?}");
        assert_eq!(reason(&first).is_empty(), flawless, "{tree:?} {calls:?}");
        assert_eq!(
            (first.value, &first.metrics),
            (second.value, &second.metrics),
            "{tree:?} {calls:?}"
        );
        passes += usize::from(flawless);
    }
    assert!(passes > 400, "only {passes} cases were passes");
}

#[test]
fn partial_credit_is_the_most_that_any_pairing_earns() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..400 {
        let (wanted, made) = (rng.usize(1..5), rng.usize(..5));
        let (expected, calls) = (random_calls(&mut rng, wanted), random_calls(&mut rng, made));
        let credit = |pairing: Vec<Option<usize>>| {
            let pairs = expected.iter().zip(pairing).filter_map(|(a, b)| Some((*a, calls[b?])));
            let earned: Vec<f64> = pairs
                .filter(|(a, b)| a.0 == b.0)
                .map(|(a, b)| if a == b { 1.0 } else { 0.5 })
                .collect();
            earned.iter().sum::<f64>() / (wanted + made - earned.len()) as f64
        };
        let best = all_pairings(wanted, made).into_iter().map(credit).fold(0.0, f64::max);
        let listed: Vec<Expect> =
            expected.iter().map(|&(tool, x)| call(tool).arg("x", x)).collect();
        assert_eq!(reply_of(&calls).score_calls(listed).value(), best, "{expected:?} {calls:?}");
    }
}
