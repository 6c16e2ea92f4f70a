//! The modules keep to the floors that `docs/architecture.md` gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn floors() -> BTreeMap<String, u8> {
    let page = fs::read_to_string(format!("{ROOT}/docs/architecture.md")).unwrap();
    let row = |line: &str| {
        let mut cells = line.split('|').skip(1).map(str::trim);
        let floor: u8 = cells.next()?.parse().ok()?;
        let modules = cells.next()?.split(", ").map(|name| (name.replace('`', ""), floor));
        Some(modules.collect::<Vec<_>>())
    };
    page.lines().filter_map(row).flatten().collect()
}

/// The code beneath `path`, without comments, tests and their scripted data.
fn code(path: &Path) -> String {
    if path.file_stem().is_some_and(|name| name == "tests" || name == "scripted") {
        return String::new();
    }
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// The first name of each path that starts with `crate::`, in a group too.
fn first_names(code: &str) -> BTreeSet<&str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    let is_past_name = |character: char| !character.is_alphanumeric() && character != '_';
    paths.filter_map(|path| path.trim_start().split(is_past_name).next()).collect()
}

/// The module that defines what the crate's root exports under `name`.
fn home(name: &str) -> &str {
    match name {
        "Context" | "ModelError" | "Prompt" | "PromptBuilder" | "Reply" | "Tool" => "context",
        "Error" | "Result" => "error",
        "Row" => "dataset",
        "Score" => "score",
        "Trace" => "trace",
        module => module,
    }
}

#[test]
fn no_module_uses_a_higher_floor_or_takes_part_in_a_circle() {
    let floors = floors();
    let mut uses = BTreeMap::new();
    for entry in fs::read_dir(format!("{ROOT}/evalkit/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if ["lib", "main"].contains(&module.as_str()) {
            continue;
        }
        let floor = floors.get(&module).unwrap_or_else(|| panic!("`{module}` has no floor"));
        let code = code(&path);
        let used = first_names(&code).into_iter().map(home);
        let used: BTreeSet<_> = used
            .filter(|it| *it != module && floors.contains_key(*it))
            .map(str::to_owned)
            .collect();
        let above: Vec<_> = used.iter().filter(|other| floors[*other] > *floor).collect();
        assert!(above.is_empty(), "`{module}` uses {above:?}");
        uses.insert(module, used);
    }
    assert!(uses["harness"].contains("run"), "the scan found nothing");
    // Modules that use none of the rest are taken away; only circles can remain.
    let is_leaf = |used: &BTreeSet<String>, uses: &BTreeMap<_, _>| {
        !used.iter().any(|it| uses.contains_key(it))
    };
    while let Some(leaf) = uses.iter().find(|(_, used)| is_leaf(used, &uses)).map(|it| it.0.clone())
    {
        uses.remove(&leaf);
    }
    assert!(uses.is_empty(), "there is a circle among {uses:?}");
}
