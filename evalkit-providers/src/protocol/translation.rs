//! Fits a request to the protocol of its provider.
//!
//! Each thing that a request asks for has one of three fates. It carries over. Or it is a
//! *concession*: the model still gets the same question, and the user is told what the server does
//! not do. Or the model would get another question, and the request is refused by name.

use std::borrow::Cow;

use serde_json::Value;

use super::serve::WireRequest;
use super::{Dialect, history};
use crate::{ErrorKind, Message, Protocol, ProviderError, Request, ToolChoice, ToolSpec};

/// The levels of reasoning effort that any vendor has, from the least.
const EFFORTS: [&str; 6] = ["minimal", "low", "medium", "high", "xhigh", "max"];

/// Where a protocol has no flag for a failed call, the result's text begins so.
const FAILURE: &str = "Error: ";

/// A request as its provider can take it.
pub(crate) struct Translation<'a> {
    pub(crate) request: Cow<'a, Request>,
    concessions: Vec<String>,
    protocol: Protocol,
    /// What the protocol cannot carry, as a user would name it.
    lost: Vec<String>,
    /// The reasoning effort is the one that an agent chose for another vendor's model.
    has_agent_s_effort: bool,
    /// That effort and the one that is sent, where they differ.
    nearest_effort: Option<(&'static str, &'static str)>,
}

impl<'a> Translation<'a> {
    pub(crate) fn new(
        protocol: Protocol,
        dialect: &Dialect,
        request: &'a Request,
    ) -> Result<Self, ProviderError> {
        let mut translation = Self {
            request: Cow::Borrowed(request),
            concessions: Vec::new(),
            protocol,
            lost: Vec::new(),
            has_agent_s_effort: false,
            nearest_effort: None,
        };
        match request.wire.as_deref() {
            Some(wire) if wire.protocol == protocol => return Ok(translation),
            Some(wire) => translation.translate(wire, dialect),
            None => {}
        }
        translation.note_unenforced();
        let mut images = history::images(&request.messages);
        if protocol == Protocol::Ollama && images.any(|image| image.url().is_some()) {
            translation.lost.push("an image's URL".to_owned());
        }
        if translation.lost.is_empty() {
            return Ok(translation);
        }
        let lost = translation.lost.join(", ");
        let message = format!(
            "the provider's protocol `{protocol}` cannot carry {lost}; leave that out, or choose a \
             provider that speaks the agent's protocol"
        );
        Err(ProviderError::new(ErrorKind::Rejected, message))
    }

    /// Leaves out what `refusal` says that this model lacks, and says whether to ask again. Only
    /// Ollama's server knows which of its models can think.
    pub(crate) fn give_way_to(&mut self, refusal: &ProviderError) -> bool {
        let is_about_thinking = self.protocol == Protocol::Ollama
            && refusal.status() == Some(400)
            && refusal.to_string().contains("think");
        if !(is_about_thinking && std::mem::take(&mut self.has_agent_s_effort)) {
            return false;
        }
        self.request.to_mut().settings.reasoning_effort = None;
        self.nearest_effort = None;
        self.concede("refuses a reasoning effort for this model, so the agent's is not sent");
        true
    }

    /// What was asked for and is not done, a sentence each.
    pub(crate) fn into_concessions(mut self) -> Vec<String> {
        if let Some((asked, nearest)) = self.nearest_effort {
            self.concede(&format!("has no reasoning effort `{asked}`, so `{nearest}` is sent"));
        }
        self.concessions
    }

    /// What only an agent's request needs, since its author wrote it for another vendor. A setting
    /// that the user has put in place of the agent's is sent as it is, for the server to judge.
    fn translate(&mut self, wire: &WireRequest, dialect: &Dialect) {
        self.lost = wire.lost_in(self.protocol, &self.request);
        for name in wire.dispensable() {
            self.concede(&format!("has no place for {name}, so that is not sent"));
        }
        let tools = self.request.tools.iter().map(|tool| wire.self_contained(tool)).collect();
        self.request.to_mut().tools = tools;
        if !matches!(self.protocol, Protocol::Anthropic | Protocol::Gemini) {
            self.request.to_mut().messages.iter_mut().for_each(say_that_it_failed);
        }
        self.fit_effort(wire);
        if self.protocol == Protocol::Anthropic {
            self.close_schema();
            if !dialect.has_own_version {
                self.leave_out_sampling(wire);
            }
        }
    }

