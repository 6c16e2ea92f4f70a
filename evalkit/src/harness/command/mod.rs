//! `evalkit run`: the harness without a compiler, for one dataset or the suites of `evalkit.toml`.
//!
//! Flags and the file are laid over each other into a [`Suite`] for each test, which then runs as an
//! evaluation does.

mod agent;
mod around;
mod choice;
mod metrics;
mod model_alone;
mod other_kinds;
mod suite;
mod unsent;
mod words;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgMatches, Args, Command, FromArgMatches};

use self::agent::GivenAgent;
use self::choice::Choice;
use self::suite::Suite;
use super::args::Flags;
use super::console::Console;
use super::{Exit, Program, read_flags};
use crate::agent::without_keys;
use crate::model::config::suites::{AgentKeys, CommandLine, SuiteKeys};
use crate::model::config::{Config, FILE_NAME};
use crate::run::{Plan, Test};
use crate::support::front_end::FrontEnd;
use crate::support::text::shell_quote;
use crate::support::workspace::MANIFEST;
use crate::support::{Problem, env, secrets};

const COMMAND: &str = "evalkit run";

/// The arguments that only `evalkit run` has.
#[derive(Args)]
struct Given {
    /// The cases, as JSONL, JSON, CSV, TSV or YAML, or a filter on the suites [default: every suite of
    /// evalkit.toml]
    #[arg(value_name = "DATASET|SUITE")]
    subject: Option<PathBuf>,
    /// In a Cargo workspace, run in the folder of this member, where all paths then start
    #[arg(long, short, value_name = "NAME")]
    package: Option<String>,
    #[command(
        flatten,
        next_help_heading = "Suite (each is a key of [suites.NAME] in evalkit.toml)"
    )]
    suite: SuiteKeys,
    #[command(flatten, next_help_heading = "Agent (each is a key of [agent] in evalkit.toml)")]
    agent_keys: AgentKeys,
}

#[derive(Args)]
struct AgentCommand {
    /// The agent, which gets the user's words on standard input, and in place of {prompt}.
    /// {base_url} in an argument is evalkit's address
    #[arg(last = true, value_name = "COMMAND")]
    agent: Vec<String>,
}

/// Its arguments, after the word `run`.
pub(crate) fn definition() -> Command {
    let own = Given::augment_args(Command::new("run").bin_name(COMMAND));
    let all = AgentCommand::augment_args(
        Flags::augment_args(own.next_help_heading(None)).next_help_heading(None),
    );
    // No suite can be ignored, and `--concurrency` says the same as `--test-threads`.
    let only_for_cargo = ["ignored", "include_ignored", "test_threads"];
    let all = all.mut_args(|flag| {
        let is_hidden = flag.is_hide_set() || only_for_cargo.contains(&flag.get_id().as_str());
        flag.hide(is_hidden)
    });
    all.about("Evaluate a program, a service, an MCP server or the model alone").long_about(None)
}

/// `folder_of` finds the package that `-p` names.
pub(crate) fn main(words: Vec<OsString>, folder_of: fn(&str) -> Result<PathBuf, Problem>) -> ! {
    FrontEnd::Command.make_current();
    let (mut flags, matches) = read_flags(definition, &words, || ());
    // A filter that selects nothing is an error here. Unlike `cargo test`, this command starts no
    // other target that the filter could be meant for.
    flags.own_flag = Some(COMMAND.to_owned());
    match program(&mut flags, &matches, words, folder_of) {
        Ok(program) => super::run(&flags, &program),
        Err(problem) => {
            Console::new(&flags.libtest).error(&problem.to_string());
            super::exit(Exit::Refused)
        }
    }
}

/// Most flags can be set as `EVALKIT_*` variables, but those of a suite cannot. Someone who sets
/// `EVALKIT_WITHHOLD_CALLS` expects no tool to run, so such a variable is refused and not ignored.
fn refuse_idle_variables(flags: &SuiteKeys) -> Result<(), Problem> {
    let keys = [
        ("gate", !flags.gate.is_empty()),
        ("slices", !flags.slices.is_empty()),
        ("before_each", flags.before_each.is_some()),
        ("check", flags.check.is_some()),
        ("withhold_calls", flags.withhold_calls),
    ];
    for (key, _) in keys.into_iter().filter(|(_, is_given)| !is_given) {
        let (variable, flag) = (format!("EVALKIT_{}", key.to_uppercase()), key.replace('_', "-"));
        if env::get(&variable).is_some() {
            return Err(Problem::new(format!("{variable} is set, and would have no effect"))
                .hint(format!("pass `--{flag}`, or unset it and write `{key}` in the suite")));
        }
    }
    Ok(())
}

