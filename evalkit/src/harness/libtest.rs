//! Has libtest-mimic print the tests. Its trials only wait for verdicts: the run does the work.

use std::cell::Cell;
use std::fs::File;
use std::sync::{Arc, OnceLock, mpsc};

use libtest_mimic::{Arguments, Completion, Trial};

use super::Exit;
use super::args::Flags;
use super::selection::{Fate, Selection};
use crate::support::secrets::redact;
use crate::support::{Problem, unwind};

thread_local! {
    /// Keeps the tests' lines in order. Each test waits until the previous test's sender is dropped.
    /// The sender is kept here, so it is dropped only when this worker takes another test or ends,
    /// and by then the worker has handed its result to the printer.
    static HOLD: Cell<Option<mpsc::Sender<()>>> = const { Cell::new(None) };
}

/// How libtest's output begins, as text and as JSON.
const LOG_OPENINGS: [&str; 2] = ["running ", r#"{ "type": "suite""#];

/// Refuses a `--logfile` that libtest-mimic would panic at, or that holds something else.
pub(super) fn check_logfile(flags: &Flags) -> Result<(), Problem> {
    let Some(path) = &flags.libtest.logfile else { return Ok(()) };
    crate::support::files::check_replaceable(path.as_ref(), &LOG_OPENINGS)?;
    let created = File::create(path).map(drop);
    created.map_err(|error| Problem::new(format!("{path}: cannot write the log file: {error}")))
}

/// Lists or reports the tests. `verdict` is asked once about each one that runs, in order, by
/// its place among those; it gives what to print if the test failed.
pub(super) fn report(
    flags: &Flags,
    selection: &Selection,
    verdict: Box<dyn Fn(usize) -> Option<String> + Send + Sync>,
) -> Result<Exit, Problem> {
    check_logfile(flags)?;
    let verdicts = Vec::from_iter(selection.tests.iter().map(|_| OnceLock::new()));
    let verdict = Arc::new(move |index: usize| {
        let ask =
            || unwind::catch(|| verdict(index)).unwrap_or_else(|panic| Some(panic.to_string()));
        verdicts[index].get_or_init(ask).clone()
    });
    let (mut trials, mut skip, mut running, mut previous) = (Vec::new(), Vec::new(), 0, None);
    for (test, fate) in &selection.tests {
        if matches!(fate, Fate::FilteredOut) {
            skip.push(test.name.clone());
            trials.push(Trial::test(&test.name, || Ok(())));
            continue;
        }
        let index = matches!(fate, Fate::Runs(_)).then_some(running);
        running += usize::from(index.is_some());
        let reason = test.ignored().filter(|why| !why.is_empty()).map(str::to_owned);
        let (verdict, (hold, released)) = (Arc::clone(&verdict), mpsc::channel());
        let turn = previous.replace(released);
        trials.push(Trial::ignorable_test(&test.name, move || {
            HOLD.set(Some(hold));
            turn.map(|turn| turn.recv());
            let Some(index) = index else { return Ok(Completion::Ignored { reason }) };
            verdict(index).map_or(Ok(Completion::Completed), |failure| Err(redact(&failure).into()))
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
    // libtest-mimic panics when standard output is a closed pipe, which must not change any verdict.
    let _ = unwind::catch(|| libtest_mimic::run(&arguments, trials));
    let failed = (0..running).filter(|index| !given.list && verdict(*index).is_some()).count();
    Ok(if failed == 0 { Exit::Passed } else { Exit::Failed })
}
