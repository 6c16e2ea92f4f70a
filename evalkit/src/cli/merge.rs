//! `evalkit merge`: joins the shards of a run, and judges it.
//!
//! An argument is a run's name, a run's folder, or a folder that holds runs up to eight levels
//! down, of which the shards are taken. `--target NAME` picks one test binary's shards. The result
//! is stored as a new run, with the figures that one unbroken run has.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::package::Package;
use super::{Console, Exit, Outcome};
use crate::report::run::{result_line, results};
use crate::report::text::{Tone, plural};
use crate::results::record::RunRecord;
use crate::results::store::{Record, Shards, Store, StoreError, StoredRun, holds_run, run_files};
use crate::results::summary::{Baseline, Policy, RunSummary};
use crate::support::Problem;
use crate::support::env;

/// How many folders deep runs are looked for: `artifacts/job/package/.evalkit/runs/ID` and more.
const DEPTH: usize = 8;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The shards: names of runs, folders of runs, or folders that hold those, up to 8 deep
    #[arg(required = true, value_name = "SHARD")]
    shards: Vec<PathBuf>,
    /// Take only the shards of this suite file, dataset or test binary, as `evalkit history` names it
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Demand that each gate's interval clears its threshold
    #[arg(long)]
    strict_gates: bool,
    /// Gate against this baseline [default: the one that the shards named]
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,
    /// Fail if any case that always passed in the baseline fails now
    #[arg(long)]
    no_broken: bool,
    /// Save the merged results as this baseline
    #[arg(long, value_name = "NAME")]
    save_baseline: Option<String>,
    /// Let this text differ between the shards' prompts, beside their own masks; may be repeated
    #[arg(long = "mask", value_name = "REGEX", allow_hyphen_values = true)]
    masks: Vec<regex::Regex>,
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let Package { root, store } = Package::find()?;
    let shards = Shards::check(gather(&args, &store, console)?, &args.masks)?;
    let mut header = RunRecord { id: store.new_run_id(), ..shards.header() };
    header.flags.strict_gates |= args.strict_gates || env::is_on("EVALKIT_STRICT_GATES")?;
    header.flags.no_broken |= args.no_broken || env::is_on("EVALKIT_NO_BROKEN")?;
    let given = |flag: Option<String>, variable| {
        flag.filter(|name| !name.is_empty()).or_else(|| env::get(variable))
    };
    header.flags.baseline = given(args.baseline, "EVALKIT_BASELINE").or(header.flags.baseline);
    let open = |name: &String| Baseline::open(&root, name);
    let baseline = Baseline::named_by(&root, &header)?;
    let to_save =
        given(args.save_baseline, "EVALKIT_SAVE_BASELINE").as_ref().map(open).transpose()?;

    store.merge(&shards, &header)?;
    let mut run = store.open(&header.id)?;
    if let Some(baseline) = baseline {
        let writer = store.create(&header)?;
        for test in run.tests() {
            if let Some(record) = baseline.judge(&run, &test.name)? {
                writer
                    .write(Record::Baseline(&record))
                    .map_err(StoreError::writing(writer.path()))?;
            }
        }
        run.refresh()?;
    }
    let (summary, style) = (RunSummary::of(&run, &Policy::default())?, console.style);
    writeln!(console, "merged {} into run {}\n", plural(shards.len() as u64, "shard"), header.id)?;
    write!(console, "{}\n{}", results(&summary.tests, style), result_line(&summary, style))?;
    if let Some(baseline) = to_save {
        let saved = match baseline.save(&run) {
            // The verdict is the news, and why nothing was saved follows from it.
            Err(problem) if summary.verdict.is_failure() => {
                console.warn(problem);
                return Ok(Exit::Failed);
            }
            saved => saved?,
        };
        let (done, warnings) = saved.sentences();
        console.say(Tone::Plain, done)?;
        warnings.for_each(|warning| console.warn(warning));
    }
    Ok(if summary.verdict.is_failure() { Exit::Failed } else { Exit::Success })
}

/// The runs that the arguments name. A folder of runs gives only those that are shards.
fn gather(args: &Args, store: &Store, console: &mut Console) -> Result<Vec<StoredRun>, Problem> {
    let mut runs = Vec::new();
    for shard in &args.shards {
        if shard.is_file() {
            runs.push(StoredRun::of_file(shard)?);
        } else if !shard.exists() && shard.components().count() == 1 {
            runs.push(store.open(&shard.to_string_lossy())?);
        } else if header_in(shard)?.is_some() {
            runs.push(StoredRun::open(shard)?);
        } else {
            let found = shards_under(shard)?;
            if found.is_empty() {
                let what = format!("{}: holds no readable shard", shard.display());
                return Err(
                    Problem::new(what).hint("name what a job left in its `.evalkit/` folder")
                );
            }
            for folder in found {
                runs.push(StoredRun::open(&folder)?);
            }
        }
    }
    runs.retain(|run| args.target.as_ref().is_none_or(|target| run.header().target == *target));
    runs.iter().flat_map(StoredRun::warnings).for_each(|warning| console.warn(warning));
    let targets = |run: &StoredRun| {
        let targets: BTreeSet<_> = run.headers().map(|header| header.target.as_str()).collect();
        Vec::from_iter(targets).join(" and ")
    };
    let targets: BTreeSet<_> = runs.iter().map(targets).collect();
    if targets.len() > 1 {
        let targets = Vec::from_iter(targets).join("; ");
        let what = format!("the shards are foreign to each other, being of the targets: {targets}");
        return Err(Problem::new(what).hint("merge one target at a time, with `--target NAME`"));
    }
    Ok(runs)
}

/// The header of the run that `folder` is, if it is one.
fn header_in(folder: &Path) -> Result<Option<RunRecord>, StoreError> {
    run_files(folder)?.iter().find_map(|path| holds_run(path).transpose()).transpose()
}

fn shards_under(top: &Path) -> Result<Vec<PathBuf>, StoreError> {
    let is_searched = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        path.is_dir() && !path.is_symlink() && name != ".git" && name != "__MACOSX"
    };
    let (mut shards, mut level) = (Vec::new(), vec![top.to_owned()]);
    for _ in 0..DEPTH {
        let entries = level.iter().flat_map(fs::read_dir).flatten().flatten();
        let folders: Vec<_> = entries.map(|entry| entry.path()).filter(is_searched).collect();
        level.clear();
        for folder in folders {
            match header_in(&folder)? {
                Some(header) => shards.extend(header.flags.shard.map(|_| folder)),
                None => level.push(folder),
            }
        }
    }
    Ok(shards)
}
