//! The page of one run: its verdict, why it failed, its figures and its cases.

use askama::Template;

use super::cases::{Cases, Limits};
use super::changes::Against;
use super::figures::{Figure, Figures, Link};
use super::filter::Scope;
use super::section::{Section, outcome};
use super::{Assets, Sentence, Trend, name};
use crate::report::export::printable;
use crate::report::run::{commit, conclusion, origin, settings, standing, tone};
use crate::report::terminal::details::has_details;
use crate::report::terminal::overview::{label, spender};
use crate::report::text::{Tone, count, dollars, plural, tokens};
use crate::report::tree::moment;
use crate::report::verdict;
use crate::results::record::Filters;
use crate::results::store::{StoreError, StoredRun};
use crate::results::summary::{Judging, RunSummary, TestSummary, Unit, spend};
use crate::support::text::excerpt;
use evalkit_providers::Usage;

/// With more tests than this, the sections of those that passed start closed.
const SECTIONS_OPEN: usize = 12;

/// The most tests that have a section.
const MOST_SECTIONS: usize = 200;

/// The most failed gates drawn for one test. Its section has them all.
const GATES_DRAWN: usize = 6;

/// How many of a failed test's cases are shown with it, and the most characters of their reasons.
const EXAMPLES: usize = 3;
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
    link: Link,
    cases: Link,
    reasons: Vec<Sentence>,
    gates: Figures,
    /// The row, the prompt and the reason of a few cases behind the failure.
    examples: Vec<[String; 3]>,
    rerun: String,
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
        let against = sources.against.map(|other| Against::new(other, run, summary)).transpose()?;
        let caveats = caveats(sources, against.as_ref());
        let tone = match tone(summary) {
            Tone::Good if !caveats.is_empty() => Tone::Warning,
            tone => tone,
        };
        let (verdict, conclusion) = (summary.verdict.to_string(), conclusion(summary));
        let (tests, left_out) = Placed::all(&summary.tests);
        let failed = tests.iter().filter(|it| !it.test.passed());
        let groups = tests.chunk_by(|a, b| a.test.production == b.test.production);
        let settings = settings(run.header()).join(", ");
        let settings = (!settings.is_empty()).then(|| format!("Settings: {settings}"));
        Ok(Self {
            assets: Assets::new(),
            id: name(&run.header().id),
            conclusion: conclusion.strip_prefix(&verdict).unwrap_or(&conclusion).to_owned(),
            verdict,
            tone,
            caveats: Sentence::all(&caveats, Tone::Warning),
            facts: facts(sources),
            ticks: tests.iter().map(|it| (it.link(), outcome(it.test).1)).collect(),
            failures: failed.map(Failure::new).collect(),
            against,
            groups: groups.map(|tests| Group::new(tests, trend)).collect(),
            cases: Cases::read(run, summary, limits)?,
            footnotes: [left_out, trend.left_out(), settings].into_iter().flatten().collect(),
        })
    }
}

fn caveats(sources: &Sources, against: Option<&Against>) -> Vec<String> {
    let mut caveats = sources.run.warnings();
    if sources.is_running {
        caveats.push("The run was still going when this page was written.".to_owned());
    }
    let Filters { include, skip, ignored, .. } = &sources.run.header().filters;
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
    if let Some(Against { id, tests, .. }) = against {
        let worse = tests.iter().filter(|test| test.is_worse).count() as u64;
        caveats.extend((worse > 0).then(|| {
            let tests = plural(worse, "test");
            format!(
                "Against run {id}, {tests} got worse or lost cases. That is no part of the verdict."
            )
        }));
    }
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
    /// The release's and then production's, each with its failures first, and what was left out.
    fn all(tests: &'a [TestSummary]) -> (Vec<Self>, Option<String>) {
        let place = |(index, test): (usize, &'a TestSummary)| {
            let is_a_rate = test.models.iter().any(|model| model.answered > 1);
            Self { index, test, has_section: is_a_rate || has_details(test, true) }
        };
        let mut tests: Vec<_> = tests.iter().enumerate().map(place).collect();
        tests.sort_by_key(|it| it.test.passed());
        let mut past = 0;
        for placed in tests.iter_mut().filter(|it| it.has_section).skip(MOST_SECTIONS) {
            (placed.has_section, past) = (false, past + 1);
        }
        tests.sort_by_key(|it| it.test.production);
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
        let href = if has_section { format!("#test-{index}") } else { Scope::whole(index).href };
        Link { href, title: format!("{}: {}", name(&test.name), outcome(test).0) }
    }
}

impl Failure {
    fn new(placed: &Placed) -> Self {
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
                    .outcome(
                        &format!("needs {} {limit}", verdict::sign(result.gate.bound)),
                        Tone::Bad,
                    )
            })
        });
        let blamed = test.models.iter().find(|model| !test.passed_for(model));
        // A shard does not fail for its cases, so they would only hide why it did.
        let is_shard = matches!(test.judging, Judging::Shard(_));
        let cases = blamed.filter(|model| !model.passed && !is_shard).map(|model| &model.failures);
        let examples = cases.into_iter().flatten().take(EXAMPLES).map(|case| {
            let reason = excerpt(case.reason.as_deref().unwrap_or_default(), EXAMPLE_REASON);
            let row = case.row.as_deref().unwrap_or("its case");
            [name(row), name(case.prompt.as_deref().unwrap_or_default()), printable(&reason)]
        });
        Self {
            examples: examples.collect(),
            name: name(&test.name),
            is_production: test.production,
            link: placed.link(),
            cases: Scope::failures(index),
            reasons: Sentence::all(&verdict::reasons(test), Tone::Bad),
            gates: Figures::new("", ["Metric", "Gate"], gates.take(GATES_DRAWN)),
            rerun: verdict::command(&test.reruns().0),
        }
    }
}

impl Group {
    fn new(tests: &[Placed], trend: &Trend) -> Self {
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
        let spent = spend(tests.iter().map(|it| it.test));
        let spent = spent.iter().filter(|spend| spend.usage != Usage::zero()).map(|spend| {
            let [input, output, _] = tokens(spend.usage);
            [name(spender(spend)), input, output, dollars(spend.usage.cost)]
        });
        let detailed: Vec<_> = tests.iter().filter(|it| it.has_section).collect();
        let sections = detailed.iter().enumerate().map(|(place, Placed { index, test, .. })| {
            let is_open =
                detailed.len() <= SECTIONS_OPEN || !test.passed() && place < SECTIONS_OPEN;
            Section::new(*index, test, trend, is_open)
        });
        Self {
            is_production: tests.iter().any(|it| it.test.production),
            overview: Figures::new("", ["Test and its mean score", "Result"], rows),
            spent: spent.collect(),
            sections: sections.collect(),
        }
    }
}
