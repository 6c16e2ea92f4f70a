//! Checks that a run can be resumed. Its remaining trials must be the same as if it had never
//! stopped.

use std::path::Path;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Plan;
use crate::results::record::{Mode, RunRecord, TestRecord};
use crate::results::store::StoredRun;
use crate::results::summary::is_finished;
use crate::support::Problem;
use crate::support::secrets::redact;

/// The first version of runs that keep all their answers until they have finished.
const KEEPS_ANSWERS: u32 = 3;

/// Refuses a plan that differs from the plan of `before`, and names the first difference. `part` is
/// true under nextest, where each process plans only part of the run. `answers` is the folder of the
/// answers that the run has received.
pub(crate) fn check(
    before: &StoredRun,
    answers: &Path,
    plan: &Plan,
    part: bool,
) -> Result<(), Problem> {
    let then = before.header_of(plan.records().next().map_or("", |test| &test.name));
    // A process of nextest that was refused never got as far as its settings.
    let then =
        [then].into_iter().chain(before.headers()).find(|header| !header.settings.is_empty());
    let then = then.unwrap_or(before.header());
    let missing = before.tests().filter(|test| {
        !part
            && before.header_of(&test.name).target == plan.header.target
            && plan.records().all(|planned| planned.name != test.name)
    });
    let difference = header_difference(then, &plan.header)
        .or_else(|| missing.map(|test| format!("its test `{}` is not selected", test.name)).next())
        .or_else(|| plan.records().find_map(|now| test_difference(before.test(&now.name)?, now)));
    let refuse = |why: &str| Problem::new(format!("the run {} cannot be resumed: {why}", then.id));
    if let Some(difference) = difference {
        return Err(
            refuse(&difference).hint("restore what changed, or start a new run without `--resume`")
        );
    }
    // A finished run is refused, unless a test that stopped early must now run in full. Under nextest
    // it is never refused, since tests may be left that the stored run does not list yet.
    let stops_early =
        |test: &TestRecord| test.settle.as_ref().is_some_and(|plan| plan.in_full.is_none());
    let must_now_run_in_full =
        plan.records().any(|now| !before.has_finished(&now.name) && !stops_early(now));
    if !part && is_finished(before) && !must_now_run_in_full {
        let hint = format!(
            "`evalkit show {}` gives its verdict; for a new one, leave out `--resume`",
            then.id
        );
        return Err(refuse("it has finished, and nothing is left to do").hint(hint));
    }
    if matches!(then.mode, Mode::Live | Mode::Rerecord) && has_lost_answers(before, answers) {
        let why = "the answers of the tests that had ended are no longer kept";
        return Err(refuse(why).hint("start a new run without `--resume`"));
    }
    Ok(())
}

/// Whether playing its trials again would pay for them, and run their tools, a second time.
fn has_lost_answers(before: &StoredRun, answers: &Path) -> bool {
    let has_had_answers = |test: &TestRecord| {
        let mut trials = before.trials::<IgnoredAny>(&test.name).flatten();
        trials.any(|trial| trial.fault.is_none() && !trial.usage.is_empty())
    };
    let were_dropped = |test: &TestRecord| {
        !answers.exists()
            || before.header().version < KEEPS_ANSWERS && before.has_finished(&test.name)
    };
    before.tests().any(|test| were_dropped(test) && has_had_answers(test))
}

fn header_difference(then: &RunRecord, now: &RunRecord) -> Option<String> {
    let sorted = |models: &[String]| {
        let mut models = models.to_vec();
        models.sort();
        if models.is_empty() { "no `--model`".to_owned() } else { models.join(", ") }
    };
    if sorted(&then.flags.models) != sorted(&now.flags.models) {
        let (then, now) = (sorted(&then.flags.models), sorted(&now.flags.models));
        return Some(format!("the models changed: it ran with {then}, and this run has {now}"));
    }
    if then.mode != now.mode {
        let flag = |mode| match mode {
            Mode::Replay => "as a replay",
            Mode::Live => "live, without recording",
            Mode::Record => "with `--record`",
            Mode::Rerecord => "with `--rerecord`",
        };
        return Some(format!("the mode changed: it ran {}", flag(then.mode)));
    }
    // An earlier evalkit stored the command with its secrets.
    if !then.agent.iter().map(|word| redact(word)).eq(now.agent.iter().map(String::as_str)) {
        return Some("the command after `--` changed".to_owned());
    }
    if then.flags.shard != now.flags.shard {
        return Some(match then.flags.shard {
            Some(shard) => format!("it ran with `--shard {}/{}`", shard.index, shard.count),
            None => "it ran without `--shard`".to_owned(),
        });
    }
    let show = |value: Option<&Value>| value.map_or_else(|| "not set".to_owned(), Value::to_string);
    let mut keys = then.settings.keys().chain(now.settings.keys());
    let key = keys.find(|key| then.settings.get(*key) != now.settings.get(*key))?;
    let (then, now) = (show(then.settings.get(key)), show(now.settings.get(key)));
    Some(format!("the settings changed: `{key}` was {then}, and is now {now}"))
}

fn test_difference(then: &TestRecord, now: &TestRecord) -> Option<String> {
    // A plan that was never written, or was lost, constrains nothing.
    let (cases_then, options_then) = then.fingerprint.split_once('-')?;
    let (cases_now, options_now) = now.fingerprint.split_once('-')?;
    let models = |test: &TestRecord| crate::support::distinct(test.models.clone());
    let what = if cases_then != cases_now {
        "the cases".to_owned()
    } else if then.repeats != now.repeats {
        format!("the repeats (from {} to {})", then.repeats, now.repeats)
    } else if options_then != options_now || then.score_each_call != now.score_each_call {
        "the settings (tools, system prompt, timeout or another option)".to_owned()
    } else if json!([then.gates, then.slices]) != json!([now.gates, now.slices]) {
        "the gates or slices".to_owned()
    } else if models(then) != models(now) {
        "the recorded models".to_owned()
    } else if then.selected != now.selected {
        "the selected rows".to_owned()
    } else {
        return None;
    };
    Some(format!("{what} of `{}` changed", now.name))
}
