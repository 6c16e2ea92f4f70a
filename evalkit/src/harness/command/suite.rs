//! One test of `evalkit run`: what an evaluation's function and options would say, from keys.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::agent::GivenAgent;
use super::around::{Around, Trial};
use super::model_alone::ModelAlone;
use super::unsent::Sending;
use super::{metrics, other_kinds, words};
use crate::cases::dataset::Row;
use crate::context::{Context, Tool};
use crate::mcp::Server;
use crate::model::config::read_system_prompt;
use crate::model::config::suites::{Header, SuiteKeys};
use crate::registry::{Case, Condition, Inputs, LocalFuture, Options, row_reader};
use crate::results::record::Gate;
use crate::run::Code;
use crate::score::{Fault, Score};
use crate::support::error::{Error, Result};
use crate::support::owner::Owner;
use crate::support::{Problem, secrets};

pub(super) struct Suite {
    pub(super) name: String,
    keys: SuiteKeys,
    agent: &'static GivenAgent,
    before_each: Option<Around>,
    check: Option<Around>,
    /// The command of its MCP server, or only that server's URL.
    mcp: Option<Vec<String>>,
}

impl Suite {
    pub(super) fn new(
        name: &str,
        keys: SuiteKeys,
        agent: &'static GivenAgent,
    ) -> Result<Self, Problem> {
        let around = |key, command: &Option<_>| {
            let words = command.as_ref().map(|command| words::of(key, command)).transpose()?;
            Ok::<_, Problem>(words.map(|words| Around::new(key, words)))
        };
        let (before_each, check) =
            (around("before_each", &keys.before_each)?, around("check", &keys.check)?);
        let mcp = keys.mcp.as_ref().map(|server| words::of("mcp", server)).transpose()?;
        let suite = Self { name: name.to_owned(), keys, agent, before_each, check, mcp };
        suite.mcp_url().into_iter().for_each(secrets::learn_server_url);
        if suite.mcp.is_some() && suite.keys.tools.is_some() {
            return Err(Problem::new("both `mcp` and `tools` give the tools").hint("keep one"));
        }
        Ok(suite)
    }

    pub(super) fn has_an_agent(&self) -> bool {
        self.mcp.is_none() && !self.agent.words.is_empty()
    }

    pub(super) fn owner(&self, is_of_the_file: bool) -> Owner {
        let dataset = from_here(self.dataset());
        match is_of_the_file {
            true => Owner::Suite { suite: self.name.clone(), dataset },
            false => Owner::Dataset { dataset },
        }
    }

    fn dataset(&self) -> &Path {
        self.keys.dataset.as_deref().unwrap_or("".as_ref())
    }

    fn mcp_url(&self) -> Option<&str> {
        let is_a_url = |word: &&String| word.starts_with("http://") || word.starts_with("https://");
        self.mcp.as_ref()?.first().filter(is_a_url).map(String::as_str)
    }

    /// The tools that the MCP server lists. They only describe it, so no call can reach it.
    fn tools_of(&self, server: &[String]) -> Result<Vec<Tool>> {
        if self.agent.is_from_a_flag {
            let problem =
                Problem::new("`mcp` gives its tools to the model alone, and an agent is named too")
                    .hint("to evaluate an agent that uses the server, leave out `mcp`");
            return Err(Error::unlocated(problem));
        }
        let connector = match self.mcp_url() {
            Some(url) => {
                let headers = self.agent.flagged_headers.iter();
                headers.fold(Server::http(&self.name, url), |connector, Header { name, value }| {
                    connector.header(name, value)
                })
            }
            None => {
                let mut command = Command::new(&server[0]);
                command.args(&server[1..]);
                Server::stdio(&self.name, command)
            }
        };
        let tools = connector.connect().map_err(Error::unlocated)?.tools();
        let described = |Tool { spec, .. }| {
            Tool::new(spec.name(), spec.description(), spec.parameters().clone())
        };
        Ok(tools.into_iter().map(described).collect())
    }

    /// The options that are also keys at the top of the file, and flags of every run.
    fn set_common_options(&self, options: &mut Options) -> Result<()> {
        let keys = &self.keys;
        options.repeats = keys.repeats.map(|count| count.0);
        options.timeout = keys.timeout.map(|time| time.0);
        options.calls.allow_unanswered = keys.allow_unanswered;
        keys.safe_tools.iter().try_for_each(|tools| options.set_safe_tools(tools))?;
        keys.answer_tools.iter().try_for_each(|names| options.set_answer_tools(names))?;
        options.set_unchecked(&keys.unchecked);
        options.set_mask(&keys.mask)?;
        options.set_tool_error(&keys.tool_error)
    }

