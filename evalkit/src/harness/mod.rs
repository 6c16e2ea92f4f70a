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

use clap::Parser;
use evalkit_providers::Provider;

pub use target::Target;

use crate::results::record::Mode;
use crate::results::store::{Store, StoredRun};
use crate::results::summary::Baseline;
use crate::run::{Plan, Refusal, RunOptions, resume};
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
    let mut flags = Flags::parse();
    let console = Console::new(&flags.libtest);
    let outcome = variables::fill(&mut flags).map_err(Refusal::plain);
    let outcome = outcome.and_then(|()| evaluate(&flags, target, providers, console));
    exit(outcome.unwrap_or_else(|refusal| {
        console.error(&refusal.message);
        Exit::Refused
    }))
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
) -> Result<Exit, Refusal> {
    let mut selection = Selection::new(&flags.filters(), flags.libtest.bench)?;
    if flags.libtest.list {
        return libtest::report(flags, &selection, |_| Ok(()));
    }
    let mut options = request::options(flags, target)?;
    let store = Store::locate(&options.root);
    // A workspace's `cargo test NAME` starts every target, and most have nothing to run.
    let is_passed_over = selection.is_empty() && (flags.libtest.bench || !flags.filters.is_empty());
    let resumed = match flags.run.resume && !is_passed_over {
        true => Some(resuming::resumed(&store, &mut options)?),
        false => None,
    };
    if resumed.is_some() && options.nextest.is_none() {
        selection = Selection::new(&options.header.filters, false)?;
    }
    selection.warning.iter().for_each(|warning| console.warn(warning));
    if selection.is_empty() {
        return libtest::report(flags, &selection, |_| Ok(()));
    }
    variables::misspelt().iter().for_each(|warning| console.warn(warning));

    libtest::check_logfile(flags)?;
    let runtime = session::runtime()?;
    let _inside = runtime.enter();
    options.providers = providers();
    let checked = check(flags, &options, &selection, &store, resumed.as_ref());
    if let Err(refusal) = &checked
        && options.nextest.is_some()
        && !(flags.run.resume || flags.run.dry_run)
    {
        session::store_refusal(refusal, &options, &selection, &store);
    }
    let Checked { plan, baseline, to_save } = match checked {
        Err(refusal) if refusal.fails_tests => {
            let message = console::escape(&format!("nothing was run: {}", refusal.message));
            return libtest::report(flags, &selection, move |_| Err(message.clone()));
        }
        checked => checked?,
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
}

fn check(
    flags: &Flags,
    options: &RunOptions,
    selection: &Selection,
    store: &Store,
    resumed: Option<&StoredRun>,
) -> Result<Checked, Refusal> {
    let open = |name: &Option<String>| name.as_ref().map(|it| Baseline::open(&options.root, it));
    let baseline = open(&options.header.baseline).transpose()?;
    let to_save = open(&flags.run.save_baseline).transpose()?;
    to_save.iter().try_for_each(Baseline::check_writable)?;
    let plan = Plan::new(options, selection.to_run())?;
    if let Some(before) = resumed {
        resume::check(before, &plan, options.nextest.is_some())?;
    }
    let is_dry = flags.run.dry_run;
    if is_dry {
        store.check_writable()?;
        if let Some(empty) = plan.records().find(|test| test.cases == 0) {
            let why = format!("`{}` has no cases, and an empty dataset does not pass", empty.name);
            return Err(Refusal::plain(why).failing_tests());
        }
    }
    // A replay costs nothing, so it goes on and fails only the tests that the baseline lacks.
    let is_early =
        (is_dry || options.header.mode != Mode::Replay) && options.header.shard.is_none();
    let asked = baseline.as_ref().filter(|_| is_early);
    if let Some(why) = plan.records().find_map(|test| asked?.lacks(&test.name)) {
        return Err(Refusal::plain(why).failing_tests());
    }
    Ok(Checked { plan, baseline, to_save })
}
