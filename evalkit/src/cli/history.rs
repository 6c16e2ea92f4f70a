//! `evalkit history`: the stored runs, newest first.

use std::io::Write;

use super::package::Package;
use super::{Console, Exit, Outcome};
use crate::report::run::{commit, origin, settled_early, tone};
use crate::report::text::{Tone, count, fit, plural, wrap};
use crate::report::verdict::but;
use crate::results::store::{StoreError, StoredRun};
use crate::results::summary::RunSummary;

#[derive(clap::Args)]
pub(super) struct Args {
    /// How many runs to list
    #[arg(long, short = 'n', visible_alias = "limit", value_name = "N", default_value_t = 20)]
    last: usize,
    /// List every run
    #[arg(long, short, conflicts_with = "last")]
    all: bool,
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let package = Package::find()?;
    let ids = package.store.ids()?;
    if ids.is_empty() {
        console.say(Tone::Plain, format!("no runs in {} yet", package.store.root().display()))?;
        return Ok(Exit::Success);
    }
    let tags = package.tags(console);
    let (style, shown) = (console.style, if args.all { ids.len() } else { args.last });
    let head =
        columns("run (date and time in UTC)", &pad("result"), ["passed", "trials", "commit"]);
    writeln!(console, "{}", style.paint(Tone::Faint, &head))?;
    for id in ids.iter().rev().take(shown) {
        let result = |tone, words: &str| style.paint(tone, &pad(words));
        let (line, mut about) = match package.summarized(id, console) {
            Ok((run, summary)) => {
                let result = result(tone(&summary), &summary.verdict.to_string());
                let mut about = origin(&run);
                if !summary.unjudged.is_none() {
                    about += &format!(
                        "; {} passed{}",
                        plural(summary.passed() as u64, "test"),
                        but(summary.unjudged)
                    );
                }
                about += &settled_early(&summary);
                (columns(id, &result, figures(&run, &summary).each_ref().map(|x| &**x)), about)
            }
            Err(error) => {
                let words = match error {
                    StoreError::Newer { .. } => "NEWER",
                    StoreError::Empty { .. } => "EMPTY",
                    _ => "DAMAGED",
                };
                console.warn(error);
                (columns(id, &result(Tone::Bad, words), [""; 3]), "unreadable".to_owned())
            }
        };
        if package.store.is_running(id) {
            about += "; still running";
        }
        let names = tags.of(id);
        if !names.is_empty() {
            about += &format!("; tagged {}", names.join(", "));
        }
        write!(console, "{line}\n{}", style.paint(Tone::Faint, &wrap(&about, "  ", "  ")))?;
        console.flush()?;
        if console.is_closed() {
            break;
        }
    }
    if ids.len() > shown {
        let older = plural((ids.len() - shown) as u64, "older run");
        writeln!(console, "... and {older}: evalkit history{} --all", super::package::flag())?;
    }
    Ok(Exit::Success)
}

fn figures(run: &StoredRun, summary: &RunSummary) -> [String; 3] {
    let trials = run.tests().map(|test| run.trial_count(&test.name)).sum();
    let passed = format!("{}/{}", summary.passed(), summary.tests.len());
    [passed, count(trials), commit(run.header()).unwrap_or_default()]
}

fn pad(result: &str) -> String {
    format!("{result:<11}")
}

/// Of fixed widths, so that each run is printed as soon as it has been read.
fn columns(id: &str, result: &str, [passed, trials, commit]: [&str; 3]) -> String {
    let (id, commit) = (fit(id, 26), fit(commit, 8));
    format!("{id:<26}  {result}  {passed:>9}  {trials:>9}  {commit}").trim_end().to_owned()
}
