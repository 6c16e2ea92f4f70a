//! `evalkit export`: a run in a format that other programs read.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::package::Package;
use super::{Console, Exit, Outcome};
use crate::report::export;
use crate::results::store::{LATEST, StoredRun};
use crate::results::summary::{Policy, RunSummary};
use crate::support::Problem;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The run: an id, the start of one, a tag or `latest`
    #[arg(default_value = LATEST)]
    run: String,
    /// What to write [default: what the output's name suggests, or jsonl]
    #[arg(long, short, ignore_case = true)]
    format: Option<Format>,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Each trial's record, with its trace
    Jsonl,
    /// A row for each trial
    Csv,
    /// JUnit XML, with a test case for each case
    #[value(alias = "xml")]
    Junit,
    /// A summary for a pull request
    #[value(alias = "md")]
    Markdown,
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let format = args.format.map_or_else(|| suggested(args.output.as_deref()), Ok)?;
    let run = Package::holding(&args.run)?.open(&args.run, console)?;
    match args.output.filter(|path| path != Path::new("-")) {
        Some(path) => console.save(&path, |file| write(&run, format, file))?,
        None => write(&run, format, console)?,
    }
    Ok(Exit::Success)
}

fn suggested(output: Option<&Path>) -> Result<Format, Problem> {
    let Some(ending) = output.and_then(Path::extension) else { return Ok(Format::Jsonl) };
    let ending = ending.to_string_lossy();
    Format::from_str(&ending, true).map_err(|_| {
        let what = format!("no format goes by the ending `.{ending}`");
        Problem::new(what).hint("pass --format jsonl, csv, junit or markdown")
    })
}

fn write(run: &StoredRun, format: Format, out: &mut dyn Write) -> io::Result<()> {
    let summary = || RunSummary::of(run, &Policy::default()).map_err(io::Error::other);
    match format {
        Format::Jsonl => export::jsonl(run, out),
        Format::Csv => export::csv(run, &summary()?, out),
        Format::Junit => export::junit(run, &summary()?, out),
        Format::Markdown => export::markdown(run, &summary()?, out),
    }
}
