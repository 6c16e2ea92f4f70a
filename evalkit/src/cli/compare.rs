//! `evalkit compare`: what changed between two runs, and whether it is more than chance.

use std::io::Write;

use super::package::Package;
use super::{Console, Exit, Outcome};
use crate::report::run::{UnmovedSingles, commit, gaps, only_in, origin};
use crate::report::text::{self, Cell, Style, Table, Tone, wrap};
use crate::report::{self, verdict};
use crate::results::record::{Comparison, Finding, Shift};
use crate::results::store::{LATEST, StoredRun};
use crate::results::summary::{self, InputChanges, ModelSummary, Policy, RunSummary, TestSummary};
use crate::stats::Estimate;
use crate::support::Problem;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The earlier run: an id, the start of one or a tag. Alone, it is compared with the latest
    /// run, and the latest run with the one before it
    #[arg(default_value = LATEST)]
    a: String,
    /// The later run
    b: Option<String>,
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let package = Package::holding(&args.a)?;
    let b = package.open(args.b.as_deref().unwrap_or(LATEST), console)?;
    let a = match args.b {
        Some(_) => package.open(&args.a, console)?,
        None => earlier(&package, &args.a, &b, console)?,
    };
    require_shared_test(&a, &b)?;
    let before = RunSummary::of(&a, &Policy::default())?;
    let after = RunSummary::of(&b, &Policy::default())?;
    for (label, run, summary) in [("A", &a, &before), ("B", &b, &after)] {
        let commit = commit(run.header()).map(|id| format!(", commit {id}")).unwrap_or_default();
        let (id, verdict) = (&run.header().id, summary.verdict);
        console
            .say(Tone::Plain, format!("{label}: {id}{commit}, {verdict}\n   {}", origin(run)))?;
    }
    let mut unmoved = UnmovedSingles::default();
    for new in &after.tests {
        let Some(old) = before.tests.iter().find(|old| old.name == new.name) else { continue };
        let comparisons = summary::compare(&a, &b, &new.name)?;
        let inputs =
            comparisons.iter().map(|found| summary::input_changes(&a, &b, &new.name, found));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        if unmoved.take([old, new], &comparisons, &inputs) {
            continue;
        }
        let outcome = |test: &TestSummary| if test.passed() { "ok" } else { "FAILED" };
        let kind = if new.production { "production traces; " } else { "" };
        let title = format!("\n{} ({kind}{} in A, {} in B)", new.name, outcome(old), outcome(new));
        console.say(Tone::Strong, title)?;
        for edit in report::run::edits(&summary::edits(&a, &b, &new.name)?) {
            let line = console.style.paint(Tone::Warning, &wrap(&edit, "  ", "    "));
            write!(console, "{line}")?;
        }
        let text = compared(old, new, &comparisons, &inputs, console.style);
        write!(console, "{text}")?;
    }
    if let Some(sentence) = unmoved.sentence() {
        console.say(Tone::Plain, format!("\n{sentence}"))?;
    }
    for (label, run, other) in [("A", &a, &b), ("B", &b, &a)] {
        let alone = only_in(run, other);
        if !alone.is_empty() {
            console.say(Tone::Warning, format!("\nonly in {label}: {}", alone.join(", ")))?;
        }
    }
    Ok(Exit::Success)
}

/// The run that `name` means; or, if that is `later` itself, the last before it with a test in common.
pub(super) fn earlier(
    package: &Package,
    name: &str,
    later: &StoredRun,
    console: &mut Console,
) -> Result<StoredRun, Problem> {
    let id = &later.header().id;
    if package.store.resolve(name)? != *id {
        return package.open(name, console);
    }
    let ids = package.store.ids()?;
    let shares_a_test = |other: &&String| {
        package.store.open(other).is_ok_and(|run| require_shared_test(&run, later).is_ok())
    };
    match ids.iter().rev().skip_while(|other| *other != id).skip(1).find(shares_a_test) {
        Some(before) => package.open(before, console),
        None => Err(Problem::new(format!("no run before `{id}` has a test in common with it"))
            .hint("run the tests again after a change, and then compare")),
    }
}

