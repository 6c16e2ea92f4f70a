//! `evalkit init`: sets up a package or, outside any, a suite. It overwrites nothing.

mod files;
mod manifest;
mod suite;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::files::{cannot_write, create, ignore_runs};
use self::manifest::Manifest;
use super::package;
use super::{Console, Exit, Outcome};
use crate::model::config;
use crate::report::text::{Tone, escape, shell_quote};
use crate::results::store::{DEFAULT_DIR, StoreError};
use crate::support::Problem;
use crate::support::workspace::{self, MANIFEST};

const STARTER: &str = include_str!("evals.rs.txt");
const CONFIG: &str = include_str!("evalkit.toml.txt");

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder to set up [default: the Cargo package that this folder is in, or else this one]
    path: Option<PathBuf>,
    /// The name of the suite or, in a Cargo package, of the test target and its file
    #[arg(long, default_value = "evals", value_parser = target_name)]
    name: String,
}

fn target_name(name: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(is_allowed) {
        return Ok(name.to_owned());
    }
    Err("expected letters, digits, `_` and `-`, starting with a letter")
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let here = std::env::current_dir()?.canonicalize()?;
    let start = args.path.as_ref().map_or_else(|| here.clone(), |path| here.join(path));
    let start = start.canonicalize().map_err(StoreError::reading(&start))?;
    let Some(nearest) = start.ancestors().find(|folder| folder.join(MANIFEST).is_file()) else {
        return suite::set_up(&start, &here, &args.name, console);
    };
    let root = find_root(nearest)?;
    let manifest = Manifest::read(&root)?;
    let name = &args.name;
    let source = source_of(&root, &manifest, name);
    // Everything that can refuse does so before anything is written.
    let edited = manifest.with_target(name)?;
    let existing = fs::read(&source).ok();
    if existing.is_some_and(|text| !String::from_utf8_lossy(&text).contains("evalkit")) {
        let what = format!("{}: exists, and does not use evalkit", source.display());
        return Err(Problem::new(what).hint("choose another name: evalkit init --name llm_evals"));
    }

    let mut report = |done: &str, path: &Path, note: &str| {
        let path = path.strip_prefix(&here).unwrap_or(path).display().to_string();
        writeln!(console, "{done:>7} {}{note}", escape(&path))
    };
    // A member's own file would override the one that it inherits.
    let inherited = workspace::above(&root).map(|top| top.join(config::FILE_NAME));
    let config = inherited.filter(|it| it.is_file()).unwrap_or(root.join(config::FILE_NAME));
    for (path, content) in [(source, STARTER), (config, CONFIG)] {
        let created = create(&path, content).map_err(cannot_write(&path))?;
        report(if created { "created" } else { "kept" }, &path, "")?;
    }
    if let Some(text) = &edited {
        manifest.replace(text).map_err(cannot_write(manifest.path()))?;
    }
    let verb = |changed| if changed { "updated" } else { "kept" };
    report(verb(edited.is_some()), manifest.path(), &format!(": test `{name}`, harness = false"))?;
    let ignore_file = root.join(".gitignore");
    let added = ignore_runs(&ignore_file).map_err(cannot_write(&ignore_file))?;
    report(verb(added), &ignore_file, &format!(": {DEFAULT_DIR}/"))?;

    manifest.warnings().into_iter().for_each(|warning| console.warn(warning));
    let member = manifest.name().filter(|_| !here.starts_with(&root));
    let member = member.map_or_else(String::new, |name| format!(" -p {}", shell_quote(name)));
    next_steps(&manifest, &member, name, console)?;
    Ok(Exit::Success)
}

fn next_steps(manifest: &Manifest, member: &str, name: &str, out: &mut Console) -> io::Result<()> {
    if !manifest.depends_on_evalkit() {
        writeln!(out)?;
        out.say(Tone::Strong, "First add evalkit, from where you installed this command:")?;
        writeln!(out, "  cargo add{member} --dev evalkit --git URL")?;
        writeln!(out, "  cargo add{member} --dev evalkit --path CHECKOUT/evalkit")?;
    }
    writeln!(out)?;
    out.say(Tone::Strong, "Run against a model, and record its answers:")?;
    writeln!(out, "  cargo test{member} --test {name} -- --model ollama:MODEL --record")?;
    writeln!(
        out,
        "  (or anthropic:MODEL, openai:MODEL or gemini:MODEL, with the vendor's key set)"
    )?;
    out.say(Tone::Strong, "Then replay them with no key, and look at the run:")?;
    writeln!(out, "  cargo test{member} --test {name}")?;
    writeln!(out, "  evalkit show{member} latest")
}

/// The folder of the package to set up, given the `nearest` one that has a manifest.
fn find_root(nearest: &Path) -> Result<PathBuf, Problem> {
    let manifest = Manifest::read(nearest)?;
    match package::CHOSEN.get() {
        Some(name) => return package::named(nearest, name),
        None if manifest.name().is_some() => return Ok(nearest.to_owned()),
        None => {}
    }
    let names = Vec::from_iter(
        package::members(nearest)?.iter().filter_map(|member| package::name_of(member)),
    );
    let what = format!("{}: is a workspace, and not a package", manifest.path().display());
    let hint = match names.is_empty() {
        true => "make a member first, with `cargo new`".to_owned(),
        false => format!("choose a member with `evalkit init -p NAME`: {}", names.join(", ")),
    };
    Err(Problem::new(what).hint(hint))
}

/// The file that Cargo builds the test `name` from.
fn source_of(root: &Path, manifest: &Manifest, name: &str) -> PathBuf {
    let in_folder = Some(root.join(format!("tests/{name}/main.rs"))).filter(|path| path.is_file());
    let declared = manifest.source_of(name).map(|path| root.join(path));
    declared.or(in_folder).unwrap_or_else(|| root.join(format!("tests/{name}.rs")))
}
