//! `evalkit clean`: removes stored runs.

use std::io::{self, Write};

use super::package::Package;
use super::{Console, Exit, Outcome};
use crate::report::text::{Tone, plural};
use crate::support::Problem;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Keep the newest N runs too
    #[arg(long, value_name = "N", default_value_t = 0)]
    keep: usize,
    /// Remove only runs that began more than DAYS days ago
    #[arg(long, value_name = "DAYS", value_parser = days)]
    older_than: Option<u32>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// List the runs that would be removed, and remove nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
}

fn days(text: &str) -> Result<u32, &'static str> {
    text.strip_suffix('d').unwrap_or(text).parse().map_err(|_| "expected whole days, such as 30")
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let store = Package::find()?.store;
    let ids = store.ids()?.into_iter();
    let runs: Vec<_> = ids.filter_map(|id| Some((store.started_at_ms(&id)?, id))).collect();
    let now = crate::support::time::now_ms();
    let cutoff = args.older_than.map_or(i64::MAX, |days| now - i64::from(days) * 86_400_000);
    let old = runs[..runs.len().saturating_sub(args.keep)].iter().filter(|run| run.0 < cutoff);
    let mut doomed: Vec<_> = old.map(|(_, id)| id.clone()).collect();
    let spare = |doomed: &mut Vec<String>| {
        let tags = store.tags()?;
        doomed.retain(|id| !tags.values().any(|tagged| tagged == id) && !store.is_running(id));
        Ok::<_, Problem>(())
    };
    spare(&mut doomed)?;
    let count = plural(doomed.len() as u64, "run");
    if doomed.is_empty() {
        writeln!(console, "nothing to remove")?;
        return Ok(Exit::Success);
    }
    if args.dry_run {
        doomed.iter().try_for_each(|id| console.say(Tone::Plain, id))?;
        writeln!(console, "would remove {count}")?;
        return Ok(Exit::Success);
    }
    if !args.yes {
        console.say(Tone::Plain, format!("in {}:", store.root().display()))?;
        write!(console, "remove {count}, and keep {}? [y/N] ", runs.len() - doomed.len())?;
        if !agrees(console)? {
            writeln!(console, "nothing was removed")?;
            return Ok(Exit::Success);
        }
        // A run may have been tagged or resumed while the question stood.
        spare(&mut doomed)?;
    }
    store.remove(&doomed)?;
    let removed = plural(doomed.len() as u64, "run");
    writeln!(console, "removed {removed}, kept {}", runs.len() - doomed.len())?;
    Ok(Exit::Success)
}

fn agrees(console: &mut Console) -> Result<bool, Problem> {
    console.flush()?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        writeln!(console)?;
        return Err(Problem::new("there was no answer, so nothing was removed").hint("pass --yes"));
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
