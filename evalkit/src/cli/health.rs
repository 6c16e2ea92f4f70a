//! `evalkit health`: signals of production by period, and which of them moved.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;

use serde::Serialize;

use super::package::Package;
use super::report::{STDOUT, is_page, write_page};
use super::{Console, Exit, Outcome, logs};
use crate::context::Tool;
use crate::production::health::{Collector, Options, Panel};
use crate::report::export::json_line;
use crate::report::health::health;
use crate::report::html::HealthPage;
use crate::report::text::plural;
use crate::support::Problem;

const DEFAULT_PAGE: &str = "evalkit-health.html";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Log files, or folders of them
    #[arg(required_unless_present_any = ["run", "html"], value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The columns: `day`, `hour` or the name of an attribute
    #[arg(long, default_value = "day", value_name = "PERIOD")]
    by: String,
    /// Count the calls that break the schemas in this JSON list of tools
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Show how often runs call this tool, and no other; may be repeated
    #[arg(long, value_name = "TOOL", value_delimiter = ',')]
    watch: Vec<String>,
    /// Show this attribute as an outcome, and not the usual ones; may be repeated
    #[arg(long, value_name = "ATTRIBUTE", value_delimiter = ',')]
    outcome: Vec<String>,
    /// Add the metrics of a stored run of trace evaluations; may be repeated
    #[arg(long)]
    run: Vec<String>,
    /// Exit with status 101 if any signal shifted, and with 2 if a line or its time is unreadable
    #[arg(long)]
    fail_on_shift: bool,
    /// How to print the panel
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Also draw the panel as an HTML page, in a file whose name ends in `.html`
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = DEFAULT_PAGE)]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    panel: &'a Panel,
    skipped_lines: u64,
}

pub(super) fn run(mut args: Args, console: &mut Console) -> Outcome {
    // In `--html a.jsonl b.jsonl` both are logs, and the first must not be written over.
    if let Some(page) = args.html.as_mut().filter(|page| !is_page(page)) {
        args.paths.push(std::mem::replace(page, DEFAULT_PAGE.into()));
    }
    if args.paths.is_empty() && args.run.is_empty() {
        return Err(Problem::new("no logs were named").hint("evalkit health PATH --html"));
    }
    let tools = args.tools.map(Tool::load).transpose()?;
    let mut collector = Collector::new(Options {
        by: args.by.as_str().into(),
        tools: tools.map(|tools| tools.into_iter().map(|tool| tool.spec).collect()),
        watched: args.watch,
        outcomes: args.outcome,
    });
    let mut has_damaged_run = false;
    for name in &args.run {
        let run = Package::holding(name)?.open(name, console)?;
        has_damaged_run |= run.is_damaged();
        collector.add_run(&run)?;
    }
    let mut unread = logs::Unread::default();
    if !args.paths.is_empty() {
        unread = logs::each(&args.paths, console, |trace, _| {
            Ok(ControlFlow::Continue(collector.add(&trace)?))
        })?;
    }
    let (panel, skipped_lines) = (collector.finish()?, unread.skipped_lines);
    if let Some(path) = &args.html {
        write_page(&HealthPage::new(&panel, skipped_lines), path, console)?;
    }
    match args.format {
        _ if args.html.as_ref().is_some_and(|path| path.as_os_str() == STDOUT) => {}
        Format::Text => {
            console.write_all(health(&panel, skipped_lines, console.style).as_bytes())?
        }
        Format::Json => json_line(
            &serde_json::to_string(&Json { panel: &panel, skipped_lines }).map_err(Problem::new)?,
            console,
        )?,
    }
    panel.warnings.iter().for_each(|warning| console.warn(warning));
    if !args.fail_on_shift {
        return Ok(Exit::Success);
    }
    if !panel.shifts.is_empty() {
        return Ok(Exit::Failed);
    }
    // A job that watches logs in which a shift could not show must not stay green.
    if let Some(period) = panel.undated() {
        unread.undated.iter().for_each(|line| console.warn(format!("{line}: no readable time")));
        let lacking = match period.runs {
            0 => "the stored run's trials".to_owned(),
            runs => plural(runs, "conversation"),
        };
        let what =
            format!("--fail-on-shift cannot pass, since a shift may be in {lacking} with no time");
        let hint = "give each a `timestamp` in ISO 8601, such as 2026-12-01T09:00:00Z, or group `--by` an attribute";
        return Err(Problem::new(what).hint(hint));
    }
    if panel.comparisons == 0 {
        let what = format!("--fail-on-shift has nothing to compare by {}", args.by);
        return Err(Problem::new(what).hint("name logs that cover at least two periods"));
    }
    if skipped_lines > 0 || has_damaged_run {
        let what = "--fail-on-shift cannot pass, since a shift may be in the unreadable lines";
        return Err(Problem::new(what).hint("mend or remove the lines that are named above"));
    }
    Ok(Exit::Success)
}