    async fn run_trial(&self, cx: &Context, row: &Row) -> Result<Score> {
        self.check.iter().try_for_each(|check| check.demand_startable(cx))?;
        let has_commands = self.before_each.is_some() || self.check.is_some();
        let port =
            if has_commands && self.has_an_agent() { self.agent.port(cx).await? } else { None };
        let trial = Trial { cx, row, port };
        if let Some(before_each) = &self.before_each {
            before_each.prepare(trial).await?;
        }
        let score = match self.has_an_agent() {
            true => self.play_with_the_agent(cx, row).await?,
            false => ModelAlone { withholds_calls: self.keys.withhold_calls }.play(cx, row).await?,
        };
        match &self.check {
            Some(check) if cx.fault().is_none() => check.check(trial, score).await,
            _ => Ok(score),
        }
    }

    async fn play_with_the_agent(&self, cx: &Context, row: &Row) -> Result<Score> {
        if self.keys.withhold_calls {
            cx.proxy()?.withhold_calls();
        }
        let sending = Sending { keys: &self.keys, is_a_service: self.agent.is_a_service() };
        let played =
            cx.play_row(self.agent, row).await.inspect_err(|_| sending.explain_a_miss(cx, row))?;
        if self.check.is_some() {
            self.agent.linger(cx).await;
        }
        if let Some(problem) = sending.unsent(cx, row, &played.traces) {
            cx.note_fault(Fault::Setup, problem.to_string());
        }
        Ok(played.score)
    }
}

impl Code for Suite {
    fn set_options(&self, options: &mut Options) -> Result<()> {
        let keys = &self.keys;
        options.set_dataset(self.dataset());
        options.set_slices(keys.slices.iter().map(|field| field.trim()));
        for condition in keys.gate.iter().flat_map(|gate| gate.split(',')) {
            let gate = Gate::from(Condition::parse(condition)?);
            metrics::refuse_unless_measured(&gate.metric, self.check.is_some())
                .map_err(Error::unlocated)?;
            options.gates.push(gate);
        }
        if let Some(path) = &keys.system {
            options.set_system(read_system_prompt(path).map_err(|why| why.in_file(path))?);
        }
        self.set_common_options(options)?;
        if let Some(path) = &keys.tools {
            options.set_tools([Tool::load(path)?])?;
        }
        if let Some(server) = &self.mcp {
            options.set_tools([self.tools_of(server)?])?;
        }

        let commands = [&self.before_each, &self.check].map(|it| it.as_ref().map(|it| &it.words));
        let has_commands = commands.iter().any(Option::is_some);
        let service = self.agent.interface().filter(|_| self.has_an_agent());
        options.ignores_effects = self.check.is_none();
        options.shares_state =
            has_commands && !(self.has_an_agent() && self.agent.has_several_copies());
        options.commands = (has_commands || service.is_some())
            .then(|| secrets::redact(&json!([commands, service]).to_string()).into_owned());
        Ok(())
    }

    fn check(&self, case: &Case, tools: &[Tool]) -> Result<()> {
        row_reader::<Row>().check(case, tools)?;
        let row = Inputs { cx: None, case: Some(case), states: &[] }.case::<Row>(row_reader())?;
        let has_tools = self.has_an_agent() || !tools.is_empty() || row.prompt().tools.is_some();
        if !has_tools {
            // With nothing to call, every row that expects no call would pass.
            let problem = Problem::new(
                "there are no tools to offer, and no agent that has its own",
            )
            .hint("add `--tools FILE` or `--mcp COMMAND`, or the agent's command after `--`");
            return Err(Error::unlocated(problem));
        }
        // A `check` is given the whole row, and may act on any field.
        other_kinds::refuse(&case.fields, &row, self.check.is_some()).map_err(Error::unlocated)?;
        // No function of the user's could read a field that only looks like a demand on the reply.
        row.note_played();
        if let Some(problem) = case.reads.unchecked(true) {
            return Err(Error::unlocated(problem));
        }
        if self.check.is_none() {
            other_kinds::refuse_unchecked(case, &self.keys.slices).map_err(Error::unlocated)?;
        }
        Ok(())
    }

    fn evaluate<'a>(&'a self, inputs: Inputs<'a>) -> LocalFuture<'a, Result<Score>> {
        Box::pin(async move {
            let row: Row = inputs.case(row_reader())?;
            self.run_trial(inputs.cx.expect("a trial has a context"), &row).await
        })
    }
}

/// The way from the current folder to `file`, for a recording that others will check out.
fn from_here(file: &Path) -> String {
    let whole = |path: &Path| path.canonicalize().unwrap_or_default();
    let (target, here) = (whole(file), whole(".".as_ref()));
    let way = here.ancestors().enumerate().find_map(|(ups, folder)| {
        let below = target.strip_prefix(folder).ok()?;
        Some(PathBuf::from_iter(std::iter::repeat_n("..", ups)).join(below))
    });
    // There is no relative path to another drive, so fall back to `../NAME`.
    let path = way.unwrap_or_else(|| Path::new("..").join(file.file_name().unwrap_or_default()));
    Vec::from_iter(path.iter().map(|part| part.to_string_lossy())).join("/")
}
