//! Runs on disk: `runs/RUN_ID/*.jsonl`, one append-only file to a process.

mod attempts;
mod cursor;
mod error;
mod ids;
mod index;
mod line;
#[cfg(feature = "cli")]
mod merge;
#[cfg(feature = "cli")]
mod prompts;
#[cfg(feature = "cli")]
mod remove;
mod run;
mod scan;
mod tags;
#[cfg(test)]
mod tests;
mod writer;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

pub(crate) use attempts::Attempt;
pub(crate) use error::StoreError;
pub(crate) use line::Record;
#[cfg(feature = "cli")]
pub(crate) use merge::Shards;
pub(crate) use run::StoredRun;
pub(crate) use writer::RunWriter;

use crate::results::record::RunRecord;
use crate::support::Problem;
use crate::support::files::check_writable;
use crate::support::text::closest;

/// The variable that moves the store.
pub(crate) const DIR_VARIABLE: &str = "EVALKIT_DIR";

/// The store's folder in a package.
pub(crate) const DEFAULT_DIR: &str = ".evalkit";

/// The name of the newest run.
pub(crate) const LATEST: &str = "latest";

const ANSWERS: &str = "answers";

/// A folder of runs. It need not exist: nothing is created until a run is.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    root: PathBuf,
}

impl Store {
    /// The store of the package at `package_root`: `$EVALKIT_DIR`, or else `.evalkit/`.
    pub(crate) fn locate(package_root: &Path) -> Self {
        let folder = std::env::var_os(DIR_VARIABLE).filter(|folder| !folder.is_empty());
        Self::at(package_root.join(folder.unwrap_or_else(|| DEFAULT_DIR.into())))
    }

    /// The store in the folder `root`.
    pub(crate) fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// The folder of the run `id`.
    pub(crate) fn folder(&self, id: &str) -> PathBuf {
        self.root.join("runs").join(id)
    }

    /// Removes the saved answers of the run `id`, once there is nothing to resume. A failure is
    /// ignored, since leftover files do no harm.
    pub(crate) fn discard_answers(&self, id: &str) {
        let _ = std::fs::remove_dir_all(self.answers_folder(id));
    }

    /// Where the run `id` keeps the answers that its trials have received.
    pub(crate) fn answers_folder(&self, id: &str) -> PathBuf {
        self.folder(id).join(ANSWERS)
    }

    /// Where the run `id` counts what it pays for.
    pub(crate) fn ledger_file(&self, id: &str) -> PathBuf {
        self.folder(id).join("ledger")
    }

    /// Adds this process's file to the run `header.id`, which may be new, resumed or shared.
    /// The versions of the format and of evalkit are filled in.
    pub(crate) fn create(&self, header: &RunRecord) -> Result<RunWriter, StoreError> {
        self.create_root()?;
        RunWriter::create(&self.folder(&header.id), header)
    }

    /// Finds out whether a run could be stored, and leaves nothing behind.
    pub(crate) fn check_writable(&self) -> Result<(), StoreError> {
        check_writable(&self.root.join("runs")).map_err(StoreError::writing(&self.root))
    }

    pub(crate) fn create_root(&self) -> Result<(), StoreError> {
        if self.root.is_dir() {
            return Ok(());
        }
        // Runs hold whole conversations, and must not reach git by accident.
        fs::create_dir_all(&self.root)
            .and_then(|()| fs::write(self.root.join(".gitignore"), "*\n"))
            .map_err(StoreError::writing(&self.root))
    }

