//! The agent that `[agent]` and the flags describe, which all suites share.

use std::sync::OnceLock;

use serde_json::json;
use tokio::runtime::Handle;

use super::words;
use crate::agent::{Agent, Answer, PORT, Process, Service, ServiceBuilder};
use crate::context::{Context, Prompt};
use crate::model::config::suites::{AgentKeys, Header};
use crate::support::error::{Error, Result};
use crate::support::{Problem, secrets};

pub(super) struct GivenAgent {
    /// Its command, which is empty if there is no agent.
    pub(super) words: Vec<String>,
    /// A flag named it, and not the file.
    pub(super) is_from_a_flag: bool,
    /// The headers of the command line, which are also for an MCP server.
    pub(super) flagged_headers: Vec<Header>,
    keys: AgentKeys,
    service: OnceLock<Service>,
}

impl GivenAgent {
    pub(super) fn new(flags: AgentKeys, file: AgentKeys) -> Result<Self, Problem> {
        let (is_from_a_flag, flagged_headers) = (flags.command.is_some(), flags.headers.clone());
        flagged_headers
            .iter()
            .for_each(|header| secrets::learn_header(&header.name, &header.value));
        let mut keys = flags.over(file);
        // `--url ''` starts a command for each turn, although the file describes a service.
        let is_unset = keys.url.take_if(|url| url.is_empty()).is_some();
        let words = keys.command.as_ref().map(|command| words::of("command", command));
        let words = words.transpose()?.unwrap_or_default();
        let agent = Self { words, is_from_a_flag, flagged_headers, keys, service: OnceLock::new() };
        match agent.builder() {
            Some(service) => service.check()?,
            None if agent.keys.url.is_some() => {
                return Err(Problem::new("the agent has a `url` and no `command`").hint(
                    "evalkit sees the model calls only of a service that it starts, so add the command",
                ));
            }
            None if is_unset => {}
            None => agent.refuse_the_keys_of_a_service()?,
        }
        Ok(agent)
    }

    /// Without a `url`, a server would be started for each turn, and would never end.
    fn refuse_the_keys_of_a_service(&self) -> Result<(), Problem> {
        let AgentKeys { body, headers, reply, copies, linger, start_timeout, .. } = &self.keys;
        let given = [
            (PORT, self.words.iter().any(|word| word.contains(PORT))),
            ("body", body.is_some()),
            ("headers", headers.len() > self.flagged_headers.len()),
            ("reply", reply.is_some()),
            ("copies", copies.is_some()),
            ("linger", linger.is_some()),
            ("start_timeout", start_timeout.is_some()),
        ];
        match given.into_iter().find(|(_, is_given)| *is_given) {
            Some((key, _)) => {
                Err(Problem::new(format!("`{key}` is for a service, and the agent has no `url`"))
                    .hint("add one, such as \"http://127.0.0.1:{port}/chat\""))
            }
            None => Ok(()),
        }
    }

    pub(super) fn is_a_service(&self) -> bool {
        self.keys.url.is_some()
    }

    /// Whether the user has asked for copies side by side.
    pub(super) fn has_several_copies(&self) -> bool {
        self.keys.copies.is_some_and(|copies| copies.0 > 1)
    }

    /// What is sent to a service and read from it, for a resume to compare.
    pub(super) fn interface(&self) -> Option<String> {
        let AgentKeys { url, body, reply, .. } = &self.keys;
        Some(json!([url.as_ref()?, body, reply]).to_string())
    }

    fn process(&self) -> Option<Process> {
        self.words.split_first().map(|(program, arguments)| Process::new(program).args(arguments))
    }

    fn builder(&self) -> Option<ServiceBuilder> {
        let keys = self.keys.clone();
        let mut service = Service::builder(self.process()?, keys.url?);
        for Header { name, value } in keys.headers {
            service = service.header(name, value);
        }
        if let Some(body) = keys.body {
            service = service.body(body);
        }
        if let Some(pointer) = keys.reply {
            service = service.reply(pointer);
        }
        if let Some(copies) = keys.copies {
            service = service.copies(copies.0 as usize);
        }
        if let Some(linger) = keys.linger {
            service = service.linger(linger.0);
        }
        if let Some(timeout) = keys.start_timeout {
            service = service.start_timeout(timeout.0);
        }
        Some(service)
    }

    /// Starts it, if it is a service.
    pub(super) fn start(&self) -> Result<(), Problem> {
        if let Some(builder) = self.builder() {
            let service = Handle::current().block_on(builder.start()).map_err(|error| error.0)?;
            self.service.get_or_init(|| service);
        }
        Ok(())
    }

    /// Lets a service finish its background work.
    pub(super) async fn linger(&self, cx: &Context) {
        if let Some(service) = self.service.get() {
            service.linger(cx).await;
        }
    }

    /// The port of the copy that serves the trial `cx`, if it is a service.
    pub(super) async fn port(&self, cx: &Context) -> Result<Option<u16>> {
        match self.service.get() {
            Some(service) => service.port(cx).await.map(Some),
            None => Ok(None),
        }
    }
}

impl Agent for GivenAgent {
    async fn respond(&self, cx: Context, prompt: Prompt) -> Result<Answer> {
        match (self.service.get(), self.process()) {
            (Some(service), _) => service.respond(cx, prompt).await,
            (None, Some(process)) => process.respond(cx, prompt).await,
            (None, None) => Err(Error::unlocated("there is no agent")),
        }
    }
}
