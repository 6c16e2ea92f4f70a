//! A conversation, arranged as every protocol needs it.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Value, json};

use super::Exchange;
use super::forms::read_content;
use super::values::{items, str_of};
use crate::conversation::{self, Part, Unanswered};
use crate::{Image, Message, Protocol, ToolCall};

pub(super) enum Turn<'a> {
    User {
        text: &'a str,
        images: Vec<&'a Image>,
    },
    /// Items of the history as an agent wrote them.
    Verbatim(&'a [Value]),
    /// A model's turn in this protocol's own form, to be sent back unchanged.
    Native(&'a Value),
    /// A model's turn that was written by hand, or came through another protocol.
    Written {
        text: &'a str,
        calls: Vec<SentCall<'a>>,
    },
    /// The answers to the turn before, in the order of its calls.
    Results(Vec<ToolResult<'a>>),
}

#[derive(Clone)]
pub(super) struct SentCall<'a> {
    pub(super) id: Cow<'a, str>,
    pub(super) name: Cow<'a, str>,
    source: &'a ToolCall,
}

impl SentCall<'_> {
    /// `{}` stands in for unparsable arguments, which servers refuse in a history.
    pub(super) fn arguments(&self) -> Value {
        self.source.arguments().cloned().unwrap_or_default().into()
    }
}

pub(super) struct ToolResult<'a> {
    pub(super) id: Cow<'a, str>,
    pub(super) name: Cow<'a, str>,
    pub(super) content: &'a str,
    pub(super) images: Vec<&'a Image>,
    pub(super) is_error: bool,
    /// Which of the turn's calls it answers.
    position: usize,
    /// That turn, if it is native.
    pub(super) native: Option<&'a Value>,
    /// The result as an agent wrote it.
    pub(super) verbatim: Option<&'a Value>,
}

/// What an agent wrote for one message and its images, in a history that was edited elsewhere.
#[derive(Clone, Default)]
pub(super) struct Kept {
    /// The items that stand before it and are no message of the conversation, such as system messages.
    pub(super) before: Vec<Value>,
    /// A result, or the list of a turn's items.
    pub(super) own: Option<Value>,
}

/// An id for a call that has no usable one. It is the same in every run, so requests replay, and
/// it has the nine letters and digits that the strictest servers demand.
pub(super) fn fresh_id(message: usize, position: usize) -> String {
    format!("c{message:04}{position:04}")
}

/// Text alone, or a list of parts where there are images.
pub(super) fn content(
    text: &str,
    images: &[&Image],
    text_type: &str,
    image: fn(&Image) -> Value,
) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let text = (!text.is_empty()).then(|| json!({"type": text_type, "text": text}));
    text.into_iter().chain(images.iter().copied().map(image)).collect()
}

/// Each message with the images that follow it.
pub(super) fn with_images(messages: &[Message]) -> impl Iterator<Item = &[Message]> {
    messages.chunk_by(|before, next| {
        matches!(next, Message::Image { .. }) && !matches!(before, Message::Assistant { .. })
    })
}

pub(super) fn images(messages: &[Message]) -> impl Iterator<Item = &Image> {
    messages.iter().filter_map(|message| match message {
        Message::Image { image } => Some(image),
        _ => None,
    })
}

/// The ids of the calls whose results are in the same turn of Responses, because the vendor ran them.
pub(super) fn answered_in_turn(blocks: &[Value]) -> HashSet<String> {
    let outputs = blocks.iter().filter(|block| str_of(&block["type"]).ends_with("_output"));
    let ids = outputs.map(|output| str_of(&output["call_id"]));
    ids.filter(|id| !id.is_empty()).map(str::to_owned).collect()
}

impl Protocol {
    /// The list in a native turn that holds its calls.
    pub(super) fn blocks(self, turn: &Value) -> &[Value] {
        items(match self {
            Self::OpenAiChat | Self::Ollama => &turn["tool_calls"],
            Self::OpenAiResponses | Self::Anthropic => turn,
            Self::Gemini => &turn["parts"],
        })
    }

    /// The call that one of those blocks asks the client to run.
    pub(super) fn call_in(self, block: &Value) -> Option<conversation::CallPart<'_>> {
        if matches!(self, Self::OpenAiChat | Self::Ollama) {
            return block.is_object().then(|| conversation::CallPart::read(block));
        }
        read_content(block)?.into_iter().find_map(|part| match part {
            Part::Call(call) if !call.is_vendors => Some(call),
            _ => None,
        })
    }
}