    fn fit_effort(&mut self, wire: &WireRequest) {
        let effort = &self.request.settings.reasoning_effort;
        self.has_agent_s_effort =
            effort.is_some() && *effort == wire.read.settings.reasoning_effort;
        let rank = |word: &str| EFFORTS.iter().position(|level| *level == word);
        let Some(asked) = effort.as_deref().and_then(rank).filter(|_| self.has_agent_s_effort)
        else {
            return;
        };
        let (least, most) = match self.protocol {
            Protocol::OpenAiChat | Protocol::OpenAiResponses => return,
            Protocol::Anthropic => ("low", "max"),
            Protocol::Ollama => ("low", "high"),
            Protocol::Gemini => ("minimal", "xhigh"),
        };
        let nearest = Some(asked).clamp(rank(least), rank(most)).map_or(most, |at| EFFORTS[at]);
        let asked = EFFORTS[asked];
        if nearest != asked {
            self.request.to_mut().settings.reasoning_effort = Some(nearest.to_owned());
            self.nearest_effort = Some((asked, nearest));
        }
    }

    /// The version of Anthropic's API that evalkit speaks refuses these settings at any value.
    fn leave_out_sampling(&mut self, wire: &WireRequest) {
        let (agent_s, settings) = (&wire.read.settings, &mut self.request.to_mut().settings);
        let left_out = [
            ("temperature", settings.temperature.take_if(|own| Some(*own) == agent_s.temperature)),
            ("top_p", settings.top_p.take_if(|own| Some(*own) == agent_s.top_p)),
        ];
        for (name, _) in left_out.into_iter().filter(|(_, value)| value.is_some()) {
            self.concede(&format!(
                "refuses `{name}`, so the agent's is not sent; for a server that takes it, give the \
                 provider `headers = {{ anthropic-version = \"2023-06-01\" }}`"
            ));
        }
    }

    /// Anthropic holds a reply to a schema only if each object in it lists all its properties.
    fn close_schema(&mut self) {
        let schema = &mut self.request.to_mut().settings.response_schema;
        if schema.as_mut().is_some_and(|schema| !close_objects(schema)) {
            let lost = "a reply format that allows any properties, as `json_object` does";
            self.lost.push(lost.to_owned());
        }
    }

    /// Notes the constraints that the server does not put on the model. The trial is scored on what
    /// the model does without them.
    fn note_unenforced(&mut self) {
        let Request { tools, settings, .. } = &*self.request;
        let is_forced = !tools.is_empty()
            && matches!(settings.tool_choice, Some(ToolChoice::Required | ToolChoice::Tool(_)));
        let strict = tools.iter().filter(|tool| ToolSpec::is_strict(tool)).count();
        let lacks_strict = match self.protocol {
            Protocol::Ollama => strict > 0,
            Protocol::Gemini => (1..tools.len()).contains(&strict) && !is_forced,
            _ => false,
        };
        let is_limited = !tools.is_empty() && settings.parallel_tool_calls == Some(false);
        if is_limited && matches!(self.protocol, Protocol::Ollama | Protocol::Gemini) {
            self.concede("cannot turn off parallel calls, so an answer may hold several");
        }
        if is_forced && self.protocol == Protocol::Ollama {
            self.concede("cannot enforce `tool_choice`, so the model may answer without that call");
        }
        if lacks_strict {
            self.concede("cannot enforce a tool's `strict`, so a call may not fit its schema");
        }
    }

    fn concede(&mut self, what: &str) {
        self.concessions.push(format!("a server that speaks `{}` {what}", self.protocol));
    }
}

fn say_that_it_failed(message: &mut Message) {
    if let Message::Tool { content, is_error: true, .. } = message
        && !content.starts_with(FAILURE)
    {
        content.insert_str(0, FAILURE);
    }
}

/// Forbids further properties in each object of `schema`, as Anthropic's own SDKs do. It is false if
/// some object is meant to have them.
fn close_objects(schema: &mut Value) -> bool {
    let Value::Object(keywords) = schema else { return true };
    let mut is_closed = true;
    let is_object = keywords.get("type").is_some_and(|kind| {
        kind == "object" || kind.as_array().is_some_and(|kinds| kinds.contains(&"object".into()))
    });
    if is_object {
        let lists_properties = keywords.contains_key("properties");
        let further = keywords.entry("additionalProperties").or_insert((!lists_properties).into());
        is_closed = *further == false;
    }
    for (keyword, value) in keywords {
        let inner: Vec<&mut Value> = match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().collect()
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(listed)) => {
                listed.iter_mut().collect()
            }
            ("items", one) => vec![one],
            _ => Vec::new(),
        };
        inner.into_iter().for_each(|schema| is_closed &= close_objects(schema));
    }
    is_closed
}
