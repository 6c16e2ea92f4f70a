//! Which run `--resume` takes up, and the command that resumes this one.
//!
//! `--resume` alone takes the target's latest run. With `--model` it passes over later replays, and
//! with `--shard` it looks only at that shard's runs. It refuses to guess if a later try ended
//! before it stored a run, or if another run with other filters could be meant.
//!
//! A resume is refused, with the reason, if the cases, models, tools, system prompt, settings,
//! rules about calls, repeats, timeout or gates changed. On Unix it is also refused while the run
//! is still being written, except under nextest. Every trial is played again from the run's
//! answers, so a change to the code shows in the verdicts.

use std::thread::sleep;
use std::time::Duration;

use super::args::Flags;
use super::{Program, variables};
use crate::results::flags::{Filters, Shard};
use crate::results::record::{Mode, RunRecord};
use crate::results::store::{Attempt, Reservation, Store, StoredRun};
use crate::results::summary::is_finished;
use crate::run::RunOptions;
use crate::support::Problem;
use crate::support::text::{escape, shell_quote};

/// The run to resume: the one that is `named`, or else the one that the command must mean. It keeps
/// its filters and its budget, and is judged no more leniently than it was begun.
pub(super) fn resumed(
    store: &Store,
    named: Option<&str>,
    options: &mut RunOptions,
) -> Result<(StoredRun, Option<Reservation>), Problem> {
    let (now, under_nextest) = (&mut options.header, options.nextest.is_some());
    let id = match named {
        Some(name) => store.resolve(name)?,
        None => latest(store, now)?,
    };
    // Under nextest, the other tests of this same resume are writing to it.
    let reservation = (!under_nextest).then(|| reserve(store, &id)).transpose()?;
    let before = store.open(&id)?;
    let refuse = |why: &str| Problem::new(format!("the run {id} cannot be resumed: {why}"));
    let then = match before.headers().filter(|header| header.target == now.target).last() {
        Some(then) => then,
        // nextest may have been stopped before it reached this target.
        None if under_nextest => before.header(),
        None => {
            return Err(refuse(&format!("it is a run of `{}`", before.header().target))
                .hint("resume it with the command that started it"));
        }
    };
    if then.flags.audit {
        return Err(refuse("it is an audit")
            .hint("run the audit again, or name another run with `--resume=RUN`"));
    }
    if named.is_none() && !under_nextest {
        check_is_meant(store, &before, then, now)?;
    }
    let unfiltered = Filters::default();
    if now.flags.filters == unfiltered && !under_nextest {
        now.flags.filters = then.flags.filters.clone();
    } else if now.flags.filters != then.flags.filters
        && now.flags.filters != unfiltered
        && then.flags.filters != unfiltered
    {
        return Err(refuse("the filters changed")
            .hint("leave them out, and the run's own apply; or name another with `--resume=RUN`"));
    }
    if let Some(name) = &then.flags.baseline
        && now.flags.baseline.get_or_insert_with(|| name.clone()) != name
    {
        return Err(refuse(&format!("it is gated against the baseline `{name}`"))
            .hint("leave out `--baseline`, and the run's own applies"));
    }
    now.id = then.id.clone();
    now.flags.strict_gates |= then.flags.strict_gates;
    now.flags.no_broken |= then.flags.no_broken;
    now.flags.settle |= before.tests().any(|test| test.settle.is_some());
    if now.flags.budget.is_none() && then.flags.budget.is_some() {
        if under_nextest {
            return Err(refuse("it has a budget, which the processes of nextest cannot share")
                .hint("resume it with `cargo test`"));
        }
        now.flags.budget = then.flags.budget;
    }
    Ok((before, reservation))
}

/// Explains the mistake of writing `--resume RUN` for `--resume=RUN`. The first is parsed as a bare
/// `--resume` and a filter that selects nothing.
pub(super) fn run_among_filters(store: &Store, flags: &Flags) -> Option<Problem> {
    let filters = matches!(flags.run.resume, Some(None)).then_some(&flags.filters)?;
    let run = filters.iter().find(|filter| store.resolve(filter).is_ok())?;
    let what = format!("`{run}` was read as a filter, and selects no test");
    Some(Problem::new(what).hint(format!("to name the run, write `--resume={run}`")))
}

