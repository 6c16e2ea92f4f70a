//! All that is made sure of before a run begins.

use std::time::Duration;

use super::args::Flags;
use super::console::Console;
use super::selection::Selection;
use crate::model::recording::{self, Claim, Intent};
use crate::results::record::Mode;
use crate::results::store::{Store, StoredRun};
use crate::results::summary::Baseline;
use crate::run::{Plan, Refusal, RunOptions, resume};
use crate::support::Problem;
use crate::support::owner::Use;

/// A run that may begin.
pub(super) struct Checked {
    pub(super) plan: Plan,
    pub(super) baseline: Option<Baseline>,
    pub(super) to_save: Option<Baseline>,
    pub(super) claim: Option<Claim>,
}

pub(super) fn check(
    flags: &Flags,
    options: &RunOptions,
    selection: &Selection,
    store: &Store,
    resumed: Option<&StoredRun>,
    console: Console,
) -> Result<Checked, Refusal> {
    let baseline = Baseline::named_by(&options.root, &options.header)?;
    let to_save = flags.run.save_baseline.as_ref();
    let to_save = to_save.map(|name| Baseline::open(&options.root, name)).transpose()?;
    to_save.iter().try_for_each(Baseline::check_writable)?;
    let is_dry = flags.run.dry_run;
    let records = matches!(options.header.mode, Mode::Record | Mode::Rerecord) && !is_dry;
    let claim = records.then(|| wait_for_claim(options, selection, console)).transpose()?;
    let plan = Plan::new(options, selection.to_run(), resumed)?;
    for test in plan.records() {
        baseline.iter().try_for_each(|baseline| baseline.check_owner(test, Use::Read))?;
        to_save.iter().try_for_each(|baseline| baseline.check_owner(test, Use::Write))?;
    }
    if let Some(before) = resumed {
        resume::check(
            before,
            &store.answers_folder(&before.header().id),
            &plan,
            options.nextest.is_some(),
        )?;
    }
    if is_dry {
        store.check_writable()?;
        if let Some(empty) = plan.records().find(|test| test.cases == 0) {
            let why = format!("`{}` has no cases, and an empty dataset does not pass", empty.name);
            return Err(Refusal::failing_tests(why));
        }
    }
    // A replay costs nothing, so it goes on and fails only the tests that the baseline lacks.
    let is_early =
        (is_dry || options.header.mode != Mode::Replay) && options.flags().shard.is_none();
    let asked = baseline.as_ref().filter(|_| is_early);
    if let Some(why) = plan.records().find_map(|test| asked?.lacks(&test.name)) {
        return Err(Refusal::failing_tests(why));
    }
    Ok(Checked { plan, baseline, to_save, claim })
}

/// Waits until no other run is recording the same trials, so that this one finds their answers.
fn wait_for_claim(
    options: &RunOptions,
    selection: &Selection,
    console: Console,
) -> Result<Claim, Problem> {
    let intent = Intent {
        tests: selection.to_run().into_iter().map(|(test, _)| test.name).collect(),
        models: options.flags().models.clone(),
        shard: options.flags().shard.map(|shard| (shard.index, shard.count)),
    };
    let mut notice = Some("waiting for another run, which is recording the same tests");
    loop {
        if let Some(claim) = Claim::try_new(&recording::folder(&options.root), &intent)? {
            return Ok(claim);
        }
        notice.take().into_iter().for_each(|notice| console.warn(notice));
        std::thread::sleep(Duration::from_millis(100));
    }
}
