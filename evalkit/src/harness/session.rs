//! Follows a run: each test's verdict as it ends, and then the summary.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::runtime::{Builder, Handle, Runtime};

use super::args::Flags;
use super::console::Console;
use super::progress::Bar;
use super::selection::Selection;
use super::signals::Signals;
use super::{Exit, Program, libtest, resuming, target};
use crate::report::terminal;
use crate::report::text::{self, Style, Table, Tone, plural};
use crate::results::record::{BaselineRecord, Mode, NO_MODEL, ProblemRecord, RunRecord};
use crate::results::store::{Record, Store, StoreError, StoredRun};
use crate::results::summary::{Baseline, Policy, TestSummary, is_finished, summarize};
use crate::run::{Plan, Run, RunOptions};
use crate::score::Fault;
use crate::support::front_end::FrontEnd;
use crate::support::{Problem, distinct, lock, notices, time};
use crate::trace::SafeTools;

/// The runtime of evaluations' own connections, timers and tasks. It is never shut down,
/// since that would wait for work that has timed out.
pub(super) fn runtime() -> Result<&'static Runtime, Problem> {
    let runtime = Builder::new_multi_thread().thread_name("evalkit-io").enable_all().build();
    Ok(Box::leak(Box::new(runtime.map_err(Problem::new)?)))
}

pub(super) struct Session {
    run: Run,
    names: Vec<String>,
    /// Verdicts are read back from the store, so that every later reader gives the same ones.
    stored: Mutex<StoredRun>,
    baseline: Option<Baseline>,
    /// The baseline regressions of the tests that had finished before a resume. They stand even if
    /// the baseline has changed since.
    regressions: Vec<BaselineRecord>,
    summaries: Mutex<Vec<TestSummary>>,
    bar: Bar,
    console: Console,
    is_replay: bool,
    under_nextest: bool,
    /// Each outage that has been spelt out, and the test that it was spelt out for.
    outages: Mutex<HashMap<Vec<String>, String>>,
}

impl Session {
    pub(super) fn start(
        mut plan: Plan,
        options: &RunOptions,
        store: &Store,
        resumed: Option<StoredRun>,
        baseline: Option<Baseline>,
        console: Console,
    ) -> Result<Self, Problem> {
        let is_resumed = resumed.is_some();
        let header = &mut plan.header;
        stamp(header, options, store)?;
        let (id, is_replay) = (header.id.clone(), header.mode == Mode::Replay);
        let names = plan.records().map(|test| test.name.clone()).collect();
        let opening = opening(&plan, is_resumed);
        let mut regressions = Vec::new();
        if let Some(before) = &resumed {
            for warning in before.warnings() {
                console.warn(&warning);
            }
            for test in before.tests() {
                if let Some(baseline) = before.baseline(&test.name)
                    && baseline.regressed()
                    && before.has_finished(&test.name)
                {
                    regressions.push(baseline.clone());
                }
            }
        }
        let signals = Signals::catch().map_err(Problem::new)?;
        let run = Run::start(plan, store, resumed, options.flags().budget, &Handle::current())?;
        tokio::spawn(signals.stop(run.clone()));
        console.print(&format!("\n{}", text::wrap(&opening, "", "")));
        let stored = if is_resumed { store.open(&id)? } else { run.writer().reader()? };
        let (stored, summaries) = (Mutex::new(stored), Mutex::default());
        let bar = Bar::new(console.is_pretty);
        let (under_nextest, outages) = (options.nextest.is_some(), Mutex::default());
        Ok(Self {
            run,
            names,
            stored,
            baseline,
            regressions,
            summaries,
            bar,
            console,
            is_replay,
            under_nextest,
            outages,
        })
    }

