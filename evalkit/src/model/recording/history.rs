//! Holds each message of a conversation once, on disk and in memory.
//!
//! Every request repeats the conversation so far. So a call names one earlier call of its trial as
//! its base, and gives ranges of that call's messages in place of their text.

use std::borrow::Borrow;
use std::sync::Arc;

use evalkit_providers::conversation::Unanswered;
use evalkit_providers::{Image, Message, Request, ToolSpec};
use serde::de::Error;
use serde_json::value::RawValue;

use super::format::{Piece, RecordedCall, StoredRequest, image_id, system_id};

/// How many of the latest calls may serve as a base.
const CANDIDATES: usize = 64;

/// In a damaged file, a few ranges could ask for any number of messages.
const MOST_MESSAGES: usize = 1 << 20;

impl StoredRequest {
    /// Shares what messages it can with the trial's `earlier` calls.
    pub(crate) fn new(request: &Request, earlier: &[Arc<RecordedCall>]) -> Self {
        let anonymous = request.wire.as_ref().map(|_| without_ids(&request.messages));
        let messages = anonymous.as_ref().unwrap_or(&request.messages);
        let base = base_of(messages, earlier).map(|at| &earlier[at]);
        let known = base.map(|base| conversation(base)).unwrap_or_default();
        let pieces = split(messages, &known, |message| Arc::new(as_stored(message)));
        let messages = join(pieces, &known, usize::MAX).expect("the pieces were cut from these");
        // The messages shared with the base call have already been searched for the working folder.
        // Skipping them keeps a long tool loop from searching them again in every turn.
        let searched = base.map_or(0, |base| common_start(&messages, &base.request.messages));
        let in_the_base = base.and_then(|base| base.request.folder.as_deref());
        Self {
            folder: super::folder::named_in(request, &messages[searched..], in_the_base),
            server: None,
            model: None,
            rest: request.wire.as_ref().map(|wire| wire.rest().clone()),
            system: request.system.as_deref().map(system_id),
            base: None,
            messages,
            tools: request.tools.iter().map(ToolSpec::id).collect(),
            settings: request.settings.storable().into(),
        }
    }
}

/// The form in which `call` is written after `earlier`.
pub(super) fn pack(call: &RecordedCall, earlier: &[Arc<RecordedCall>]) -> RecordedCall<Piece> {
    let base = base_of(&call.request.messages, earlier);
    let known = base.map(|at| conversation(&earlier[at])).unwrap_or_default();
    let pieces = split(&call.request.messages, &known, Arc::clone);
    let repeats = pieces.iter().any(|piece| matches!(piece, Piece::Repeated(..)));
    call.with_messages(base.filter(|_| repeats).map(|at| at + 1), pieces)
}

/// Reads a call that was written after `earlier`.
pub(super) fn unpack(
    line: &[u8],
    earlier: &[Arc<RecordedCall>],
) -> serde_json::Result<Arc<RecordedCall>> {
    let call: RecordedCall<&RawValue> = serde_json::from_slice(line)?;
    let base = call.request.base.and_then(|number| earlier.get(number.checked_sub(1)?));
    let known = base.map(|base| conversation(base)).unwrap_or_default();
    let piece = |json: &&RawValue| match json.get() {
        range if range.starts_with('[') => serde_json::from_slice(range.as_bytes())
            .map(|(first, last)| Piece::Repeated(first, last)),
        message => serde_json::from_slice(message.as_bytes()).map(Piece::New),
    };
    let pieces = call.request.messages.iter().map(piece).collect::<Result<_, _>>()?;
    let messages = join(pieces, &known, MOST_MESSAGES)
        .ok_or_else(|| Error::custom("a call repeats messages that no earlier call holds"))?;
    Ok(Arc::new(call.with_messages(None, messages)))
}

/// The latest call whose request `messages` continue, or else the one that begins most like them.
fn base_of(messages: &[impl Borrow<Message>], earlier: &[Arc<RecordedCall>]) -> Option<usize> {
    let mut best = None;
    for (at, call) in earlier.iter().enumerate().rev().take(CANDIDATES) {
        let shared = common_start(messages, &call.request.messages);
        if shared == call.request.messages.len() && best.is_none_or(|(most, _)| shared > most) {
            return Some(at);
        }
        best = best.max(Some((shared, at)));
    }
    best.map(|(_, at)| at)
}

