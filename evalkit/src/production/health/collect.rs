//! Adds conversations up into a panel.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use evalkit_providers::ToolSpec;
use indexmap::IndexMap;
use serde_json::Value;

use super::measure::{Amounts, Durations, Measure, Rate};
use super::observe::{DENIED, NO_ENDING, NO_RESULT, Observed};
use super::shift::{self, Columns, Marked, Measured, Row, Series};
use super::{By, Kind, MAX_PERIODS, Panel, Period, VERSION};
use crate::production::import::{self, TEST_ATTRIBUTE, UNDATED};
use crate::support::Problem;
use crate::support::text::excerpt;
use crate::trace::Trace;

/// The column of the runs that lack the attribute.
pub(super) const UNSET: &str = "(none)";

/// Where names past a limit are counted. A model can invent tools without end.
const OTHER: &str = "(other)";

/// The most rows of each sort: rates, latencies, costs and tools.
const MAX_NAMES: usize = 500;

/// The most outcome attributes, and the most values of each.
const MAX_OUTCOMES: usize = 20;

/// Beside booleans, the attributes that are outcomes without being named, by their last word.
const USUAL_OUTCOMES: [&str; 7] =
    ["outcome", "resolution", "resolved", "result", "status", "endedReason", "successEvaluation"];

/// What a panel shows.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) by: By,
    /// Calls are checked against these tools' schemas.
    pub(crate) tools: Option<Vec<ToolSpec>>,
    /// The tools whose rate of use is shown; all, when empty.
    pub(crate) watched: Vec<String>,
    /// The attributes that are outcomes; the usual ones, when empty.
    pub(crate) outcomes: Vec<String>,
}

#[derive(Default)]
struct Seen {
    runs: u64,
    first_day: Option<String>,
}

/// Takes conversations and stored runs one at a time.
pub(crate) struct Collector {
    pub(super) options: Options,
    periods: IndexMap<String, Seen>,
    pub(super) rates: BTreeMap<(Kind, String), Series<Rate>>,
    latency: BTreeMap<String, Series<Durations>>,
    cost: BTreeMap<String, Series<Amounts>>,
    /// The runs that called each tool.
    uses: BTreeMap<String, Series<u64>>,
    /// The runs with each value of each attribute.
    outcomes: BTreeMap<String, BTreeMap<String, Series<u64>>>,
    /// Some of the attributes that exist, to suggest for a misspelt one.
    attributes: BTreeSet<String>,
    pub(super) warnings: Vec<String>,
}

const UNKNOWN_CALLS: &str = "some conversations' calls are unknown, and the figures on tools count only those that were seen";

/// The row of `key`, or that of `other` once `rows` is full.
fn row<K: Ord, V: Default>(rows: &mut BTreeMap<K, V>, limit: usize, key: K, other: K) -> &mut V {
    let key = if rows.len() < limit || rows.contains_key(&key) { key } else { other };
    rows.entry(key).or_default()
}

fn cell<V: Default>(
    rows: &mut BTreeMap<String, Series<V>>,
    limit: usize,
    name: String,
    period: usize,
) -> &mut V {
    row(rows, limit, short(name), OTHER.to_owned()).entry(period).or_default()
}

fn short(name: String) -> String {
    if name.len() > 200 { excerpt(&name, 200) } else { name }
}

