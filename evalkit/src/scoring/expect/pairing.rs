//! Finds the best pairing of slots with calls, with or without regard to their order.

use super::assign;
use super::plan::Shape;

/// Interleaving sequences that want the same calls is NP-hard, so the search has to end somewhere.
/// It counts steps and not time, so that every machine gives the same verdict.
const MAX_STEPS: usize = 20_000_000;

#[derive(Clone, Default)]
pub(super) struct Pairing {
    pub(super) gain: i128,
    /// A slot and its call.
    pub(super) pairs: Vec<(usize, usize)>,
}

/// The search was given up before it had proved any pairing the best.
pub(super) struct TooHard;

/// What pairing each slot with each call is worth; 0 where they cannot be paired.
pub(super) struct Gains {
    table: Vec<i128>,
    slots: usize,
    calls: usize,
}

impl Gains {
    pub(super) fn new(slots: usize, calls: usize, gain: impl Fn(usize, usize) -> i128) -> Self {
        let table = (0..slots * calls).map(|at| gain(at / calls, at % calls)).collect();
        Self { table, slots, calls }
    }

    pub(super) fn best_in_any_order(&self) -> Pairing {
        let call_of = assign(self.slots, self.calls, |slot, call| self.of(slot, call));
        self.pairing(call_of.into_iter().enumerate().filter_map(|(slot, call)| Some((slot, call?))))
    }

    /// `steps` counts the work, across all the searches of one score.
    pub(super) fn best_in_order(
        &self,
        shape: &Shape,
        steps: &mut usize,
    ) -> Result<Pairing, TooHard> {
        Search { gains: self, steps }.solve(shape, &Vec::from_iter(0..self.calls))
    }

    fn of(&self, slot: usize, call: usize) -> i128 {
        self.table[slot * self.calls + call]
    }

    fn pairing(&self, pairs: impl IntoIterator<Item = (usize, usize)>) -> Pairing {
        let pairs = Vec::from_iter(pairs);
        Pairing { gain: pairs.iter().map(|&(slot, call)| self.of(slot, call)).sum(), pairs }
    }
}

/// The calls that break the required order, as pairs of a call that came too early and the call
/// that it should have followed.
pub(super) fn inversions(shape: &Shape, call_of: &[Option<usize>]) -> Vec<(usize, usize)> {
    let mut found = Vec::new();
    let mut latest = None;
    for part in &shape.parts {
        let calls = call_of[part.slots.clone()].iter().flatten().copied();
        if let (true, Some(early), Some(late)) = (shape.ordered, calls.clone().min(), latest)
            && early < late
        {
            found.push((early, late));
        }
        latest = latest.max(calls.max());
        found.extend(inversions(part, call_of));
    }
    found
}

struct Search<'a> {
    gains: &'a Gains,
    steps: &'a mut usize,
}

/// How one part of a sequence reached its best gain on `calls[..end]`, for backtracking.
#[derive(Clone)]
enum Use {
    /// The part took no call.
    Nothing,
    /// The last call did not help, so the answer is the one for `end - 1`.
    AllButTheLast,
    /// The part was given the calls from this index up to `end`, and made these pairs.
    From(usize, Vec<(usize, usize)>),
}

