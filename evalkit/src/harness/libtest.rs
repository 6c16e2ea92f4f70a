//! Has libtest-mimic print the tests. Its trials only wait for verdicts: the run does the work.

use std::fs::File;
use std::sync::{Arc, OnceLock};

use libtest_mimic::{Arguments, Trial};

use super::Exit;
use super::args::Flags;
use super::selection::{Fate, Selection};
use crate::run::Refusal;
use crate::unwind;

/// Refuses a `--logfile` that libtest-mimic would panic at.
pub(super) fn check_logfile(flags: &Flags) -> Result<(), Refusal> {
    let Some(path) = &flags.libtest.logfile else { return Ok(()) };
    let created = File::create(path).map(drop);
    created.map_err(|error| Refusal::plain(format!("{path}: cannot write the log file: {error}")))
}

/// Lists or reports the tests. `verdict` is asked about each one that runs, in order, by its
/// place among those; `Err` is what to print for a failure.
pub(super) fn report(
    flags: &Flags,
    selection: &Selection,
    verdict: impl Fn(usize) -> Result<(), String> + Send + Sync + 'static,
) -> Result<Exit, Refusal> {
    check_logfile(flags)?;
    let verdict = Arc::new(verdict);
    let mut previous: Option<Arc<OnceLock<()>>> = None;
    let (mut trials, mut skip, mut running) = (Vec::new(), Vec::new(), 0..);
    for (test, fate) in &selection.tests {
        let Fate::Runs(_) = fate else {
            skip.extend(matches!(fate, Fate::FilteredOut).then(|| test.name.clone()));
            trials.push(Trial::test(&test.name, || Ok(())).with_ignored_flag(true));
            continue;
        };
        let (verdict, index) = (Arc::clone(&verdict), running.next().unwrap_or_default());
        let answered = Arc::new(OnceLock::new());
        let turn = previous.replace(Arc::clone(&answered));
        trials.push(Trial::test(&test.name, move || {
            turn.as_deref().map(OnceLock::wait);
            let outcome = unwind::catch(|| verdict(index)).flatten();
            answered.get_or_init(|| ());
            Ok(outcome?)
        }));
    }
    let given = &flags.libtest;
    let arguments = Arguments {
        list: given.list,
        quiet: given.quiet,
        color: given.color,
        format: given.format,
        logfile: given.logfile.clone(),
        exact: true,
        skip,
        // With one thread it prints a name before the wait, and a case's own output splits the line.
        test_threads: Some(2),
        ..Arguments::default()
    };
    // It panics when its reader has gone.
    let passed = unwind::catch(|| !libtest_mimic::run(&arguments, trials).has_failed());
    Ok(if passed.unwrap_or(given.list) { Exit::Passed } else { Exit::Failed })
}
