//! Which Cargo workspace a package is in.
//!
//! Every test binary asks this to find its settings, also on a machine that has no cargo, so the
//! manifests are read here. The command asks `cargo metadata` for a workspace's members.

use std::fs;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(crate) const MANIFEST: &str = "Cargo.toml";

struct Manifest {
    package: Option<Package>,
    workspace: Option<Workspace>,
}

struct Package {
    workspace: Option<PathBuf>,
}

struct Workspace {
    members: Vec<PathBuf>,
    exclude: Vec<PathBuf>,
}

fn manifest(folder: &Path) -> Option<Manifest> {
    let text = fs::read_to_string(folder.join(MANIFEST)).ok()?;
    let file = DeTable::parse(&text).ok()?.into_inner();
    let path = |value: &Spanned<DeValue>| value.get_ref().as_str().map(PathBuf::from);
    let package = |table: &Spanned<DeValue>| Package {
        workspace: table.get_ref().get("workspace").and_then(path),
    };
    let workspace = |table: &Spanned<DeValue>| {
        let [members, exclude] = ["members", "exclude"].map(|key| {
            let list = table.get_ref().get(key).and_then(|list| list.get_ref().as_array());
            list.map_or_else(Vec::new, |list| list.iter().filter_map(path).collect())
        });
        Workspace { members, exclude }
    };
    Some(Manifest {
        package: file.get("package").map(package),
        workspace: file.get("workspace").map(workspace),
    })
}

/// The root of the workspace that the package in `folder` is a member of, unless it is that root.
pub(crate) fn above(folder: &Path) -> Option<PathBuf> {
    let own = manifest(folder).filter(|own| own.workspace.is_none())?;
    let folder = Path::new(".").join(folder);
    let folder = std::path::absolute(folder).ok()?;
    if let Some(named) = own.package?.workspace {
        return folder.join(named).canonicalize().ok();
    }
    // As in Cargo, the nearest workspace above takes the package unless it excludes it. Being listed
    // as a member overrides an exclusion.
    let includes_package = |top: &&Path| {
        let lists = |paths: &[PathBuf]| paths.iter().any(|path| folder.starts_with(top.join(path)));
        let workspace = manifest(top).and_then(|manifest| manifest.workspace);
        workspace.is_some_and(|workspace| lists(&workspace.members) || !lists(&workspace.exclude))
    };
    folder.ancestors().skip(1).find(includes_package).map(Path::to_owned)
}

/// Whether the package in `folder` shares a workspace, so that a command must name it.
pub(crate) fn has_others(folder: &Path) -> bool {
    match manifest(folder).and_then(|manifest| manifest.workspace) {
        Some(own) => own.members.iter().any(|member| member != Path::new(".")),
        None => above(folder).is_some(),
    }
}
