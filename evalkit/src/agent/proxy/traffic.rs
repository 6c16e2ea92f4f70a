//! Works out an agent's conversations from its requests, and traces each message once.
//!
//! Every request repeats a history. The latest of the model's replies in it says which conversation
//! it goes on with, and only what follows that reply is new.
//!
//! A conversation is set aside, so that its calls and words are not taken for the agent's own, if
//!
//! - it offers no tools while another does, as for a title or a guard; or
//! - it is a sub-agent's: each of its requests was made and answered while a call was running in a
//!   conversation with another system prompt or other tools.

use evalkit_providers::conversation::Unanswered;
use evalkit_providers::{Message, Request, Response, ToolCall};

use super::unseen::Unseen;
use crate::context::{Context, trace_history};
use crate::support::stable_hash;
use crate::trace::{Ending, Recorder, Role, RunId, StepId, ToolStatus};

#[derive(Default)]
pub(super) struct Traffic {
    conversations: Vec<Conversation>,
    replies: Vec<Reply>,
}

struct Conversation {
    run: RunId,
    /// A hash of its first request's system prompt and tools.
    setup: u64,
    /// Its first request, before any variant changed it.
    opening: Request,
    system_prompts: Vec<String>,
    /// The user's words that are traced, each with the reply that they followed.
    heard: Vec<(Option<usize>, String)>,
    offers_tools: bool,
    /// How many replies there were before its first request that no call of another conversation
    /// is known to enclose. With no such request, it is a sub-agent's.
    on_its_own_since: Option<usize>,
    /// Its latest request has had no reply.
    is_waiting: bool,
}

/// A reply that an agent was given.
struct Reply {
    conversation: usize,
    /// The one that its request went on from.
    previous: Option<usize>,
    shown_text: String,
    shown_calls: Vec<ToolCall>,
    waiting: Unanswered<StepId>,
    /// How many of its calls have had their results.
    settled: usize,
    text: String,
    ending: Option<Ending>,
    unseen: Option<Unseen>,
}

/// A request that is waiting for its reply.
pub(super) struct Asked {
    pub(super) recorder: Recorder,
    /// As far as can be told before its reply, it is in a side conversation.
    pub(super) is_aside: bool,
    conversation: usize,
    previous: Option<usize>,
    /// Those of its messages that the trace lacks.
    new_messages: Vec<Message>,
}

/// What the model made of a request.
pub(super) struct Outcome {
    pub(super) text: String,
    /// `None` while the agent has calls to run.
    pub(super) ending: Option<Ending>,
    pub(super) made_calls: bool,
    pub(super) handed_on: Vec<(ToolCall, StepId)>,
    pub(super) unseen: Option<Unseen>,
}

impl Traffic {
    /// Puts the results in `request` on their calls, and gives it with all that the agent never saw.
    pub(super) fn hear(&mut self, cx: &Context, request: &Request) -> (Asked, Request) {
        let messages = &request.messages;
        let found = self.latest_reply_in(messages);
        let continued =
            found.filter(|(at, reply)| self.goes_on(*reply, request, &messages[at + 1..]));
        let conversation = match continued {
            Some((_, reply)) => Some(self.replies[reply].conversation),
            // It was sent again, or the agent rewords the model's turns.
            None => self.conversations.iter().rposition(|known| {
                known.setup == setup(request) && known.opening.messages.first() == messages.first()
            }),
        };
        let last_turn = messages.iter().rposition(|it| matches!(it, Message::Assistant { .. }));
        let known = found.map(|(at, _)| at).or(last_turn.filter(|_| conversation.is_some()));
        let conversation = conversation.unwrap_or_else(|| self.begin(cx, request));
        let mut asked = Asked {
            recorder: cx.recorder.in_run(self.conversations[conversation].run),
            is_aside: false,
            new_messages: Vec::new(),
            conversation,
            previous: continued.map(|(_, reply)| reply),
        };
        let new = &messages[known.map_or(0, |at| at + 1)..];
        asked.new_messages = self.settle_results(&asked, request, new);
        self.set_aside(&cx.recorder);
        asked.is_aside = !cx.recorder.is_at_top() || self.seems_aside(conversation);

        let mut sent = request.clone();
        if self.replies.iter().any(|reply| reply.unseen.is_some()) {
            self.restore(&mut sent.messages, found);
        }
        (asked, sent)
    }

