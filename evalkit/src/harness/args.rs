//! The test binary's flags: libtest's and evalkit's own.

use clap::{ArgAction, Args, Parser};
use libtest_mimic::{ColorSetting, FormatSetting};

use crate::results::flags::{Filters, RunFlags, concurrency};

/// Runs this program's evaluations. With no flags it replays tests/recordings/ and calls no model.
#[derive(Debug, Default, Parser)]
#[command(args_override_self = true, after_help = AFTER_HELP)]
pub(super) struct Flags {
    /// Run the tests whose names hold any of these. TEST::ROW_ID runs one row
    #[arg(value_name = "FILTER")]
    pub(super) filters: Vec<String>,
    #[command(flatten, next_help_heading = "Evaluation")]
    pub(super) run: OwnFlags,
    #[command(flatten, next_help_heading = "Selection and output")]
    pub(super) libtest: LibtestFlags,
    /// The first of evalkit's own flags on the command line, where a variable does not count.
    #[arg(skip)]
    pub(super) own_flag: Option<String>,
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

/// evalkit's own flags. Those outside `stored` say what to do this once, and no rerun repeats them.
#[derive(Debug, Default, Args)]
pub(super) struct OwnFlags {
    #[command(flatten)]
    pub(super) stored: RunFlags,
    /// Call the model only for what is not recorded yet, and record it
    #[arg(long, conflicts_with_all = ["rerecord", "replay"])]
    pub(super) record: bool,
    /// Call the model, and replace the selected tests' recordings
    #[arg(long, conflicts_with = "replay")]
    pub(super) rerecord: bool,
    /// Never call a model
    #[arg(long)]
    pub(super) replay: bool,
    /// Find the tools and prompt lines that make a case fail, for this many cases [default: 5]
    #[arg(long, value_name = "CASES", num_args = 0..=1, require_equals = true)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=100))]
    pub(super) explain: Option<Option<u8>>,
    /// Finish this run, or the latest
    #[arg(long, value_name = "RUN", num_args = 0..=1, require_equals = true)]
    pub(super) resume: Option<Option<String>>,
    /// Save the results to tests/baselines/
    #[arg(long, value_name = "NAME")]
    pub(super) save_baseline: Option<String>,
    /// Check everything and count the trials, without running any
    #[arg(long)]
    pub(super) dry_run: bool,
}

impl OwnFlags {
    pub(super) fn calls_a_model(&self) -> bool {
        let RunFlags { models, judge_model, user_model, audit, .. } = &self.stored;
        !self.replay
            && !audit
            && (!models.is_empty() || judge_model.is_some() || user_model.is_some())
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
    /// When to use colour: auto, always or never
    #[arg(long, value_enum, hide_possible_values = true)]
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
