//! The flags that bear on a run's result.
//!
//! One type is parsed from the command line, stored in the run's header, and turned back into words
//! for a rerun. So a flag that is added here is stored and repeated with no further code.

use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use crate::support::Problem;
use crate::support::time::{parse_duration, parse_stored_duration, show_duration};

/// Each trial in flight has a thread.
const MOST_CONCURRENCY: usize = 4096;

// The comments of the fields are the text of `--help`.
#[derive(Clone, Debug, Default, PartialEq, Args, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunFlags {
    /// Call this model; repeat the flag to compare models
    #[arg(long = "model", value_name = "PROVIDER:NAME", value_delimiter = ',')]
    pub(crate) models: Vec<String>,
    /// Call this model as the judge
    #[arg(long, value_name = "PROVIDER:NAME")]
    pub(crate) judge_model: Option<String>,
    /// Call this model as the simulated user
    #[arg(long, value_name = "PROVIDER:NAME")]
    pub(crate) user_model: Option<String>,
    /// Replay a request even if text that matches this has changed; repeat the flag for more
    #[arg(long = "mask", value_name = "REGEX", allow_hyphen_values = true)]
    pub(crate) masks: Vec<String>,
    /// The tools whose arguments are the reply, or '' for none [default:
    /// final_result,final_result_*,final_answer]
    #[arg(long, value_name = "TOOLS", value_delimiter = ',')]
    pub(crate) answer_tools: Option<Vec<String>>,
    /// The agent is meant to stop at a call, so a call with no result is not a failure
    #[arg(long)]
    pub(crate) allow_unanswered: bool,
    /// The real tools that may run again, as in a replay: all, none, or their names
    #[arg(long, value_name = "TOOLS", value_delimiter = ',')]
    pub(crate) safe_tools: Option<Vec<String>>,
    /// Count a tool's result that matches this as a failure; repeat the flag for more
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub(crate) tool_error: Vec<String>,
    /// Compare values of one setting, such as temperature=0,0.7 or system=a.txt,b.txt
    #[arg(long, value_name = "KEY=VALUES")]
    pub(crate) set: Vec<String>,
    /// Also run each case under order, distractors, typos, tool-error, injection, or all
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    pub(crate) stress: Vec<String>,
    /// Run each case this many times
    #[arg(long, value_name = "N", value_parser = positive)]
    pub(crate) repeats: Option<u32>,
    /// Run at most this many trials at once [default: 16]
    #[arg(long, value_name = "N", value_parser = concurrency)]
    pub(crate) concurrency: Option<usize>,
    /// Give each trial this long, such as 30s [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    #[serde(with = "as_text")]
    pub(crate) timeout: Option<Duration>,
    /// Send a failed request again at most this many times
    #[arg(long, value_name = "N", value_parser = count)]
    pub(crate) retries: Option<u32>,
    /// Send each provider at most this many requests a minute
    #[arg(long, visible_alias = "rpm", value_name = "N", value_parser = positive)]
    pub(crate) requests_per_minute: Option<u32>,
    /// Spend at most this many US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub(crate) budget: Option<f64>,
    /// Take cases in a random order, and stop each test once its verdict is 99% sure
    #[arg(long)]
    pub(crate) settle: bool,
    /// Replay with one fault after another, and fail each test that would not notice
    #[arg(long, conflicts_with_all = ["settle", "shard", "stress"])]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) audit: bool,
    /// Have the audit accept that an argument (search.query), or more calls of a tool, do not matter
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) unchecked: Vec<String>,
    /// Pass a gate only if the whole 95% interval clears it
    #[arg(long)]
    pub(crate) strict_gates: bool,
    /// Fail on a significant drop from this baseline
    #[arg(long, value_name = "NAME")]
    pub(crate) baseline: Option<String>,
    /// With --baseline, fail if any case that always passed there fails now
    #[arg(long)]
    pub(crate) no_broken: bool,
    /// Run one part of the cases, such as 1/4; `evalkit merge` judges the gates
    #[arg(long, value_name = "PART/PARTS", value_parser = shard)]
    pub(crate) shard: Option<Shard>,
    /// What a resume selects again. Under nextest, which selects by itself, there are no names.
    #[arg(skip)]
    pub(crate) filters: Filters,
}

