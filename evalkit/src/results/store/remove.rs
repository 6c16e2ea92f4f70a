//! Removes runs, and nothing else that shares their folder.

use std::path::Path;
use std::{fs, io};

use super::{Store, StoreError, holds_run, ids, list, run_files};
use crate::support::Problem;

impl Store {
    /// When the run `id` began, in milliseconds since 1970; `None` if the folder of that name is
    /// not evalkit's.
    pub(crate) fn started_at_ms(&self, id: &str) -> Option<i64> {
        let files = run_files(&self.folder(id)).unwrap_or_default();
        let header = files.iter().find_map(|path| holds_run(path).ok().flatten());
        header.map(|header| header.started_at_ms).or_else(|| ids::time_of(id))
    }

    /// Removes the runs `ids`.
    pub(crate) fn remove(&self, ids: &[String]) -> Result<(), StoreError> {
        for id in ids {
            // Rename the folder to a hidden name first, so that a half-deleted run is never read as a
            // whole one.
            let (folder, hidden) = (self.folder(id), self.folder(&format!(".{id}.removed")));
            fs::rename(&folder, &hidden)
                .and_then(|()| fs::remove_dir_all(&hidden))
                .map_err(|error| unremovable(&folder, &error))?;
        }
        for claim in list(&self.claims()).unwrap_or_default() {
            let claim = self.claims().join(claim);
            if fs::read_to_string(&claim).is_ok_and(|id| ids.contains(&id)) {
                fs::remove_file(&claim).map_err(|error| unremovable(&claim, &error))?;
            }
        }
        Ok(())
    }
}

fn unremovable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(format!("cannot remove: {error}")).in_file(path)
}
