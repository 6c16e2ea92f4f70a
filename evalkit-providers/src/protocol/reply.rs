//! The rules that turn any protocol's reply into a [`Response`].

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::Exchange;
use super::ending::Ending;
use super::history::fresh_id;
use super::values::{count, str_of};
use crate::{Arguments, ErrorKind, NativeTurn, ProviderError, Response, Stop, ToolCall, Usage};

/// One reply, read.
#[derive(Debug)]
pub(crate) struct Decoded {
    pub(crate) response: Response,
    /// The turn is not over: the server goes on when it is sent back.
    pub(crate) is_paused: bool,
    /// It goes on when the same request is sent with this token instead.
    pub(crate) continuation: Option<String>,
}

impl Decoded {
    /// Adds a call that the reply holds and that cannot be answered.
    pub(super) fn add_stray_call(&mut self, name: &str) {
        let evidence = format!("the reply holds a call of `{name}` outside its list of calls");
        self.response.tool_calls.push(ToolCall::new("", Arguments::Unparsable(evidence)));
        if self.response.stop == Stop::End {
            self.response.stop = Stop::ToolCalls;
        }
    }

    /// A paused turn and its continuation, as one turn.
    pub(crate) fn followed_by(self, mut next: Self) -> Self {
        let (mut first, joined) = (self.response, &mut next.response);
        joined.text.insert_str(0, &first.text);
        joined.tool_calls.splice(..0, first.tool_calls);
        joined.usage += first.usage;
        if joined.stop == Stop::End && !joined.tool_calls.is_empty() {
            joined.stop = Stop::ToolCalls;
        }
        fn parts(native: &mut Option<NativeTurn>) -> Option<&mut Vec<Value>> {
            match Arc::make_mut(&mut native.as_mut()?.turn) {
                Value::Array(blocks) => Some(blocks),
                content => content.get_mut("parts")?.as_array_mut(),
            }
        }
        match (parts(&mut first.native), parts(&mut joined.native)) {
            (Some(earlier), Some(later)) => drop(later.splice(..0, earlier.drain(..))),
            _ => joined.native = joined.native.take().or(first.native),
        }
        next
    }
}

/// A reply, being read.
pub(super) struct Draft<'a> {
    exchange: &'a Exchange<'a>,
    text: String,
    calls: Vec<ToolCall>,
    ids: HashSet<String>,
    /// What stood in place of the latest call's arguments, if it was blank.
    blank_arguments: Option<String>,
    /// [`Stop::End`], unless something cut the reply short.
    pub(super) ending: Stop,
    pub(super) usage: Usage,
}

impl<'a> Draft<'a> {
    pub(super) fn new(exchange: &'a Exchange<'a>) -> Self {
        Self {
            exchange,
            text: String::new(),
            calls: Vec::new(),
            ids: HashSet::new(),
            blank_arguments: None,
            ending: Stop::End,
            usage: Usage::default(),
        }
    }

    pub(super) fn add_text(&mut self, text: &Value) {
        self.text.push_str(str_of(text));
    }

    pub(super) fn add_refusal(&mut self, text: &Value) {
        if !str_of(text).is_empty() {
            self.add_text(text);
            self.ending = Stop::Refusal;
        }
    }

    /// Adds a call, under a fresh id if its own is missing or taken.
    pub(super) fn add_call(&mut self, id: &Value, name: &Value, arguments: &Value) -> &ToolCall {
        self.blank_arguments = match arguments {
            Value::Null => Some(String::new()),
            Value::String(text) if matches!(text.trim(), "" | "null") => Some(text.clone()),
            _ => None,
        };
        self.push(str_of(id), str_of(name), Arguments::read(arguments.clone()))
    }

    /// Adds a call of a custom tool, whose input is free text.
    pub(super) fn add_custom_call(&mut self, id: &Value, name: &Value, input: &Value) -> &ToolCall {
        let arguments = Map::from_iter([("input".to_owned(), input.clone())]);
        self.add_call(id, name, &arguments.into())
    }

    /// Adds a call that the server could not read. It is the model's mistake, so it is scored.
    pub(super) fn add_rejected_call(&mut self, evidence: &str) {
        self.blank_arguments = None;
        self.calls.push(ToolCall::new("", Arguments::Unparsable(evidence.to_owned())));
    }

