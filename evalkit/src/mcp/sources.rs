//! The source files of a server that is a script. If it will not start, they tell a machine that
//! lacks its keys from an edit that has broken it.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::model::recording::tool_list::Sources;
use crate::support::{own_files, stable_hash};

/// A server's other files may be data, which changes with no effect on its tools.
const ENDINGS: [&str; 10] = ["py", "js", "mjs", "cjs", "ts", "mts", "rb", "php", "go", "sh"];

/// Each is a line of a file that users commit.
const MOST_FILES: usize = 200;

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending == *known))
}

/// The files beside and beneath the script that `command` names. If it names none, as `python -m
/// server` and `npm start` do, they are those of its working folder.
pub(super) fn of(command: &Command) -> Sources {
    let folder = command.get_current_dir().unwrap_or(Path::new("."));
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let script = words.map(|word| folder.join(word)).find(|path| is_source(path));
    let root = script.as_deref().and_then(Path::parent).unwrap_or(folder);

    let entry = |path: PathBuf| {
        let name = path.strip_prefix(root).ok()?.to_str()?.replace('\\', "/");
        // Line ends do not count, since a checkout may change them.
        let text = std::fs::read_to_string(&path).ok()?;
        Some((name, format!("{:016x}", stable_hash(&Vec::from_iter(text.lines())))))
    };
    let others = own_files::nearest(root).into_iter().filter(|path| is_source(path));
    let files = script.clone().into_iter().chain(others).filter(|path| path.is_file());
    files.take(MOST_FILES).filter_map(entry).collect()
}
