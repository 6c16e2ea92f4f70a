//! Finds the package and the store that a command is about.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use toml_edit::DocumentMut;

use super::Console;
use crate::model::config;
use crate::results::store::{Store, StoreError, StoredRun};
use crate::results::summary::{Policy, RunSummary};
use crate::support::Problem;

pub(super) const MANIFEST: &str = "Cargo.toml";

/// How many folders below a workspace's root its members are looked for.
const MEMBER_DEPTH: usize = 4;

/// The package whose evaluations a command is about.
pub(super) struct Package {
    /// Where `evalkit.toml` and `tests/` are.
    pub(super) root: PathBuf,
    pub(super) store: Store,
}

impl Package {
    /// The package that the current folder is in or, at the root of a workspace, its one member
    /// that uses evalkit.
    pub(super) fn find() -> Result<Self, Problem> {
        let root = root_for(&std::env::current_dir()?)?;
        Ok(Self { store: Store::locate(&root), root })
    }

    /// Opens the run that `name` means, and warns of the lines that were skipped.
    pub(super) fn open(&self, name: &str, console: &mut Console) -> Result<StoredRun, Problem> {
        let run = self.store.open(name)?;
        run.warnings().into_iter().for_each(|warning| console.warn(warning));
        Ok(run)
    }

    /// The run `id` with its summary, for a command that goes on to others if it is unreadable.
    pub(super) fn summarized(
        &self,
        id: &str,
        console: &mut Console,
    ) -> Result<(StoredRun, RunSummary), StoreError> {
        let run = StoredRun::open(&self.store.folder(id))?;
        run.warnings().into_iter().for_each(|warning| console.warn(warning));
        RunSummary::of(&run, &Policy::default()).map(|summary| (run, summary))
    }

    /// The tags, for showing: damage to them hides no run.
    pub(super) fn tags(&self, console: &mut Console) -> Tags {
        Tags(self.store.tags().map_err(|error| console.warn(error)).unwrap_or_default())
    }
}

/// Each tag, with the id of its run.
pub(super) struct Tags(BTreeMap<String, String>);

impl Tags {
    pub(super) fn of(&self, id: &str) -> Vec<&str> {
        self.0.iter().filter(|(_, run)| *run == id).map(|(tag, _)| tag.as_str()).collect()
    }
}

fn root_for(here: &Path) -> Result<PathBuf, Problem> {
    let Some(top) = here.ancestors().find(|top| top.join(MANIFEST).is_file() || has_runs(top))
    else {
        return Ok(here.ancestors().find(|top| has_config(top)).unwrap_or(here).to_owned());
    };
    if has_runs(top) || !has_table(top, "workspace") {
        return Ok(top.to_owned());
    }
    let members = members(top);
    let with_runs: Vec<_> = members.iter().filter(|member| has_runs(member)).collect();
    let configured: Vec<_> = members.iter().filter(|member| has_config(member)).collect();
    match (with_runs.as_slice(), configured.as_slice()) {
        ([member], _) => Ok((*member).clone()),
        ([], [member]) if !has_config(top) => Ok((*member).clone()),
        ([], _) => Ok(top.to_owned()),
        (several, _) => Err(Problem::new(format!(
            "several packages of this workspace have runs: {}",
            listed(top, several)
        ))
        .hint("run the command in the folder of the one that you mean")),
    }
}

/// Whether `folder` has a store of its own, which one at an absolute `EVALKIT_DIR` is not.
fn has_runs(folder: &Path) -> bool {
    let is_relative = Store::locate(Path::new("")).root().is_relative();
    is_relative && Store::locate(folder).ids().is_ok_and(|ids| !ids.is_empty())
}

fn has_config(folder: &Path) -> bool {
    folder.join(config::FILE_NAME).is_file() || folder.join("tests/baselines").is_dir()
}

fn has_table(folder: &Path, table: &str) -> bool {
    manifest(folder).is_some_and(|manifest| manifest.contains_key(table))
}

/// The manifest in `folder`, if there is a readable one.
pub(super) fn manifest(folder: &Path) -> Option<DocumentMut> {
    fs::read_to_string(folder.join(MANIFEST)).ok()?.parse().ok()
}

/// The folders of the packages under `workspace`, itself left out.
pub(super) fn members(workspace: &Path) -> Vec<PathBuf> {
    let is_searched = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        entry.file_type().is_ok_and(|kind| kind.is_dir())
            && !name.starts_with('.')
            && !["target", "node_modules", "vendor"].contains(&&*name)
    };
    let mut members = Vec::new();
    let mut level = vec![workspace.to_owned()];
    for _ in 0..MEMBER_DEPTH {
        let entries = level.iter().flat_map(fs::read_dir).flatten().flatten();
        level = entries.filter(is_searched).map(|entry| entry.path()).collect();
        members.extend(level.iter().filter(|folder| has_table(folder, "package")).cloned());
    }
    members.sort();
    members
}

/// `folders` as a list, each relative to `base`.
pub(super) fn listed(base: &Path, folders: &[impl AsRef<Path>]) -> String {
    let name = |folder: &Path| folder.strip_prefix(base).unwrap_or(folder).display().to_string();
    folders.iter().map(|folder| name(folder.as_ref())).collect::<Vec<_>>().join(", ")
}
