//! The tools that an MCP server advertised: `tests/recordings/mcp/NAME.json`.
//!
//! A server is connected in an option or a suite's hook, outside any trial. So the run says here,
//! once, whether servers are replayed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use evalkit_providers::ToolSpec;
use serde::{Deserialize, Serialize};

use super::error::{damaged, unwritable};
use super::{Access, layout};
use crate::support::files::write_atomically;
use crate::support::secrets::redact;
use crate::support::{Cause, Problem, notices, text_file};

const VERSION: u32 = 1;

static OF_THIS_RUN: OnceLock<(PathBuf, Access)> = OnceLock::new();

/// A hash of each of a server's source files, by its path.
pub(crate) type Sources = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct ToolList {
    version: u32,
    tools: Vec<ToolSpec>,
    /// As they were when the server listed its tools.
    #[serde(default, skip_serializing_if = "Sources::is_empty")]
    sources: Sources,
}

/// Has tool lists read from `folder`, or written to it. Until then, they are neither.
pub(crate) fn use_tool_lists(folder: PathBuf, access: Access) {
    OF_THIS_RUN.get_or_init(|| (folder, access));
}

/// The tools of `server`: those that `connect` lists, which are recorded with the model's answers.
/// The inner error is the server's, and the outer the recording's.
///
/// A replay takes the recorded tools if the server `is_recorded`. It also does if the server cannot
/// be started, as in CI without its keys, unless one of its `sources` has been edited since. That
/// edit may be what broke it, and may have changed its tools. A file that is missing now, or was not
/// recorded, does not count as edited.
pub(crate) fn tool_list(
    server: &str,
    is_recorded: bool,
    sources: impl FnOnce() -> Sources,
    connect: impl FnOnce() -> Result<Vec<ToolSpec>, Problem>,
) -> Result<Result<Vec<ToolSpec>, Problem>, Problem> {
    let Some((folder, access)) = OF_THIS_RUN.get() else { return Ok(connect()) };
    let path = layout::tool_list_file(folder, server);
    if *access != Access::Read {
        let list = match connect() {
            Ok(tools) => ToolList { version: VERSION, tools, sources: sources() },
            failed => return Ok(failed),
        };
        let text = serde_json::to_string_pretty(&list).map_err(Problem::new)? + "\n";
        write_atomically(&path, |file| file.write_all(redact(&text).as_bytes()))
            .map_err(unwritable(&path))?;
        return Ok(Ok(list.tools));
    }
    if is_recorded {
        return Ok(Ok(read(&path).map_err(|why| why.in_file(&path))?.tools));
    }
    let failure = match connect() {
        Err(why) if path.exists() && why.cause() != Some(Cause::BrokenServer) => why,
        listed => return Ok(listed),
    };
    let recorded = read(&path).map_err(|why| why.in_file(&path))?;
    let is_edited = |(file, now): &(&String, &String)| {
        recorded.sources.get(*file).is_some_and(|then| then != *now)
    };
    if let Some((file, _)) = sources().iter().find(is_edited) {
        return Ok(Err(failure.hint(format!(
            "`{file}` has been edited since the server's tools were recorded, so they cannot stand \
             in for it; fix the server, or run with `--record --model PROVIDER:NAME` where it can start"
        ))));
    }
    notices::add(&format!(
        "{failure}\nits recorded tools were used in its place, so a change to them went unseen"
    ));
    Ok(Ok(recorded.tools))
}

fn read(path: &Path) -> Result<ToolList, Problem> {
    if !path.exists() {
        let hint = "record it with `--record --model PROVIDER:NAME`";
        return Err(Problem::new("its tools are not recorded").hint(hint));
    }
    match serde_json::from_str(&text_file::read_to_string(path)?).map_err(damaged)? {
        list @ ToolList { version: ..=VERSION, .. } => Ok(list),
        ToolList { version, .. } => {
            Err(Problem::new(format!("it has format version {version}")).hint("update evalkit"))
        }
    }
}