    /// Notes that the agent is given `shown`.
    pub(super) fn reply(&mut self, cx: &Context, asked: Asked, shown: &Response, outcome: Outcome) {
        let Outcome { text, ending, made_calls, handed_on, unseen } = outcome;
        let mut waiting = Unanswered::default();
        handed_on.iter().for_each(|(call, step)| waiting.add(call, *step));
        let conversation = &mut self.conversations[asked.conversation];
        conversation.is_waiting = false;
        // Calls are never set aside for want of a list of tools that evalkit could read.
        conversation.offers_tools |= made_calls;
        self.set_aside(&cx.recorder);
        self.replies.push(Reply {
            conversation: asked.conversation,
            previous: asked.previous,
            shown_text: shown.text.clone(),
            shown_calls: shown.tool_calls.clone(),
            waiting,
            settled: 0,
            text,
            ending,
            unseen,
        });
        if cx.is_outermost() {
            cx.recorder.set_ending(self.last_reply(0).and_then(|(_, ending)| ending));
        }
    }

    pub(super) fn replies(&self) -> usize {
        self.replies.len()
    }

    /// The model's last text in a conversation that is not set aside, and how that ended.
    pub(super) fn last_reply(&self, since: usize) -> Option<(&str, Option<Ending>)> {
        let is_main = |reply: &&Reply| !self.is_aside(&self.conversations[reply.conversation]);
        let reply = self.replies[since..].iter().rfind(is_main)?;
        Some((&reply.text, reply.ending.clone()))
    }

    /// The first request of each conversation, and whether that is set aside.
    #[cfg(feature = "cli")]
    pub(super) fn openings(&self) -> impl Iterator<Item = (&Request, bool)> {
        self.conversations.iter().map(|it| (&it.opening, self.is_aside(it)))
    }

    /// Whether the agent has asked something that matters, and has not been given the answer.
    pub(super) fn lacks_a_reply(&self) -> bool {
        self.conversations.iter().any(|it| it.is_waiting && !self.is_aside(it))
    }

    fn is_aside(&self, conversation: &Conversation) -> bool {
        conversation.on_its_own_since.is_none()
            || !conversation.offers_tools && self.conversations.iter().any(|it| it.offers_tools)
    }

    /// A sub-agent is known for one only when its caller goes on, which is too late for a variant.
    fn seems_aside(&self, at: usize) -> bool {
        let conversation = &self.conversations[at];
        let is_calling_it = |reply: &Reply| {
            self.conversations[reply.conversation].setup != conversation.setup
                && reply.conversation < at
                && reply.shown_calls.len() > reply.settled
        };
        self.is_aside(conversation) || self.replies.iter().any(is_calling_it)
    }

    fn set_aside(&self, recorder: &Recorder) {
        self.conversations.iter().for_each(|it| recorder.set_aside(it.run, self.is_aside(it)));
    }

    fn begin(&mut self, cx: &Context, request: &Request) -> usize {
        self.conversations.push(Conversation {
            run: cx.recorder.for_run().run(),
            setup: setup(request),
            opening: request.clone(),
            system_prompts: Vec::new(),
            heard: Vec::new(),
            offers_tools: false,
            on_its_own_since: Some(self.replies.len()),
            is_waiting: false,
        });
        self.conversations.len() - 1
    }

    /// The last of `messages` that is one of the model's replies, and which it is.
    fn latest_reply_in(&self, messages: &[Message]) -> Option<(usize, usize)> {
        messages.iter().enumerate().rev().find_map(|(at, message)| {
            // Models repeat themselves, and some servers number their calls from 1 each time.
            let fits = self.replies.iter().enumerate().filter_map(|(number, reply)| {
                let opening = self.conversations[reply.conversation].opening.messages.first();
                Some((reply.likeness(message)?, opening == messages.first(), number))
            });
            Some((at, fits.max()?.2))
        })
    }

    /// A request for a title or a summary may quote the whole conversation, and is no part of it.
    fn goes_on(&self, reply: usize, request: &Request, new: &[Message]) -> bool {
        let conversation = &self.conversations[self.replies[reply].conversation];
        !request.tools.is_empty()
            || new.iter().any(|message| matches!(message, Message::Tool { .. }))
            || !conversation.offers_tools
    }

