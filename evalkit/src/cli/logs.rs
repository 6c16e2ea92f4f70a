//! Reads logs for a command, and says what was skipped.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use super::Console;
use super::package::Package;
use crate::model::config::Config;
use crate::production::import::{self, Conversations, Entry};
use crate::report::text::{count, plural};
use crate::support::Problem;
use crate::trace::Trace;

/// How many unreadable lines are named. The rest are only counted.
const NAMED: u64 = 20;

/// The conversations in the logs, under the rules of `evalkit.toml`.
pub(super) fn read(paths: &[PathBuf]) -> Result<Conversations, Problem> {
    let rules = Config::load(&Package::root_of_settings()?)?.calls.into_rules();
    Ok(import::read_all(paths.to_vec()).under(Arc::new(rules)))
}

/// What a command could not read in the logs.
#[derive(Default)]
pub(super) struct Unread {
    pub(super) skipped_lines: u64,
    /// The first conversations that have no readable time, each as `file:line`.
    pub(super) undated: Vec<String>,
}

/// Gives each conversation to `take` until it breaks.
pub(super) fn each(
    paths: &[PathBuf],
    console: &mut Console,
    mut take: impl FnMut(Trace, &mut Console) -> Result<ControlFlow<()>, Problem>,
) -> Result<Unread, Problem> {
    let (mut conversations, mut skipped, mut undated) = (read(paths)?, 0, Vec::new());
    let (mut unknown, mut first_unknown) = (0, None);
    let (mut unread_times, mut first_unread_time) = (0, None);
    while let Some(entry) = conversations.next() {
        match entry? {
            Entry::Trace(trace) => {
                if let Some(why) = trace.unknown_calls() {
                    unknown += 1;
                    first_unknown.get_or_insert_with(|| {
                        format!("{}, {why}", trace.id().unwrap_or_default())
                    });
                }
                if let Some(field) = import::attribute(&trace, import::UNREAD_TIME_ATTRIBUTE) {
                    unread_times += 1;
                    first_unread_time.get_or_insert_with(|| {
                        format!("{}, {field}", conversations.place().unwrap_or_default())
                    });
                }
                if (undated.len() as u64) < NAMED && import::timestamp(&trace).is_none() {
                    undated.extend(conversations.place());
                }
                if take(trace, console)?.is_break() {
                    break;
                }
            }
            Entry::Skipped(line) => {
                skipped += 1;
                if skipped <= NAMED {
                    console.warn(line);
                }
            }
        }
    }
    if skipped > 0 {
        let named =
            if skipped > NAMED { format!(", of which {NAMED} are named") } else { String::new() };
        console.warn(format!("skipped {}{named}", plural(skipped, "bad line")));
    }
    if let Some(first) = first_unknown {
        let conversations = plural(unknown, "conversation");
        console.warn(format!("calls may be missing from {conversations}; in {first}"));
    }
    if let Some(first) = first_unread_time {
        let conversations = plural(unread_times, "conversation");
        let what = format!("a time that cannot be read leaves {conversations} undated; at {first}");
        let hint = "write it in ISO 8601, such as 2026-12-01T09:00:00Z, or as a count since 1970";
        console.warn(Problem::new(what).hint(hint));
    }
    if conversations.duplicates() > 0 {
        let duplicates = count(conversations.duplicates());
        console.warn(format!(
            "conversations that were logged again count once ({duplicates} left out)"
        ));
    }
    Ok(Unread { skipped_lines: skipped, undated })
}

pub(super) fn no_such_id(id: &str) -> Problem {
    Problem::new(format!("no conversation has the id `{id}`"))
        .hint("`evalkit trace PATH` shows the ids")
}