/// The messages of `call`, followed by its reply. A later call's ranges point into this list.
fn conversation(call: &RecordedCall) -> Vec<Arc<Message>> {
    let (text, tool_calls) = (call.response.text.clone(), call.response.tool_calls.clone());
    let mut reply = vec![Message::Assistant { text, tool_calls, native: None }];
    if call.request.rest.is_some() {
        reply = without_ids(&reply);
    }
    call.request.messages.iter().cloned().chain(reply.into_iter().map(Arc::new)).collect()
}

/// Encodes `messages` as ranges of `known` where possible, and as new messages elsewhere.
fn split<M: Borrow<Message>>(
    mut messages: &[M],
    known: &[Arc<Message>],
    new: impl Fn(&M) -> Arc<Message>,
) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while let Some(first) = messages.first() {
        let start = known.iter().position(|known| is_same(first.borrow(), known));
        let count = start.map_or(1, |start| common_start(messages, &known[start..]));
        pieces.push(match start {
            Some(start) => Piece::Repeated(start + 1, start + count),
            None => Piece::New(new(first)),
        });
        messages = &messages[count..];
    }
    pieces
}

/// The reverse of `split`. It gives `None` if a range is out of bounds, or comes after `most`
/// messages.
fn join(pieces: Vec<Piece>, known: &[Arc<Message>], most: usize) -> Option<Vec<Arc<Message>>> {
    let mut messages = Vec::with_capacity(known.len() + 1);
    for piece in pieces {
        match piece {
            Piece::New(message) => messages.push(message),
            Piece::Repeated(first, last) => {
                let repeated = known.get(first.checked_sub(1)?..last);
                messages.extend_from_slice(repeated.filter(|_| messages.len() < most)?);
            }
        }
    }
    Some(messages)
}

fn common_start(messages: &[impl Borrow<Message>], known: &[Arc<Message>]) -> usize {
    messages.iter().zip(known).take_while(|(new, known)| is_same((*new).borrow(), known)).count()
}

/// A server's own form of a turn is kept with its response, and is no part of a stored request.
fn is_same(a: &Message, b: &Message) -> bool {
    std::ptr::eq(a, b)
        || match (a, b) {
            (
                Message::Assistant { text, tool_calls, .. },
                Message::Assistant { text: other_text, tool_calls: other_calls, .. },
            ) => text == other_text && tool_calls == other_calls,
            (Message::Image { image, .. }, Message::Image { image: stored, .. }) => {
                image_id(image).as_deref().or(image.url()) == stored.url()
            }
            _ => a == b,
        }
}

/// Agents make up call ids, and send parallel results in the order in which they finished. To make
/// requests comparable, each id is replaced by the call's number in its turn (`#1`, `#2`), and the
/// results are sorted by that number.
fn without_ids(messages: &[Message]) -> Vec<Message> {
    let mut messages: Vec<_> = messages.iter().map(as_stored).collect();
    let mut waiting = Unanswered::default();
    for message in &mut messages {
        match message {
            Message::Assistant { tool_calls, .. } => {
                waiting.end_turn();
                for (call, number) in tool_calls.iter_mut().zip(1_u32..) {
                    waiting.add(call, number);
                    *call = call.clone().with_id(format!("#{number}"));
                }
            }
            Message::Tool { call_id, name, .. } => {
                if let Some(number) = waiting.answer(call_id, name) {
                    *call_id = format!("#{number}");
                }
            }
            _ => {}
        }
    }
    let id = |message: &Message| match message {
        Message::Tool { call_id, .. } => Some((call_id.len(), call_id.clone())),
        _ => None,
    };
    let runs = messages.chunk_by_mut(|a, b| id(a).is_some() && id(b).is_some());
    runs.for_each(|results| results.sort_by_key(id));
    messages
}

fn as_stored(message: &Message) -> Message {
    let mut message = message.clone();
    match &mut message {
        Message::Assistant { native, .. } => *native = None,
        Message::Image { image, .. } => {
            image_id(image).into_iter().for_each(|id| *image = Image::at(&id))
        }
        _ => {}
    }
    message
}
