//! The `evalkit` command. Each subcommand is a file with `Args` and `run(args, &mut Console)`.

mod clean;
mod console;
mod init;
mod package;
mod tag;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use console::{Console, Exit, Failure, Outcome};

/// Look at, compare and export the runs of evalkit's evaluations.
///
/// A RUN is an id, the start of one, a tag or `latest`. Runs are read from `.evalkit/` in the
/// package, or from the folder that EVALKIT_DIR names.
#[derive(Parser)]
#[command(name = "evalkit", bin_name = "evalkit", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Set up a package: its test target, a first evaluation and evalkit.toml
    Init(init::Args),
    /// Remove stored runs, after asking; tagged runs are kept
    Clean(clean::Args),
    /// Name a run, which also keeps it from `clean`
    Tag(tag::Args),
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    let Cli { command } = Cli::parse();
    let mut console = Console::new();
    let outcome = match command {
        Command::Init(args) => init::run(args, &mut console),
        Command::Clean(args) => clean::run(args, &mut console),
        Command::Tag(args) => tag::run(args, &mut console),
    };
    console.finish(outcome)
}
