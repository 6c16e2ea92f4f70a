//! `evalkit promote`: turns logged conversations into draft rows of a dataset.
//!
//! An id that the dataset has is not added again. JSON Lines, JSON, YAML, CSV and TSV keep their
//! form; a table gains the columns that it lacks, and a file in another encoding becomes UTF-8. The
//! result is read back before it replaces the file.
//!
//! The system prompt is left out of a row.

mod append;
mod draft;
mod table;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::PathBuf;

use super::{Console, Exit, Outcome, logs};
use crate::production::review::{self, Label};
use crate::report::text::{Tone, plural};
use append::Dataset;
use draft::Draft;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("chosen").required(true).multiple(true))]
pub(super) struct Args {
    /// Log files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The dataset to append to; it is created if need be
    #[arg(long, value_name = "DATASET")]
    to: PathBuf,
    /// Promote this conversation; may be repeated
    #[arg(long, group = "chosen")]
    id: Vec<String>,
    /// Promote the conversations that this review sheet labels `fail`
    #[arg(long, group = "chosen", value_name = "FILE")]
    labels: Option<PathBuf>,
    /// End each case at the user's Nth message, and not at the last
    #[arg(long, value_name = "N")]
    turn: Option<NonZeroUsize>,
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let mut wanted = BTreeSet::from_iter(args.id);
    if let Some(sheet) = &args.labels {
        let failed = review::load(sheet)?.into_iter().filter(|row| row.label == Some(Label::Fail));
        wanted.extend(failed.map(|row| row.id));
    }
    if wanted.is_empty() {
        console.say(Tone::Plain, "nothing to promote: no row is labelled `fail`")?;
        return Ok(Exit::Success);
    }
    let dataset = Dataset::open(&args.to)?;
    let (mut drafts, mut present) = (Vec::new(), 0);
    logs::each(&args.paths, console, |trace, _| {
        if wanted.remove(trace.id().unwrap_or_default()) {
            let draft = Draft::of(&trace, args.turn)?;
            if dataset.has(&draft.id) { present += 1 } else { drafts.push(draft) }
        }
        Ok(if wanted.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    if let Some(id) = wanted.first() {
        return Err(logs::no_such_id(id));
    }
    let to = args.to.display();
    if present > 0 {
        console.say(
            Tone::Plain,
            format!("{to} already holds {}", plural(present, "chosen conversation")),
        )?;
    }
    if !drafts.is_empty() {
        if dataset.append(&drafts)? {
            console.warn(format!("{to} was not UTF-8, and now is"));
        }
        let added = plural(drafts.len() as u64, "draft row");
        console.say(Tone::Plain, format!("appended {added} to {to}"))?;
        console.say(
            Tone::Plain,
            "fill in the calls that each should make; until then the dataset is refused",
        )?;
    }
    Ok(Exit::Success)
}