impl Exchange<'_> {
    pub(super) fn turns(&self) -> Vec<Turn<'_>> {
        let mut turns = Vec::new();
        let mut unanswered = Unanswered::default();
        let (mut last_native, mut was_rejected, mut index) = (None, false, self.part.start);
        let results_hold_images =
            matches!(self.protocol, Protocol::Anthropic | Protocol::OpenAiResponses);
        let mut after_results = Vec::new();
        let mut groups = with_images(&self.request.messages[self.part.clone()]);
        for number in 0.. {
            let (group, kept) = (groups.next().unwrap_or_default(), self.kept.get(number));
            if !matches!(group, [Message::Tool { .. }, ..]) && !after_results.is_empty() {
                turns.push(Turn::User { text: "", images: std::mem::take(&mut after_results) });
            }
            turns.extend(
                kept.filter(|turn| !turn.before.is_empty())
                    .map(|turn| Turn::Verbatim(&turn.before)),
            );
            let verbatim = kept.and_then(|kept| kept.own.as_ref());
            let mut images: Vec<_> = images(group).collect();
            let turn = match group.first() {
                None => break,
                Some(Message::User { text }) => Some(Turn::User { text, images }),
                Some(Message::Image { .. }) => Some(Turn::User { text: "", images }),
                Some(Message::Assistant { text, tool_calls, native }) => {
                    last_native = verbatim.or_else(|| native.as_ref()?.of(self.protocol));
                    let calls = match last_native {
                        Some(turn) => {
                            self.native_calls(tool_calls, verbatim.is_none().then_some(turn))
                        }
                        None => self.written_calls(index, tool_calls),
                    };
                    was_rejected = tool_calls.iter().any(|call| call.name().is_empty());
                    unanswered = Unanswered::default();
                    for (position, call) in calls.iter().enumerate() {
                        unanswered.add(call.source, (position, call.clone()));
                    }
                    Some(last_native.map_or(Turn::Written { text, calls }, Turn::Native))
                }
                // This answers a call that was rejected, and so was not sent.
                Some(Message::Tool { call_id, name, .. })
                    if name.is_empty()
                        && was_rejected
                        && (call_id.is_empty() || last_native.is_none()) =>
                {
                    None
                }
                Some(Message::Tool { call_id, name, content, is_error }) => {
                    let is_blank = name.is_empty() && call_id.is_empty() && verbatim.is_none();
                    let answered =
                        unanswered.answer(call_id, name).map(|(at, call)| (at, call.id, call.name));
                    let stray = || (usize::MAX, self.own_id(call_id), self.names.sent(name));
                    if let Some((position, id, name)) = answered.or_else(|| (!is_blank).then(stray))
                    {
                        let verbatim = verbatim.filter(|_| id == *call_id || call_id.is_empty());
                        if verbatim.is_none() && !results_hold_images {
                            after_results.append(&mut images);
                        }
                        let (is_error, native) = (*is_error, last_native);
                        add(
                            &mut turns,
                            ToolResult {
                                id,
                                name,
                                content,
                                images,
                                is_error,
                                position,
                                native,
                                verbatim,
                            },
                        );
                    }
                    None
                }
            };
            turns.extend(
                turn.map(|turn| verbatim.map_or(turn, |native| Turn::Verbatim(items(native)))),
            );
            index += group.len();
        }
        turns
    }

    /// Gemini's newer models demand their own id back, and its older ones refuse any.
    fn own_id<'s>(&self, id: impl Into<Cow<'s, str>>) -> Cow<'s, str> {
        if self.protocol == Protocol::Gemini { "".into() } else { id.into() }
    }

    /// The calls under the ids that `turn` has for them, which may be none: the ones that we or a
    /// client made up mean nothing to the server.
    fn native_calls<'s>(
        &'s self,
        calls: &'s [ToolCall],
        turn: Option<&Value>,
    ) -> Vec<SentCall<'s>> {
        let blocks = turn.into_iter().flat_map(|turn| self.protocol.blocks(turn));
        let ids: Vec<_> =
            blocks.filter_map(|block| Some(self.protocol.call_in(block)?.id)).collect();
        let known: HashSet<_> =
            ids.iter().map(String::as_str).filter(|id| !id.is_empty()).collect();
        let calls = calls.iter().enumerate().map(|(position, source)| {
            let id = ids.get(position).filter(|_| !known.contains(source.id()));
            let id = id.map_or(source.id().into(), |id| id.clone().into());
            SentCall { id, name: self.names.sent(source.name()), source }
        });
        calls.collect()
    }

    fn written_calls<'s>(&'s self, message: usize, calls: &'s [ToolCall]) -> Vec<SentCall<'s>> {
        let mut taken = HashSet::new();
        // A call that the server rejected has no name, and cannot be sent back.
        let calls = calls.iter().filter(|call| !call.name().is_empty());
        let calls = calls.enumerate().map(|(position, source)| {
            let mut id = Cow::from(source.id());
            let is_refused = self.protocol == Protocol::Anthropic
                && !id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            if id.is_empty() || is_refused || taken.contains(&id) {
                id = fresh_id(message, position).into();
            }
            taken.insert(id.clone());
            SentCall { id: self.own_id(id), name: self.names.sent(source.name()), source }
        });
        calls.collect()
    }
}

fn add<'a>(turns: &mut Vec<Turn<'a>>, result: ToolResult<'a>) {
    if let Some(Turn::Results(results)) = turns.last_mut() {
        let place = results.partition_point(|other| other.position <= result.position);
        results.insert(place, result);
    } else {
        turns.push(Turn::Results(vec![result]));
    }
}
