//! The test binary's flags: libtest's and evalkit's own.

use std::time::Duration;

use clap::{ArgAction, Args, Parser};
use libtest_mimic::{ColorSetting, FormatSetting};

use crate::model::config::parse_duration;
use crate::results::record::{Filters, Shard};
use crate::support::Problem;

/// Each trial in flight has a thread.
const MOST_CONCURRENCY: usize = 4096;

/// Runs this program's evaluations. With no flags it replays tests/recordings/ and calls no model.
#[derive(Debug, Default, Parser)]
#[command(args_override_self = true, after_help = AFTER_HELP)]
pub(super) struct Flags {
    /// Run the tests whose names hold any of these. TEST::ROW_ID runs one row
    #[arg(value_name = "FILTER")]
    pub(super) filters: Vec<String>,
    #[command(flatten, next_help_heading = "Evaluation")]
    pub(super) run: RunFlags,
    #[command(flatten, next_help_heading = "libtest")]
    pub(super) libtest: LibtestFlags,
    /// The first of evalkit's own flags on the command line, where a variable does not count.
    #[arg(skip)]
    pub(super) own_flag: Option<String>,
    /// What a run's header keeps as its `flags`.
    #[arg(skip)]
    pub(super) to_repeat: Vec<String>,
}

impl Flags {
    pub(super) fn filters(&self) -> Filters {
        let LibtestFlags { exact, ignored, include_ignored, .. } = self.libtest;
        let (include, skip) = (self.filters.clone(), self.libtest.skip.clone());
        Filters { include, skip, exact, ignored, include_ignored }
    }
}

const AFTER_HELP: &str = "Each flag under Evaluation is also a variable: --save-baseline is \
    EVALKIT_SAVE_BASELINE.\nEVALKIT_MODEL takes several models, separated by commas.";

/// evalkit's own flags.
#[derive(Debug, Default, Args)]
pub(super) struct RunFlags {
    /// Call this model; repeat the flag to compare models
    #[arg(long = "model", value_name = "PROVIDER:NAME", value_delimiter = ',')]
    pub(super) models: Vec<String>,
    /// Call this model as the judge
    #[arg(long, value_name = "PROVIDER:NAME")]
    pub(super) judge_model: Option<String>,
    /// Call this model as the simulated user
    #[arg(long, value_name = "PROVIDER:NAME")]
    pub(super) user_model: Option<String>,
    /// Call only for what is not recorded yet, and save it
    #[arg(long, conflicts_with_all = ["rerecord", "replay"])]
    pub(super) record: bool,
    /// Replace the selected tests' recordings
    #[arg(long, conflicts_with = "replay")]
    pub(super) rerecord: bool,
    /// Never call a model
    #[arg(long)]
    pub(super) replay: bool,
    /// Replay a request even if text that matches this has changed; repeat the flag for more
    #[arg(long = "mask", value_name = "REGEX", allow_hyphen_values = true)]
    pub(super) masks: Vec<String>,
    /// The tools whose arguments are the reply, or '' for none [default:
    /// final_result,final_result_*,final_answer]
    #[arg(long, value_name = "TOOLS", value_delimiter = ',')]
    pub(super) answer_tools: Option<Vec<String>>,
    /// The agent is meant to stop at a call, so a call with no result is not a failure
    #[arg(long)]
    pub(super) allow_unanswered: bool,
    /// The real tools that may run again, as in a replay: all, none, or their names
    #[arg(long, value_name = "TOOLS", value_delimiter = ',')]
    pub(super) safe_tools: Option<Vec<String>>,
    /// Count a tool's result that matches this as a failure; repeat the flag for more
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub(super) tool_error: Vec<String>,
    /// Compare values of one setting, such as temperature=0,0.7 or system=a.txt,b.txt
    #[arg(long, value_name = "KEY=VALUES")]
    pub(super) set: Vec<String>,
    /// Also run each case under order, distractors, typos, tool-error, injection, or all
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    pub(super) stress: Vec<String>,
    /// Find the tools and prompt lines that make a case fail, for this many cases [default: 5]
    #[arg(long, value_name = "CASES", num_args = 0..=1, require_equals = true)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=100))]
    pub(super) explain: Option<Option<u8>>,
    /// Run each case this many times
    #[arg(long, value_name = "N", value_parser = positive)]
    pub(super) repeats: Option<u32>,
    /// Run at most this many trials at once [default: 16]
    #[arg(long, value_name = "N", value_parser = concurrency)]
    pub(super) concurrency: Option<usize>,
    /// Give each trial this long, such as 30s [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    pub(super) timeout: Option<Duration>,
    /// Send a failed request again at most this many times
    #[arg(long, value_name = "N", value_parser = count)]
    pub(super) retries: Option<u32>,
    /// Send each provider at most this many requests a minute
    #[arg(long, visible_alias = "rpm", value_name = "N", value_parser = positive)]
    pub(super) requests_per_minute: Option<u32>,
    /// Finish this run, or the latest
    #[arg(long, value_name = "RUN", num_args = 0..=1, require_equals = true)]
    pub(super) resume: Option<Option<String>>,
    /// Spend at most this many US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub(super) budget: Option<f64>,
    /// Run one part of the cases, such as 1/4; `evalkit merge` judges the gates
    #[arg(long, value_name = "PART/PARTS", value_parser = shard)]
    pub(super) shard: Option<Shard>,
    /// Save the results to tests/baselines/
    #[arg(long, value_name = "NAME")]
    pub(super) save_baseline: Option<String>,
    /// Fail on a significant drop from this baseline
    #[arg(long, value_name = "NAME")]
    pub(super) baseline: Option<String>,
    /// With --baseline, fail if any case that always passed there fails now
    #[arg(long)]
    pub(super) no_broken: bool,
    /// Pass a gate only if the whole 95% interval clears it
    #[arg(long)]
    pub(super) strict_gates: bool,
    /// Take cases in a random order, and stop each test once its verdict is 99% sure
    #[arg(long)]
    pub(super) settle: bool,
    /// Check everything and count the trials, without running any
    #[arg(long)]
    pub(super) dry_run: bool,
}