    /// Reports each test as it ends, and then the run.
    pub(super) fn finish(
        self,
        flags: &Flags,
        program: &Program,
        selection: &Selection,
        to_save: Option<Baseline>,
        store: &Store,
    ) -> Result<Exit, Problem> {
        let session = Arc::new(self);
        let judge = Arc::clone(&session);
        let mut exit =
            libtest::report(flags, selection, Box::new(move |index| judge.verdict(index)))?;
        let Self { run, console, .. } = &*session;

        let (stored, summaries) = (lock(&session.stored), lock(&session.summaries));
        let ending = if flags.libtest.show_output { terminal::summary } else { terminal::brief };
        console.print(&ending(&summaries, console.style));
        console.print(&terminal::caveat(&summaries, console.style));
        if let Some(failure) = run.failure() {
            console.error(
                &failure.clone().hint("the run was stopped; fix this and resume it").to_string(),
            );
            exit = Exit::Failed;
        } else if let Some(baseline) = to_save {
            match baseline.save(&stored) {
                Ok(saved) => {
                    let (done, warnings) = saved.sentences();
                    console.print(&format!("\n{}\n", text::escape(&done)));
                    warnings.for_each(|warning| console.warn(&warning));
                }
                Err(error) => {
                    console.error(&error.to_string());
                    exit = Exit::Failed;
                }
            }
        }
        notices::take().iter().for_each(|notice| console.warn(notice));
        // There is no warning under nextest, where the run's other processes may have made requests.
        if run.saw_no_request() && !session.is_replay && !session.under_nextest {
            let problem =
                Problem::new("no request reached a model, so nothing was called or recorded");
            let problem = match FrontEnd::current() {
                // Each case has failed, and has said why.
                FrontEnd::Command => problem,
                FrontEnd::Rust => {
                    problem.hint("if an agent has a client of its own, point it at `cx.proxy()`")
                }
            };
            console.warn(&problem.to_string());
        }
        let id = &stored.header().id;
        let stored_as = format!("stored as run {}\n", text::escape(id));
        console.print(&console.style.paint(Tone::Faint, &stored_as));
        let (done, total) = run.progress();
        if run.is_stopped() && done < total {
            console.print(&format!("interrupted after {done} of {}\n", plural(total, "trial")));
        }
        let models = summaries.iter().flat_map(|test| &test.models);
        let mut faults = models.flat_map(|model| &model.faults);
        let has_gaps = done < total || faults.any(|group| group.fault.is_outside());
        if has_gaps && !flags.run.stored.audit && (run.is_stopped() || !session.is_replay) {
            let command = resuming::command(program, id, session.under_nextest);
            console.print(&format!("resume: {command}\n"));
        }
        // Under nextest, another process may yet leave something for a resume.
        let has_every_trial = stored.tests().all(|test| stored.has_finished(&test.name));
        if !session.under_nextest && has_every_trial && is_finished(&stored) {
            store.discard_answers(id);
        }
        console.print("\n");
        Ok(exit)
    }

    /// Why the test at `index` failed, if it did.
    fn verdict(&self, index: usize) -> Option<String> {
        self.bar.wait_for(&self.run, index);
        let summary = match self.summarize(&self.names[index]) {
            Ok(summary) => summary,
            Err(error) => return Some(error.to_string()),
        };
        let verdict = match self.run.failure() {
            // A record that would have failed the test may be among those that were lost.
            Some(_) => Some("the run was stopped by the error below".to_owned()),
            None if summary.passed() => None,
            None => Some(self.explain(&summary)),
        };
        lock(&self.summaries).push(summary);
        verdict
    }

    /// Why the test failed. A wrong key is one message, however many tests it fails.
    fn explain(&self, test: &TestSummary) -> String {
        // JSON output repeats the message, because an editor shows each test's event alone.
        if let Some(outage) = test.outage().filter(|_| !self.console.is_json) {
            let mut outages = lock(&self.outages);
            let first = outages.entry(outage).or_insert_with(|| test.name.clone());
            if *first != test.name {
                return format!("the provider failed, as it did for {first}");
            }
        }
        terminal::failure(test, self.console.style).trim_end().to_owned()
    }

    fn summarize(&self, name: &str) -> Result<TestSummary, StoreError> {
        let mut stored = lock(&self.stored);
        stored.refresh()?;
        if let Some(baseline) = &self.baseline
            && let Some(record) = baseline.judge(&stored, name)?
        {
            let earlier = self.regressions.iter().find(|earlier| earlier.test == name);
            self.run.store(Record::Baseline(earlier.unwrap_or(&record)));
            stored.refresh()?;
        }
        summarize(&stored, name, &Policy::default())
    }
}

/// Gives a header its time and its commit, and its run unless it resumes one.
fn stamp(header: &mut RunRecord, options: &RunOptions, store: &Store) -> Result<(), StoreError> {
    if header.id.is_empty() {
        let shared = options.nextest.as_ref().map(|id| store.shared_run_id(id));
        header.id = shared.transpose()?.unwrap_or_else(|| store.new_run_id());
    }
    header.started_at_ms = time::now_ms();
    (header.commit, header.dirty) = target::git_state(&options.root);
    Ok(())
}

