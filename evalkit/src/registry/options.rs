//! An evaluation's options, and the setters that generated code calls.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::Case;
use super::each::{self, EachValue};
use crate::context::{Tool, Variant};
use crate::model::recording::Masks;
use crate::results::record::{Bound, Gate};
use crate::support::Problem;
use crate::support::error::{Error, Result};
use crate::support::time::parse_duration;
use crate::trace::{CallSettings, SafeTools, Trace, milliseconds};

/// An evaluation's options. Suites fill them from the outside in, and then the evaluation does.
#[derive(Default)]
pub struct Options {
    pub(crate) cases: Option<Cases>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) system: Option<String>,
    pub(crate) variants: Vec<Variant>,
    pub(crate) repeats: Option<u32>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) slices: Vec<String>,
    pub(crate) masks: Masks,
    pub(crate) calls: CallSettings,
    pub(crate) gates: Vec<Gate>,
    /// The faults that an audit accepts.
    pub(crate) unchecked: Vec<String>,
    /// The text that the error must hold, which is empty if any will do.
    pub(crate) should_error: Option<String>,
    pub(crate) score_each_call: bool,
    /// With `traces`: how many conversations of each day to evaluate.
    pub(crate) sample: Option<usize>,
    /// With `sample`: the conversations that are always evaluated.
    pub(crate) high_risk: Option<fn(&Trace) -> bool>,
    /// No code of the user's could look at what a real tool did, so by default none runs again.
    pub(crate) ignores_effects: bool,
    /// Its trials may reset and read the same state, so by default they run one at a time.
    pub(crate) shares_state: bool,
    /// The programs that a suite of `evalkit run` starts, which a resume or a merge must have too.
    pub(crate) commands: Option<String>,
}

/// Where an evaluation's cases come from.
pub(crate) enum Cases {
    Dataset(PathBuf),
    Traces(PathBuf),
    /// Their ids are distinct.
    Each(Vec<Arc<Case>>),
}

impl Options {
    pub fn set_dataset(&mut self, path: impl AsRef<Path>) {
        self.set_unsampled(Cases::Dataset(path.as_ref().to_owned()));
    }

    pub fn set_each(&mut self, values: impl Iterator<Item = EachValue>) -> Result<()> {
        self.set_unsampled(Cases::Each(each::cases(values)?));
        Ok(())
    }

    /// A suite's `sample` was meant for the traces that these cases replace.
    fn set_unsampled(&mut self, cases: Cases) {
        (self.cases, self.sample, self.high_risk) = (Some(cases), None, None);
    }

    pub fn set_traces(&mut self, path: impl AsRef<Path>) {
        self.cases = Some(Cases::Traces(path.as_ref().to_owned()));
    }

    pub fn set_sample(&mut self, count: usize) -> Result<()> {
        self.sample = Some(above_zero("sample", count)?);
        Ok(())
    }

    pub fn set_high_risk(&mut self, is_high_risk: fn(&Trace) -> bool) {
        self.high_risk = Some(is_high_risk);
    }

    pub fn set_tools<const N: usize>(&mut self, parts: [Vec<Tool>; N]) -> Result<()> {
        self.tools = parts.into_iter().flatten().collect();
        let mut names = HashSet::new();
        match self.tools.iter().map(Tool::name).find(|name| !names.insert(*name)) {
            Some(name) => Err(Error::unlocated(
                Problem::new(format!("two tools are called `{name}`"))
                    .hint("a model tells tools apart by name; rename or remove one"),
            )),
            None => Ok(()),
        }
    }

    pub fn set_system(&mut self, text: impl Into<String>) {
        self.system = Some(text.into());
    }

    pub fn set_variants(&mut self, variants: impl IntoIterator<Item = Variant>) {
        self.variants = variants.into_iter().collect();
    }

    pub fn set_repeats(&mut self, count: u32) -> Result<()> {
        self.repeats = Some(above_zero("repeats", count)?);
        Ok(())
    }

    pub fn set_timeout(&mut self, limit: impl IntoDuration) -> Result<()> {
        self.timeout = Some(above_zero("timeout", limit.into_duration()?)?);
        Ok(())
    }

    pub fn set_slices(&mut self, names: impl IntoIterator<Item: AsRef<str>>) {
        self.slices = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
    }

    /// Adds to the suites' masks: one more can only let more replay.
    pub fn set_mask(&mut self, patterns: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
        patterns
            .into_iter()
            .try_for_each(|pattern| self.masks.add(pattern.as_ref()))
            .map_err(Error::unlocated)
    }

    pub fn set_answer_tools(&mut self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
        self.calls.set_answer_tools(names).map_err(Error::unlocated)
    }

    pub fn set_safe_tools(&mut self, tools: impl serde::Serialize) -> Result<()> {
        let tools = SafeTools::from_json(&serde_json::json!(tools)).map_err(Error::unlocated)?;
        self.calls.safe_tools = Some(tools);
        Ok(())
    }

    pub fn set_allow_unanswered(&mut self, allowed: bool) {
        self.calls.allow_unanswered = Some(allowed);
    }

    /// Adds to the suites' patterns, so that an evaluation never overlooks a failure that they name.
    pub fn set_tool_error(&mut self, patterns: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
        patterns
            .into_iter()
            .try_for_each(|pattern| self.calls.add_tool_error(pattern.as_ref()))
            .map_err(Error::unlocated)
    }

    /// Adds to the suites' names.
    pub fn set_unchecked(&mut self, names: impl IntoIterator<Item: AsRef<str>>) {
        self.unchecked.extend(names.into_iter().map(|name| name.as_ref().to_owned()));
    }

