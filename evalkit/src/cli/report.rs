//! `evalkit report`: a run as one HTML file.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use super::compare::{earlier, require_shared_test};
use super::package::Package;
use super::{Console, Exit, Outcome};
use crate::report::html::{RunPage, Sources, Trend};
use crate::results::store::LATEST;
use crate::results::summary::{Policy, RunSummary};
use crate::support::Problem;

/// Beside the runs, since a page holds their conversations and must stay out of git as they do.
const DEFAULT_FILE: &str = "report.html";

/// The name of standard output.
pub(super) const STDOUT: &str = "-";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The run: an id, the start of one, a tag or `latest`
    #[arg(default_value = LATEST)]
    run: String,
    /// The file to write, or `-` for standard output [default: .evalkit/report.html]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also show what changed since this run; the run itself means the one before it
    #[arg(long, value_name = "RUN")]
    compare: Option<String>,
    /// Open the page in a browser: the one that BROWSER names, or the system's
    #[arg(long)]
    open: bool,
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let package = Package::holding(&args.run)?;
    let path = args.output.unwrap_or_else(|| package.store.root().join(DEFAULT_FILE));
    if args.open && path == Path::new(STDOUT) {
        return Err(Problem::new("--open has no file to open").hint("name one with --output"));
    }
    // Asked first, or a run that ended meanwhile would be read in part and pass for whole.
    let id = package.store.resolve(&args.run)?;
    let is_running = package.store.is_running(&id);
    let run = package.open(&id, console)?;
    let against = args.compare.map(|name| earlier(&package, &name, &run, console)).transpose()?;
    against.iter().try_for_each(|earlier| require_shared_test(earlier, &run))?;
    let summary = RunSummary::of(&run, &Policy::default())?;
    let page = RunPage::new(&Sources {
        run: &run,
        summary: &summary,
        tags: &package.tags(console).of(&id),
        is_running,
        trend: &Trend::up_to(&package.store, &run, &summary),
        against: against.as_ref(),
    })?;
    write_page(&page, &path, console)?;
    if args.open
        && let Err(error) = open(&path)
    {
        let hint = "open the file yourself, or name a browser in BROWSER";
        console.warn(Problem::new(format!("cannot open {}: {error}", path.display())).hint(hint));
    }
    Ok(Exit::Success)
}

pub(super) fn write_page(
    page: &impl Display,
    path: &Path,
    console: &mut Console,
) -> Result<(), Problem> {
    if path == Path::new(STDOUT) {
        return Ok(writeln!(console, "{page}")?);
    }
    console.save(path, |file| writeln!(file, "{page}"))
}

/// Whether `path` can only be meant as a page to write, and never as a log to read.
pub(super) fn is_page(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    path == Path::new(STDOUT) || ending == "html" || ending == "htm"
}

fn open(path: &Path) -> io::Result<()> {
    let (system, flags): (_, &[_]) = match env::consts::OS {
        "macos" => ("open", &[]),
        "windows" => ("rundll32", &["url.dll,FileProtocolHandler"]),
        _ => ("xdg-open", &[]),
    };
    let named = env::var_os("BROWSER").filter(|browser| !browser.is_empty());
    let mut command = Command::new(named.clone().unwrap_or(system.into()));
    command.args(flags.iter().filter(|_| named.is_none())).arg(std::path::absolute(path)?);
    let program = command.get_program().display().to_string();
    let failed = |why: &dyn Display| io::Error::other(format!("{program}: {why}"));
    let quiet = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = quiet.spawn().map_err(|error| failed(&error))?;
    // An opener ends at once, and may say that it failed. A browser stays.
    for _ in 0..40 {
        match child.try_wait()? {
            Some(status) if status.success() => break,
            Some(status) => return Err(failed(&status)),
            None => thread::sleep(Duration::from_millis(50)),
        }
    }
    Ok(())
}
