//! Finds the package and the store that a command is about.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cargo_metadata::{Metadata, MetadataCommand};
use toml_edit::DocumentMut;

use super::Console;
use crate::model::{config, recording};
use crate::results::store::{LATEST, Store, StoreError, StoredRun};
use crate::results::summary::{Policy, RunSummary};
use crate::support::text::shell_quote;
use crate::support::workspace::{self, MANIFEST};
use crate::support::{Problem, distinct};

/// The name that `-p` gave.
pub(super) static CHOSEN: OnceLock<String> = OnceLock::new();

/// The package whose evaluations a command is about.
pub(super) struct Package {
    /// Where `evalkit.toml` and `tests/` are.
    pub(super) root: PathBuf,
    pub(super) store: Store,
}

impl Package {
    fn at(root: PathBuf) -> Self {
        Self { store: Store::locate(&root), root }
    }

    /// The package that `-p` names; or else the one that the current folder is in or, at the root
    /// of a workspace, its one member that uses evalkit.
    pub(super) fn find() -> Result<Self, Problem> {
        let here = std::env::current_dir()?;
        CHOSEN.get().map_or_else(|| root_for(&here), |name| named(&here, name)).map(Self::at)
    }

    /// The folder whose `evalkit.toml` applies to logs. Logs belong to no package, so where several
    /// members of a workspace could be meant, it is the workspace's root.
    pub(super) fn root_of_settings() -> Result<PathBuf, Problem> {
        let here = std::env::current_dir()?;
        match Self::find() {
            Err(_) if CHOSEN.get().is_none() => {
                let top = here.ancestors().find(|top| top.join(MANIFEST).is_file());
                Ok(top.unwrap_or(&here).to_owned())
            }
            found => found.map(|package| package.root),
        }
    }

    /// [`Self::find`], unless only another package of the workspace has `run`. So a command that a
    /// test printed works wherever `cargo test` was started.
    pub(super) fn holding(run: &str) -> Result<Self, Problem> {
        let (found, has_it) = (Self::find(), |it: &Self| it.store.resolve(run).is_ok());
        if CHOSEN.get().is_some() || run == LATEST || found.as_ref().is_ok_and(has_it) {
            return found;
        }
        let Ok(folders) = workspace_of(&std::env::current_dir()?) else { return found };
        let mut holders = folders.into_iter().map(Self::at).filter(has_it);
        holders.next().filter(|_| holders.next().is_none()).map_or(found, Ok)
    }

    /// At the root of a workspace and without `-p`, all of its packages; otherwise the one.
    pub(super) fn all() -> Result<Vec<Self>, Problem> {
        let here = std::env::current_dir()?;
        let nearest = here.ancestors().find(|top| has_tests(top) || top.join(MANIFEST).is_file());
        Ok(match nearest.filter(|_| CHOSEN.get().is_none()) {
            Some(top) if has_table(top, "workspace") => {
                workspace_of(top)?.into_iter().map(Self::at).collect()
            }
            Some(root) => vec![Self::at(root.to_owned())],
            None => vec![Self::find()?],
        })
    }

    /// A command for this package, to be pasted in the current folder.
    pub(super) fn command(&self, verb: &str, argument: &str) -> String {
        let name = name_of(&self.root).filter(|_| workspace::has_others(&self.root));
        let flag = name.map(|name| format!(" -p {}", shell_quote(&name))).unwrap_or_default();
        format!("evalkit {verb}{flag} {}", shell_quote(argument))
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
    let members = members(top)?;
    let with_runs: Vec<_> = members.iter().filter(|member| has_runs(member)).collect();
    let configured: Vec<_> = members.iter().filter(|member| has_config(member)).collect();
    // A file at a root that is no package is there for the members.
    let is_its_own = has_tests(top) || has_config(top) && has_table(top, "package");
    match (with_runs.as_slice(), configured.as_slice()) {
        ([member], _) => Ok((*member).clone()),
        ([], [member]) if !is_its_own => Ok((*member).clone()),
        ([], _) => Ok(top.to_owned()),
        (several, _) => Err(Problem::new(format!(
            "several packages of this workspace have runs: {}",
            several.iter().filter_map(|member| name_of(member)).collect::<Vec<_>>().join(", ")
        ))
        .hint("choose one with `-p NAME`")),
    }
}

/// Whether `folder` has a store of its own, which one at an absolute `EVALKIT_DIR` is not.
fn has_runs(folder: &Path) -> bool {
    let is_relative = Store::locate(Path::new("")).root().is_relative();
    is_relative && Store::locate(folder).ids().is_ok_and(|ids| !ids.is_empty())
}

fn has_config(folder: &Path) -> bool {
    folder.join(config::FILE_NAME).is_file() || has_tests(folder)
}

fn has_tests(folder: &Path) -> bool {
    recording::folder(folder).is_dir() || folder.join("tests/baselines").is_dir()
}

pub(super) fn name_of(folder: &Path) -> Option<String> {
    Some(manifest(folder)?.get("package")?.get("name")?.as_str()?.to_owned())
}

/// The root of the workspace that `here` is in, and then its members.
fn workspace_of(here: &Path) -> Result<Vec<PathBuf>, Problem> {
    let Some(nearest) = here.ancestors().find(|folder| folder.join(MANIFEST).is_file()) else {
        return Ok(Vec::new());
    };
    let metadata = metadata(nearest)?;
    Ok([vec![metadata.workspace_root.clone().into()], folders_of_members(&metadata)].concat())
}

/// The folder of the package `name` in the workspace that `here` is in.
pub(super) fn named(here: &Path, name: &str) -> Result<PathBuf, Problem> {
    let folders = workspace_of(here)?;
    let all = Vec::from_iter(folders.iter().filter_map(|folder| Some((name_of(folder)?, folder))));
    let names = Vec::from_iter(all.iter().map(|(name, _)| name.as_str()));
    let found = all.iter().find(|(own, _)| own == name).map(|(_, folder)| (*folder).clone());
    found.ok_or_else(|| {
        let top = folders.first().map_or(here, PathBuf::as_path);
        let hint = match names.is_empty() {
            true => "run the command in a Cargo workspace".to_owned(),
            false => format!("choose a member with `-p NAME`: {}", names.join(", ")),
        };
        Problem::new(format!("has no package named `{name}`")).hint(hint).in_file(top)
    })
}

/// What repeats the choice of a package in a printed command.
pub(super) fn flag() -> String {
    CHOSEN.get().map_or_else(String::new, |name| format!(" -p {}", shell_quote(name)))
}

fn has_table(folder: &Path, table: &str) -> bool {
    manifest(folder).is_some_and(|manifest| manifest.contains_key(table))
}

/// The manifest in `folder`, if there is a readable one.
pub(super) fn manifest(folder: &Path) -> Option<DocumentMut> {
    fs::read_to_string(folder.join(MANIFEST)).ok()?.parse().ok()
}

/// The folders of the members of the workspace at `top`, itself left out.
pub(super) fn members(top: &Path) -> Result<Vec<PathBuf>, Problem> {
    Ok(folders_of_members(&metadata(top)?))
}

fn folders_of_members(metadata: &Metadata) -> Vec<PathBuf> {
    let folders = metadata.packages.iter().filter_map(|member| member.manifest_path.parent());
    distinct(folders.filter(|folder| *folder != metadata.workspace_root).map(PathBuf::from))
}

/// What Cargo knows of the workspace that `folder` is in. It builds and downloads nothing for this.
pub(super) fn metadata(folder: &Path) -> Result<Metadata, Problem> {
    MetadataCommand::new().current_dir(folder).no_deps().exec().map_err(Problem::new)
}
