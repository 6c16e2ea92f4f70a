//! `evalkit init` outside a Cargo package: a suite that runs as it is, with an agent to fill in.

use std::io::Write;
use std::path::Path;

use super::files::{cannot_write, create, ignore_runs};
use crate::cli::{Console, Exit, Outcome, package};
use crate::model::config::{Config, FILE_NAME};
use crate::report::text::{Tone, escape};
use crate::results::store::DEFAULT_DIR;
use crate::support::Problem;

const CONFIG: &str = include_str!("suite.toml.txt");
const CASES: &str = include_str!("cases.yaml.txt");
const TOOLS: &str = include_str!("tools.yaml.txt");

/// Sets up the suite `name` in `root`. Paths are shown from `here`.
pub(super) fn set_up(root: &Path, here: &Path, name: &str, console: &mut Console) -> Outcome {
    if let Some(member) = package::CHOSEN.get() {
        let what = format!("there is no Cargo workspace here to find `{member}` in");
        return Err(Problem::new(what).hint("leave out `-p`"));
    }
    let (config, had_config) = (CONFIG.replace("SUITE", name), root.join(FILE_NAME).exists());
    let has_suites = had_config && !Config::load(root)?.suites.is_empty();
    let mut files = vec![(FILE_NAME, &*config)];
    // Someone who has suites has no use for sample cases.
    if !has_suites {
        files.extend([("evals/cases.yaml", CASES), ("evals/tools.yaml", TOOLS)]);
    }

    let mut report = |done: &str, path: &Path, note: &str| {
        let path = path.strip_prefix(here).unwrap_or(path).display().to_string();
        writeln!(console, "{done:>7} {}{note}", escape(&path))
    };
    for (file, content) in files {
        let path = root.join(file);
        let created = create(&path, content).map_err(cannot_write(&path))?;
        report(if created { "created" } else { "kept" }, &path, "")?;
    }
    let ignore_file = root.join(".gitignore");
    let added = ignore_runs(&ignore_file).map_err(cannot_write(&ignore_file))?;
    report(if added { "updated" } else { "kept" }, &ignore_file, &format!(": {DEFAULT_DIR}/"))?;

    writeln!(console)?;
    if had_config && !has_suites {
        console.say(Tone::Strong, format!("First add the suite to {FILE_NAME}:"))?;
        writeln!(console, "  [suites.{name}]")?;
        writeln!(console, "  dataset = \"evals/cases.yaml\"\n  tools = \"evals/tools.yaml\"")?;
    }
    console.say(Tone::Strong, "Run against a model, and record its answers:")?;
    writeln!(console, "  evalkit run --model ollama:MODEL --record")?;
    writeln!(
        console,
        "  (or anthropic:MODEL, openai:MODEL or gemini:MODEL, with the vendor's key set)"
    )?;
    console.say(Tone::Strong, "Then replay them with no key:")?;
    writeln!(console, "  evalkit run")?;
    writeln!(console, "To evaluate your own agent, fill in [agent] in {FILE_NAME}.")?;
    Ok(Exit::Success)
}
