//! What cargo knew about the test binary, and where its package is.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::workspace;

/// What [`main!`](crate::main) gathers at compile time.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub package: Option<&'static str>,
    pub crate_name: &'static str,
    /// Set for binaries and examples.
    pub binary: Option<&'static str>,
    /// Relative to the workspace's root.
    pub file: &'static str,
    pub debug: bool,
}

impl Target {
    /// The package's folder when cargo or nextest started this program, and else the current one.
    pub(super) fn root(&self) -> PathBuf {
        // A program that some other package's test started inherits that package's variables.
        let is_ours = env::var("CARGO_PKG_NAME").ok().as_deref() == self.package;
        let manifest = env::var_os("CARGO_MANIFEST_DIR").filter(|_| is_ours).map(PathBuf::from);
        // An empty path is the current folder, and keeps the paths in messages short.
        manifest.filter(|root| env::current_dir().ok().as_ref() != Some(root)).unwrap_or_default()
    }

    /// The name that cargo knows it by, which may hold hyphens where the crate's has underscores.
    pub(super) fn name(&self) -> &'static str {
        let parts = Path::new(self.file).iter().filter_map(|part| Path::new(part).file_stem());
        let mut spelt = parts.filter_map(|part| part.to_str());
        let spelt = spelt.find(|part| part.replace('-', "_") == self.crate_name);
        self.binary.or(spelt).unwrap_or(self.crate_name)
    }

    /// How to run it again, up to its own arguments.
    pub(super) fn command(&self) -> String {
        let is_example = env::current_exe()
            .is_ok_and(|program| program.parent().is_some_and(|at| at.ends_with("examples")));
        let (verb, kind) = match self.binary {
            _ if is_example => ("run", "example"),
            Some(_) => ("run", "bin"),
            None => ("test", "test"),
        };
        let at_root =
            ["tests", "examples", "src"].iter().any(|f| Path::new(self.file).starts_with(f));
        // With `-p` it works from any folder of a workspace.
        let is_alone = at_root && !workspace::has_others(&self.root());
        let package = self.package.filter(|_| !is_alone).map(|name| format!(" -p {name}"));
        let profile = if self.debug { "" } else { " --release" };
        format!("cargo {verb}{profile}{} --{kind} {} --", package.unwrap_or_default(), self.name())
    }
}

/// The commit that `root` is at, and whether tracked files differ from it.
pub(super) fn git_state(root: &Path) -> (Option<String>, bool) {
    let status = Command::new("git")
        .args(["--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"])
        .current_dir(Path::new(".").join(root))
        .stdin(Stdio::null())
        .output();
    let status = status.map(|output| output.stdout).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let commit = status.lines().find_map(|line| line.strip_prefix("# branch.oid "));
    let commit = commit.filter(|commit| *commit != "(initial)").map(str::to_owned);
    (commit, status.lines().any(|line| !line.starts_with('#')))
}