impl Collector {
    pub(crate) fn new(options: Options) -> Self {
        Self {
            uses: options.watched.iter().map(|tool| (tool.clone(), Series::new())).collect(),
            options,
            periods: IndexMap::new(),
            rates: BTreeMap::new(),
            latency: BTreeMap::new(),
            cost: BTreeMap::new(),
            outcomes: BTreeMap::new(),
            attributes: BTreeSet::new(),
            warnings: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, trace: &Trace) -> Result<(), Problem> {
        if let Some(test) = import::attribute(trace, TEST_ATTRIBUTE) {
            let what = format!(
                "the logs hold trials of the evaluation `{test}`, which are not live traffic"
            );
            return Err(
                Problem::new(what).hint("with --run, add a stored run that scored these logs")
            );
        }
        if trace.unknown_calls().is_some()
            && !self.warnings.iter().any(|warning| warning == UNKNOWN_CALLS)
        {
            self.warnings.push(UNKNOWN_CALLS.to_owned());
        }
        let day = import::day(trace);
        let name = match &self.options.by {
            By::Day => day.clone(),
            By::Hour => import::hour(trace),
            By::Attribute(key) => {
                import::attribute(trace, key).unwrap_or(UNSET.into()).into_owned()
            }
        };
        let period = self.period(name, day)?;
        self.periods[period].runs += 1;
        let seen = Observed::of(trace, self.options.tools.as_deref())?;
        for ((kind, name), (hits, tries)) in seen.rates {
            // Only rows that are named after a tool or a dependency can grow without bound. The
            // limit does not apply to the few fixed signals, so that they always have a row.
            let is_open = matches!(kind, Kind::ToolErrors | Kind::DependencyErrors);
            let limit = if is_open { MAX_NAMES } else { usize::MAX };
            let series = row(&mut self.rates, limit, (kind, short(name)), (kind, OTHER.to_owned()));
            series.entry(period).or_default().add(hits.into(), tries.into());
        }
        for (layer, took) in seen.latency {
            cell(&mut self.latency, MAX_NAMES, layer, period).add(took);
        }
        for (layer, cost) in
            seen.cost.into_iter().filter_map(|(spender, cost)| Some((spender, cost?)))
        {
            cell(&mut self.cost, MAX_NAMES, layer, period).add(cost);
        }
        for tool in seen.tools {
            let has_room = self.options.watched.is_empty() && self.uses.len() < MAX_NAMES;
            if has_room || self.uses.contains_key(&tool) {
                *cell(&mut self.uses, usize::MAX, tool, period) += 1;
            }
        }
        self.add_outcomes(trace, period);
        Ok(())
    }

    /// The number of the period `name`, which has a run on `day`.
    pub(super) fn period(&mut self, name: String, day: String) -> Result<usize, Problem> {
        let entry = self.periods.entry(short(name));
        let number = entry.index();
        if number == MAX_PERIODS {
            let by = self.options.by.name();
            return Err(Problem::new(format!(
                "`{by}` has more values than the limit of {MAX_PERIODS}"
            ))
            .hint("name fewer logs, or group by something coarser"));
        }
        let first_day = &mut entry.or_default().first_day;
        if first_day.as_ref().is_none_or(|first| day < *first) {
            *first_day = Some(day);
        }
        Ok(number)
    }

    fn add_outcomes(&mut self, trace: &Trace, period: usize) {
        for (key, value) in &trace.attributes {
            let Some(text) = import::scalar_text(value) else { continue };
            if self.attributes.len() < MAX_NAMES && !self.attributes.contains(key) {
                self.attributes.insert(short(key.clone()));
            }
            let has_room = self.outcomes.len() < MAX_OUTCOMES || self.outcomes.contains_key(key);
            let is_outcome = match self.options.outcomes.as_slice() {
                [] => has_room && is_usual_outcome(key, value),
                named => named.contains(key),
            };
            if is_outcome && key != self.options.by.name() {
                let values = self.outcomes.entry(key.clone()).or_default();
                *cell(values, MAX_OUTCOMES, text.into_owned(), period) += 1;
            }
        }
    }

    pub(crate) fn finish(mut self) -> Result<Panel, Problem> {
        self.check_names()?;
        let columns = self.columns();
        let runs: Series<u64> = self.periods.values().map(|seen| seen.runs).enumerate().collect();
        let mut rates: Vec<_> = self.rates.into_iter().collect();
        rates.retain(|((kind, name), series)| {
            let happened =
                |rate: &Rate| rate.estimate(*kind).is_some_and(|estimate| estimate.value > 0.0);
            let is_rare =
                [(Kind::BadCalls, DENIED), (Kind::BadCalls, NO_RESULT), (Kind::Outcome, NO_ENDING)]
                    .contains(&(*kind, name.as_str()));
            !is_rare || series.values().any(happened)
        });
        rates.extend(
            self.uses.into_iter().map(|(name, hits)| ((Kind::ToolUse, name), share(&hits, &runs))),
        );
        for (key, values) in self.outcomes {
            let rows = outcome_rates(&key, values, &runs).into_iter();
            rates.extend(rows.map(|(name, series)| ((Kind::Outcome, name), series)));
        }
        let mut rows: Vec<Box<dyn Row>> = Vec::new();
        for ((kind, name), series) in rates {
            rows.push(Box::new(Measured { kind, name, series }));
        }
        for (name, series) in self.latency {
            let (kind, copy) = (Kind::LatencyP50, series.clone());
            rows.push(Box::new(Measured { kind, name: name.clone(), series: copy }));
            rows.push(Box::new(Measured { kind: Kind::LatencyP95, name, series }));
        }
        for (name, series) in self.cost {
            rows.push(Box::new(Measured { kind: Kind::Cost, name, series }));
        }
        let Marked { signals, shifts, too_few_to_tell, comparisons } =
            shift::mark(&rows, &columns, &self.options.by);
        let (by, periods, warnings) = (self.options.by, columns.periods, self.warnings);
        Ok(Panel {
            version: VERSION,
            by,
            shifts,
            too_few_to_tell,
            comparisons,
            periods,
            signals,
            warnings,
        })
    }

    /// Refuses an attribute that no conversation has, and warns of a watched tool that none calls.
    /// A misspelt name would otherwise look like a signal that never moves.
    fn check_names(&mut self) -> Result<(), Problem> {
        let by = self.options.by.name();
        let ungrouped = self.periods.keys().all(|name| name == UNSET).then_some(by);
        let named = self.options.outcomes.iter().map(String::as_str);
        let mut absent = named.filter(|key| !self.outcomes.contains_key(*key) && *key != by);
        if let Some(name) = ungrouped.or(absent.next()) {
            let known = || self.attributes.iter().map(String::as_str);
            let hint = match self.attributes.is_empty() {
                true => "these logs have no attributes".to_owned(),
                false => format!("there are {}", excerpt(&Vec::from_iter(known()).join(", "), 300)),
            };
            let problem = Problem::new(format!("no conversation has the attribute `{name}`"));
            return Err(problem.hint(hint).suggest(name, known().chain(["day", "hour"])));
        }
        let unused = self.uses.iter().filter(|(_, runs)| runs.is_empty());
        self.warnings.extend(unused.map(|(tool, _)| format!("no conversation calls `{tool}`")));
        if !matches!(self.options.by, By::Attribute(_)) && self.periods.contains_key(UNDATED) {
            self.warnings.push("conversations without a time are compared with nothing".to_owned());
        }
        Ok(())
    }

    /// Orders the columns. Days and hours are in order of time. An attribute's values are ordered
    /// by the day on which they first appeared, so that a new release is compared with the old one,
    /// and then by their number of runs.
    fn columns(&self) -> Columns {
        let is_time = !matches!(self.options.by, By::Attribute(_));
        let mut order: Vec<_> = self.periods.iter().enumerate().collect();
        order.sort_by_key(|(_, (name, seen))| {
            ((!is_time).then_some((*name == UNSET, &seen.first_day, Reverse(seen.runs))), *name)
        });
        let period = |name: &String, seen: &Seen| Period { name: name.clone(), runs: seen.runs };
        Columns {
            compared: order.len() - usize::from(is_time && self.periods.contains_key(UNDATED)),
            numbers: order.iter().map(|(number, _)| *number).collect(),
            periods: order.iter().map(|(_, (name, seen))| period(name, seen)).collect(),
        }
    }
}

fn is_usual_outcome(key: &str, value: &Value) -> bool {
    value.is_boolean()
        || key.rsplit(['.', '_']).next().is_some_and(|word| USUAL_OUTCOMES.contains(&word))
}

fn share(hits: &Series<u64>, runs: &Series<u64>) -> Series<Rate> {
    let rate = |at, runs| Rate::of_runs(hits.get(at).copied().unwrap_or(0), runs);
    runs.iter().map(|(at, runs)| (*at, rate(at, *runs))).collect()
}

/// Each value's share of the runs that have the attribute. One that only ever has one value is a
/// flag, and is a share of all runs.
fn outcome_rates(
    key: &str,
    mut values: BTreeMap<String, Series<u64>>,
    runs: &Series<u64>,
) -> Vec<(String, Series<Rate>)> {
    let mut having = Series::new();
    values.values().flatten().for_each(|(at, count)| *having.entry(*at).or_default() += count);
    let among = if values.len() == 1 { runs } else { &having };
    if values.keys().all(|value| value == "true" || value == "false") {
        return vec![(key.to_owned(), share(&values.remove("true").unwrap_or_default(), among))];
    }
    values.iter().map(|(value, hits)| (format!("{key} = {value}"), share(hits, among))).collect()
}
