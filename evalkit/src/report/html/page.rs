//! The page of one run: its verdict, why it failed, its figures and its cases.

use askama::Template;

use super::address::Address;
use super::cases::{Cases, Limits};
use super::changes::Against;
use super::figures::{Figure, Figures, Link};
use super::moves::{Earlier, Moves, Pairing};
use super::section::{Section, outcome};
use super::{Assets, Sentence, Trend, name};
use crate::report::export::printable;
use crate::report::run::{commit, conclusion, origin, settings, standing, tone};
use crate::report::terminal::details::has_details;
use crate::report::terminal::overview::{label, spender};
use crate::report::text::{Tone, count, dollars, plural, sign, tokens};
use crate::report::tree::moment;
use crate::report::{explanation, verdict};
use crate::results::flags::Filters;
use crate::results::record::NO_MODEL;
use crate::results::store::{StoreError, StoredRun};
use crate::results::summary::{Judging, ModelSummary, RunSummary, TestSummary, Unit, spend};
use crate::support::text::excerpt;
use evalkit_providers::Usage;

/// With more tests than this, the sections of those that passed start closed.
const SECTIONS_OPEN: usize = 12;

/// The most tests that have a section.
const MOST_SECTIONS: usize = 200;

/// The most failed gates drawn for one test. Its section has them all.
const GATES_DRAWN: usize = 6;

/// The most lines of broken cases beside the verdict.
const BROKEN_TOLD: usize = 8;

/// How many of a failed test's cases are shown with it: for each column, and in all.
const EXAMPLES: usize = 3;
const MOST_EXAMPLES: usize = 9;

/// The most characters of an example's reason.
const EXAMPLE_REASON: usize = 300;

/// What a run's page is drawn from.
pub(crate) struct Sources<'a> {
    pub(crate) run: &'a StoredRun,
    pub(crate) summary: &'a RunSummary,
    pub(crate) tags: &'a [&'a str],
    /// A process was still writing to the run when it was read.
    pub(crate) is_running: bool,
    pub(crate) trend: &'a Trend,
    pub(crate) against: Option<&'a StoredRun>,
}

/// Its `Display` is the HTML.
#[derive(Template)]
#[template(path = "run.html", whitespace = "minimize")]
pub(crate) struct RunPage {
    assets: Assets,
    id: String,
    /// The verdict, and the rest of its sentence.
    verdict: String,
    conclusion: String,
    tone: Tone,
    broken: Moves,
    /// What the verdict does not vouch for.
    caveats: Vec<Sentence>,
    facts: Vec<(&'static str, String)>,
    /// One for each test.
    ticks: Vec<(Link, Tone)>,
    failures: Vec<Failure>,
    against: Option<Against>,
    groups: Vec<Group>,
    cases: Cases,
    footnotes: Vec<String>,
}

struct Failure {
    name: String,
    is_production: bool,
    /// A test can fail though all its cases pass, as when a fault survives its audit.
    has_failed_cases: bool,
    link: Link,
    cases: Link,
    reasons: Vec<Sentence>,
    gates: Figures,
    /// Against the baseline.
    moves: Moves,
    examples: Vec<Example>,
    rerun: String,
}

/// A case behind a failure.
struct Example {
    link: Link,
    /// Its model and variant.
    whose: String,
    prompt: String,
    reason: String,
}

/// The release's tests, or those of production traces.
struct Group {
    is_production: bool,
    overview: Figures,
    /// Who, tokens in, tokens out and cost.
    spent: Vec<[String; 4]>,
    sections: Vec<Section>,
}

impl RunPage {
    pub(crate) fn new(sources: &Sources) -> Result<Self, StoreError> {
        Self::within(sources, Limits::default())
    }

