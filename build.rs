//! Gathers the manual's Rust examples, so that `tests/docs.rs` compiles them.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=README.md");
    println!("cargo::rerun-if-changed=docs");
    let docs = fs::read_dir("docs").into_iter().flatten().flatten().map(|entry| entry.path());
    let mut pages: Vec<PathBuf> = docs.chain([PathBuf::from("README.md")]).collect();
    pages.retain(|page| page.extension().is_some_and(|end| end == "md"));
    pages.sort();

    let mut modules = String::new();
    for page in &pages {
        let name = page.file_stem().unwrap().to_string_lossy().to_lowercase().replace('-', "_");
        let text = fs::read_to_string(page).unwrap_or_default();
        for (number, (feature, code)) in examples(&text).enumerate() {
            if let Some(feature) = feature {
                writeln!(modules, "#[cfg(feature = {feature:?})]").unwrap();
            }
            // Only the README's examples have to show their imports.
            let prelude = if name == "readme" { "" } else { "use evalkit::prelude::*;" };
            writeln!(modules, "mod {name}_{number} {{\n{prelude}\n{code}\n}}").unwrap();
        }
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("docs.rs"), modules).unwrap();
}

/// Each `rust` block, with the feature that its fence names, as in `rust mcp`.
fn examples(page: &str) -> impl Iterator<Item = (Option<&str>, &str)> {
    page.split("\n```rust").skip(1).map(|block| {
        let (fence, rest) = block.split_once('\n').unwrap();
        let feature = Some(fence.trim()).filter(|feature| !feature.is_empty());
        (feature, rest.split("\n```").next().unwrap())
    })
}