    /// The ids of all runs, damaged ones too, oldest first.
    pub(crate) fn ids(&self) -> Result<Vec<String>, StoreError> {
        let runs = self.root.join("runs");
        let mut ids = match list(&runs) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            listed => listed.map_err(StoreError::reading(&runs))?,
        };
        ids.retain(|id| runs.join(id).is_dir());
        // A folder that evalkit did not name never passes for the latest run.
        ids.sort_by_key(|id| (ids::time_of(id).is_some(), id.clone()));
        Ok(ids)
    }

    /// The id of the run that `name` means: an id, `latest`, a tag or the start of an id.
    pub(crate) fn resolve(&self, name: &str) -> Result<String, StoreError> {
        let mut ids = self.ids()?;
        let Some(newest) = ids.last() else {
            let hint = "run a test first, or set EVALKIT_DIR to where the runs are";
            return Err(Problem::new("no run is stored here")
                .in_file(&self.root)
                .hint(hint)
                .into());
        };
        if name == LATEST {
            return Ok(newest.clone());
        }
        if ids.iter().any(|id| id == name) {
            return Ok(name.to_owned());
        }
        let tags = self.tags()?;
        if let Some(id) = tags.get(name).filter(|id| ids.contains(id)) {
            return Ok(id.clone());
        }
        ids.retain(|id| !name.is_empty() && id.starts_with(name));
        let problem = match &ids[..] {
            [id] => return Ok(id.clone()),
            [] => {
                let names = tags.keys().map(String::as_str).filter(|tag| *tag != name);
                let hint = match closest(name, names.chain([LATEST])) {
                    Some(similar) => format!("did you mean `{similar}`?"),
                    None => "`evalkit history` lists the runs".to_owned(),
                };
                Problem::new(format!("no run is named `{name}`")).hint(hint)
            }
            [.., last] => Problem::new(format!("`{name}` is the start of {} runs' ids", ids.len()))
                .hint(format!("give more of one, such as {last}")),
        };
        Err(problem.into())
    }

    /// Reads and checks the run that `name` means.
    pub(crate) fn open(&self, name: &str) -> Result<StoredRun, StoreError> {
        StoredRun::open(&self.folder(&self.resolve(name)?))
    }

    /// The id of the newest run that has a file whose header `is_meant`.
    pub(crate) fn latest_where(
        &self,
        is_meant: impl Fn(&RunRecord) -> bool,
    ) -> Result<Option<String>, StoreError> {
        for id in self.ids()?.into_iter().rev() {
            for path in run_files(&self.folder(&id))? {
                if scan::read_header(&path)?.as_ref().is_some_and(&is_meant) {
                    return Ok(Some(id));
                }
            }
        }
        Ok(None)
    }

    /// Locks the run `id` against other resumes, or gives `None` if it is still running or already
    /// reserved. The lock is needed because a resume has no file of its own until it has checked the
    /// cases, which takes time.
    pub(crate) fn reserve(&self, id: &str) -> Option<Reservation> {
        let folder = File::open(self.folder(id)).ok();
        let is_free = !folder.as_ref().is_some_and(is_locked) && !self.is_running(id);
        is_free.then_some(Reservation { _folder: folder })
    }

    /// Whether a process is still writing to the run `id`, where the system can tell.
    pub(crate) fn is_running(&self, id: &str) -> bool {
        let is_held = |path: &Path| File::open(path).is_ok_and(|file| is_locked(&file));
        run_files(&self.folder(id)).unwrap_or_default().iter().any(|path| is_held(path))
    }
}

/// Lasts until it is dropped, where the system can lock a folder.
pub(crate) struct Reservation {
    _folder: Option<File>,
}

/// Whether another holds the lock of `file`. If none does, `file` now holds it.
fn is_locked(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

/// The names in `folder`, without hidden ones such as an editor's or an archiver's leavings.
fn list(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.extend(entry?.file_name().into_string().ok().filter(|name| !name.starts_with('.')));
    }
    Ok(names)
}

/// The files of the run in `folder`, in the order in which they were begun.
pub(crate) fn run_files(folder: &Path) -> Result<Vec<PathBuf>, StoreError> {
    let mut names = list(folder).map_err(StoreError::reading(folder))?;
    names.retain(|name| name.ends_with(".jsonl"));
    names.sort_by_key(|name| (file_number(name), name.clone()));
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

/// The header of the file at `path`, if it is a run's and not, say, a dataset.
pub(crate) fn holds_run(path: &Path) -> Result<Option<RunRecord>, StoreError> {
    match scan::read_header(path) {
        Err(StoreError::Damaged(_)) => Ok(None),
        header => Ok(header?.filter(|header| !header.id.is_empty() && !header.evalkit.is_empty())),
    }
}

/// Whether `path` is some run's [`Store::answers_folder`].
pub(crate) fn is_answers_folder(path: &Path) -> bool {
    let run = path.parent().filter(|_| path.ends_with(ANSWERS));
    let files = run.and_then(|run| run_files(run).ok()).unwrap_or_default();
    files.first().is_some_and(|file| matches!(holds_run(file), Ok(Some(_))))
}

/// A file's place in its run. One that evalkit did not name comes before all that it did.
fn file_number(name: &str) -> Option<u32> {
    name.strip_suffix(".jsonl")?.parse().ok()
}
