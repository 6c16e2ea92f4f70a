//! Tags a child process with a random number, so that all its descendants can be found in `/proc`,
//! even after they have left its process group or session.
//!
//! Descendants inherit the number in two ways, because neither is enough alone. It is in the name
//! of an environment variable, but a program may clear the environment, as MCP clients do for their
//! servers. It is also the resource limit on file locks, which no kernel since 2.4 enforces, but
//! that can only be set just after the child has started.

use std::io;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use tokio::process::{Child, Command};

/// Shell code that kills every process with the mark `$1`. One may start another before it dies, so
/// this looks again until it finds none that is new.
pub(super) const SWEEP: &str = r#"
killed=' '
while
    found=
    for file in $(command -p grep -lsF -e "EVALKIT_CHILD_$1=" -e " $1 " \
        /proc/[0-9]*/environ /proc/[0-9]*/limits)
    do
        id=${file#/proc/}; id=${id%/*}
        case $killed in *" $id "*) continue; esac
        kill -s KILL "$id"; killed="$killed$id "; found=1
    done
    [ "$found" ]
do :; done
"#;

pub(super) struct Mark(u64);

impl Mark {
    /// It has 19 digits, so no real limit is the same.
    pub(super) fn new() -> io::Result<Self> {
        let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(random >> 2 | 1 << 62))
    }

    pub(super) fn number(&self) -> u64 {
        self.0
    }

    pub(super) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let child = command.env(format!("EVALKIT_CHILD_{}", self.0), "1").spawn()?;
        if let Some(id) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let limit = Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) };
            // Where the system refuses, the variable still marks it.
            let _ = prlimit(Some(id), Resource::Locks, limit);
        }
        Ok(child)
    }
}
