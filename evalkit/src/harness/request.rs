//! Turns flags into what a run is asked to do, and refuses those that contradict each other.

use super::args::{Flags, OwnFlags};
use super::{Program, variables};
use crate::model::recording::Masks;
use crate::results::flags::{Filters, RunFlags};
use crate::results::record::{Mode, RunRecord};
use crate::run::{FlaggedVariants, RunOptions};
use crate::support::{Problem, env};
use crate::trace::{CallSettings, SafeTools};

const CASES_TO_EXPLAIN: usize = 5;

pub(super) fn options(flags: &Flags, program: &Program) -> Result<RunOptions, Problem> {
    let run = &flags.run;
    let given = &run.stored;
    let nextest = nextest_run(flags);
    let whole_run_flags =
        [("--budget", given.budget.is_some()), ("--save-baseline", run.save_baseline.is_some())];
    if let Some((flag, _)) = whole_run_flags.iter().find(|(_, given)| *given && nextest.is_some()) {
        return Err(Problem::new(format!(
            "`{flag}` is refused under nextest, which runs each test in a process of its own"
        ))
        .hint("use `cargo test` for this run"));
    }
    if given.shard.is_some() && run.save_baseline.is_some() {
        return Err(Problem::new(
            "`--save-baseline` needs whole tests, and a shard runs part of each",
        )
        .hint("give `--save-baseline` to `evalkit merge`"));
    }
    let not_for_an_audit = [
        ("--record", run.record),
        ("--rerecord", run.rerecord),
        ("--explain", run.explain.is_some()),
        ("--resume", run.resume.is_some()),
        ("--save-baseline", run.save_baseline.is_some()),
    ];
    if let Some((flag, _)) = not_for_an_audit.iter().find(|(_, is_given)| *is_given && given.audit)
    {
        let what =
            format!("`--audit` only replays and changes no file, so it cannot take `{flag}`");
        return Err(Problem::new(what).hint("run the two one after the other"));
    }
    if run.explain.is_some() && (run.replay || given.models.is_empty()) {
        let what = "`--explain` sends requests that no recording holds, so it cannot replay";
        return Err(
            Problem::new(what).hint("add `--model PROVIDER:NAME`, and leave out `--replay`")
        );
    }
    let mut models: Vec<String> = Vec::new();
    for model in given.models.iter().map(|model| model.trim()) {
        if !models.iter().any(|known| known == model) {
            models.push(model.to_owned());
        }
    }
    let mut filters = flags.filters();
    if nextest.is_some() {
        // nextest selects the tests itself, so the filters are not stored. Only `include_ignored` is
        // kept, or a rerun would skip an ignored test.
        let include_ignored = filters.ignored || filters.include_ignored;
        filters = Filters { include_ignored, ..Filters::default() };
    }
    let concurrency = given.concurrency.or(flags.libtest.test_threads);
    let header = RunRecord {
        target: program.name.clone(),
        command: program.command.clone(),
        agent: program.agent.clone(),
        settings: program.settings.clone(),
        mode: mode(run)?,
        flags: RunFlags { models, filters, concurrency, ..given.clone() },
        variables_to_clear: variables::to_clear(),
        ..RunRecord::default()
    };
    let mut masks = Masks::default();
    given.masks.iter().try_for_each(|mask| masks.add(mask))?;
    Ok(RunOptions {
        masks,
        calls: call_settings(given)?,
        variants: FlaggedVariants::new(&given.set, &given.stress, &program.root)?,
        explain: run.explain.map(|cases| cases.map_or(CASES_TO_EXPLAIN, usize::from)),
        root: program.root.clone(),
        header,
        #[cfg(feature = "mcp")]
        is_dry_run: run.dry_run,
        saves_baseline: run.save_baseline.is_some(),
        providers: Vec::new(),
        nextest,
    })
}

fn call_settings(run: &RunFlags) -> Result<CallSettings, Problem> {
    let mut settings = CallSettings::default();
    if let Some(names) = &run.answer_tools {
        settings.set_answer_tools(names)?;
    }
    let safe_tools = run.safe_tools.as_deref().map(|tools| match tools {
        [word] if matches!(&**word, "all" | "none") => serde_json::json!(word),
        names => serde_json::json!(names),
    });
    settings.safe_tools = safe_tools.as_ref().map(SafeTools::from_json).transpose()?;
    settings.allow_unanswered = run.allow_unanswered.then_some(true);
    run.tool_error.iter().try_for_each(|pattern| settings.add_tool_error(pattern))?;
    Ok(settings)
}

/// The id of the nextest run that this process is one test of.
pub(super) fn nextest_run(flags: &Flags) -> Option<String> {
    // A program that one of nextest's tests started inherits that test's variables.
    let is_ours = env::get("NEXTEST_TEST_NAME").is_none_or(|name| flags.filters == [name]);
    env::get("NEXTEST_RUN_ID").filter(|_| is_ours)
}

fn mode(run: &OwnFlags) -> Result<Mode, Problem> {
    if (run.record || run.rerecord) && !run.calls_a_model() {
        let flag = if run.record { "--record" } else { "--rerecord" };
        let what = format!("`{flag}` needs a model to call, and none is named");
        return Err(Problem::new(what).hint("add `--model PROVIDER:NAME`"));
    }
    Ok(match run.calls_a_model() {
        false => Mode::Replay,
        true if run.record => Mode::Record,
        true if run.rerecord => Mode::Rerecord,
        true => Mode::Live,
    })
}
