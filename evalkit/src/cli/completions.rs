//! `evalkit completions`: prints a shell's completion script.

use std::io::Write;

use clap::Command;
use clap_complete::Shell;

use super::{Console, Exit, Outcome};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The shell that is to load the script
    shell: Shell,
}

pub(super) fn run(args: Args, mut command: Command, console: &mut Console) -> Outcome {
    // The generator panics if a write fails, so it does not write to the console itself.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "evalkit", &mut script);
    console.write_all(&script)?;
    Ok(Exit::Success)
}
