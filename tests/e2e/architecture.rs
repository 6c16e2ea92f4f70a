//! The source keeps to the floors that `docs/architecture.md` gives its folders.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A module's path from the root of its crate.
type Module = Vec<String>;

fn floors() -> BTreeMap<String, u8> {
    let page = fs::read_to_string(format!("{ROOT}/docs/architecture.md")).unwrap();
    let row = |line: &str| {
        let mut cells = line.split('|').skip(1).map(str::trim);
        let floor: u8 = cells.next()?.parse().ok()?;
        let folders = cells.next()?.split(", ").map(|name| (name.replace('`', ""), floor));
        Some(folders.collect::<Vec<_>>())
    };
    page.lines().filter_map(row).flatten().collect()
}

/// The code of each module beneath `path`, without comments, tests and their scripted data.
fn read(path: &Path, mut module: Module, modules: &mut BTreeMap<Module, String>) {
    let name = path.file_stem().unwrap().to_str().unwrap();
    if !["src", "mod", "lib", "main"].contains(&name) {
        module.push(name.to_owned());
    }
    if name == "tests"
        || (name == "scripted" && module.len() > 1)
        || module.is_empty() && path.is_file()
    {
        return;
    }
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            read(&entry.unwrap().path(), module.clone(), modules);
        }
    } else if path.extension().is_some_and(|end| end == "rs") {
        let text = fs::read_to_string(path).unwrap();
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//"));
        modules.insert(module, code.collect());
    }
}

/// Each path in `code` that starts with `crate::` or `super::`, made absolute.
fn paths(module: &Module, code: &str) -> BTreeSet<Module> {
    let is_name = |character: char| character.is_alphanumeric() || character == '_';
    let mut found = BTreeSet::new();
    for (at, _) in code.match_indices("crate::").chain(code.match_indices("super::")) {
        if code[..at].ends_with(|before| is_name(before) || "$:".contains(before)) {
            continue;
        }
        let rest = &code[at..];
        let (stem, rest) = rest.split_at(rest.find(|c| !is_name(c) && c != ':').unwrap());
        let group = rest.strip_prefix('{').filter(|_| stem.ends_with(':'));
        for last in group.map_or("", |group| group.split('}').next().unwrap()).split(',') {
            let mut path = module.clone();
            for name in stem.split("::").chain(last.trim().split("::")) {
                match name {
                    "crate" => path.clear(),
                    "super" => drop(path.pop()),
                    "" | "self" => {}
                    name => path.push(name.to_owned()),
                }
            }
            found.insert(path);
        }
    }
    found
}

/// The paths that each module of a crate names.
fn uses(krate: &str) -> BTreeMap<Module, BTreeSet<Module>> {
    let mut modules = BTreeMap::new();
    read(&Path::new(ROOT).join(krate).join("src"), Vec::new(), &mut modules);
    modules.iter().map(|(module, code)| (module.clone(), paths(module, code))).collect()
}

#[test]
fn a_folder_uses_only_lower_floors_and_nothing_through_the_root() {
    let floors = floors();
    let floor = |path: &Module| floors.get(path.first()?).copied();
    let mut wrong = Vec::new();
    let uses = uses("evalkit");
    for (module, paths) in &uses {
        let own = floor(module).unwrap_or_else(|| panic!("{module:?} has no floor"));
        let outside = paths.iter().filter(|path| path.first() != module.first());
        let misplaced = outside.filter(|path| floor(path).is_none_or(|other| other >= own));
        wrong
            .extend(misplaced.map(|path| format!("{} uses {}", module.join("/"), path.join("::"))));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(uses.values().flatten().any(|path| path[0] == "run"), "the scan found nothing");
}

#[test]
fn no_files_or_folders_side_by_side_use_each_other_in_a_circle() {
    for krate in ["evalkit", "evalkit-macros", "evalkit-providers"] {
        let uses = uses(krate);
        let mut edges = BTreeSet::new();
        for (module, paths) in &uses {
            for path in paths {
                // Where the two paths part, they name neighbours.
                let Some(depth) = module.iter().zip(path).position(|(a, b)| a != b) else {
                    continue;
                };
                if uses.contains_key(&path[..=depth]) {
                    edges.insert((module[..=depth].join("/"), path[..=depth].join("/")));
                }
            }
        }
        assert!(!edges.is_empty(), "the scan of {krate} found nothing");
        // An edge of a circle follows one edge and leads to another, so only circles remain.
        loop {
            let all = edges.clone();
            edges.retain(|(from, to)| {
                all.iter().any(|edge| edge.1 == *from) && all.iter().any(|edge| edge.0 == *to)
            });
            if edges == all {
                break;
            }
        }
        assert!(edges.is_empty(), "{krate} has a circle among {edges:#?}");
    }
}
