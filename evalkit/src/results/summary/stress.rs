//! What each kind of stress did, case by case, against the same model's first variant.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::de::IgnoredAny;

use super::TrialWithoutTrace;
use super::counting::Counted;
use super::figures::{Flip, StressSummary};
use super::shortlist::{REASON_LIMIT, row_order};
use crate::results::record::{ColumnId, StressRecord, TestRecord};
use crate::results::store::{StoreError, StoredRun};
use crate::score::Fault;
use crate::stats::{self, ALPHA, Clusters};
use crate::support::stable_hash;
use crate::support::text::excerpt;

/// The most flipped cases that a summary names for one kind. A page lists no more trials.
const FLIPS: usize = 20_000;

/// One case's repeats under one stress.
#[derive(Default)]
struct StressedCase {
    pairs: u32,
    passed: u32,
    held: u32,
    had_a_fault: bool,
    is_unknown: bool,
    /// With the repeat that it is from.
    flip: Option<Box<(u32, Flip)>>,
}

#[derive(Default)]
struct Kind {
    cases: HashMap<u64, StressedCase>,
    why_not: Option<String>,
    has_own_rule: bool,
}

pub(super) fn summarize(
    run: &StoredRun,
    test: &TestRecord,
) -> Result<Vec<StressSummary>, StoreError> {
    let stressed = test.columns().into_iter().filter(|column| test.variant_of(column).stress);
    let mut kinds: IndexMap<_, _> = stressed.map(|column| (column, Kind::default())).collect();
    let Some(first) = test.variants.first().filter(|_| !kinds.is_empty()) else {
        return Ok(Vec::new());
    };
    let key = |trial: &TrialWithoutTrace| {
        (
            stable_hash(&[trial.planned_model(), trial.row.as_deref().unwrap_or_default()]),
            trial.repeat,
        )
    };
    let is_answered = |trial: &TrialWithoutTrace| {
        trial.asked.is_none() && !trial.fault.is_some_and(Fault::is_outside)
    };
    let mut passed = HashMap::new();
    for trial in run.trials::<IgnoredAny>(&test.name) {
        let trial = trial?;
        if trial.variant == first.name && is_answered(&trial) {
            passed.insert(key(&trial), trial.passed());
        }
    }
    for trial in run.trials::<IgnoredAny>(&test.name) {
        let trial = trial?;
        if let Some(kind) = kinds.get_mut(&trial.column()) {
            let before = passed.get(&key(&trial)).copied().filter(|_| is_answered(&trial));
            kind.add(key(&trial).0, trial, before);
        }
    }
    let mut all: Vec<_> = kinds.into_iter().map(|(column, kind)| kind.finish(column)).collect();
    let tested: Vec<_> = all.iter_mut().filter(|stress| stress.after.is_some()).collect();
    let corrected = stats::holm(&Vec::from_iter(tested.iter().map(|stress| stress.p_value)));
    for (summary, p_value) in tested.into_iter().zip(corrected) {
        (summary.p_value, summary.is_significant) = (p_value, p_value <= ALPHA);
    }
    Ok(all)
}

impl Kind {
    fn add(&mut self, key: u64, trial: TrialWithoutTrace, before: Option<bool>) {
        let case = self.cases.entry(key).or_default();
        if Counted::alone(&trial) == Counted::NotApplied {
            self.why_not = self.why_not.take().into_iter().chain(trial.reason).min();
            return;
        }
        let StressRecord { changes, held, unknown, has_own_rule } =
            trial.stress.unwrap_or_default();
        self.has_own_rule |= has_own_rule;
        if unknown {
            case.is_unknown = true;
            return;
        }
        let Some((passed, held)) =
            before.zip(held).map(|(has_passed, held)| (has_passed || has_own_rule, held))
        else {
            case.had_a_fault = true;
            return;
        };
        case.pairs += 1;
        case.passed += u32::from(passed);
        case.held += u32::from(held);
        if passed && !held && case.flip.as_ref().is_none_or(|flip| trial.repeat < flip.0) {
            let reason = trial.reason.map(|reason| excerpt(&reason, REASON_LIMIT));
            case.flip = Some(Box::new((trial.repeat, Flip { row: trial.row, changes, reason })));
        }
    }

    fn finish(self, column: ColumnId) -> StressSummary {
        let (why_not, has_own_rule) = (self.why_not, self.has_own_rule);
        let mut summary = StressSummary { column, why_not, has_own_rule, ..Default::default() };
        let (mut before, mut after, mut moves) =
            (Clusters::default(), Clusters::default(), Vec::new());
        // In a fixed order, so that sums of fractions are the same each time.
        let mut cases = Vec::from_iter(self.cases);
        cases.sort_by_key(|(key, _)| *key);
        for (_, StressedCase { pairs, passed, held, had_a_fault, is_unknown, flip }) in cases {
            // A case with an unknown repeat is unknown, unless another of its repeats is known to
            // have broken.
            if is_unknown && held == pairs {
                summary.unknown += 1;
                continue;
            }
            if pairs == 0 {
                if had_a_fault {
                    summary.not_compared += 1;
                } else {
                    summary.not_applied += 1;
                }
                continue;
            }
            before.add(f64::from(passed) / f64::from(pairs), pairs.into());
            after.add(f64::from(held) / f64::from(pairs), pairs.into());
            moves.push(held as i32 - passed as i32);
            summary.improved += u64::from(held > passed);
            summary.flips.extend(flip.filter(|_| held < passed).map(|flip| flip.1));
        }
        summary.flipped = summary.flips.len() as u64;
        summary.flips.sort_by(|a, b| {
            let [a, b] = [a, b].map(|flip| row_order(flip.row.as_deref().unwrap_or_default()));
            a.cmp(&b)
        });
        summary.flips.truncate(FLIPS);
        StressSummary {
            before: before.rate(),
            after: after.rate(),
            p_value: stats::sign_flip(moves),
            ..summary
        }
    }
}