impl RunFlags {
    pub(super) fn calls_a_model(&self) -> bool {
        !self.replay
            && (!self.models.is_empty() || self.judge_model.is_some() || self.user_model.is_some())
    }
}

/// What `cargo test`, nextest and editors pass.
#[derive(Debug, Default, Args)]
pub(super) struct LibtestFlags {
    /// Match filters against whole names
    #[arg(long)]
    pub(super) exact: bool,
    /// Leave out the tests whose names hold this, or the row TEST::ROW_ID
    #[arg(long, value_name = "FILTER")]
    pub(super) skip: Vec<String>,
    /// List the tests
    #[arg(long)]
    pub(super) list: bool,
    /// Run only the ignored tests
    #[arg(long, conflicts_with = "include_ignored")]
    pub(super) ignored: bool,
    /// Run the ignored tests too
    #[arg(long)]
    pub(super) include_ignored: bool,
    /// The same as --concurrency
    #[arg(long, value_name = "N", value_parser = concurrency)]
    pub(super) test_threads: Option<usize>,
    /// How to print the results: pretty, terse or json
    #[arg(long, value_enum, hide_possible_values = true)]
    pub(super) format: Option<FormatSetting>,
    /// Print one character for each test
    #[arg(short, long)]
    pub(super) quiet: bool,
    /// End with every figure, as `evalkit show` gives them
    #[arg(long, overrides_with = "show_output")]
    pub(super) show_output: bool,
    /// When to use colour
    #[arg(long, value_enum)]
    pub(super) color: Option<ColorSetting>,
    /// Write the tests' results to this file
    #[arg(long, value_name = "PATH")]
    pub(super) logfile: Option<String>,
    /// Run benchmarks, of which there are none
    #[arg(long, hide = true)]
    pub(super) bench: bool,
    #[arg(long, hide = true)]
    pub(super) test: bool,
    // Output is never captured, and no test's result depends on the order.
    #[arg(
        long,
        hide = true,
        action = ArgAction::Count,
        aliases = [
            "no-capture", "report-time", "ensure-time", "exclude-should-panic",
            "force-run-in-process", "shuffle", "fail-fast",
        ],
    )]
    nocapture: u8,
    #[arg(short = 'Z', long = "shuffle-seed", hide = true)]
    unstable: Vec<String>,
}

fn count(text: &str) -> Result<u32, Problem> {
    text.trim().parse().map_err(|_| "expected a whole number, such as 3".into())
}

fn positive(text: &str) -> Result<u32, Problem> {
    Some(count(text)?).filter(|count| *count > 0).ok_or_else(|| "expected 1 or more".into())
}

fn concurrency(text: &str) -> Result<usize, Problem> {
    let count = Some(positive(text)? as usize).filter(|count| *count <= MOST_CONCURRENCY);
    count.ok_or_else(|| format!("expected at most {MOST_CONCURRENCY}").into())
}

fn timeout(text: &str) -> Result<Duration, Problem> {
    parse_duration(text).map_err(Problem::new)
}

pub(super) fn dollars(text: &str) -> Result<f64, Problem> {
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
