//! Remembers that a run was asked for, even if it then stored nothing.
//!
//! In `RUN || RUN --resume`, a first try that was refused, or killed while it planned, leaves no run.
//! The second command must not then resume an older run by mistake.

use std::fs;
use std::path::PathBuf;

use super::Store;
use crate::results::flags::Shard;
use crate::support::stable_hash;

/// What kind of run is asked for.
#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub(crate) target: &'a str,
    pub(crate) shard: Option<Shard>,
    pub(crate) calls_a_model: bool,
}

impl Store {
    /// Notes which run was the newest when `attempt` began. An empty store needs no note, since it
    /// has no older run to resume by mistake.
    pub(crate) fn note_attempt(&self, attempt: Attempt<'_>) {
        if let Some(newest) = self.ids().unwrap_or_default().pop() {
            // A store that cannot be written refuses the resume too.
            let _ = fs::create_dir_all(self.root.join("attempts"));
            let _ = fs::write(self.attempt_file(attempt), newest);
        }
    }

    /// Whether such an attempt began after the run `id` did.
    pub(crate) fn was_attempted_since(&self, attempt: Attempt<'_>, id: &str) -> bool {
        fs::read_to_string(self.attempt_file(attempt)).is_ok_and(|newest| *newest >= *id)
    }

    fn attempt_file(&self, Attempt { target, shard, calls_a_model }: Attempt<'_>) -> PathBuf {
        let shard = shard.map(|Shard { index, count }| format!("{index}/{count}"));
        let kind = stable_hash(&[target, &shard.unwrap_or_default(), &calls_a_model.to_string()]);
        self.root.join("attempts").join(format!("{kind:016x}"))
    }
}
