//! Each of evalkit's flags as a variable, since nextest and a workspace's `cargo test` cannot pass it.

use std::env;

use super::args::{self, Flags};
use crate::support::text::closest;

const NAMES: [&str; 19] = [
    "MODEL",
    "JUDGE_MODEL",
    "USER_MODEL",
    "RECORD",
    "RERECORD",
    "REPLAY",
    "REPEATS",
    "CONCURRENCY",
    "TIMEOUT",
    "RETRIES",
    "REQUESTS_PER_MINUTE",
    "RESUME",
    "BUDGET",
    "SHARD",
    "SAVE_BASELINE",
    "BASELINE",
    "STRICT_GATES",
    "DRY_RUN",
    "DIR",
];

/// A variable's value, unless it is unset or blank, as a CI matrix often leaves one.
pub(super) fn get(name: &str) -> Option<String> {
    let value = env::var_os(name)?;
    Some(value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// Those of evalkit's variables that are set.
pub(super) fn set() -> impl Iterator<Item = (String, String)> {
    let names = NAMES.into_iter().map(|name| format!("EVALKIT_{name}"));
    names.filter_map(|name| get(&name).map(|value| (name, value)))
}

/// Takes from the variables whatever the flags left open.
pub(super) fn fill(flags: &mut Flags) -> Result<(), String> {
    let run = &mut flags.run;
    let text = |text: &str| Ok(text.to_owned());
    if run.models.is_empty() {
        run.models.extend(get("EVALKIT_MODEL").iter().flat_map(|it| it.split(',')).map(Into::into));
    }
    run.concurrency = run.concurrency.or(flags.libtest.test_threads);
    value(&mut run.judge_model, "EVALKIT_JUDGE_MODEL", text)?;
    value(&mut run.user_model, "EVALKIT_USER_MODEL", text)?;
    value(&mut run.repeats, "EVALKIT_REPEATS", args::positive)?;
    value(&mut run.concurrency, "EVALKIT_CONCURRENCY", args::concurrency)?;
    value(&mut run.concurrency, "RUST_TEST_THREADS", args::concurrency)?;
    value(&mut run.timeout, "EVALKIT_TIMEOUT", args::timeout)?;
    value(&mut run.retries, "EVALKIT_RETRIES", args::count)?;
    value(&mut run.requests_per_minute, "EVALKIT_REQUESTS_PER_MINUTE", args::positive)?;
    value(&mut run.budget, "EVALKIT_BUDGET", args::dollars)?;
    value(&mut run.shard, "EVALKIT_SHARD", args::shard)?;
    value(&mut run.save_baseline, "EVALKIT_SAVE_BASELINE", text)?;
    value(&mut run.baseline, "EVALKIT_BASELINE", text)?;
    run.resume |= is_on("EVALKIT_RESUME")?;
    run.strict_gates |= is_on("EVALKIT_STRICT_GATES")?;
    run.dry_run |= is_on("EVALKIT_DRY_RUN")?;
    if !(run.record || run.rerecord || run.replay) {
        run.record = is_on("EVALKIT_RECORD")?;
        run.rerecord = is_on("EVALKIT_RERECORD")?;
        run.replay = is_on("EVALKIT_REPLAY")?;
        if [run.record, run.rerecord, run.replay].iter().filter(|on| **on).count() > 1 {
            return Err(
                "EVALKIT_RECORD, EVALKIT_RERECORD and EVALKIT_REPLAY exclude each other\n  \
                        hint: set only one"
                    .to_owned(),
            );
        }
    }
    Ok(())
}

/// A warning for each variable that looks like a misspelling of ours, which would do nothing.
pub(super) fn misspelt() -> Vec<String> {
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let warning = |name: String| {
        let rest = name.strip_prefix("EVALKIT_").filter(|rest| !NAMES.contains(rest))?;
        let meant = closest(rest, NAMES).filter(|meant| meant.len().abs_diff(rest.len()) <= 2)?;
        Some(format!("{name} means nothing to evalkit; did you mean EVALKIT_{meant}?"))
    };
    names.filter_map(warning).collect()
}

fn value<T>(
    slot: &mut Option<T>,
    name: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<(), String> {
    if let Some(text) = get(name).filter(|_| slot.is_none()) {
        *slot = Some(parse(&text).map_err(|why| format!("{name} is `{text}`: {why}"))?);
    }
    Ok(())
}

fn is_on(name: &str) -> Result<bool, String> {
    let mut on = None;
    value(&mut on, name, |text| match text.to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("expected 1 or 0".to_owned()),
    })?;
    Ok(on.unwrap_or(false))
}
