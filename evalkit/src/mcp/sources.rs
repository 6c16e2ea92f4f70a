//! Hashes the source files of an MCP server that is a script.
//!
//! A server may fail to start because this machine lacks its keys, or because an edit broke it. A
//! replay tells the two apart by comparing these hashes with the recorded ones.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::model::recording::tool_list::Sources;
use crate::support::{own_files, stable_hash};

/// A server's other files may be data, which changes with no effect on its tools.
const ENDINGS: [&str; 10] = ["py", "js", "mjs", "cjs", "ts", "mts", "rb", "php", "go", "sh"];

/// Each file adds a line to the recorded list of tools, which users commit and review.
const MOST_FILES: usize = 200;

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending == *known))
}

/// Where a server's source files are.
pub(super) struct SourceTree {
    folder: PathBuf,
    script: Option<PathBuf>,
}

impl SourceTree {
    /// The folder of the script that `command` names. If it names none, as `python -m server` and
    /// `npm start` do, it is the command's working folder.
    pub(super) fn of(command: &Command) -> Self {
        let working = command.get_current_dir().unwrap_or(Path::new("."));
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let script = words.map(|word| working.join(word)).find(|path| is_source(path));
        let folder = script.as_deref().and_then(Path::parent).unwrap_or(working).to_owned();
        Self { folder, script }
    }

    pub(super) fn hashes(self) -> Sources {
        let Self { folder, script } = self;
        let entry = |path: PathBuf| {
            let name = path.strip_prefix(&folder).ok()?.to_str()?.replace('\\', "/");
            // Line ends do not count, since a checkout may change them.
            let text = std::fs::read_to_string(&path).ok()?;
            Some((name, format!("{:016x}", stable_hash(&Vec::from_iter(text.lines())))))
        };
        let others = own_files::nearest(&folder).into_iter().filter(|path| is_source(path));
        let files = script.into_iter().chain(others).filter(|path| path.is_file());
        files.take(MOST_FILES).filter_map(entry).collect()
    }
}
