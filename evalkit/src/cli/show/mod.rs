//! `evalkit show`: a run's summary, its failures, or one case in full.

mod trial;

use std::collections::BTreeSet;
use std::io::Write;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::package::Package;
use super::{Console, Exit, Outcome, unknown};
use crate::report::run::{case_name, heading, result_line, results};
use crate::report::text::{Tone, escape, plural, shell_quote};
use crate::report::verdict;
use crate::results::record::TrialRecord;
use crate::results::store::{LATEST, StoredRun};
use crate::results::summary::{Counted, Policy, RunSummary, TestSummary};
use crate::support::Problem;

/// A trial whose trace is parsed only if it is shown.
type UnparsedTrial = TrialRecord<Box<RawValue>>;

/// The most names of cases that are kept, to suggest one for a misspelt name.
const SUGGESTIONS: usize = 20_000;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The run: an id, the start of one, a tag or `latest`
    #[arg(default_value = LATEST)]
    run: String,
    /// A case, as `TEST::ROW` or the row's id alone; or a test or module, for its summary
    case: Option<String>,
    /// List each trial that did not pass, with its reason
    #[arg(long)]
    failed: bool,
    /// Split the figures by a field of the rows, or a label; may be repeated
    #[arg(long, value_name = "FIELD", conflicts_with = "failed")]
    by: Vec<String>,
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let package = Package::holding(&args.run)?;
    let run = package.open(&args.run, console)?;
    let style = console.style;
    let tests = match args.case.as_deref().map(|name| select(&run, name)).transpose()? {
        Some(Selection::Trials(_)) if !args.by.is_empty() => {
            return Err(Problem::new("one case cannot be split").hint("give --by a run or a test"));
        }
        Some(Selection::Trials(trials)) => return show_trials(&run, trials, args.failed, console),
        Some(Selection::Tests(tests)) => Some(tests),
        None => None,
    };
    let summary = RunSummary::of(&run, &Policy { by: args.by.clone(), ..Policy::default() })?;
    let mut shown = summary.tests.clone();
    shown.retain(|test| tests.as_ref().is_none_or(|tests| tests.contains(&test.name)));
    args.by.iter().try_for_each(|field| check_field(&run, &shown, field))?;

    let tags = package.tags(console);
    writeln!(console, "{}", heading(&run, &tags.of(&run.header().id), style))?;
    if args.failed {
        list_failures(&run, &shown, console)?;
    } else if !shown.is_empty() {
        writeln!(console, "{}", results(&shown, style))?;
    }
    write!(console, "{}", result_line(&summary, style))?;
    Ok(Exit::Success)
}

/// What the argument `CASE` names.
enum Selection {
    Tests(Vec<String>),
    /// Each with the name of its test.
    Trials(Vec<(String, UnparsedTrial)>),
}

/// A test's whole name comes first, then a case's, and then the end of either, or a module.
fn select(run: &StoredRun, name: &str) -> Result<Selection, Problem> {
    let ends_with = |whole: &str| whole.strip_suffix(name).is_some_and(|rest| rest.ends_with("::"));
    let is_test = run.test(name).is_some();
    let (mut exact, mut near, mut known) = (Vec::new(), Vec::new(), BTreeSet::new());
    for test in run.tests().map(|test| &test.name).filter(|test| !is_test || *test == name) {
        for trial in run.trials::<Box<RawValue>>(test) {
            let trial = trial?;
            let whole = case_name(test, trial.row.as_deref());
            if whole == name {
                exact.push((test.clone(), trial));
            } else if is_test {
                break;
            } else if ends_with(&whole) {
                near.push((test.clone(), trial));
            } else if known.len() < SUGGESTIONS {
                known.extend(trial.row.into_iter().chain([whole]));
            }
        }
    }
    let is_meant = |test: &&String| match is_test {
        true => *test == name,
        false => format!("::{test}::").contains(&format!("::{name}::")),
    };
    let tests: Vec<_> = run.tests().map(|test| &test.name).filter(is_meant).cloned().collect();
    match [exact, near].into_iter().find(|trials| !trials.is_empty()) {
        Some(trials) => Ok(Selection::Trials(trials)),
        None if !tests.is_empty() => Ok(Selection::Tests(tests)),
        None => {
            known.extend(run.tests().map(|test| test.name.clone()));
            Err(unknown(
                "case or test",
                name,
                &known,
                "name a case as TEST::ROW, or by its row's id",
            ))
        }
    }
}

