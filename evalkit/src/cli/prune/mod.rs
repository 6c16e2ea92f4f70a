//! `evalkit prune`: removes the recordings and baseline entries of tests that are gone.
//!
//! It reads the source of every target and builds nothing, so a test behind a feature is safe. A
//! test that exists keeps all its rows, models and variants, and one of `evalkit run` exists while
//! its dataset does. A test that a macro or another crate may define is kept until you name it:
//! `evalkit prune TEST`.

mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use self::sources::Sources;
use super::package::{self, Package};
use super::{Console, Exit, Outcome, unknown};
use crate::model::recording::{self, RecordingFile};
use crate::report::text::{escape, plural};
use crate::results::summary::Baseline;
use crate::support::{Problem, workspace};

const DATASETS: [&str; 9] = ["jsonl", "ndjson", "json", "yaml", "yml", "csv", "tsv", "tab", "txt"];

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only these tests, and even if evalkit cannot tell that they are gone
    #[arg(value_name = "TEST")]
    tests: Vec<String>,
    /// List what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

/// What became of a test.
enum Fate {
    Exists,
    /// It may exist, for this reason.
    Unknown(String),
    Gone,
}

/// What a package keeps for its tests.
struct Kept {
    package: Package,
    recordings: Vec<RecordingFile>,
    baselines: Vec<Baseline>,
    fates: BTreeMap<String, Fate>,
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    // All is read before anything is removed.
    let all: Result<Vec<_>, _> = Package::all()?.into_iter().map(Kept::read).collect();
    let all = all.map_err(|why| why.place("nothing was removed"))?;
    for name in &args.tests {
        let fates = Vec::from_iter(all.iter().filter_map(|kept| kept.fates.get(name)));
        if fates.is_empty() {
            let known = all.iter().flat_map(|kept| kept.fates.keys().cloned()).collect();
            return Err(unknown("recorded test", name, &known, "give the test's whole name"));
        } else if fates.iter().all(|fate| matches!(fate, Fate::Exists)) {
            let problem = Problem::new(format!("`{name}` still exists, so nothing was removed"));
            return Err(problem.hint("`--rerecord` replaces a test's answers"));
        }
    }
    let mut removed = 0;
    for kept in &all {
        removed += kept.prune(&args, console)?;
    }
    match (removed, args.dry_run) {
        (0, _) => writeln!(console, "nothing to remove")?,
        (_, true) => writeln!(console, "would prune {}", plural(removed, "test"))?,
        (_, false) => writeln!(console, "pruned {}", plural(removed, "test"))?,
    }
    Ok(Exit::Success)
}

impl Kept {
    fn read(package: Package) -> Result<Self, Problem> {
        let root = &package.root;
        let (recordings, baselines) =
            (recording::recordings(&recording::folder(root)), Baseline::all(root)?);
        let mut tests = BTreeMap::<_, Vec<_>>::new();
        tests.extend(baselines.iter().flat_map(Baseline::tests).map(|test| (test, Vec::new())));
        recordings.iter().for_each(|file| tests.entry(&*file.test).or_default().push(file));

        let mut fates = BTreeMap::new();
        if !tests.is_empty() {
            let is_package = root.join(workspace::MANIFEST).exists()
                && package::manifest(root).is_none_or(|it| it.contains_key("package"));
            let sources = is_package.then(|| Sources::read(root)).transpose()?;
            let datasets = datasets(&workspace::above(root).unwrap_or(root.clone()));
            let fate = |test, files: &[_]| fate(test, files, root, sources.as_ref(), &datasets);
            fates.extend(tests.iter().map(|(test, files)| (test.to_string(), fate(test, files))));
        }
        Ok(Self { package, recordings, baselines, fates })
    }

