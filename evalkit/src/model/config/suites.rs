//! The tables `[agent]` and `[suites.NAME]`, which say what `evalkit run` runs.
//!
//! Each type is read from the file and from the command line, so every key is a flag too.

use std::path::PathBuf;
use std::str::FromStr;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::values::{self, Count, TimeSpan};
use crate::support::Problem;

// The comments of the fields are the text of `--help`.
#[derive(Clone, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, expecting = "the table `[agent]`")]
pub(crate) struct AgentKeys {
    /// The agent's command, in place of the words after --
    #[arg(long, value_name = "COMMAND", conflicts_with = "agent")]
    pub(crate) command: Option<CommandLine>,
    /// Start the agent once, as a service, and post each turn here, as in
    /// 'http://127.0.0.1:{port}/chat'
    #[arg(long)]
    pub(crate) url: Option<String>,
    /// What to post, with {prompt}, {session} or {messages} in it
    #[arg(long, value_name = "JSON", value_parser = body)]
    pub(crate) body: Option<Value>,
    /// Send this header to the service, or to an MCP server's URL; repeat the flag for more
    #[arg(long = "header", alias = "headers", value_name = "NAME: VALUE")]
    #[serde(deserialize_with = "headers")]
    pub(crate) headers: Vec<Header>,
    /// Where the reply is in the service's JSON, such as /message
    #[arg(long, value_name = "POINTER")]
    pub(crate) reply: Option<String>,
    /// Run at most this many copies of the service [default: 4, or 1 in a replay]
    #[arg(long, value_name = "N")]
    pub(crate) copies: Option<Count>,
    /// End a live turn once the service has asked no model for this long [default: 1s]
    #[arg(long, value_name = "TIME")]
    pub(crate) linger: Option<TimeSpan>,
    /// Give the service this long to listen [default: 1m]
    #[arg(long, value_name = "TIME")]
    pub(crate) start_timeout: Option<TimeSpan>,
}

#[derive(Clone, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, expecting = "a table such as `[suites.NAME]`")]
pub(crate) struct SuiteKeys {
    /// The cases, in place of those of the suite that a filter names
    #[arg(long, value_name = "FILE")]
    pub(crate) dataset: Option<PathBuf>,
    /// What a suite must reach, such as 'selection >= 0.9, arguments >= 0.9'. The other metrics are
    /// score, pass, schema, cost, latency_p50, latency_p95, reply, output,
    /// rubric, check, success, recall.TOOL and precision.TOOL [default: pass >= 1]
    #[arg(long, value_name = "EXPR")]
    #[serde(deserialize_with = "one_or_more")]
    pub(crate) gate: Vec<String>,
    /// Hold each value of these fields of the rows to the gates too
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_more")]
    pub(crate) slices: Vec<String>,
    /// Run this before each trial, to reset your test data
    #[arg(long, value_name = "COMMAND")]
    pub(crate) before_each: Option<CommandLine>,
    /// Run this after each trial, which passes only if it exits with 0
    #[arg(long, value_name = "COMMAND")]
    pub(crate) check: Option<CommandLine>,
    /// Offer the model the tools of this MCP server, with no agent. None of them is run
    #[arg(long, value_name = "COMMAND|URL")]
    pub(crate) mcp: Option<CommandLine>,
    /// The tools to offer, as JSON or YAML. With an agent, they only check the cases
    #[arg(long, value_name = "FILE")]
    pub(crate) tools: Option<PathBuf>,
    /// The system prompt. An agent must take it from the file that EVALKIT_MESSAGES names; to
    /// replace an agent's own, use --set system=FILE
    #[arg(long, value_name = "FILE")]
    pub(crate) system: Option<PathBuf>,
    /// Keep the model's calls from the agent, so that no real tool runs
    #[arg(long)]
    pub(crate) withhold_calls: bool,

    // The flags of these are those of every run.
    #[arg(skip)]
    pub(crate) repeats: Option<Count>,
    #[arg(skip)]
    pub(crate) timeout: Option<TimeSpan>,
    #[arg(skip)]
    pub(crate) safe_tools: Option<Value>,
    #[arg(skip)]
    pub(crate) answer_tools: Option<Vec<String>>,
    #[arg(skip)]
    pub(crate) allow_unanswered: Option<bool>,
    #[arg(skip)]
    pub(crate) mask: Vec<String>,
    #[arg(skip)]
    pub(crate) tool_error: Vec<String>,
    #[arg(skip)]
    pub(crate) unchecked: Vec<String>,
}

impl AgentKeys {
    /// These flags, with the file's keys wherever they say nothing.
    pub(crate) fn over(self, file: Self) -> Self {
        Self {
            command: self.command.or(file.command),
            url: self.url.or(file.url),
            body: self.body.or(file.body),
            // Of two headers of one name, the later is sent.
            headers: [file.headers, self.headers].concat(),
            reply: self.reply.or(file.reply),
            copies: self.copies.or(file.copies),
            linger: self.linger.or(file.linger),
            start_timeout: self.start_timeout.or(file.start_timeout),
        }
    }
}

impl SuiteKeys {
    /// These flags, with the file's keys wherever they say nothing.
    pub(crate) fn over(self, file: Self) -> Self {
        let or = |flags: Vec<String>, file| if flags.is_empty() { file } else { flags };
        Self {
            dataset: self.dataset.or(file.dataset),
            gate: or(self.gate, file.gate),
            slices: or(self.slices, file.slices),
            before_each: self.before_each.or(file.before_each),
            check: self.check.or(file.check),
            mcp: self.mcp.or(file.mcp),
            tools: self.tools.or(file.tools),
            system: self.system.or(file.system),
            withhold_calls: self.withhold_calls || file.withhold_calls,
            ..file
        }
    }
}

/// A program and its arguments. No shell ever runs it.
#[derive(Clone)]
pub(crate) enum CommandLine {
    Words(Vec<String>),
    /// To be split at its spaces, where they are not quoted.
    Line(String),
}

impl From<String> for CommandLine {
    fn from(line: String) -> Self {
        Self::Line(line)
    }
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The usual message about a wrong type would quote the value, which may hold a key.
        let mistake =
            |_| D::Error::custom("expected a command, such as [\"python\", \"agent.py\"]");
        match Value::deserialize(deserializer)? {
            Value::String(line) => Ok(Self::Line(line)),
            list => serde_json::from_value(list).map(Self::Words).map_err(mistake),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Header {
    pub(crate) name: String,
    pub(crate) value: String,
}

impl FromStr for Header {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let (name, value) = text.split_once(':').ok_or("expected a name, a colon and a value")?;
        Ok(Self { name: name.trim().to_owned(), value: value.trim().to_owned() })
    }
}

fn headers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Header>, D::Error> {
    let table = values::headers(deserializer)?;
    Ok(table.into_iter().map(|(name, value)| Header { name, value }).collect())
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(one) => Ok(vec![one]),
        list => serde_json::from_value(list)
            .map_err(|_| D::Error::custom("expected a text in quotes, or a list of them")),
    }
}

/// JSON, or else plain text such as `{prompt}`. What has a key in it was meant as JSON.
fn body(text: &str) -> Result<Value, Problem> {
    match serde_json::from_str(text) {
        Err(_) if !(text.trim_start().starts_with('{') && text.contains([':', '='])) => {
            Ok(text.into())
        }
        parsed => parsed.map_err(|why| {
            format!("expected JSON, such as {{\"message\": \"{{prompt}}\"}}: {why}").into()
        }),
    }
}