    pub(super) fn within(sources: &Sources, limits: Limits) -> Result<Self, StoreError> {
        let Sources { run, summary, trend, .. } = *sources;
        let mut pairings = Pairing::within(run, &summary.tests)?;
        let against = sources.against.map(|other| Against::new(other, run, summary, &mut pairings));
        let against = against.transpose()?;
        let is_broken =
            |pairing: &&Pairing| pairing.is_over_time() && pairing.found.broke.count > 0;
        let broken: Vec<_> = pairings.iter().filter(is_broken).collect();
        let mut caveats = caveats(sources, against.as_ref());
        if let untold @ 1.. = broken.len().saturating_sub(BROKEN_TOLD) as u64 {
            let untold = plural(untold, "more comparison");
            caveats.insert(0, format!("Cases broke in {untold}. The list of cases has them all."));
        }
        let tone = match tone(summary) {
            Tone::Good if !caveats.is_empty() || !broken.is_empty() => Tone::Warning,
            tone => tone,
        };
        let (verdict, conclusion) = (summary.verdict.to_string(), conclusion(summary));
        let (tests, left_out) = Placed::all(&summary.tests);
        let failed = tests.iter().filter(|placed| !placed.test.passed());
        let groups = tests.chunk_by(|a, b| a.test.production == b.test.production);
        let settings = settings(run.header()).join(", ");
        let settings = (!settings.is_empty()).then(|| format!("Settings: {settings}"));
        Ok(Self {
            assets: Assets::new(),
            id: name(&run.header().id),
            conclusion: conclusion.strip_prefix(&verdict).unwrap_or(&conclusion).to_owned(),
            verdict,
            tone,
            broken: Moves::broken(broken.into_iter().take(BROKEN_TOLD)),
            caveats: Sentence::all(&caveats, Tone::Warning),
            facts: facts(sources),
            ticks: tests.iter().map(|placed| (placed.link(), outcome(placed.test).1)).collect(),
            failures: failed.map(|placed| Failure::new(placed, &pairings)).collect(),
            against,
            groups: groups.map(|tests| Group::new(tests, &pairings, trend)).collect(),
            cases: Cases::read(sources, &pairings, limits)?,
            footnotes: [left_out, trend.left_out(), explanation::left(&summary.tests), settings]
                .into_iter()
                .flatten()
                .collect(),
        })
    }
}

fn caveats(sources: &Sources, against: Option<&Against>) -> Vec<String> {
    let mut caveats = sources.run.warnings();
    if sources.is_running {
        caveats.push("The run was still going when this page was written.".to_owned());
    }
    let Filters { include, skip, ignored, .. } = &sources.run.header().flags.filters;
    let skipped = skip.iter().map(|filter| format!("--skip {filter}"));
    let ignored = ignored.then(|| "--ignored".to_owned());
    let filters: Vec<_> = include.iter().cloned().chain(skipped).chain(ignored).collect();
    if !filters.is_empty() {
        let filters = name(&filters.join(" "));
        caveats.push(format!("A filter chose what ran, so other tests may fail: {filters}"));
    }
    let is_hit =
        |test: &&TestSummary| test.passed() && test.models.iter().any(|model| model.is_cut_short());
    let hit = sources.summary.tests.iter().filter(is_hit).count() as u64;
    caveats.extend((hit > 0).then(|| {
        format!("{} passed although a provider or a judge failed some trials.", plural(hit, "test"))
    }));
    caveats.extend(against.into_iter().flat_map(Against::caveats));
    caveats
}

fn facts(Sources { run, summary, tags, .. }: &Sources) -> Vec<(&'static str, String)> {
    let header = run.header();
    let trials = |production: bool| {
        let tests = summary.tests.iter().filter(|test| test.production == production);
        let trials: u64 = tests.map(|test| run.trial_count(&test.name)).sum();
        if trials == 0 { String::new() } else { count(trials) }
    };
    let facts = [
        ("Suite", origin(run)),
        ("Started", moment(header.started_at_ms)),
        ("Commit", commit(header).unwrap_or_default()),
        ("Tags", tags.join(", ")),
        ("Trials", trials(false)),
        ("Production trials", trials(true)),
    ];
    let known = facts.into_iter().filter(|(_, fact)| !fact.is_empty());
    known.map(|(what, fact)| (what, name(&fact))).collect()
}

/// A test, and where it is on the page.
struct Placed<'a> {
    /// Its place in the summary.
    index: usize,
    test: &'a TestSummary,
    has_section: bool,
}

impl<'a> Placed<'a> {
    /// Orders the tests for the page: release tests before production ones, and failures first
    /// within each. Also returns a note if some tests lost their section to the limit.
    fn all(tests: &'a [TestSummary]) -> (Vec<Self>, Option<String>) {
        let place = |(index, test): (usize, &'a TestSummary)| {
            let is_a_rate = test.models.iter().any(|model| model.answered > 1);
            let is_probed =
                !test.stress.is_empty() || !test.explained.is_empty() || !test.audits.is_empty();
            let has_more = is_probed || test.baseline.is_some() || has_details(test, true);
            Self { index, test, has_section: is_a_rate || has_more }
        };
        let mut tests: Vec<_> = tests.iter().enumerate().map(place).collect();
        tests.sort_by_key(|placed| placed.test.passed());
        let mut past = 0;
        for placed in tests.iter_mut().filter(|placed| placed.has_section).skip(MOST_SECTIONS) {
            (placed.has_section, past) = (false, past + 1);
        }
        tests.sort_by_key(|placed| placed.test.production);
        let left_out = (past > 0).then(|| {
            format!(
                "A page details at most {MOST_SECTIONS} tests, failures first. This one left \
                 out the details of {}; `evalkit show` has them.",
                plural(past, "test")
            )
        });
        (tests, left_out)
    }

    fn link(&self) -> Link {
        let Self { index, test, has_section } = *self;
        let cases =
            Address::of_test(test).link(&format!("{}: {}", name(&test.name), outcome(test).0));
        if has_section { Link { href: format!("#test-{index}"), ..cases } } else { cases }
    }
}

