//! Which tests a package has, as its own programs list them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use cargo_metadata::{Target, TargetKind};

use crate::cli::{Console, package};
use crate::support::workspace::MANIFEST;
use crate::support::{Problem, text_file};

/// How many of the last lines of a failed build are shown.
const LINES_OF_COMPLAINT: usize = 20;

/// What the targets of one package said when they were run with `--list`.
#[derive(Default)]
pub(super) struct Listing {
    /// Each test by its [`key`].
    tests: BTreeSet<String>,
    /// The main files of the targets that were not run.
    not_asked: Vec<PathBuf>,
}

impl Listing {
    /// Builds and asks each target of the package at `root` that calls `evalkit::main!`. If one of
    /// them gives no list, there is no listing at all.
    pub(super) fn of_package(root: &Path, console: &mut Console) -> Result<Self, Problem> {
        let manifest = root.join(MANIFEST).canonicalize()?;
        let is_own = |member: &cargo_metadata::Package| {
            fs::canonicalize(&member.manifest_path).is_ok_and(|path| path == manifest)
        };
        let own = package::metadata(root)?.packages.into_iter().find(is_own);
        let own = own.ok_or_else(|| Problem::new("cargo knows no such package").in_file(root))?;

        let mut listing = Self::default();
        for target in &own.targets {
            match cargo_arguments(target) {
                Some([verb, kind]) if calls_our_main(target.src_path.as_ref())? => {
                    console.announce("listing", &format!("{} {kind} {}", own.name, target.name));
                    let tests = list(root, [verb, kind, &target.name])?;
                    listing.tests.extend(tests.iter().map(|test| key(test)));
                }
                _ => listing.not_asked.push(target.src_path.clone().into()),
            }
        }
        Ok(listing)
    }

    pub(super) fn has(&self, test: &str) -> bool {
        self.tests.contains(&key(test))
    }

    /// Whether `program`, a path from the workspace's folder, is a target that was not asked.
    pub(super) fn leaves_out(&self, program: &str) -> bool {
        self.not_asked.iter().any(|main_file| main_file.ends_with(program))
    }
}

/// Some file systems ignore case, so a recording that is named in another case may still be replayed.
fn key(test: &str) -> String {
    test.to_lowercase()
}

/// The command and the flag with which cargo runs `target`, unless it is no program.
fn cargo_arguments(target: &Target) -> Option<[&'static str; 2]> {
    match target.kind.first()? {
        TargetKind::Test => Some(["test", "--test"]),
        TargetKind::Bench => Some(["test", "--bench"]),
        TargetKind::Example => Some(["run", "--example"]),
        TargetKind::Bin => Some(["run", "--bin"]),
        _ => None,
    }
}

/// Any other program might ignore `--list` and do its real work, so it must never be started.
fn calls_our_main(main_file: &Path) -> Result<bool, Problem> {
    let source = text_file::read_to_string(main_file).map_err(|why| why.in_file(main_file))?;
    Ok(source.lines().any(|line| line.trim_start().starts_with("evalkit::main!")))
}

/// The names that one target prints for `--list`, with every feature on.
fn list(root: &Path, target: [&str; 3]) -> Result<Vec<String>, Problem> {
    let arguments = [&target[..], &["--all-features", "--offline", "--", "--list"]].concat();
    let shown = format!("cargo {}", arguments.join(" "));
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(arguments).current_dir(root).stdin(Stdio::null());
    // An evaluation that is marked `only` hides all the others from the list. Under CI it is refused.
    cargo.env("CI", "1");
    // The user's variables are flags of the harness, which could change what it lists.
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("EVALKIT_") {
            cargo.env_remove(name);
        }
    }
    let output = cargo.output().map_err(|error| format!("cannot run `{shown}`: {error}"))?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let lines = Vec::from_iter(complaint.trim_end().lines());
        let ending = lines[lines.len().saturating_sub(LINES_OF_COMPLAINT)..].join("\n");
        return Err(format!("`{shown}` gave no list of tests:\n{ending}").into());
    }
    let printed = String::from_utf8_lossy(&output.stdout);
    Ok(printed.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect())
}