    /// Gives those of `new` that are neither results of known calls nor traced already.
    fn settle_results(
        &mut self,
        asked: &Asked,
        request: &Request,
        new: &[Message],
    ) -> Vec<Message> {
        let (recorder, at) = (&asked.recorder, asked.conversation);
        let answered =
            asked.previous.or_else(|| self.replies.iter().rposition(|it| it.conversation == at));
        let (mut unpaired, mut settled) = (Vec::new(), None);
        for message in new {
            let before = settled.take();
            let is_known = match message {
                Message::Tool { .. } => {
                    settled = answered.and_then(|to| self.settle(to, message, recorder));
                    settled.is_some()
                }
                Message::Image { image, .. } => {
                    settled = before.inspect(|step| recorder.inside(*step).image(image.clone()));
                    settled.is_some()
                }
                Message::User { text } => {
                    let (heard, words) =
                        (&mut self.conversations[at].heard, (asked.previous, text.clone()));
                    let is_known = heard.contains(&words) || recorder.was_just_told(text);
                    heard.push(words);
                    is_known
                }
                _ => false,
            };
            unpaired.extend((!is_known).then(|| message.clone()));
        }
        let conversation = &mut self.conversations[at];
        conversation.is_waiting = true;
        conversation.on_its_own_since.get_or_insert(self.replies.len());
        conversation.offers_tools |= !request.tools.is_empty();
        unpaired
    }

    /// Traces what is new in `request`, which is `asked` as the model gets it.
    pub(super) fn trace_request(&mut self, cx: &Context, asked: &mut Asked, request: &Request) {
        let (recorder, conversation) =
            (&asked.recorder, &mut self.conversations[asked.conversation]);
        recorder.offer(&request.tools);
        if let Some(system) = &request.system
            && !conversation.system_prompts.contains(system)
        {
            conversation.system_prompts.push(system.clone());
            recorder.message(Role::System, system);
        }
        // The user's words are traced already, and the agent's own must not pass for them.
        if cx.turn.is_none() {
            trace_history(recorder, &std::mem::take(&mut asked.new_messages));
        }
    }

    /// Puts `result` on its call in the reply `number`, and gives that call's step.
    fn settle(&mut self, number: usize, result: &Message, recorder: &Recorder) -> Option<StepId> {
        let Message::Tool { call_id, name, content, is_error } = result else { return None };
        let reply = &mut self.replies[number];
        // Some clients make up ids of their own.
        let is_ours = reply.shown_calls.iter().any(|call| call.id() == call_id);
        let id = if is_ours { call_id.as_str() } else { "" };
        let step = reply.waiting.answer(id, name)?;
        reply.settled += 1;
        let content = content.as_str().into();
        let failed = *is_error || recorder.call_rules().is_failure(&content);
        let status = if failed { ToolStatus::Error } else { ToolStatus::Ok };
        recorder.update(step, |step| step.settle(status, Some(content)));

        let setup = self.conversations[reply.conversation].setup;
        for other in self.conversations.iter_mut().filter(|it| it.setup != setup && !it.is_waiting)
        {
            other.on_its_own_since.take_if(|since| *since > number);
        }
        Some(step)
    }

    /// Puts back what the agent never saw, from the reply at `latest` backwards.
    fn restore(&self, messages: &mut Vec<Message>, mut latest: Option<(usize, usize)>) {
        while let Some((at, number)) = latest {
            let reply = &self.replies[number];
            if let Some(unseen) = &reply.unseen {
                unseen.restore(messages, at);
            }
            latest = reply.previous.and_then(|previous| {
                let is_it = |message| self.replies[previous].likeness(message).is_some();
                Some((messages[..at].iter().rposition(is_it)?, previous))
            });
        }
    }
}

impl Reply {
    /// `None` unless `message` is this reply, as a client may have rewritten it.
    fn likeness(&self, message: &Message) -> Option<(bool, bool)> {
        let Message::Assistant { text, tool_calls, .. } = message else { return None };
        let all = |agree: fn(&ToolCall, &ToolCall) -> bool| {
            tool_calls.len() == self.shown_calls.len()
                && tool_calls
                    .iter()
                    .zip(&self.shown_calls)
                    .all(|(a, b)| a.name() == b.name() && agree(a, b))
        };
        let same_arguments = all(|a, b| a.raw_arguments() == b.raw_arguments());
        let same_ids = all(|a, b| !a.id().is_empty() && a.id() == b.id());
        let has_more_than_words = !tool_calls.is_empty() || text.trim() == self.shown_text.trim();
        (has_more_than_words && (same_arguments || same_ids)).then_some((same_arguments, same_ids))
    }
}

fn setup(request: &Request) -> u64 {
    let tools = request.tools.iter().map(|tool| tool.name());
    stable_hash(&Vec::from_iter(request.system.as_deref().into_iter().chain(tools)))
}