impl Failure {
    fn new(placed: &Placed, pairings: &[Pairing]) -> Self {
        let Placed { index, test, .. } = *placed;
        let asked = test.models.iter().filter(|model| model.answered > 0 && model.trials > 1);
        let gates = asked.flat_map(|model| {
            model.gates.iter().filter(|result| !result.passed).map(move |result| {
                let whose = (test.models.len() > 1).then(|| model.model.clone());
                let slice =
                    result.slice.as_ref().map(|(field, value)| format!("{field} = {value}"));
                let limit = verdict::threshold(result.gate.threshold, result.unit);
                Figure::new(&result.gate.metric, result.estimate.as_ref(), result.unit)
                    .note(&Vec::from_iter(whose.into_iter().chain(slice)).join(", "))
                    .thresholds([result.gate.threshold])
                    .outcome(&format!("needs {} {limit}", sign(result.gate.bound)), Tone::Bad)
            })
        });
        let of_baseline = |pairing: &&Pairing| {
            pairing.index == index && matches!(pairing.earlier, Earlier::Baseline(_))
        };
        Self {
            moves: Moves::both_ways(pairings.iter().filter(of_baseline)),
            examples: Example::all(test),
            name: name(&test.name),
            is_production: test.production,
            has_failed_cases: test.columns().any(|model| model.failed_cases > 0),
            link: placed.link(),
            cases: Address::of_test(test).with("show", "failed").link("Failed cases"),
            reasons: Sentence::all(&reasons(test), Tone::Bad),
            gates: Figures::new("", ["Metric", "Gate"], gates.take(GATES_DRAWN)),
            rerun: verdict::command(&test.reruns().0),
        }
    }
}

/// Why the test failed, without the first few cases that moved: its links lead to them all.
fn reasons(test: &TestSummary) -> Vec<String> {
    let mut test = test.clone();
    for found in test.baseline.iter_mut().flat_map(|baseline| &mut baseline.comparisons) {
        (found.broke, found.fixed) = Default::default();
    }
    verdict::reasons(&test)
}

impl Example {
    fn all(test: &TestSummary) -> Vec<Self> {
        // A shard does not fail for its cases, so they would only hide why it did.
        let is_shard = matches!(test.judging, Judging::Shard(_));
        let blamed: Vec<_> =
            test.models.iter().filter(|model| !model.passed && !is_shard).collect();
        let each = (MOST_EXAMPLES / blamed.len().max(1)).clamp(1, EXAMPLES);
        let of_column = |column: &ModelSummary| {
            let failed = Address::of_column(test, column).with("show", "failed");
            let examples = column.failures.iter().take(each).map(|case| {
                let row = case.row.as_deref().unwrap_or_default();
                let reason = excerpt(case.reason.as_deref().unwrap_or_default(), EXAMPLE_REASON);
                Self {
                    link: failed.open(test, row, &column.model, Some(case.repeat)),
                    whose: if column.model == NO_MODEL {
                        String::new()
                    } else {
                        name(&column.model)
                    },
                    prompt: name(case.prompt.as_deref().unwrap_or_default()),
                    reason: printable(&reason),
                }
            });
            Vec::from_iter(examples)
        };
        blamed.into_iter().flat_map(of_column).take(MOST_EXAMPLES).collect()
    }
}

impl Group {
    fn new(tests: &[Placed], pairings: &[Pairing], trend: &Trend) -> Self {
        let mut rows = Vec::new();
        for placed @ Placed { test, .. } in tests {
            for model in &test.models {
                let (words, tone) = standing(test, model);
                let spark = trend.spark(test, &model.model);
                let row = Figure::new(&test.name, model.score.as_ref(), Unit::Rate)
                    .note(&if test.models.len() > 1 { label(model) } else { String::new() })
                    .link(placed.link())
                    .spark(spark.filter(|_| model.stands_in_for.is_none()));
                rows.push(row.outcome(words, tone));
            }
        }
        let spent = spend(tests.iter().map(|placed| placed.test));
        let spent = spent.iter().filter(|spend| spend.usage != Usage::zero()).map(|spend| {
            let [input, output, _] = tokens(spend.usage);
            [name(spender(spend)), input, output, dollars(spend.usage.cost)]
        });
        let detailed: Vec<_> = tests.iter().filter(|placed| placed.has_section).collect();
        let sections = detailed.iter().enumerate().map(|(place, Placed { index, test, .. })| {
            let is_open =
                detailed.len() <= SECTIONS_OPEN || !test.passed() && place < SECTIONS_OPEN;
            Section::new(*index, test, pairings, trend, is_open)
        });
        Self {
            is_production: tests.iter().any(|placed| placed.test.production),
            overview: Figures::new("", ["Test and its mean score", "Result"], rows),
            spent: spent.collect(),
            sections: sections.collect(),
        }
    }
}