fn is_same_job(then: &RunRecord, now: &RunRecord) -> bool {
    then.target == now.target && (now.flags.shard.is_none() || then.flags.shard == now.flags.shard)
}

fn is_paid(run: &RunRecord) -> bool {
    run.mode != Mode::Replay
}

fn latest(store: &Store, now: &RunRecord) -> Result<String, Problem> {
    // A plain `cargo test` in between must not hide the run that was paid for.
    let paid =
        store.latest_where(|then| is_same_job(then, now) && is_paid(now) && is_paid(then))?;
    let id = match paid {
        None => store.latest_where(|then| is_same_job(then, now))?,
        paid => paid,
    };
    id.ok_or_else(|| {
        let shard =
            now.flags.shard.map(|Shard { index, count }| format!(" as shard {index}/{count}"));
        let (shard, root) = (shard.unwrap_or_default(), store.root().display());
        Problem::new(format!("there is no run of `{}`{shard} to resume in {root}", now.target))
            .hint("start one without `--resume`")
    })
}

/// Refuses a bare `--resume` if the user may have meant another run than `latest`.
fn check_is_meant(
    store: &Store,
    latest: &StoredRun,
    then: &RunRecord,
    now: &RunRecord,
) -> Result<(), Problem> {
    let id = &then.id;
    // A try whose flags could not be read is noted as a paid one, with no shard.
    let kinds = [(now.flags.shard, is_paid(now)), (now.flags.shard, true), (None, true)];
    let attempt = |(shard, calls_a_model)| Attempt { target: &now.target, shard, calls_a_model };
    if kinds.into_iter().any(|kind| store.was_attempted_since(attempt(kind), id)) {
        return Err(Problem::new(
            "there is nothing to resume: the last try ended before its run began",
        )
        .hint(format!("run it without `--resume`, or name the older run: `--resume={id}`")));
    }
    // A rival is another run that the user may have meant: a paid run when this command is a replay,
    // or a run with other filters when this command would inherit the filters of `latest`.
    let lends_filters =
        now.flags.filters == Filters::default() && then.flags.filters != now.flags.filters;
    let is_rival = |other: &RunRecord| {
        is_same_job(other, now)
            && other.id != *id
            && match is_paid(other) == is_paid(now) {
                true => lends_filters && other.flags.filters != then.flags.filters,
                false => is_paid(other),
            }
    };
    let Some(rival) = store.latest_where(is_rival)? else { return Ok(()) };
    let rival_is_open = store.open(&rival).is_ok_and(|run| !is_finished(&run));
    let is_unclear = match lends_filters {
        true => is_finished(latest) || rival_is_open,
        false => is_finished(latest) && rival_is_open,
    };
    if is_unclear {
        return Err(Problem::new(format!("`--resume` could mean the run {id} or the run {rival}"))
            .hint(format!("name one, as in `--resume={rival}`; `evalkit history` lists them")));
    }
    Ok(())
}

/// A process that has just been killed takes a moment to let go of its file.
fn reserve(store: &Store, id: &str) -> Result<Reservation, Problem> {
    for _ in 0..10 {
        match store.reserve(id) {
            Some(reservation) => return Ok(reservation),
            None => sleep(Duration::from_millis(50)),
        }
    }
    let what =
        format!("the run {id} is still running, and a resume would pay for its trials twice");
    Err(Problem::new(what).hint("wait for it, or stop its process"))
}

/// This process's own variables and command, resuming `run`, safe to paste.
pub(super) fn command(program: &Program, run: &str, under_nextest: bool) -> String {
    let set = variables::set().filter(|(name, _)| name != "EVALKIT_RESUME");
    let set: String = set.map(|(name, value)| format!("{name}={} ", shell_quote(&value))).collect();
    let id = shell_quote(run);
    if under_nextest {
        return format!("{set}EVALKIT_RESUME={id} cargo nextest run");
    }
    let mut words = String::new();
    for own in &program.words[..program.words.len() - program.agent.len()] {
        let own = own.to_string_lossy();
        if own != "--resume" && !own.starts_with("--resume=") {
            words += &format!(" {}", shell_quote(&own));
        }
    }
    for word in &program.agent {
        words += &format!(" {}", shell_quote(word));
    }
    format!("{set}{} --resume={id}{words}", escape(&program.start))
}
