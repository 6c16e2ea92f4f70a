//! The test binary: flags in, libtest's output and a summary out.

mod args;
mod checks;
#[cfg(feature = "cli")]
pub(crate) mod command;
mod console;
mod libtest;
mod progress;
mod request;
mod resuming;
mod selection;
mod session;
mod signals;
mod target;
mod variables;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{ArgMatches, Command, CommandFactory, FromArgMatches};
use evalkit_providers::Provider;
use serde_json::Value;

pub use target::Target;

use crate::results::store::{Attempt, Store};
use crate::run::{Plan, Refusal, Test};
use crate::support::Problem;
use args::Flags;
use checks::{Checked, check};
use console::Console;
use selection::Selection;
use session::Session;

/// Defines `main` for a target with `harness = false`: it runs every `#[evaluation]` of the crate.
///
/// ```no_run
/// evalkit::main!();
/// ```
///
/// Each of `providers` is a name and a [`Provider`](crate::providers::Provider), which
/// `--model NAME:MODEL` then selects like a built-in one, with retries and recording.
///
/// ```no_run
/// use evalkit::providers::{Response, Scripted};
///
/// evalkit::main!(providers = [("polite", Scripted::from_fn(|_| Ok(Response::text("Hello!"))))]);
/// ```
///
/// The binary takes libtest's flags and evalkit's own, which `--help` lists. Under `--format json`
/// the summary goes to standard error. Concurrency is at most 4,096, and `--test-threads` and
/// `RUST_TEST_THREADS` set it too. It is lowered, with a warning, if the process may not open
/// enough files. So is the default, if 16 cases would take over 512 MiB.
///
/// Ctrl-C or `SIGTERM` gives the trials in flight 2 seconds, and further presses cut that short. A
/// write that fails, as on a full disk, ends the run with an error. A stack overflow or
/// `process::exit` in a case ends the process, and what was stored is kept. On Linux with glibc
/// such an exit becomes an abort, so that `exit(0)` is no pass, unless it comes from a thread or
/// task that the case spawned.
///
/// Under nextest, all the processes store one run, which knows nothing of a test that was never
/// started. `EVALKIT_RESUME=RUN` resumes it.
#[macro_export]
macro_rules! main {
    ($(providers = [$(($name:expr, $provider:expr $(,)?)),* $(,)?] $(,)?)?) => {
        fn main() {
            let target = $crate::__harness::Target {
                package: ::core::option_env!("CARGO_PKG_NAME"),
                crate_name: ::core::module_path!(),
                binary: ::core::option_env!("CARGO_BIN_NAME"),
                file: ::core::file!(),
                debug: ::core::cfg!(debug_assertions),
            };
            $crate::__harness::main(target, || {
                ::std::vec![$($($crate::__harness::named($name, $provider)),*)?]
            })
        }
    };
}

type Providers = Vec<(String, Arc<dyn Provider>)>;

/// One of [`main!`]'s providers.
pub fn named(name: impl Into<String>, provider: impl Provider) -> (String, Arc<dyn Provider>) {
    (name.into(), Arc::new(provider))
}

/// How the process ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Passed = 0,
    Refused = 2,
    Failed = 101,
}

/// Runs the evaluations, and exits without waiting for any thread that a timeout left behind.
pub fn main(target: Target, providers: fn() -> Providers) -> ! {
    let (name, root, command) = (target.name().to_owned(), target.root(), target.command());
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let note_refusal = || {
        let attempt = Attempt { target: &name, shard: None, calls_a_model: true };
        Store::locate(&root).note_attempt(attempt);
    };
    let (flags, _) = read_flags(Flags::command, &words, note_refusal);
    let tests = Test::all().into_iter().map(|test| test.in_target(target.file)).collect();
    let program = Program {
        name,
        root,
        start: command.clone(),
        command,
        agent: Vec::new(),
        settings: BTreeMap::new(),
        words,
        tests,
        has_all_its_tests: true,
        providers,
        prepare: Box::new(|_| Ok(())),
    };
    run(&flags, &program)
}

/// What is run, and how it was started: a test binary, or `evalkit run`.
struct Program {
    name: String,
    root: PathBuf,
    /// How to run it again, up to the harness's flags.
    command: String,
    /// What follows those flags, after `--`.
    agent: Vec<String>,
    /// What can change a result, and is not on the command line.
    settings: BTreeMap<String, Value>,
    /// The command line as it was given: `start`, and then `words`.
    start: String,
    words: Vec<OsString>,
    tests: Vec<Test>,
    /// No other test has this target, so one that a baseline holds beside these was deleted.
    has_all_its_tests: bool,
    providers: fn() -> Providers,
    /// Starts what the plan needs, once all else has been checked.
    prepare: Prepare,
}

type Prepare = Box<dyn Fn(&Plan) -> Result<(), Problem>>;