    fn push(&mut self, id: &str, name: &str, arguments: Arguments) -> &ToolCall {
        let position = self.calls.len();
        let (mut id, mut spare) = (id.to_owned(), position);
        while id.is_empty() || !self.ids.insert(id.clone()) {
            id = fresh_id(self.exchange.request.messages.len(), spare);
            spare += 1;
        }
        self.calls.push(ToolCall::new(self.exchange.names.received(name), arguments).with_id(id));
        &self.calls[position]
    }

    /// Takes the server's word for why the turn ended, once its content has been read. `detail` is
    /// what the server adds about a broken call.
    pub(super) fn end(&mut self, reason: &str, detail: &str) -> Result<(), ProviderError> {
        match Ending::of(reason) {
            Ending::Length if self.ending == Stop::End => self.ending = Stop::Length,
            Ending::Filtered if self.ending == Stop::End => self.ending = Stop::Filtered,
            Ending::Refusal => self.ending = Stop::Refusal,
            Ending::BrokenCall => {
                self.add_rejected_call(if detail.is_empty() { reason } else { detail });
            }
            Ending::ForCalls if self.calls.is_empty() => self.add_rejected_call(reason),
            Ending::Interrupted => return Err(disowned(ErrorKind::Transient, reason)),
            Ending::Abandoned => return Err(disowned(ErrorKind::Rejected, reason)),
            // Silence passes for "call nothing", so it counts only if the model is known to have chosen it.
            Ending::Unknown if self.is_silent() && reason.is_empty() => {
                let message = "the reply is empty, and does not say why it ended";
                return Err(ProviderError::new(ErrorKind::Transient, message));
            }
            Ending::Unknown if self.is_silent() => {
                return Err(disowned(ErrorKind::Rejected, reason));
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether it holds nothing, and nothing cut it short.
    pub(super) fn is_silent(&self) -> bool {
        self.ending == Stop::End && self.text.is_empty() && self.calls.is_empty()
    }

    /// `native` is what the next request sends back as this turn.
    pub(super) fn finish(mut self, native: Option<Value>) -> Decoded {
        if self.ending == Stop::Length
            && let Some(blank) = self.blank_arguments
            && let Some(cut) = self.calls.last_mut()
        {
            *cut = ToolCall::new(cut.name(), Arguments::Unparsable(blank)).with_id(cut.id());
        }
        let has_calls = !self.calls.is_empty();
        let stop =
            if self.ending == Stop::End && has_calls { Stop::ToolCalls } else { self.ending };
        let native = native.map(|turn| NativeTurn::new(self.exchange.protocol, turn));
        let Self { text, calls: tool_calls, usage, .. } = self;
        let response = Response { text, tool_calls, stop, usage, native, ..Response::default() };
        Decoded { response, is_paused: false, continuation: None }
    }
}

/// A success that holds no answer is the server's fault, and never a model that stayed silent.
pub(super) fn lacks(field: &str) -> ProviderError {
    ProviderError::new(ErrorKind::Transient, format!("the reply has no `{field}`"))
}

/// The server ended the turn in a way that disowns what it holds.
pub(super) fn disowned(kind: ErrorKind, reason: &str) -> ProviderError {
    ProviderError::new(kind, format!("the server gave up on the reply: {reason}"))
}

/// The usage of either OpenAI protocol, whose fields differ only in their names.
pub(super) fn openai_usage(usage: &Value, [input, output]: [[&str; 2]; 2]) -> Usage {
    Usage {
        cached_tokens: count(&usage[input[1]]["cached_tokens"]),
        cache_write_tokens: count(&usage[input[1]]["cache_write_tokens"]),
        reasoning_tokens: count(&usage[output[1]]["reasoning_tokens"]),
        ..Usage::new(count(&usage[input[0]]), count(&usage[output[0]]))
    }
}

/// Makes the `arguments` of an OpenAI call fit to be sent back: the text of one JSON object.
pub(super) fn mend_for_replay(holder: &mut Value, call: &ToolCall) {
    let is_sound = call.arguments().is_some() && str_of(&holder["arguments"]).contains('{');
    if !is_sound {
        let arguments = Value::from(call.arguments().cloned().unwrap_or_default());
        holder["arguments"] = arguments.to_string().into();
    }
}
