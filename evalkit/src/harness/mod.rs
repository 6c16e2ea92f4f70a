//! The test binary: flags in, libtest's output and a summary out.

mod args;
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

use std::sync::Arc;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser};
use evalkit_providers::Provider;

pub use target::Target;

use crate::model::recording::{self, Claim, Intent};
use crate::results::record::Mode;
use crate::results::store::{Attempt, Store, StoredRun};
use crate::results::summary::Baseline;
use crate::run::{Plan, Refusal, RunOptions, resume};
use crate::support::Problem;
use args::Flags;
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
    evalkit_providers::install_default_cryptography();
    let flags = read_flags(target);
    let console = Console::new(&flags.libtest);
    exit(evaluate(&flags, target, providers, console).unwrap_or_else(|problem| {
        console.error(&problem.to_string());
        Exit::Refused
    }))
}

/// The command line and the variables. Exits if they cannot be read, or ask for help.
fn read_flags(target: Target) -> Flags {
    let note_refusal = || {
        let attempt = Attempt { target: target.name(), shard: None, calls_a_model: true };
        Store::locate(&target.root()).note_attempt(attempt);
    };
    let refuse = |error: clap::Error| -> ! {
        error.use_stderr().then(note_refusal);
        error.exit()
    };
    let given = Flags::command().try_get_matches().unwrap_or_else(|error| refuse(error));
    let from_variables = variables::as_flags(&given).unwrap_or_else(|problem| {
        note_refusal();
        Console::new(&Flags::parse().libtest).error(&problem.to_string());
        exit(Exit::Refused)
    });
    let mut words: Vec<_> = std::env::args_os().collect();
    words.splice(words.len().min(1)..words.len().min(1), from_variables);
    let all = Flags::command().try_get_matches_from(words).unwrap_or_else(|error| refuse(error));
    let flags = Flags::from_arg_matches(&all).unwrap_or_else(|error| refuse(error));
    Flags {
        own_flag: variables::first_own_flag(&given),
        to_repeat: variables::to_repeat(&all),
        ..flags
    }
}

fn exit(exit: Exit) -> ! {
    crate::support::children::kill_all();
    std::process::exit(exit as i32)
}

fn evaluate(
    flags: &Flags,
    target: Target,
    providers: fn() -> Providers,
    console: Console,
) -> Result<Exit, Problem> {
    let selection = Selection::new(&flags.filters(), flags.libtest.bench);
    if flags.libtest.list {
        return libtest::report(flags, &selection?, |_| None);
    }
    let store = Store::locate(&target.root());
    // A workspace's `cargo test NAME` starts every target, and most have nothing to run.
    let is_passed_over = selection.as_ref().is_ok_and(Selection::is_empty)
        && (flags.libtest.bench || !flags.filters.is_empty());
    let starts_a_run = flags.run.resume.is_none() && !flags.run.dry_run;
    let under_nextest = request::nextest_run(flags).is_some();
    if starts_a_run && !under_nextest && (!is_passed_over || flags.own_flag.is_some()) {
        let calls_a_model = flags.run.calls_a_model();
        store.note_attempt(Attempt {
            target: target.name(),
            shard: flags.run.shard,
            calls_a_model,
        });
    }
    let (mut selection, mut options) = (selection?, request::options(flags, target)?);
    let resume = flags.run.resume.as_ref().filter(|_| !is_passed_over);
    let resumed = resume.map(|run| resuming::resumed(&store, run.as_deref(), &mut options));
    let (resumed, _reserved_to_the_end) = resumed.transpose()?.unzip();
    if resumed.is_some() && !under_nextest {
        selection = Selection::new(&options.header.filters, false)?;
    }
    selection.warning.iter().for_each(|warning| console.warn(warning));
    if selection.is_empty() {
        return match &flags.own_flag {
            Some(flag) => Err(selection.nothing_for(flag, &options.header.filters)),
            None => libtest::report(flags, &selection, |_| None),
        };
    }
    variables::misspelt().iter().for_each(|warning| console.warn(warning));

    libtest::check_logfile(flags)?;
    let runtime = session::runtime()?;
    let _inside = runtime.enter();
    options.providers = providers();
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
            return libtest::report(flags, &selection, move |_| Some(message.clone()));
        }
        checked => checked.map_err(|refusal| refusal.problem)?,
    };
    plan.warnings.iter().for_each(|warning| console.warn(warning));
    if flags.run.dry_run {
        console.print(&session::dry_run(&plan, resumed.as_ref(), console.style));
        return Ok(Exit::Passed);
    }
    let session = Session::start(plan, &options, &store, resumed, baseline, console)?;
    session.finish(flags, &selection, to_save)
}

/// A run that may begin.
struct Checked {
    plan: Plan,
    baseline: Option<Baseline>,
    to_save: Option<Baseline>,
    claim: Option<Claim>,
}

fn check(
    flags: &Flags,
    options: &RunOptions,
    selection: &Selection,
    store: &Store,
    resumed: Option<&StoredRun>,
    console: Console,
) -> Result<Checked, Refusal> {
    let open = |name: &Option<String>| name.as_ref().map(|it| Baseline::open(&options.root, it));
    let baseline = open(&options.header.baseline).transpose()?;
    let to_save = open(&flags.run.save_baseline).transpose()?;
    to_save.iter().try_for_each(Baseline::check_writable)?;
    let is_dry = flags.run.dry_run;
    let records = matches!(options.header.mode, Mode::Record | Mode::Rerecord) && !is_dry;
    let claim = records.then(|| wait_for_claim(options, selection, console)).transpose()?;
    let plan = Plan::new(options, selection.to_run())?;
    if let Some(before) = resumed {
        resume::check(before, &plan, options.nextest.is_some())?;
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
        (is_dry || options.header.mode != Mode::Replay) && options.header.shard.is_none();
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
        models: options.header.models.clone(),
        shard: options.header.shard.map(|shard| (shard.index, shard.count)),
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