fn run(flags: &Flags, program: &Program) -> ! {
    evalkit_providers::install_default_cryptography();
    let console = Console::new(&flags.libtest);
    exit(evaluate(flags, program, console).unwrap_or_else(|problem| {
        console.error(&problem.to_string());
        Exit::Refused
    }))
}

/// The command line and the variables. Exits if they cannot be read, or ask for help.
fn read_flags(
    command: fn() -> Command,
    words: &[OsString],
    note_refusal: impl Fn(),
) -> (Flags, ArgMatches) {
    let refuse = |error: clap::Error| -> ! {
        error.use_stderr().then(&note_refusal);
        error.exit()
    };
    let parse = |first: Vec<OsString>| {
        let all = std::env::args_os().take(1).chain(first).chain(words.iter().cloned());
        let matches = command().try_get_matches_from(all).unwrap_or_else(|error| refuse(error));
        (Flags::from_arg_matches(&matches).unwrap_or_else(|error| refuse(error)), matches)
    };
    let (flags, given) = parse(Vec::new());
    let (flags, all) = parse(variables::as_flags(&given).unwrap_or_else(|problem| {
        note_refusal();
        Console::new(&flags.libtest).error(&problem.to_string());
        exit(Exit::Refused)
    }));
    (Flags { own_flag: variables::first_own_flag(&given), ..flags }, all)
}

fn exit(exit: Exit) -> ! {
    crate::support::children::kill_all();
    std::process::exit(exit as i32)
}

fn evaluate(flags: &Flags, program: &Program, console: Console) -> Result<Exit, Problem> {
    let selection = Selection::new(&program.tests, &flags.filters(), flags.libtest.bench);
    if flags.libtest.list {
        return libtest::report(flags, &selection?, Box::new(|_| None));
    }
    let store = Store::locate(&program.root);
    // A workspace's `cargo test NAME` starts every target, and most have nothing to run.
    let is_passed_over = selection.as_ref().is_ok_and(Selection::is_empty)
        && (flags.libtest.bench || !flags.filters.is_empty());
    let starts_a_run = flags.run.resume.is_none() && !flags.run.dry_run;
    let under_nextest = request::nextest_run(flags).is_some();
    if starts_a_run && !under_nextest && (!is_passed_over || flags.own_flag.is_some()) {
        let calls_a_model = flags.run.calls_a_model();
        store.note_attempt(Attempt {
            target: &program.name,
            shard: flags.run.stored.shard,
            calls_a_model,
        });
    }
    let (mut selection, mut options) = (selection?, request::options(flags, program)?);
    let resume = flags.run.resume.as_ref().filter(|_| !is_passed_over);
    let resumed = resume.map(|run| resuming::resumed(&store, run.as_deref(), &mut options));
    let (resumed, _reserved_to_the_end) = resumed.transpose()?.unzip();
    if resumed.is_some() && !under_nextest {
        selection = Selection::new(&program.tests, &options.flags().filters, false)?;
    }
    if program.has_all_its_tests {
        options.header.other_tests = selection.others(&options.flags().filters, under_nextest);
    }
    selection.warning.iter().for_each(|warning| console.warn(warning));
    if selection.is_empty() {
        // If every evaluation was deleted, no test is left to report that the baseline still holds
        // them, so the run is refused here.
        let has_lost_all = program.tests.is_empty() && options.flags().baseline.is_some();
        let flag = flags.own_flag.as_deref().or(has_lost_all.then_some("EVALKIT_BASELINE"));
        return match flag {
            Some(flag) => Err(resuming::run_among_filters(&store, flags)
                .unwrap_or_else(|| selection.nothing_for(flag, &options.flags().filters))),
            None => libtest::report(flags, &selection, Box::new(|_| None)),
        };
    }
    variables::misspelt().iter().for_each(|warning| console.warn(warning));

    libtest::check_logfile(flags)?;
    let runtime = session::runtime()?;
    let _inside = runtime.enter();
    options.providers = (program.providers)();
    let checked = check(flags, &options, &selection, &store, resumed.as_ref(), console);
    if let Err(refusal) = &checked
        && under_nextest
        && starts_a_run
    {
        session::store_refusal(&refusal.problem, &options, &selection, &store);
    }
    let Checked { plan, baseline, to_save, claim: _held_to_the_end } = match checked {
        Err(Refusal { problem, fails_tests: true }) => {
            let message = problem.place("nothing was run").to_string();
            return libtest::report(flags, &selection, Box::new(move |_| Some(message.clone())));
        }
        checked => checked.map_err(|refusal| refusal.problem)?,
    };
    plan.warnings.iter().for_each(|warning| console.warn(warning));
    if flags.run.dry_run {
        console.print(&session::dry_run(&plan, resumed.as_ref(), console.style));
        return Ok(Exit::Passed);
    }
    (program.prepare)(&plan)?;
    let session = Session::start(plan, &options, &store, resumed, baseline, console)?;
    session.finish(flags, program, &selection, to_save, &store)
}