fn program(
    flags: &mut Flags,
    matches: &ArgMatches,
    words: Vec<OsString>,
    folder_of: fn(&str) -> Result<PathBuf, Problem>,
) -> Result<Program, Problem> {
    let mut given = Given::from_arg_matches(matches).unwrap_or_else(|error| error.exit());
    let after = AgentCommand::from_arg_matches(matches).unwrap_or_else(|error| error.exit()).agent;
    if let Some(name) = &given.package {
        std::env::set_current_dir(folder_of(name)?)?;
    }
    if let Some(file) = unread_config() {
        let what = format!("{} does not apply in this folder", file.display());
        let problem =
            Problem::new(what).hint("to use it and its recordings, run the command there");
        Console::new(&flags.libtest).warn(&problem.to_string());
    }
    refuse_idle_variables(&given.suite)?;
    let config = Config::load("".as_ref())?;
    if !after.is_empty() {
        given.agent_keys.command = Some(CommandLine::Words(after.clone()));
    }

    let choice = Choice::new(given.subject, &mut given.suite, &mut flags.filters, config.suites)?;
    let agent: &GivenAgent = Box::leak(Box::new(GivenAgent::new(given.agent_keys, config.agent)?));
    let mut suites = Vec::new();
    for (name, keys) in &choice.suites {
        let suite = Suite::new(name, given.suite.clone().over(keys.clone()), agent);
        let suite =
            suite.map_err(|why| if choice.is_of_the_file { why.place(name) } else { why })?;
        suites.push(&*Box::leak(Box::new(suite)));
    }

    // Every secret is known by now, so that none is stored with the command.
    let own = own_words(matches, choice.dataset.as_ref());
    if let Some(marker) = own.iter().chain(&after).find_map(|word| secrets::first_marker(word))
        && flags.run.calls_a_model()
    {
        let what = format!("the agent's command has `{marker}` in place of a secret");
        return Err(Problem::new(what).hint("evalkit prints no secret, so put the real value back"));
    }
    let stored = |word: &String| secrets::redact(&without_keys(word)).into_owned();
    let quoted: String =
        own.iter().map(|word| format!(" {}", shell_quote(&stored(word)))).collect();
    let mut settings = BTreeMap::new();
    if after.is_empty()
        && !agent.words.is_empty()
        && suites.iter().any(|suite| suite.has_an_agent())
    {
        settings.insert("agent".to_owned(), stored(&agent.words.join(" ")).into());
    }

    let file = if choice.is_of_the_file { FILE_NAME } else { COMMAND };
    let test = |suite: &&'static Suite| {
        Test::of_the_command(suite.name.clone(), *suite, suite.owner(choice.is_of_the_file), file)
    };
    Ok(Program {
        name: if choice.is_of_the_file { FILE_NAME.to_owned() } else { suites[0].name.clone() },
        root: PathBuf::new(),
        command: format!("{COMMAND}{quoted}"),
        agent: after.iter().map(stored).collect(),
        settings,
        start: COMMAND.to_owned(),
        words,
        tests: suites.iter().map(test).collect(),
        has_all_its_tests: choice.dataset.is_none(),
        providers: Vec::new,
        prepare: Box::new(move |plan: &Plan| {
            let is_planned = |suite: &Suite| plan.records().any(|test| test.name == suite.name);
            let is_needed = suites.iter().any(|suite| suite.has_an_agent() && is_planned(suite));
            if is_needed { agent.start() } else { Ok(()) }
        }),
    })
}

/// The `evalkit.toml` of a folder above, which the user may well expect to apply.
fn unread_config() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let is_a_root = [FILE_NAME, MANIFEST].iter().any(|name| here.join(name).is_file());
    let mut above = here.ancestors().map(|folder| folder.join(FILE_NAME));
    above.find(|file| !is_a_root && file.is_file())
}

/// The arguments of [`Given`] as they were typed, for a rerun. `dataset` is the one that was named in
/// place of a suite.
fn own_words(matches: &ArgMatches, dataset: Option<&PathBuf>) -> Vec<String> {
    let mut words = Vec::from_iter(dataset.map(|path| path.to_string_lossy().into_owned()));
    for flag in Given::augment_args(Command::new("")).get_arguments() {
        let (id, Some(long)) = (flag.get_id().as_str(), flag.get_long()) else { continue };
        let name = flag.get_short().map_or(format!("--{long}"), |short| format!("-{short}"));
        if !flag.get_action().takes_values() {
            words.extend(matches.get_flag(id).then_some(name));
        } else if id != "dataset" || dataset.is_none() {
            for value in matches.get_raw(id).into_iter().flatten() {
                words.extend([name.clone(), value.to_string_lossy().into_owned()]);
            }
        }
    }
    words
}