    /// Says how many tests it removed.
    fn prune(&self, args: &Args, console: &mut Console) -> Result<u64, Problem> {
        let mut gone = BTreeSet::new();
        for (test, fate) in &self.fates {
            match (fate, args.tests.contains(test)) {
                (Fate::Exists, _) => {}
                (_, false) if !args.tests.is_empty() => {}
                (Fate::Gone, _) | (_, true) => drop(gone.insert(&**test)),
                (Fate::Unknown(why), false) => {
                    writeln!(console, "kept `{}`: {}", escape(test), escape(why))?;
                    writeln!(console, "  if it is gone: {}", self.package.command("prune", test))?;
                }
            }
        }
        let copies = self.package.store.root().join("pruned");
        let copies = copies.join(self.package.store.new_run_id());
        let done = if args.dry_run { "would remove" } else { "removed" };
        for RecordingFile { path, .. } in
            self.recordings.iter().filter(|it| gone.contains(&*it.test))
        {
            if !args.dry_run {
                self.copy(path, &copies)?;
                fs::remove_file(path).map_err(cannot("remove", path))?;
                // It succeeds only if the model has no recording left.
                let _ = path.parent().map(fs::remove_dir);
            }
            writeln!(console, "{done} {}", shown(path))?;
        }
        for baseline in &self.baselines {
            let tests = Vec::from_iter(baseline.tests().filter(|test| gone.contains(test)));
            if !tests.is_empty() && !args.dry_run {
                self.copy(baseline.path(), &copies)?;
                baseline.remove(&tests)?;
            }
            for test in tests {
                writeln!(console, "{done} `{}` from {}", escape(test), shown(baseline.path()))?;
            }
        }
        if !gone.is_empty() && !args.dry_run {
            writeln!(console, "copies are in {}", shown(&copies))?;
        }
        Ok(gone.len() as u64)
    }

    /// Answers were paid for, and may never have been committed.
    fn copy(&self, file: &Path, copies: &Path) -> Result<(), Problem> {
        self.package.store.create_root()?;
        let copy = copies.join(file.strip_prefix(&self.package.root).map_err(Problem::new)?);
        let folder = copy.parent().map_or(Ok(()), fs::create_dir_all);
        folder.and_then(|()| fs::copy(file, &copy)).map(drop).map_err(cannot("write", &copy))
    }
}

/// `files` are the test's recordings, and `sources` is `None` outside a Cargo package.
fn fate(
    test: &str,
    files: &[&RecordingFile],
    root: &Path,
    sources: Option<&Sources>,
    datasets: &[PathBuf],
) -> Fate {
    // `evalkit run` names a test after its dataset, which may have been moved.
    // In the name of a recording, a dot stands for `::` too.
    let stem = test.replace("::", ".");
    let namesakes = || datasets.iter().filter(|path| path.file_stem() == Some(stem.as_ref()));
    let given = Vec::from_iter(files.iter().filter_map(|file| file.owner.as_ref()?.dataset()));
    let is_here = |dataset: &&str| !dataset.starts_with("../") && root.join(dataset).exists();
    let is_there = given.iter().any(is_here);
    if is_there || sources.is_some_and(|sources| sources.defines(test)) {
        return Fate::Exists;
    }
    let is_only_cargo_s = |path: &&PathBuf| {
        given.is_empty() && !files.is_empty() && sources.is_some_and(|it| it.mentions(path))
    };
    if let Some(path) = namesakes().find(|path| !is_only_cargo_s(path)) {
        return Fate::Unknown(format!("`evalkit run` gives that name to {}", shown(path)));
    }
    if given.iter().any(|dataset| dataset.starts_with("../")) {
        return Fate::Unknown("`evalkit run` read its dataset from outside this folder".into());
    }
    match sources {
        _ if !given.is_empty() && given.len() == files.len() => Fate::Gone,
        Some(sources) => sources.doubt(test).map_or(Fate::Gone, |why| Fate::Unknown(why.into())),
        None => Fate::Unknown("there is no Cargo package here to look for it in".into()),
    }
}

/// The files under `folder` that could be datasets.
fn datasets(folder: &Path) -> Vec<PathBuf> {
    let paths = |entry: fs::DirEntry| match entry.path() {
        path if path.ends_with("tests/recordings") || path.ends_with("tests/baselines") => vec![],
        path if package::is_searched(&entry) => datasets(&path),
        path => {
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            Vec::from_iter(DATASETS.iter().any(|it| extension == *it).then_some(path))
        }
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(paths).collect()
}

/// From the current folder, where it is beneath it.
fn shown(path: &Path) -> String {
    let here = env::current_dir().unwrap_or_default();
    escape(&path.strip_prefix(here).unwrap_or(path).to_string_lossy()).into_owned()
}

fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Problem {
    move |error| Problem::new(format!("cannot {verb}: {error}")).in_file(path)
}