    pub fn set_should_error(&mut self, expected: impl ExpectedError) {
        self.should_error = expected.text();
    }

    pub fn set_score_each_call(&mut self, wanted: bool) {
        self.score_each_call = wanted;
    }

    /// Replaces only the inherited gates on the same metrics, so that adding a gate to an
    /// evaluation never lifts another.
    pub fn add_gates<const N: usize>(&mut self, conditions: [Condition; N]) {
        self.gates.retain(|gate| conditions.iter().all(|new| new.0.metric != gate.metric));
        self.gates.extend(conditions.map(|condition| condition.0));
    }
}

fn above_zero<T: Default + PartialEq>(option: &str, value: T) -> Result<T> {
    if value == T::default() {
        return Err(Error::unlocated(format!("`{option}` must be more than 0")));
    }
    Ok(value)
}

#[diagnostic::on_unimplemented(
    message = "`should_error` cannot be a `{Self}`",
    note = "write it alone, or give the text that the error must hold: `should_error = \"text\"`"
)]
pub trait ExpectedError {
    fn text(self) -> Option<String>;
}

impl ExpectedError for bool {
    fn text(self) -> Option<String> {
        self.then(String::new)
    }
}

impl ExpectedError for &str {
    fn text(self) -> Option<String> {
        Some(self.to_owned())
    }
}

impl ExpectedError for String {
    fn text(self) -> Option<String> {
        Some(self)
    }
}

/// One gate.
pub struct Condition(Gate);

impl Condition {
    pub fn new(metric: &str, at_least: bool, limit: impl Threshold, overall: bool) -> Result<Self> {
        let bound = if at_least { Bound::AtLeast } else { Bound::AtMost };
        let threshold = limit.for_metric(metric)?;
        Ok(Self(Gate { metric: metric.to_owned(), bound, threshold, overall }))
    }

    /// Reads one as `#[gate]` takes it: `selection >= 0.9`, or `overall(latency_p95 <= 2s)`.
    #[cfg(feature = "cli")]
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let whole = text.trim().strip_prefix("overall(").and_then(|rest| rest.strip_suffix(')'));
        let unreadable = || {
            let problem = Problem::new(format!("the gate `{}` cannot be read", text.trim()));
            Error::unlocated(problem.hint(
                "write a metric, `>=` or `<=`, and a number, all in quotes: 'selection >= 0.9'",
            ))
        };
        let split = |sign| Some((whole.unwrap_or(text).split_once(sign)?, sign == ">="));
        let (sides, at_least) = split(">=").or_else(|| split("<=")).ok_or_else(unreadable)?;
        let [metric, limit] = [sides.0, sides.1].map(|side| side.trim().replace('"', ""));
        let (metric, limit) = (metric.as_str(), limit.as_str());
        if let Some(Ok(percent)) =
            limit.strip_suffix('%').map(|number| number.trim().parse::<f64>())
        {
            let problem = Problem::new(format!("the gate `{}` has a percentage", text.trim()));
            let rate = (percent * 1e6).round() / 1e8;
            return Err(Error::unlocated(problem.hint(format!("for {limit}, write {rate}"))));
        }
        match limit.parse::<f64>() {
            _ if metric.is_empty() => Err(unreadable()),
            Ok(number) => Self::new(metric, at_least, number, whole.is_some()),
            Err(_) => Self::new(metric, at_least, limit, whole.is_some()),
        }
    }
}

impl From<Condition> for Gate {
    fn from(condition: Condition) -> Self {
        condition.0
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a threshold",
    note = "write a number, or for a latency a duration such as \"2s\""
)]
pub trait Threshold {
    fn for_metric(self, metric: &str) -> Result<f64>;
}

macro_rules! numbers_are_thresholds {
    ($($number:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Threshold for $number {
            fn for_metric(self, _: &str) -> Result<f64> {
                // Widened directly, `0.9_f32` would be 0.899999976.
                self.to_string().parse().map_err(Error::unlocated)
            }
        }
    )*};
}
numbers_are_thresholds!(f64, f32, i32, i64, u8, u16, u32, u64, usize);

#[diagnostic::do_not_recommend]
impl<T: IntoDuration> Threshold for T {
    fn for_metric(self, metric: &str) -> Result<f64> {
        if !metric.starts_with("latency") {
            return Err(Error::unlocated(
                Problem::new(format!("the gate on `{metric}` needs a number"))
                    .hint("only a latency is compared with a duration"),
            ));
        }
        self.into_duration().map(milliseconds)
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a duration",
    note = "write text such as \"30s\", or a `std::time::Duration`"
)]
pub trait IntoDuration {
    fn into_duration(self) -> Result<Duration>;
}

impl IntoDuration for Duration {
    fn into_duration(self) -> Result<Duration> {
        Ok(self)
    }
}

impl IntoDuration for &str {
    fn into_duration(self) -> Result<Duration> {
        parse_duration(self).map_err(Error::unlocated)
    }
}

impl IntoDuration for String {
    fn into_duration(self) -> Result<Duration> {
        self.as_str().into_duration()
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a tool nor a list of tools",
    label = "not a tool",
    note = "call each function marked `#[tool]`: `tools = [get_weather(), calculator()]`"
)]
pub trait IntoTools {
    fn into_tools(self) -> Vec<Tool>;
}

#[diagnostic::do_not_recommend]
impl IntoTools for Tool {
    fn into_tools(self) -> Vec<Tool> {
        vec![self]
    }
}

#[diagnostic::do_not_recommend]
impl<I: IntoIterator<Item: Into<Tool>>> IntoTools for I {
    fn into_tools(self) -> Vec<Tool> {
        self.into_iter().map(Into::into).collect()
    }
}
