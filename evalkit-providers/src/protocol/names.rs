//! Tool names that a protocol refuses, mapped there and back.

use std::borrow::Cow;

use crate::{Protocol, ToolSpec};

/// The names that stand in for refused ones in one request.
pub(super) struct ToolNames<'a> {
    rule: Option<Rule>,
    /// A tool's own name, and the one that is sent.
    aliases: Vec<(&'a str, String)>,
}

#[derive(Clone, Copy)]
struct Rule {
    max_length: usize,
    punctuation: &'static str,
    starts_with_a_letter: bool,
}

impl Rule {
    fn of(protocol: Protocol) -> Option<Self> {
        let (max_length, punctuation) = match protocol {
            Protocol::OpenAiChat | Protocol::OpenAiResponses => (64, "_-"),
            Protocol::Anthropic => (128, "_-"),
            Protocol::Gemini => (128, "_-.:"),
            Protocol::Ollama => return None,
        };
        Some(Self { max_length, punctuation, starts_with_a_letter: protocol == Protocol::Gemini })
    }

    fn allows(self, c: char) -> bool {
        c.is_ascii_alphanumeric() || self.punctuation.contains(c)
    }

    fn starts_well(self, name: &str) -> bool {
        name.starts_with(|c: char| {
            !self.starts_with_a_letter || c.is_ascii_alphabetic() || c == '_'
        })
    }

    fn accepts(self, name: &str) -> bool {
        name.len() <= self.max_length
            && self.starts_well(name)
            && name.chars().all(|c| self.allows(c))
    }

    /// The nearest accepted name that is not taken. The model reads it, so it changes little.
    fn alias(self, name: &str, is_taken: impl Fn(&str) -> bool) -> String {
        let mut stem: String = name.chars().map(|c| if self.allows(c) { c } else { '_' }).collect();
        if !self.starts_well(&stem) {
            stem.insert(0, '_');
        }
        let mut alias = stem[..stem.len().min(self.max_length)].to_owned();
        let mut number = 1;
        while is_taken(&alias) {
            number += 1;
            let suffix = format!("_{number}");
            alias = format!("{}{suffix}", &stem[..stem.len().min(self.max_length - suffix.len())]);
        }
        alias
    }
}

impl<'a> ToolNames<'a> {
    /// The tools `as_written` keep their names: an agent chose them for this protocol.
    pub(super) fn new(protocol: Protocol, tools: &'a [ToolSpec], as_written: &[ToolSpec]) -> Self {
        let mut names = Self { rule: Rule::of(protocol), aliases: Vec::new() };
        let Some(rule) = names.rule else { return names };
        let own = || tools.iter().map(ToolSpec::name);
        let is_kept = |name: &str| as_written.iter().any(|tool| tool.name() == name);
        for name in own().filter(|name| !rule.accepts(name) && !is_kept(name)) {
            let alias = rule.alias(name, |alias| {
                own().any(|name| name == alias) || names.aliases.iter().any(|pair| pair.1 == alias)
            });
            names.aliases.push((name, alias));
        }
        names
    }

    /// The name under which a tool on offer is sent.
    pub(super) fn offered<'s>(&'s self, name: &'s str) -> &'s str {
        self.aliases.iter().find(|(own, _)| *own == name).map_or(name, |(_, alias)| alias)
    }

    /// The name under which any tool is sent: a history may hold one that is not on offer.
    pub(super) fn sent<'s>(&'s self, name: &'s str) -> Cow<'s, str> {
        let name = self.offered(name);
        match self.rule {
            Some(rule) if !rule.accepts(name) => rule.alias(name, |_| false).into(),
            _ => name.into(),
        }
    }

    /// The tool that a model means. A name that was never sent stays as the model wrote it.
    pub(super) fn received<'s>(&'s self, name: &'s str) -> &'s str {
        self.aliases.iter().find(|(_, alias)| alias == name).map_or(name, |(own, _)| own)
    }
}
