//! Finds the package and the store that a command is about.

use std::path::PathBuf;

use super::{Console, Failure};
use crate::store::{Store, StoredRun};

/// The package whose evaluations a command is about.
pub(super) struct Package {
    /// Where `evalkit.toml` and `tests/` are.
    pub(super) root: PathBuf,
    pub(super) store: Store,
}

impl Package {
    /// The package that the current folder belongs to.
    pub(super) fn find() -> Result<Self, Failure> {
        let here = std::env::current_dir()?;
        let root = here.ancestors().find(|folder| folder.join("Cargo.toml").is_file());
        let root = root.unwrap_or(&here).to_owned();
        Ok(Self { store: Store::locate(&root), root })
    }

    /// Opens the run that `name` means, and warns of the lines that were skipped.
    pub(super) fn open(&self, name: &str, console: &mut Console) -> Result<StoredRun, Failure> {
        let run = self.store.open(name)?;
        run.warnings().into_iter().for_each(|warning| console.warn(warning));
        Ok(run)
    }
}
