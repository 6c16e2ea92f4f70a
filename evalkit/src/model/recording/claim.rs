//! Keeps two runs from recording the same trials at once, which would pay for each twice.
//!
//! A run lists what it records in one file, and holds that file's lock for as long as it lives. A
//! lock on each recording would take a file descriptor for each test.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::unwritable;
use super::journal::EXTENSION;
use crate::support::Problem;
use crate::support::files::lock_folder;

const PREFIX: &str = ".claim-";

/// What a run is about to record.
#[derive(Serialize, Deserialize)]
pub(crate) struct Intent {
    pub(crate) tests: Vec<String>,
    /// Empty when a judge is recorded beside whichever models there are.
    pub(crate) models: Vec<String>,
    /// The part, and the number of parts.
    pub(crate) shard: Option<(u32, u32)>,
}

impl Intent {
    fn overlaps(&self, other: &Self) -> bool {
        let share = |a: &[String], b: &[String]| a.iter().any(|name| b.contains(name));
        // Two runs are sure not to overlap by shard only if they take different parts of the same
        // split.
        let shards = self.shard.zip(other.shard);
        share(&self.tests, &other.tests)
            && (self.models.is_empty()
                || other.models.is_empty()
                || share(&self.models, &other.models))
            && shards.is_none_or(|(own, other)| own.0 == other.0 || own.1 != other.1)
    }
}

/// The right to record, until this is dropped or the process ends.
pub(crate) struct Claim {
    path: PathBuf,
    _locked: File,
}

impl Claim {
    /// `None` while another run records some of the same trials in `folder`.
    pub(crate) fn try_new(folder: &Path, intent: &Intent) -> Result<Option<Self>, Problem> {
        let claim = || -> io::Result<_> {
            fs::create_dir_all(folder)?;
            let _one_claim_at_a_time = lock_folder(folder);
            if others(folder)?.iter().any(|other| other.overlaps(intent)) {
                return Ok(None);
            }
            let path = folder.join(format!("{PREFIX}{:016x}{EXTENSION}", fastrand::u64(..)));
            let mut file = File::create_new(&path)?;
            file.write_all(&serde_json::to_vec(intent)?)?;
            // Windows keeps others from reading a file under an exclusive lock.
            let _ = file.lock_shared();
            Ok(Some(Self { path, _locked: file }))
        };
        claim().map_err(unwritable(folder))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The intents of the runs that are alive. The claims of those that are not are removed.
fn others(folder: &Path) -> io::Result<Vec<Intent>> {
    let mut intents = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().to_string_lossy().starts_with(PREFIX) {
            continue;
        }
        let Ok(mut file) = File::open(entry.path()) else { continue };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                let text = io::read_to_string(&mut file).unwrap_or_default();
                intents.extend(serde_json::from_slice(text.as_bytes()));
            }
            _ => drop(fs::remove_file(entry.path())),
        }
    }
    Ok(intents)
}
