//! Turns flags into what a run is asked to do, and refuses those that contradict each other.

use super::args::{Flags, RunFlags};
use super::target::Target;
use super::variables;
use crate::record::{Filters, Mode, RunRecord};
use crate::run::{Refusal, RunOptions};
use crate::store::{Store, StoredRun};

pub(super) fn options(flags: &Flags, target: Target) -> Result<RunOptions, Refusal> {
    let run = &flags.run;
    let nextest = variables::get("NEXTEST_RUN_ID").filter(|_| flags.libtest.exact);
    let whole_run_flags =
        [("--budget", run.budget.is_some()), ("--save-baseline", run.save_baseline.is_some())];
    if let Some((flag, _)) = whole_run_flags.iter().find(|(_, given)| *given && nextest.is_some()) {
        return Err(Refusal::new(
            format!(
                "`{flag}` is refused under nextest, which runs each test in a process of its own"
            ),
            "use `cargo test` for this run",
        ));
    }
    if run.shard.is_some() && run.save_baseline.is_some() {
        return Err(Refusal::new(
            "`--save-baseline` needs whole tests, and a shard runs part of each",
            "give `--save-baseline` to `evalkit merge`",
        ));
    }
    let mut models: Vec<String> = Vec::new();
    for model in run.models.iter().map(|model| model.trim()) {
        if !models.iter().any(|known| known == model) {
            models.push(model.to_owned());
        }
    }
    let header = RunRecord {
        target: target.name().to_owned(),
        command: target.command(),
        mode: mode(run)?,
        models,
        shard: run.shard,
        strict_gates: run.strict_gates,
        baseline: run.baseline.clone(),
        filters: if nextest.is_some() { Filters::default() } else { flags.filters() },
        ..RunRecord::default()
    };
    Ok(RunOptions {
        root: target.root(),
        header,
        judge_model: run.judge_model.clone(),
        user_model: run.user_model.clone(),
        repeats: run.repeats,
        concurrency: run.concurrency,
        timeout: run.timeout,
        retries: run.retries,
        requests_per_minute: run.requests_per_minute,
        budget: run.budget,
        providers: Vec::new(),
        nextest,
    })
}

fn mode(run: &RunFlags) -> Result<Mode, Refusal> {
    let names_a_model =
        !run.models.is_empty() || run.judge_model.is_some() || run.user_model.is_some();
    if (run.record || run.rerecord) && !names_a_model {
        let flag = if run.record { "--record" } else { "--rerecord" };
        let what = format!("`{flag}` needs a model to call, and none is named");
        return Err(Refusal::new(what, "add `--model PROVIDER:NAME`"));
    }
    Ok(match names_a_model && !run.replay {
        false => Mode::Replay,
        true if run.record => Mode::Record,
        true if run.rerecord => Mode::Rerecord,
        true => Mode::Live,
    })
}

/// The run to resume. It keeps its filters, and is judged no more leniently than it was begun.
pub(super) fn resumed(store: &Store, options: &mut RunOptions) -> Result<StoredRun, Refusal> {
    let now = &mut options.header;
    let before = store.latest_of(&now.target)?.ok_or_else(|| {
        Refusal::new(
            format!("there is no run of `{}` to resume in {}", now.target, store.root().display()),
            "start one without `--resume`",
        )
    })?;
    let headers = before.headers().filter(|header| header.target == now.target);
    let then = headers.last().unwrap_or(before.header());
    let unfiltered = Filters::default();
    if now.filters == unfiltered && options.nextest.is_none() {
        now.filters = then.filters.clone();
    } else if now.filters != then.filters && now.filters != unfiltered && then.filters != unfiltered
    {
        return Err(Refusal::new(
            format!("the run {} cannot be resumed: the filters changed", then.id),
            "leave them out, and the run's own apply",
        ));
    }
    now.id = then.id.clone();
    now.strict_gates |= then.strict_gates;
    now.baseline = now.baseline.take().or_else(|| then.baseline.clone());
    Ok(before)
}
