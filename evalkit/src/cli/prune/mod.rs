//! `evalkit prune`: removes the recordings and baseline entries of tests that are gone.
//!
//! It builds the package's evaluations with every feature, and has them list their tests. If one
//! gives no list, nothing is removed. A test that exists keeps all its rows, models and variants,
//! and one of `evalkit run` exists while `evalkit.toml` has its suite, or else while its dataset does.
//!
//! No build lists the tests of another platform. So a test whose function is still named in a file
//! of evaluations is kept until you name it: `evalkit prune TEST`.

mod programs;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use self::programs::Listing;
use super::package::{self, Package};
use super::{Console, Exit, Outcome, unknown};
use crate::model::config::Config;
use crate::model::recording::{self, RecordingFile};
use crate::report::text::{escape, plural};
use crate::results::summary::Baseline;
use crate::support::own_files;
use crate::support::owner::{self, Owner};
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
    let all = read_all(console).map_err(|why| why.place("nothing was removed"))?;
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

fn read_all(console: &mut Console) -> Result<Vec<Kept>, Problem> {
    Package::all()?.into_iter().map(|package| Kept::read(package, console)).collect()
}

impl Kept {
    fn read(package: Package, console: &mut Console) -> Result<Self, Problem> {
        let root = &package.root;
        let (recordings, baselines) =
            (recording::recordings(&recording::folder(root)), Baseline::all(root)?);
        let mut tests = BTreeMap::<_, Vec<_>>::new();
        tests.extend(baselines.iter().flat_map(Baseline::tests).map(|test| (test, Vec::new())));
        recordings.iter().for_each(|file| tests.entry(&*file.test).or_default().push(file));

        let mut fates = BTreeMap::new();
        if !tests.is_empty() {
            let evidence = Evidence::gather(root, console)?;
            for (test, files) in &tests {
                fates.insert(test.to_string(), evidence.fate(test, files));
            }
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
        let recordings = self.recordings.iter().filter(|file| gone.contains(&*file.test));
        // `evalkit run` keeps an MCP server's tools under the name of the test.
        let of_the_command =
            recordings.clone().filter(|file| file.owner.iter().any(|it| it.dataset().is_some()));
        let folder = recording::folder(&self.package.root);
        let lists = of_the_command.map(|file| recording::tool_list_file(&folder, &file.test));
        let lists = crate::support::distinct(lists.filter(|path| path.exists()));
        for path in recordings.map(|file| &file.path).chain(&lists) {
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

/// All that tells whether a test of one package still exists.
struct Evidence<'a> {
    root: &'a Path,
    /// `None` outside a Cargo package.
    listing: Option<Listing>,
    /// The names of the suites in `evalkit.toml`.
    suites: Vec<String>,
    /// The workspace's files that could be datasets.
    datasets: Vec<PathBuf>,
    /// The workspace's Rust files that could hold an evaluation, with their text.
    sources: Vec<(PathBuf, String)>,
}

impl<'a> Evidence<'a> {
    fn gather(root: &'a Path, console: &mut Console) -> Result<Self, Problem> {
        let is_package = root.join(workspace::MANIFEST).exists()
            && package::manifest(root).is_none_or(|manifest| manifest.contains_key("package"));
        let listing = is_package.then(|| Listing::of_package(root, console)).transpose()?;
        let (mut datasets, mut sources) = (Vec::new(), Vec::new());
        for path in files_under(&workspace::above(root).unwrap_or(root.to_owned())) {
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            if DATASETS.iter().any(|known| extension == *known) {
                datasets.push(path);
            } else if is_package && extension == "rs" && path.is_file() {
                let bytes = fs::read(&path).map_err(cannot("read", &path))?;
                let text = String::from_utf8_lossy(&bytes);
                if text.contains("evaluation") {
                    sources.push((path, text.into_owned()));
                }
            }
        }
        let suites = Config::load(root)?.suites.into_keys().collect();
        Ok(Self { root, listing, suites, datasets, sources })
    }

    /// `files` are the test's recordings.
    fn fate(&self, test: &str, files: &[&RecordingFile]) -> Fate {
        let owners = Vec::from_iter(files.iter().filter_map(|file| file.owner.as_ref()));
        let given = Vec::from_iter(owners.iter().filter_map(|owner| owner.dataset()));
        let is_outside = |dataset: &&str| dataset.starts_with("../");
        let is_here = |dataset: &&str| !is_outside(dataset) && self.root.join(dataset).exists();
        let is_listed = self.listing.as_ref().is_some_and(|listing| listing.has(test));
        // Once a suite is gone, its dataset is run under the name of the file.
        let gives_the_name = |dataset: &&str| Path::new(dataset).file_stem() == Some(test.as_ref());
        let is_of_a_suite = |owner: &&Owner| matches!(owner, Owner::Suite { .. });
        let was_a_suite = !owners.is_empty() && owners.iter().all(is_of_a_suite);
        let is_run_alone =
            |dataset: &&str| is_here(dataset) && (!was_a_suite || gives_the_name(dataset));
        if is_listed
            || self.suites.iter().any(|suite| suite == test)
            || given.iter().any(is_run_alone)
        {
            return Fate::Exists;
        }
        if was_a_suite {
            return Fate::Gone;
        }

        // `evalkit run` names a test after its dataset, which may have been moved.
        // In the name of a recording, a dot stands for `::` too.
        let stem = test.replace("::", ".");
        let mut namesakes =
            self.datasets.iter().filter(|path| path.file_stem() == Some(stem.as_ref()));
        let may_be_from_rust = given.is_empty() && !files.is_empty();
        if let Some(path) = namesakes.find(|path| !(may_be_from_rust && self.is_read_by_rust(path)))
        {
            return Fate::Unknown(format!("`evalkit run` gives that name to {}", shown(path)));
        }
        if given.iter().any(is_outside) {
            return Fate::Unknown("`evalkit run` read its dataset from outside this folder".into());
        }
        if !given.is_empty() && given.len() == files.len() {
            return Fate::Gone;
        }
        self.doubt(test, &owners).map_or(Fate::Gone, Fate::Unknown)
    }

    fn is_read_by_rust(&self, dataset: &Path) -> bool {
        let name = dataset.file_name().unwrap_or_default().to_string_lossy();
        self.sources.iter().any(|(_, text)| text.contains(&*name))
    }

    /// Why an evaluation may exist though no program listed it.
    fn doubt(&self, test: &str, owners: &[&Owner]) -> Option<String> {
        let Some(listing) = &self.listing else {
            return Some("there is no Cargo package here to look for it in".into());
        };
        let still_named = |file: &Path| {
            format!("{} still has that name, which another build may define", shown(file))
        };
        for owner in owners {
            if let Owner::Evaluation { program, .. } = owner
                && listing.leaves_out(program)
            {
                return Some(format!("{program} was not run, as no line starts `evalkit::main!`"));
            }
            let source = owner.source_file(self.root);
            if let Some(file) = source.filter(|file| owner::may_define(file, test)) {
                return Some(still_named(&file));
            }
        }
        let naming = self.sources.iter().find(|(_, text)| owner::names_function_of(text, test));
        naming.map(|(file, _)| still_named(file))
    }
}

/// The user's own files under `folder`.
fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = |entry: fs::DirEntry| match entry.path() {
        path if path.ends_with("tests/recordings") || path.ends_with("tests/baselines") => vec![],
        path if own_files::is_searched(&entry) => files_under(&path),
        path => vec![path],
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
