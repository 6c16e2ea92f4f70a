//! `evalkit review`: writes a sample for a person to label, and reports on the labels.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::{Console, Exit, Outcome, logs};
use crate::production::import::{self, Entry, Pick, Sample};
use crate::production::review::{self, Tally};
use crate::report::text::{self, Tone, count, plural, shell_quote};
use crate::support::Problem;
use crate::support::files::write_atomically;
use crate::support::secrets::redact;
use crate::support::stable_hash;
use crate::trace::Trace;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Log files, or folders of them
    #[arg(required_unless_present = "labels", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The sheet to write, which must not exist
    #[arg(long, short, default_value = "review.csv", value_name = "FILE")]
    output: PathBuf,
    /// How many conversations to draw at random
    #[arg(long, default_value_t = 50, value_name = "N")]
    sample: usize,
    /// Another seed draws another sample
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Also take each conversation where this attribute is true, or has this value; may be repeated
    #[arg(long, value_name = "ATTRIBUTE[=VALUE]")]
    high_risk: Vec<String>,
    /// Also take each conversation that calls this tool; may be repeated
    #[arg(long, value_name = "TOOL", value_delimiter = ',')]
    high_risk_tool: Vec<String>,
    /// Report on the labels in this sheet, and write nothing
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["paths", "output", "sample", "seed", "high_risk", "high_risk_tool"])]
    labels: Option<PathBuf>,
}

enum Risk<'a> {
    Flag(&'a str),
    Value(&'a str, &'a str),
    Tool(&'a str),
}

impl Risk<'_> {
    fn applies_to(&self, trace: &Trace) -> bool {
        match *self {
            Self::Flag(key) => import::is_set(trace, key),
            Self::Value(key, wanted) => {
                import::attribute(trace, key).is_some_and(|value| value == wanted)
            }
            Self::Tool(name) => trace.all_tool_uses().any(|tool| tool.call.name() == name),
        }
    }
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    match &args.labels {
        Some(sheet) => report(sheet, console),
        None => draw(&args, console),
    }
}

fn draw(args: &Args, console: &mut Console) -> Outcome {
    if let Some(sheet) =
        args.paths.iter().find(|path| path.extension().is_some_and(|extension| extension == "csv"))
    {
        let hint = format!("to read its labels, run `evalkit review --labels {}`", quoted(sheet));
        return Err(Problem::new(format!("{} is a sheet, not a log", sheet.display())).hint(hint));
    }
    refuse_existing(&args.output)?;
    let by_attribute = args.high_risk.iter().map(|rule| match rule.split_once('=') {
        Some((key, value)) => Risk::Value(key, value),
        None => Risk::Flag(rule),
    });
    let by_tool = args.high_risk_tool.iter().map(|name| Risk::Tool(name));
    let risks: Vec<_> = by_attribute.chain(by_tool).collect();

    let (mut sample, mut total) = (Sample::of_all_days(args.sample, args.seed), 0);
    logs::each(&args.paths, console, |trace, _| {
        total += 1;
        sample.offer(&trace);
        Ok(ControlFlow::Continue(()))
    })?;
    let (mut rows, mut random, mut matched) = (Vec::new(), 0, vec![false; risks.len()]);
    for entry in logs::read(&args.paths)? {
        let Entry::Trace(trace) = entry? else { continue };
        let applies: Vec<_> = risks.iter().map(|risk| risk.applies_to(&trace)).collect();
        matched.iter_mut().zip(&applies).for_each(|(matched, applies)| *matched |= applies);
        if let Some(pick) = sample.pick(&trace, applies.contains(&true)) {
            random += u64::from(pick == Pick::Random);
            rows.push(review::cells(&trace, pick));
        }
    }
    let rules = args.high_risk.iter().chain(&args.high_risk_tool);
    for (rule, _) in rules.zip(matched).filter(|(_, matched)| !matched) {
        console.warn(format!("the high-risk rule `{rule}` matches no conversation"));
    }
    if rows.is_empty() {
        return Err(Problem::new("no conversation was chosen").hint("pass a --sample above 0"));
    }
    // Shuffled, so that the top of a half-labelled sheet is still a random sample.
    rows.sort_by_cached_key(|row| stable_hash(&["order", &row[0]]));
    write_sheet(&args.output, &rows)?;
    let (written, out) = (rows.len() as u64, args.output.display());
    let drawn = format!("{} drawn at random from {}", count(random), count(total));
    let more = match written - random {
        0 => String::new(),
        more => format!(", and {} more for being high-risk", count(more)),
    };
    console.say(
        Tone::Plain,
        format!("wrote {} to {out}: {drawn}{more}", plural(written, "conversation")),
    )?;
    writeln!(console, "write pass or fail in the column `label`, then run:")?;
    writeln!(console, "  evalkit review --labels {}", quoted(&args.output))?;
    Ok(Exit::Success)
}

fn quoted(path: &Path) -> String {
    shell_quote(&path.to_string_lossy()).into_owned()
}

fn refuse_existing(sheet: &Path) -> Result<(), Problem> {
    if sheet.symlink_metadata().is_err() {
        return Ok(());
    }
    let what = format!("{} exists, and may hold labels", sheet.display());
    Err(Problem::new(what)
        .hint(format!("choose another --output, or read it with --labels {}", quoted(sheet))))
}

fn write_sheet(path: &Path, rows: &[[String; 8]]) -> Result<(), Problem> {
    refuse_existing(path)?;
    let written = write_atomically(path, |file| {
        // Without the mark, Excel reads the file in a legacy encoding.
        file.write_all("\u{feff}".as_bytes())?;
        let mut sheet = csv::Writer::from_writer(file);
        sheet.write_record(review::COLUMNS)?;
        // Where the separator is `;`, a spreadsheet would split a bare cell and compute the rest.
        let mut sheet = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::Always)
            .from_writer(sheet.into_inner().map_err(csv::IntoInnerError::into_error)?);
        for row in rows {
            sheet.write_record(row.iter().map(|cell| redact(cell).into_owned()))?;
        }
        sheet.flush()
    });
    let hint = "choose another --output";
    written.map_err(|error| {
        Problem::new(format!("{}: cannot be written: {error}", path.display())).hint(hint)
    })
}

fn report(sheet: &Path, console: &mut Console) -> Outcome {
    let (random, chosen) = Tally::of(&review::load(sheet)?);
    if random.pass_rate().is_none() && chosen.pass_rate().is_none() {
        let what = format!("{}: no row has a label", sheet.display());
        return Err(Problem::new(what).hint("write pass or fail in the column `label`"));
    }
    let rate = match random.pass_rate() {
        Some(rate) => format!("pass rate {} in the random sample", text::rate(&rate)),
        None => "no pass rate: no labelled row has `random` in the column `picked`".to_owned(),
    };
    console.say(Tone::Strong, rate)?;
    for (name, tally) in [("random sample", random), ("high-risk picks, not in the rate", chosen)] {
        if tally != Tally::default() {
            let [passed, failed, open] = [tally.passed, tally.failed, tally.unlabelled].map(count);
            writeln!(console, "  {name}: {passed} passed, {failed} failed, {open} not labelled")?;
        }
    }
    if random.failed + chosen.failed > 0 {
        writeln!(console, "to make cases of the failures, run:")?;
        writeln!(console, "  evalkit promote LOGS --labels {} --to DATASET", quoted(sheet))?;
    }
    Ok(Exit::Success)
}