impl Search<'_> {
    fn spend(&mut self, steps: usize) -> Result<(), TooHard> {
        *self.steps += steps;
        if *self.steps > MAX_STEPS { Err(TooHard) } else { Ok(()) }
    }

    fn wants(&self, shape: &Shape, call: usize) -> bool {
        shape.slots.clone().any(|slot| self.gains.of(slot, call) > 0)
    }

    /// The best that `shape` can do with `calls`, which are in their order.
    fn solve(&mut self, shape: &Shape, calls: &[usize]) -> Result<Pairing, TooHard> {
        self.spend(8 + shape.slots.len() * calls.len())?;
        let calls: Vec<usize> =
            calls.iter().copied().filter(|&call| self.wants(shape, call)).collect();
        if shape.ordered {
            self.sequence(&shape.parts, &calls)
        } else if shape.slots.len() == 1 {
            let slot = shape.slots.start;
            let best = calls.into_iter().max_by_key(|&call| self.gains.of(slot, call));
            Ok(self.gains.pairing(best.map(|call| (slot, call))))
        } else {
            self.side_by_side(&shape.parts, &calls)
        }
    }

    /// Cuts the calls into one stretch for each part, by dynamic programming.
    fn sequence(&mut self, parts: &[Shape], calls: &[usize]) -> Result<Pairing, TooHard> {
        // `best[end]` is what the parts so far can gain from `calls[..end]`.
        let mut best = vec![0; calls.len() + 1];
        let mut trail = Vec::new();
        for (number, part) in parts.iter().enumerate() {
            self.spend(part.slots.len() * calls.len())?;
            let mut next = best.clone();
            let mut uses = vec![Use::Nothing; best.len()];
            let single = part.slots.len() == 1;
            let takes_the_rest = !single && number + 1 == parts.len();
            for end in 1..=calls.len() {
                if next[end - 1] > next[end] {
                    (next[end], uses[end]) = (next[end - 1], Use::AllButTheLast);
                }
                let worth_trying = if takes_the_rest {
                    end == calls.len()
                } else {
                    self.wants(part, calls[end - 1])
                };
                if !worth_trying {
                    continue;
                }
                for start in if single { end - 1 } else { 0 }..end {
                    // Starting later is of no use unless it leaves the earlier parts better off.
                    if single || start == 0 || best[start] > best[start - 1] {
                        let taken = self.solve(part, &calls[start..end])?;
                        if best[start] + taken.gain > next[end] {
                            next[end] = best[start] + taken.gain;
                            uses[end] = Use::From(start, taken.pairs);
                        }
                    }
                }
            }
            best = next;
            trail.push(uses);
        }

        // Backtrack from the last part to the first, and collect the pairs that gave the best gain.
        let (mut pairs, mut end) = (Vec::new(), calls.len());
        for uses in trail.iter().rev() {
            while matches!(uses[end], Use::AllButTheLast) {
                end -= 1;
            }
            if let Use::From(start, taken) = &uses[end] {
                pairs.extend(taken);
                end = *start;
            }
        }
        Ok(self.gains.pairing(pairs))
    }

    /// Shares the calls among parts that have no order between them.
    fn side_by_side(&mut self, parts: &[Shape], calls: &[usize]) -> Result<Pairing, TooHard> {
        // Ordered parts come first. Once none is left, every part is a single slot, and the rest is
        // a plain assignment problem.
        let Some((first, rest)) = parts.split_first().filter(|(first, _)| first.ordered) else {
            let cells = parts.len() * calls.len();
            self.spend(8 + cells + cells * parts.len().min(calls.len()) / 64)?;
            let slot = |row: usize| parts[row].slots.start;
            let gain = |row, column: usize| self.gains.of(slot(row), calls[column]);
            let columns = assign(parts.len(), calls.len(), gain).into_iter().enumerate();
            let pairs = columns.filter_map(|(row, column)| Some((slot(row), calls[column?])));
            return Ok(self.gains.pairing(pairs));
        };

        // Branch and bound. The first part and the remaining parts each choose their best calls
        // independently, which gives an upper bound on the gain. If both chose the same call, the
        // search branches: once without that call for the first part, and once without it for the
        // rest.
        let mut best = Pairing::default();
        let mut pending = vec![(calls.to_vec(), calls.to_vec())];
        while let Some((ours, theirs)) = pending.pop() {
            let (a, b) = (self.solve(first, &ours)?, self.side_by_side(rest, &theirs)?);
            if a.gain + b.gain <= best.gain {
                continue;
            }
            let chosen = |call: &usize| b.pairs.iter().any(|(_, other)| other == call);
            let Some(contested) = a.pairs.iter().map(|(_, call)| *call).find(chosen) else {
                best = self.gains.pairing(a.pairs.into_iter().chain(b.pairs));
                continue;
            };
            let without = |calls: &[usize]| -> Vec<usize> {
                calls.iter().copied().filter(|&call| call != contested).collect()
            };
            let (fewer_ours, fewer_theirs) = (without(&ours), without(&theirs));
            pending.extend([(fewer_ours, theirs), (ours, fewer_theirs)]);
        }
        Ok(best)
    }
}
