//! Which run `--resume` takes up, and the command that resumes this one.

use std::thread::sleep;
use std::time::Duration;

use super::variables;
use crate::report::text::{escape, shell_quote};
use crate::results::record::{Filters, Mode, RunRecord, Shard};
use crate::results::store::{Store, StoredRun};
use crate::run::{Refusal, RunOptions};

/// The run to resume. It keeps its filters, and is judged no more leniently than it was begun.
pub(super) fn resumed(store: &Store, options: &mut RunOptions) -> Result<StoredRun, Refusal> {
    let now = &mut options.header;
    let is_ours = |then: &RunRecord| {
        then.target == now.target && (now.shard.is_none() || then.shard == now.shard)
    };
    // A plain `cargo test` in between must not hide the run that was paid for.
    let is_paid = |then: &RunRecord| now.mode != Mode::Replay && then.mode != Mode::Replay;
    let id = match store.latest_where(|then| is_ours(then) && is_paid(then))? {
        None => store.latest_where(is_ours)?,
        paid => paid,
    };
    let id = id.ok_or_else(|| {
        let shard = now.shard.map(|Shard { index, count }| format!(" as shard {index}/{count}"));
        let (shard, root) = (shard.unwrap_or_default(), store.root().display());
        Refusal::new(
            format!("there is no run of `{}`{shard} to resume in {root}", now.target),
            "start one without `--resume`",
        )
    })?;
    // Under nextest, the other tests of this same resume are writing to it.
    if options.nextest.is_none() && goes_on(store, &id) {
        return Err(Refusal::new(
            format!("the run {id} is still running, and a resume would pay for its trials twice"),
            "wait for it, or stop its process",
        ));
    }
    let before = store.open(&id)?;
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

/// A process that has just been killed takes a moment to let go of its file.
fn goes_on(store: &Store, id: &str) -> bool {
    (0..10).all(|_| {
        let is_running = store.is_running(id);
        if is_running {
            sleep(Duration::from_millis(50));
        }
        is_running
    })
}

/// This process's own variables and command with `--resume`, safe to paste.
pub(super) fn command(command: &str, under_nextest: bool) -> String {
    let set = variables::set().filter(|(name, _)| name != "EVALKIT_RESUME");
    let set: String = set.map(|(name, value)| format!("{name}={} ", shell_quote(&value))).collect();
    if under_nextest {
        return format!("{set}EVALKIT_RESUME=1 cargo nextest run");
    }
    let given = std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned());
    let words = ["--resume".to_owned()].into_iter().chain(given.filter(|word| word != "--resume"));
    let words: Vec<_> = words.map(|word| shell_quote(&word).into_owned()).collect();
    format!("{set}{} {}", escape(command), words.join(" "))
}
