//! The `evalkit` command. Each subcommand is a file with `Args` and `run(args, &mut Console)`.

mod clean;
mod compare;
mod completions;
mod console;
mod convert;
mod export;
mod health;
mod history;
mod init;
mod logs;
mod merge;
mod package;
mod promote;
mod prune;
mod report;
mod review;
mod show;
mod stats;
mod tag;
mod trace;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use console::{Console, Exit, Outcome, unknown};

use crate::harness::command;
use crate::report::text::Tone;
use crate::support::Problem;

/// Evaluate an agent on a dataset, and look at, compare and export the runs of any evaluation.
///
/// A RUN is an id, the start of one, a tag or `latest`. Runs are read from `.evalkit/` in the
/// project, or from the folder that EVALKIT_DIR names.
#[derive(Parser)]
#[command(name = "evalkit", bin_name = "evalkit", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// In a Cargo workspace, the member to work on
    #[arg(long, short, global = true, value_name = "NAME", display_order = 100)]
    package: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Write evalkit.toml and a first suite, in Rust if this is a Cargo package
    Init(init::Args),
    /// Print another tool's dataset, or a workbook, as JSONL rows
    Convert(convert::Args),
    /// List the stored runs, newest first
    History(history::Args),
    /// Show a run's summary, its failures, or one case in full
    Show(show::Args),
    /// Say what changed between two runs, and whether chance explains it
    Compare(compare::Args),
    /// Show each test's trend across runs
    Stats(stats::Args),
    /// Write a run as one HTML page
    Report(report::Args),
    /// Write a run as JSONL, CSV, JUnit XML or Markdown
    Export(export::Args),
    /// Join the shards of a run, and judge its gates
    Merge(merge::Args),
    /// Remove stored runs, after asking; tagged runs are kept
    Clean(clean::Args),
    /// Remove recordings and baseline entries that no test has any more
    Prune(prune::Args),
    /// Name a run, which also keeps it from `clean`
    Tag(tag::Args),
    /// Print logged conversations as trees, or as JSON
    Trace(trace::Args),
    /// Show production's signals by period, and which of them shifted
    Health(health::Args),
    /// Sample conversations for a person to label, or report on the labels
    Review(review::Args),
    /// Append logged conversations to a dataset as draft rows
    Promote(promote::Args),
    /// Print the script with which a shell completes commands and flags
    Completions(completions::Args),
}

fn definition() -> clap::Command {
    // With each description under its flag, help can be wrapped like any other text.
    let command = Cli::command().mut_subcommands(|command| command.next_line_help(true));
    command.subcommand(command::definition().display_order(0))
}

fn parse() -> Result<Cli, clap::Error> {
    Cli::from_arg_matches(&definition().try_get_matches()?)
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    let mut words = Vec::from_iter(std::env::args_os().skip(1));
    // Only `-p NAME` can stand before the subcommand.
    let verb = match words.first().and_then(|word| word.to_str()) {
        Some("-p" | "--package") => 2,
        first => first
            .is_some_and(|word| word.starts_with("-p") || word.starts_with("--package="))
            .into(),
    };
    if words.get(verb).is_some_and(|word| word == "run") {
        words.remove(verb);
        command::main(words, |name| package::named(&std::env::current_dir()?, name));
    }
    let mut console = Console::new();
    let command = match parse() {
        Ok(Cli { command, package }) => {
            package.into_iter().for_each(|name| drop(package::CHOSEN.set(name)));
            command
        }
        Err(error) if error.use_stderr() => error.exit(),
        Err(help) => {
            let said = console.say(Tone::Plain, help.to_string());
            return console.finish(said.map(|()| Exit::Success).map_err(Problem::from));
        }
    };
    let outcome = match command {
        Command::Init(args) => init::run(args, &mut console),
        Command::Convert(args) => convert::run(args, &mut console),
        Command::History(args) => history::run(args, &mut console),
        Command::Show(args) => show::run(args, &mut console),
        Command::Compare(args) => compare::run(args, &mut console),
        Command::Stats(args) => stats::run(args, &mut console),
        Command::Report(args) => report::run(args, &mut console),
        Command::Export(args) => export::run(args, &mut console),
        Command::Merge(args) => merge::run(args, &mut console),
        Command::Clean(args) => clean::run(args, &mut console),
        Command::Prune(args) => prune::run(args, &mut console),
        Command::Tag(args) => tag::run(args, &mut console),
        Command::Trace(args) => trace::run(args, &mut console),
        Command::Health(args) => health::run(args, &mut console),
        Command::Review(args) => review::run(args, &mut console),
        Command::Promote(args) => promote::run(args, &mut console),
        Command::Completions(args) => completions::run(args, definition(), &mut console),
    };
    console.finish(outcome)
}
