//! A trace as a flat list, from which the page's script draws both the transcript and the tree.

use std::collections::HashMap;

use serde::Serialize;

use super::{name, text};
use crate::report::tree::Node;
use crate::trace::{Role, Step, StepKind, Trace};

/// The most bytes of images for one trial, so that one trial cannot use up the page's room.
const MOST_IMAGE_BYTES: usize = 2 << 20;

/// The conversation of the transcript that a step belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Thread {
    Main,
    /// A sub-agent's, inside a call.
    Nested,
    /// One that the proxy saw beside the main one: a sub-agent's, or a title's or a guard's.
    Aside,
}

#[derive(Serialize)]
pub(super) struct StepRow {
    name: String,
    tone: &'static str,
    #[serde(skip_serializing_if = "is_zero")]
    depth: usize,
    #[serde(skip_serializing_if = "String::is_empty")]
    facts: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    details: Vec<String>,
    /// An image, as a `data:` URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<String>,
    /// A message's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// Its start and its length, in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    span: Option<[f64; 2]>,
    /// `None` if only the tree shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<Thread>,
    /// The number of the turn that it opens, from 1.
    #[serde(skip_serializing_if = "is_zero")]
    turn: usize,
    /// Its number among the scored calls, from 1.
    #[serde(skip_serializing_if = "is_zero")]
    call: usize,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl StepRow {
    pub(super) fn all(trace: &Trace) -> Vec<Self> {
        let scored = trace.scored_calls().into_iter().map(|call| std::ptr::from_ref(call.step));
        let mut rows = Rows { calls: scored.zip(1..).collect(), ..Rows::default() };
        rows.add(&trace.steps, 0, Thread::Main);
        rows.rows
    }

    /// The bytes of its text.
    pub(super) fn size(&self) -> usize {
        self.details.iter().chain(&self.text).map(String::len).sum()
    }
}

#[derive(Default)]
struct Rows {
    rows: Vec<StepRow>,
    /// The number of each scored call, by its step.
    calls: HashMap<*const Step, usize>,
    turns: usize,
    image_bytes: usize,
}

impl Rows {
    fn add(&mut self, steps: &[Step], depth: usize, outer: Thread) {
        for step in steps {
            let thread = if step.aside { Thread::Aside } else { outer };
            let row = self.row(step, depth, thread);
            self.rows.push(row);
            let opens_a_thread = thread == Thread::Main && step.as_tool().is_some();
            self.add(&step.steps, depth + 1, if opens_a_thread { Thread::Nested } else { thread });
        }
    }

    fn row(&mut self, step: &Step, depth: usize, thread: Thread) -> StepRow {
        let Node { name: title, mut facts, tone, details } = Node::of(step);
        let mut image = data_url(step);
        self.image_bytes += image.as_ref().map_or(0, String::len);
        if image.take_if(|_| self.image_bytes > MOST_IMAGE_BYTES).is_some() {
            facts.push("too large to show".to_owned());
        }
        let is_the_user = step.as_message().is_some_and(|message| message.role == Role::User);
        let opens_a_turn = is_the_user && thread == Thread::Main && !step.given;
        self.turns += usize::from(opens_a_turn);
        let call = self.calls.get(&std::ptr::from_ref(step)).copied();
        StepRow {
            name: name(&title),
            tone: tone.class(),
            depth,
            facts: name(&facts.join(", ")),
            details: details.iter().map(|detail| text(detail)).collect(),
            image,
            text: step.as_message().map(|message| text(&message.text)),
            span: step.start_ms.map(|start| [start, step.duration_ms.unwrap_or(0.0)]),
            thread: match step.kind {
                StepKind::Message(_) => Some(thread),
                // A call that plain code makes inside a tool is no part of any conversation.
                StepKind::Tool(_) if call.is_some() || thread == Thread::Main => Some(thread),
                // An image inside a call is in its result.
                StepKind::Image(_) if thread == Thread::Nested => Some(Thread::Main),
                StepKind::Image(_) => Some(thread),
                _ => None,
            },
            turn: if opens_a_turn { self.turns } else { 0 },
            call: call.unwrap_or(0),
        }
    }
}

/// An image that an agent sent by its address is only named: the page fetches nothing.
fn data_url(step: &Step) -> Option<String> {
    let StepKind::Image(image) = &step.kind else { return None };
    let kinds = ["image/png", "image/jpeg", "image/gif", "image/webp"];
    let kind = kinds.into_iter().find(|kind| Some(*kind) == image.media_type())?;
    Some(format!("data:{kind};base64,{}", image.base64()?))
}