pub(super) fn require_shared_test(a: &StoredRun, b: &StoredRun) -> Result<(), Problem> {
    if a.tests().any(|test| b.test(&test.name).is_some()) {
        return Ok(());
    }
    let what = format!("`{}` and `{}` have no test in common", a.header().id, b.header().id);
    Err(Problem::new(what).hint("`evalkit history` shows each run's target"))
}

fn compared(
    old: &TestSummary,
    new: &TestSummary,
    found: &[Comparison],
    inputs: &[InputChanges],
    style: Style,
) -> String {
    let paragraph = |tone, words: &str| style.paint(tone, &wrap(words, "  ", "  "));
    let mut text = String::new();
    // A failure of the provider is not the model getting worse, so it is said first.
    for (label, test) in [("A", old), ("B", new)] {
        for line in gaps(test) {
            text += &paragraph(Tone::Warning, &format!("in {label}, {line}"));
        }
    }
    for model in new.models.iter().filter(|model| model.stands_in_for.is_none()) {
        let Some((comparison, changes)) =
            found.iter().zip(inputs).find(|pair| pair.0.model == model.model)
        else {
            text += &paragraph(Tone::Warning, &format!("{}: nothing to compare", model.model));
            continue;
        };
        let tone = match comparison.finding {
            _ if comparison.regressed() => Tone::Bad,
            Finding::NotCompared => Tone::Warning,
            Finding::Better => Tone::Good,
            _ => Tone::Plain,
        };
        // The table gives every metric, so the sentence need not repeat the significant ones.
        let cases = Comparison { changes: Vec::new(), ..comparison.clone() };
        text += &paragraph(tone, &verdict::comparison(&cases, "A"));
        text += &paragraph(Tone::Plain, &report::run::inputs(changes));
        // The tokens and the time that an outage saved are no change in the model.
        if comparison.paired == 0 {
            continue;
        }
        let earlier = old.models.iter().find(|earlier| earlier.model == comparison.against);
        text += &table(comparison, earlier.into_iter().chain([model]).collect()).render(style);
    }
    text
}

fn table(comparison: &Comparison, sides: Vec<&ModelSummary>) -> Table {
    let mut table =
        Table::new(["metric", ">A (95% interval)", ">B (95% interval)", ">n", "change", ">p"])
            .indented(2);
    let rate =
        |found: &Estimate| format!("{} ({})", text::percent(found.value), text::interval(found));
    for change in &comparison.changes {
        let shift = match change.shift {
            Some(Shift::Worse) => Cell::toned("worse", Tone::Bad),
            Some(Shift::Better) => Cell::toned("better", Tone::Good),
            None => Cell::default(),
        };
        let p_value = match change.p_value {
            _ if change.worse + change.better == 0 => String::new(),
            ..0.001 => "<0.001".to_owned(),
            p_value => format!("{p_value:.3}"),
        };
        let (Some(before), Some(after)) = (&change.before, &change.after) else { continue };
        let figures = [rate(before), rate(after), after.n.to_string()];
        let cells = [change.metric.clone()].into_iter().chain(figures).map(Cell::from);
        table.row(cells.chain([shift, p_value.into()]));
    }
    let mut amounts = |name: &str, of: fn(&ModelSummary) -> Option<String>| {
        if let Some(amounts) = sides.iter().map(|side| of(side)).collect::<Option<Vec<_>>>() {
            table.row([name.to_owned()].into_iter().chain(amounts));
        }
    };
    amounts("tokens", |model| model.own_usage().map(text::total_tokens));
    amounts("cost", |model| Some(text::dollars(model.own_usage()?.cost)));
    amounts("latency p50", |model| Some(text::duration(model.latency?.median)));
    amounts("latency p95", |model| Some(text::duration(model.latency?.p95)));
    table
}
