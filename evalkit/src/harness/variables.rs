//! Each of evalkit's flags as a variable, since nextest and a workspace's `cargo test` cannot pass it.

use std::error::Error;
use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, CommandFactory};

use super::args::{Flags, OwnFlags};
use crate::results::store::DIR_VARIABLE;
use crate::support::text::closest;
use crate::support::{Problem, env};

const PREFIX: &str = "EVALKIT_";

/// The flags that say where answers come from, of which one may be given.
const MODES: [&str; 3] = ["record", "rerecord", "replay"];

/// The flags that a rerun must not inherit.
const NOT_FOR_A_RERUN: [&str; 7] =
    ["record", "rerecord", "replay", "resume", "save_baseline", "no_broken", "explain"];

/// evalkit's own flags, each with its variable.
fn own_flags() -> Vec<(Arg, String)> {
    let with_variable = |flag: &Arg| {
        let name = flag.get_long()?.to_uppercase().replace('-', "_");
        Some((flag.clone(), format!("{PREFIX}{name}")))
    };
    OwnFlags::augment_args(Command::new("")).get_arguments().filter_map(with_variable).collect()
}

fn names() -> impl Iterator<Item = String> {
    own_flags().into_iter().map(|(_, name)| name).chain([DIR_VARIABLE.to_owned()])
}

fn is_given(given: &ArgMatches, id: &str) -> bool {
    given.value_source(id) == Some(ValueSource::CommandLine)
}

/// The first of evalkit's own flags that is on the command line.
pub(super) fn first_own_flag(given: &ArgMatches) -> Option<String> {
    let (flag, _) =
        own_flags().into_iter().find(|(flag, _)| is_given(given, flag.get_id().as_str()))?;
    Some(format!("--{}", flag.get_long()?))
}

/// The variables that a rerun would otherwise inherit from this shell.
pub(super) fn to_clear() -> Vec<String> {
    let flags = own_flags()
        .into_iter()
        .filter(|(flag, _)| NOT_FOR_A_RERUN.contains(&flag.get_id().as_str()));
    flags.map(|(_, name)| name).filter(|name| env::get(name).is_some()).collect()
}

/// The name and value of each of evalkit's variables that is set.
pub(super) fn set() -> impl Iterator<Item = (String, String)> {
    names().filter_map(|name| env::get(&name).map(|value| (name, value)))
}

/// The flags that the variables stand for, where the command line left them open.
pub(super) fn as_flags(given: &ArgMatches) -> Result<Vec<OsString>, Problem> {
    let is_closed = |id: &str| match id {
        "concurrency" => is_given(given, id) || is_given(given, "test_threads"),
        _ if MODES.contains(&id) => MODES.iter().any(|mode| is_given(given, mode)),
        _ => is_given(given, id),
    };
    let mut words = Vec::new();
    for (flag, mut name) in
        own_flags().into_iter().filter(|(flag, _)| !is_closed(flag.get_id().as_str()))
    {
        let long = flag.get_long().unwrap_or_default();
        if long == "concurrency" && env::get(&name).is_none() {
            name = "RUST_TEST_THREADS".to_owned();
        }
        let Some(value) = env::get(&name) else { continue };
        let may_stand_alone = flag.get_num_args().is_some_and(|count| count.min_values() == 0);
        if !flag.get_action().takes_values() || may_stand_alone && env::as_switch(&value).is_some()
        {
            words.extend(env::is_on(&name)?.then(|| format!("--{long}")));
            continue;
        }
        let word = format!("--{long}={value}");
        if let Err(error) = Flags::command().try_get_matches_from(["", &word]) {
            let why = error.source().map_or_else(|| error.kind().to_string(), ToString::to_string);
            return Err(format!("{name} is `{value}`: {why}").into());
        }
        words.push(word);
    }
    if MODES.iter().filter(|mode| words.contains(&format!("--{mode}"))).count() > 1 {
        let what = "EVALKIT_RECORD, EVALKIT_RERECORD and EVALKIT_REPLAY exclude each other";
        return Err(Problem::new(what).hint("set only one"));
    }
    Ok(words.into_iter().map(Into::into).collect())
}

/// A warning for each variable that looks like a misspelling of ours, which would do nothing.
pub(super) fn misspelt() -> Vec<String> {
    let ours: Vec<_> = names().collect();
    let warning = |name: String| {
        let rest = name.strip_prefix(PREFIX).filter(|_| !ours.contains(&name))?;
        let meant = closest(rest, ours.iter().filter_map(|name| name.strip_prefix(PREFIX)))?;
        (meant.len().abs_diff(rest.len()) <= 2)
            .then(|| format!("{name} means nothing to evalkit; did you mean {PREFIX}{meant}?"))
    };
    std::env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter_map(warning)
        .collect()
}