fn show_trials(
    run: &StoredRun,
    mut trials: Vec<(String, UnparsedTrial)>,
    only_failed: bool,
    console: &mut Console,
) -> Outcome {
    trials.retain(|(_, trial)| !only_failed || went_wrong(trial));
    trials.sort_by_cached_key(|(test, trial)| {
        (test.clone(), trial.row.clone(), trial.column(), trial.repeat)
    });
    if trials.is_empty() {
        writeln!(console, "no trial of this case failed")?;
    }
    for (index, (test, trial)) in trials.iter().enumerate() {
        let text = trial::in_full(test, trial, repeats(run, test), console.style);
        write!(console, "{}{text}", if index > 0 { "\n" } else { "" })?;
    }
    Ok(Exit::Success)
}

fn repeats(run: &StoredRun, test: &str) -> u32 {
    run.test(test).map_or(1, |plan| plan.repeats)
}

fn went_wrong(trial: &UnparsedTrial) -> bool {
    let has_wrong_call = trial.call_scores.iter().flatten().any(|call| call.score < 1.0);
    (!trial.passed() || has_wrong_call) && Counted::alone(trial) != Counted::NotApplied
}

fn list_failures(
    run: &StoredRun,
    tests: &[TestSummary],
    console: &mut Console,
) -> Result<(), Problem> {
    let (mut count, mut uncounted, mut first) = (0, 0, None);
    for test in tests {
        if !test.passed() {
            console.say(Tone::Strong, format!("---- {} ----", test.name))?;
            verdict::reasons(test).iter().try_for_each(|reason| console.say(Tone::Bad, reason))?;
            writeln!(console)?;
        }
        for trial in run.trials(&test.name) {
            let trial = trial?;
            if went_wrong(&trial) && test.counting.of(&trial) == Counted::PastTheStop {
                uncounted += 1;
            } else if went_wrong(&trial) {
                let text = trial::in_brief(&test.name, &trial, test.repeats, console.style);
                writeln!(console, "{text}")?;
                count += 1;
                first.get_or_insert_with(|| case_name(&test.name, trial.row.as_deref()));
            }
            if console.is_closed() {
                return Ok(());
            }
        }
    }
    if uncounted > 0 {
        let uncounted = plural(uncounted, "trial");
        writeln!(console, "not counted or listed: {uncounted} that went wrong past the stop")?;
    } else if first.is_none() {
        writeln!(console, "no stored trial failed")?;
    }
    let Some(first) = first else { return Ok(()) };
    writeln!(console, "{} went wrong; to see one in full:", plural(count, "trial"))?;
    Ok(writeln!(console, "  evalkit show {} {}", escape(&run.header().id), shell_quote(&first))?)
}

/// Refuses a field that no trial has.
fn check_field(run: &StoredRun, tests: &[TestSummary], field: &str) -> Result<(), Problem> {
    let mut known = BTreeSet::new();
    for trial in tests.iter().flat_map(|test| run.trials::<IgnoredAny>(&test.name)) {
        let labels = trial?.labels;
        if labels.contains_key(field) {
            return Ok(());
        }
        let room = SUGGESTIONS.saturating_sub(known.len());
        known.extend(labels.into_keys().take(room));
    }
    let hint = match known.is_empty() {
        true => "the trials have no fields; give the rows a short one, such as `intent`".to_owned(),
        false => format!(
            "the trials have: {}",
            Vec::from_iter(known.iter().take(20).cloned()).join(", ")
        ),
    };
    Err(unknown("field", field, &known, &hint))
}