/// Stores a refusal as a setup fault of each selected test. Under nextest the other tests go on, and
/// their shared run must not pass without the refused ones.
pub(super) fn store_refusal(
    problem: &Problem,
    options: &RunOptions,
    selection: &Selection,
    store: &Store,
) {
    let mut header = options.header.clone();
    // The refusal is what the user must see, even if the store is broken too.
    let Ok(writer) = stamp(&mut header, options, store).and_then(|()| store.create(&header)) else {
        return;
    };
    for (test, _) in selection.to_run() {
        let reason = problem.to_string();
        let problem = ProblemRecord {
            test: test.name,
            model: None,
            fault: Fault::Setup,
            reason,
            unless_offered: None,
        };
        let _ = writer.write(Record::Problem(&problem));
    }
}

/// Says where the answers will come from.
fn opening(plan: &Plan, is_resumed: bool) -> String {
    let models = plan.records().flat_map(|test| &test.models).filter(|model| *model != NO_MODEL);
    let models = distinct(models.map(String::as_str)).join(", ");
    let live = plan.live_models().join(", ");
    let replaying = format!("replaying {models} from tests/recordings");
    let source = match plan.header.mode {
        Mode::Replay if models.is_empty() => {
            "replaying, but no model under test is recorded; evalkit calls no model".to_owned()
        }
        Mode::Replay => format!("{replaying}; evalkit calls no model"),
        Mode::Live => format!("calling {live}"),
        Mode::Record => format!("calling {live} for what is not recorded yet, and recording it"),
        Mode::Rerecord => format!("calling {live}, and replacing the recordings"),
    };
    let only_helpers = plan.header.mode != Mode::Replay && plan.header.flags.models.is_empty();
    let source =
        if only_helpers && !models.is_empty() { format!("{replaying}; {source}") } else { source };
    let source =
        match tools_that_run(plan).filter(|_| is_resumed || plan.header.mode == Mode::Replay) {
            Some(tools) if plan.header.mode == Mode::Replay => format!("{source}, and {tools}"),
            Some(tools) => format!("{source}; for the answers that it has, {tools}"),
            None => source,
        };
    if is_resumed { format!("resuming run {}: {source}", plan.header.id) } else { source }
}

/// Which real tools run when an answer is replayed, unless there is no sign of any.
fn tools_that_run(plan: &Plan) -> Option<String> {
    if plan.header.front_end() == FrontEnd::Command && plan.header.agent_command().is_none() {
        return None;
    }
    let (mut chosen, mut names) = (plan.safe_tools().peekable(), Vec::new());
    chosen.peek()?;
    for tools in chosen {
        match tools {
            SafeTools::All => return Some("real tools run, as `safe_tools` allows".to_owned()),
            SafeTools::Only(listed) => names.extend(listed.iter().map(String::as_str)),
        }
    }
    Some(match &distinct(names)[..] {
        [] => "no tool runs".to_owned(),
        names => format!("no tool runs but {}", names.join(", ")),
    })
}

/// What `--dry-run` prints.
pub(super) fn dry_run(plan: &Plan, resumed: Option<&StoredRun>, style: Style) -> String {
    let mut table = Table::new(["test", ">cases", ">repeats", ">models", ">variants", ">trials"]);
    for test in plan.records() {
        let (models, variants) = (test.models.len() as u64, test.variants.len() as u64);
        let counts = [test.selected, test.repeats.into(), models, variants, test.trials()];
        let mut counts = counts.map(|count| count.to_string());
        if variants == 0 {
            counts[3].clear();
        }
        table.row([test.name.clone()].into_iter().chain(counts));
    }
    let trials = plan.records().map(|test| test.trials()).fold(0, u64::saturating_add);
    let tests = plural(plan.records().count() as u64, "test");
    let verdict = format!(
        "dry run: {} in {tests}; all checks passed, and nothing was run\na real run would be {}",
        plural(trials, "trial"),
        opening(plan, resumed.is_some()),
    );
    format!("\n{}\n{}\n", table.render(style), text::wrap(&verdict, "", ""))
}