impl RunFlags {
    /// The arguments that would give these flags again, without the filters.
    pub(crate) fn to_words(&self) -> Vec<String> {
        let mut values = json!(self);
        values["shard"] =
            json!(self.shard.map(|Shard { index, count }| format!("{index}/{count}")));
        let mut words = Vec::new();
        for flag in Self::augment_args(Command::new("")).get_arguments() {
            let name = format!("--{}", flag.get_long().unwrap_or_default());
            let value = &values[flag.get_id().as_str()];
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                match value {
                    Value::Bool(true) => words.push(name.clone()),
                    Value::String(text) => words.extend([name.clone(), text.clone()]),
                    Value::Number(number) => {
                        let number = number.as_f64().unwrap_or_default();
                        words.extend([name.clone(), number.to_string()]);
                    }
                    _ => {}
                }
            }
        }
        words
    }

    /// Reads the flags of a header of any version.
    pub(super) fn read<'de, D: Deserializer<'de>>(header: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Stored {
            #[serde(flatten)]
            typed: RunFlags,
            #[serde(default, rename = "flags")]
            words: Vec<String>,
        }
        let Stored { typed, words } = Stored::deserialize(header)?;
        if words.is_empty() {
            return Ok(typed);
        }
        typed.with_words_of_version_2(words).map_err(serde::de::Error::custom)
    }

    /// Version 2 has fields for six of the flags, and keeps the others as they were typed.
    fn with_words_of_version_2(self, mut words: Vec<String>) -> Result<Self, clap::Error> {
        let Self { models, strict_gates, baseline, no_broken, shard, mut filters, .. } = self;
        filters.include_ignored |=
            words.extract_if(.., |word| word == "--include-ignored").count() > 0;
        let command = Self::augment_args(Command::new("").no_binary_name(true))
            .args_override_self(true)
            .mut_arg("concurrency", |flag| flag.alias("test-threads"))
            .mut_arg("timeout", |flag| flag.value_parser(parse_stored_duration));
        let others = Self::from_arg_matches(&command.try_get_matches_from(words)?)?;
        Ok(Self { models, strict_gates, baseline, no_broken, shard, filters, ..others })
    }
}

/// Part `index` (from 1) of `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub(crate) index: u32,
    pub(crate) count: u32,
}

/// The flags that choose tests and rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Filters {
    pub(crate) include: Vec<String>,
    pub(crate) skip: Vec<String>,
    pub(crate) exact: bool,
    /// Only the ignored tests run.
    pub(crate) ignored: bool,
    pub(crate) include_ignored: bool,
}

impl Filters {
    /// The arguments that would give these filters again.
    pub(crate) fn to_words(&self) -> Vec<String> {
        let mut words = self.include.clone();
        for filter in &self.skip {
            words.extend(["--skip".to_owned(), filter.clone()]);
        }
        words.extend(self.exact.then(|| "--exact".to_owned()));
        words.extend(self.ignored.then(|| "--ignored".to_owned()));
        words.extend(self.include_ignored.then(|| "--include-ignored".to_owned()));
        words
    }
}

/// Stores a duration as people write it, such as `1m 30s`.
mod as_text {
    use serde::Serializer;

    use super::*;

    pub(super) fn serialize<S: Serializer>(
        length: &Option<Duration>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        length.map(show_duration).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Duration>, D::Error> {
        let text = Option::<String>::deserialize(from)?;
        Ok(text.as_deref().and_then(crate::support::time::read_duration))
    }
}

fn count(text: &str) -> Result<u32, Problem> {
    text.trim().parse().map_err(|_| "expected a whole number, such as 3".into())
}

fn positive(text: &str) -> Result<u32, Problem> {
    Some(count(text)?).filter(|count| *count > 0).ok_or_else(|| "expected 1 or more".into())
}

pub(crate) fn concurrency(text: &str) -> Result<usize, Problem> {
    let count = Some(positive(text)? as usize).filter(|count| *count <= MOST_CONCURRENCY);
    count.ok_or_else(|| format!("expected at most {MOST_CONCURRENCY}").into())
}

fn dollars(text: &str) -> Result<f64, Problem> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount
        .filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
        .ok_or_else(|| "expected US dollars, such as 2.50".into())
}

fn shard(text: &str) -> Result<Shard, Problem> {
    let parts = text.split_once('/').and_then(|(index, count)| {
        Some(Shard { index: positive(index).ok()?, count: positive(count).ok()? })
    });
    parts
        .filter(|shard| shard.index <= shard.count)
        .ok_or_else(|| "expected a part and the number of parts, from 1/4 to 4/4 for four".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(words: &[String]) -> RunFlags {
        let command = RunFlags::augment_args(Command::new("").no_binary_name(true));
        RunFlags::from_arg_matches(&command.get_matches_from(words)).unwrap()
    }

    #[test]
    fn flags_come_back_from_a_header_as_the_words_that_gave_them() {
        let words = "--model a:b --model c:d --mask -x --answer-tools  --allow-unanswered \
            --repeats 3 --timeout 45s --budget 2 --settle --baseline main --shard 1/4";
        let words = Vec::from_iter(words.split(' ').map(str::to_owned));
        assert_eq!(RunFlags::read(json!(parsed(&words))).unwrap().to_words(), words);
    }

    #[test]
    fn the_words_of_version_2_become_fields() {
        let words =
            ["--timeout", ".5m", "--budget", "$2.50", "--test-threads", "3", "--include-ignored"];
        let flags = RunFlags::read(json!({"strict_gates": true, "flags": words})).unwrap();
        assert_eq!((flags.timeout, flags.budget), (Some(Duration::from_secs(30)), Some(2.5)));
        assert_eq!(flags.concurrency, Some(3));
        assert!(flags.strict_gates && flags.filters.include_ignored);
    }
}
