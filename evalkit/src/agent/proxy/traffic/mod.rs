//! Works out an agent's conversations from its requests, and traces each message once.
//!
//! Every request repeats a history. The latest of the model's replies in it is its [`echo`], which
//! says what conversation it goes on with. What follows the echo is new, and holds the [`results`] of
//! that reply's calls.
//!
//! None of this decides which calls are scored, since the relay traces every one. A mistake here can
//! only leave a call without its result, which fails it.

mod asides;
mod candidates;
mod echo;
mod replyless;
mod results;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use evalkit_providers::{Message, Request, Response, ToolCall};

use super::unseen::Unseen;
use crate::context::{AnswerId, Context, RequestRole, forced_tool, trace_history};
use crate::support::{distinct, stable_hash};
use crate::trace::{CallRules, Ending, Recorder, Role, RunId, StepId};
use asides::Standing;
use echo::{Echo, Likeness};
use results::OpenCalls;

#[derive(Default)]
pub(super) struct Traffic {
    conversations: Vec<Conversation>,
    replies: Vec<Reply>,
    /// The first reply to the user's latest words.
    turn_start: ReplyId,
    pub(super) has_offered_tools: bool,
}

/// Conversations are numbered in the order in which they began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ConversationId(usize);

/// Replies are numbered in the order in which they were given, so the next id also marks a moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::agent) struct ReplyId(usize);

/// A hash of a request's system prompt and its tools' names, which tells one agent from another.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Setup(u64);

pub(super) struct Conversation {
    run: RunId,
    setup: Setup,
    /// Its first request, before any variant changed it.
    opening: Request,
    began_at: ReplyId,
    /// The names of the tools in its latest request, and whether the one before had others.
    tools: Vec<String>,
    has_changed_tools: bool,
    work: Work,
    standing: Standing,
    progress: Progress,
    traced_system_prompts: Vec<String>,
    /// The user's words that are traced, each with the reply that they followed.
    heard: Vec<(Option<ReplyId>, String)>,
    /// The system prompts of its later requests, where they differ from the opening's.
    later_system_prompts: Vec<String>,
}

/// What a conversation lets the model do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    /// Only write, in text or through a tool that carries its answer: a title, a verdict, a reply.
    Writes,
    /// Choose among tools.
    Acts,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    /// Its latest request has had no reply.
    Waiting,
    Answered,
}

/// A reply that an agent was given.
pub(super) struct Reply {
    conversation: ConversationId,
    /// The one that its request went on from.
    previous: Option<ReplyId>,
    answer: AnswerId,
    shown_text: String,
    shown_calls: Vec<ToolCall>,
    open_calls: OpenCalls,
    said: Said,
    fate: Fate,
    unseen: Option<Unseen>,
}

/// The model's own words in a reply.
pub(super) enum Said {
    /// Text beside calls that the agent is to run.
    Interim(String),
    /// The arguments of a call that the request forced, which may be all that it wanted.
    Structured(String),
    /// The end of the model's turn: its text, or the arguments of an answer tool.
    Final(String, Ending),
}

/// What the agent is known to have done with a reply.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Unknown,
    /// A later request went on from it, or seems to quote it.
    Continued,
    /// It went back to another conversation as a call's result, so it was a sub-agent's answer.
    Returned,
}

/// A request that is waiting for its reply.
pub(super) struct Asked {
    pub(super) recorder: Recorder,
    /// As far as can be told before its reply.
    pub(super) role: RequestRole,
    /// The earlier answer that this request describes in text, in place of repeating its calls. Such
    /// a description cannot include the turns that the agent never saw.
    pub(super) retells: Option<AnswerId>,
    conversation: ConversationId,
    previous: Option<ReplyId>,
    /// The request's messages that are not in the trace yet.
    new_messages: Vec<Message>,
}

/// The conversation of a request.
#[derive(Clone, Copy)]
pub(super) struct Thread {
    conversation: ConversationId,
    /// The request goes on from a reply.
    is_under_way: bool,
}

impl Thread {
    /// Whether its request goes on with a conversation that is not that of `other`.
    pub(super) fn goes_on_beside(self, other: Self) -> bool {
        self.is_under_way && self.conversation != other.conversation
    }
}

impl Asked {
    pub(super) fn thread(&self) -> Thread {
        Thread { conversation: self.conversation, is_under_way: self.previous.is_some() }
    }
}

/// What the model made of a request.
pub(super) struct Outcome {
    pub(super) answer: AnswerId,
    pub(super) said: Said,
    /// The model chose a real action, and not just an answer tool, a forced call or a tool search.
    /// The agent may or may not see that call.
    pub(super) has_acted: bool,
    pub(super) handed_on: Vec<(ToolCall, StepId)>,
    pub(super) unseen: Option<Unseen>,
}

impl Traffic {
    /// Takes in a request from the agent: finds its conversation, and attaches its tool results to
    /// their calls. It also returns the request to send, with the turns that the agent never saw put
    /// back.
    pub(super) fn hear(&mut self, cx: &Context, request: &Request) -> (Asked, Request) {
        let work = Work::of(request, cx.call_rules());
        let echo = self.latest_echo(request);
        let previous =
            echo.filter(|echo| self.goes_on(*echo, request, work)).map(|echo| echo.reply);
        let known = previous.map(|id| self[id].conversation).or_else(|| self.reopened_by(request));
        let new = new_messages(request, echo, known.is_some());
        if known.is_none() {
            self.conclude_handoffs(cx);
        }
        let conversation = known.unwrap_or_else(|| self.begin(cx, request));
        let recorder = cx.recorder.in_run(self[conversation].run);
        let retold = echo.filter(|echo| echo.likeness == Likeness::Retold);
        let retells = retold.map(|echo| self[echo.reply].answer);
        let mut asked = Asked {
            recorder,
            role: RequestRole::Main,
            retells,
            new_messages: Vec::new(),
            conversation,
            previous,
        };

        self[conversation].note_tools(request);
        let unpaired = self.pair_results(cx, &asked, echo, (request, new));
        asked.new_messages = self.without_repeats(&asked, unpaired);
        self.note_request(cx, &asked, request, work);
        self.show_asides(&cx.recorder);
        if !cx.recorder.is_at_top() || self.seems_aside(conversation) {
            asked.role = RequestRole::Aside;
        } else if cx.expects_tools_beyond(request) {
            asked.role = match self[conversation].work {
                Work::Writes => RequestRole::Preliminary,
                Work::Acts => RequestRole::Doubtful,
            };
        }

        let mut sent = request.clone();
        self.restore_unseen_turns(cx, &mut sent.messages, echo);
        (asked, sent)
    }

    /// Traces what is new in `request`, which is `asked` as the model gets it.
    pub(super) fn trace_request(&mut self, cx: &Context, asked: &mut Asked, request: &Request) {
        cx.trace_offer(request);
        let traced = &mut self[asked.conversation].traced_system_prompts;
        if let Some(system) = request.system.as_ref().filter(|system| !traced.contains(system)) {
            traced.push(system.clone());
            asked.recorder.message(Role::System, system);
        }
        // Within a conversation's turn, the user's words are traced already. Any user message here
        // was written by the agent, and must not be mistaken for the user's.
        if cx.turn.is_none() {
            trace_history(&asked.recorder, &std::mem::take(&mut asked.new_messages));
        }
    }

    /// Notes that the agent is given `shown`.
    pub(super) fn reply(&mut self, cx: &Context, asked: Asked, shown: &Response, outcome: Outcome) {
        let Outcome { answer, said, has_acted, handed_on, unseen } = outcome;
        let conversation = &mut self[asked.conversation];
        conversation.progress = Progress::Answered;
        if has_acted {
            conversation.work = Work::Acts;
        }
        self.replies.push(Reply {
            conversation: asked.conversation,
            previous: asked.previous,
            answer,
            shown_text: shown.text.clone(),
            shown_calls: shown.tool_calls.clone(),
            open_calls: OpenCalls::new(handed_on),
            said,
            fate: Fate::Unknown,
            unseen,
        });
        self.show_asides(&cx.recorder);
        // Until an agent says how the turn ended, the trace has only the traffic to go by.
        if cx.recorder.is_at_top()
            && let Some(end) = self.turn_end(self.turn_start, "")
        {
            cx.recorder.set_candidates(Some(Arc::new(end.candidates)));
            if cx.is_outermost() {
                cx.recorder.set_ending(end.ending);
            }
        }
    }

    /// Says that the user has spoken again, so that no earlier text is the reply.
    pub(super) fn begin_turn(&mut self) {
        self.turn_start = self.now();
    }

    /// The id that the next reply will have.
    pub(super) fn now(&self) -> ReplyId {
        ReplyId(self.replies.len())
    }

    /// Whether the agent has asked something that matters, and has not been given the answer.
    pub(super) fn lacks_a_reply(&self) -> bool {
        let matters = self.most_work();
        self.conversations.iter().any(|conversation| {
            conversation.progress == Progress::Waiting && conversation.work == matters
        })
    }

    /// The system prompts of the conversations that do the agent's work, and not a title's.
    #[cfg(feature = "cli")]
    pub(super) fn working_system_prompts(&self) -> impl Iterator<Item = &str> {
        let most_work = self.most_work();
        let working =
            self.conversations.iter().filter(move |conversation| conversation.work == most_work);
        working.flat_map(Conversation::system_prompts)
    }

    /// All the text that the agent put before a model, but for the model's own replies.
    #[cfg(feature = "cli")]
    pub(super) fn sent_texts(&self) -> impl Iterator<Item = &str> {
        let messages = self.conversations.iter().flat_map(|conversation| {
            let later = conversation.heard.iter().map(|(_, words)| words.as_str());
            let opening = conversation.opening.messages.iter().filter_map(text_of);
            conversation.system_prompts().chain(opening).chain(later)
        });
        let results = self.replies.iter().flat_map(|reply| reply.open_calls.results());
        messages.chain(results)
    }

    /// The most that any conversation lets the model do.
    fn most_work(&self) -> Work {
        self.conversations
            .iter()
            .map(|conversation| conversation.work)
            .max()
            .unwrap_or(Work::Writes)
    }

    fn replies_since(&self, since: ReplyId) -> impl DoubleEndedIterator<Item = (ReplyId, &Reply)> {
        self.replies.iter().enumerate().skip(since.0).map(|(at, reply)| (ReplyId(at), reply))
    }

    fn latest_reply_of(&self, conversation: ConversationId) -> Option<ReplyId> {
        self.replies.iter().rposition(|reply| reply.conversation == conversation).map(ReplyId)
    }

    /// Whether `request` continues the conversation of the reply that it echoes. An echo alone is not
    /// enough, since a request for a title or a summary may quote the whole conversation.
    fn goes_on(&self, echo: Echo, request: &Request, work: Work) -> bool {
        let reply = &self[echo.reply];
        let mut new = request.messages[echo.at + 1..].iter();
        work >= self[reply.conversation].work
            || new.any(|message| matches!(message, Message::Tool { .. }))
            || reply.open_calls.is_waiting() && matches!(reply.said, Said::Interim(_))
    }

    /// The conversation of a request that was sent again, or whose agent rewords the model's turns.
    fn reopened_by(&self, request: &Request) -> Option<ConversationId> {
        let setup = Setup::of(request);
        let opens_alike = |known: &Conversation| {
            known.setup == setup && echo::opens_alike(&known.opening.messages, &request.messages)
        };
        self.conversations.iter().rposition(opens_alike).map(ConversationId)
    }

    fn begin(&mut self, cx: &Context, request: &Request) -> ConversationId {
        // Drop the wire form. It holds two more copies of every message, which would stay in memory
        // for the whole trial.
        let mut opening = request.clone();
        opening.wire = None;
        self.conversations.push(Conversation {
            run: cx.recorder.for_run().run(),
            setup: Setup::of(request),
            opening,
            began_at: self.now(),
            tools: Vec::new(),
            has_changed_tools: false,
            work: Work::Writes,
            standing: Standing::OnItsOwnSince(self.now()),
            progress: Progress::Waiting,
            traced_system_prompts: Vec::new(),
            heard: Vec::new(),
            later_system_prompts: Vec::new(),
        });
        ConversationId(self.conversations.len() - 1)
    }

    /// `messages` without the user's words that are traced already.
    fn without_repeats(&mut self, asked: &Asked, mut messages: Vec<Message>) -> Vec<Message> {
        let heard = &mut self[asked.conversation].heard;
        messages.retain(|message| {
            let Message::User { text } = message else { return true };
            let words = (asked.previous, text.clone());
            let is_repeat = heard.contains(&words) || asked.recorder.was_just_told(text);
            heard.push(words);
            !is_repeat
        });
        messages
    }

    fn note_request(&mut self, cx: &Context, asked: &Asked, request: &Request, work: Work) {
        let now = self.now();
        self.has_offered_tools |= work == Work::Acts || !request.tools.is_empty();
        if let Some(previous) = asked.previous {
            let has_words =
                asked.new_messages.iter().any(|message| matches!(message, Message::User { .. }));
            if cx.is_outermost() && has_words && matches!(self[previous].said, Said::Final(..)) {
                self.begin_turn();
            }
            if self[previous].fate == Fate::Unknown {
                self[previous].fate = Fate::Continued;
            }
        }
        let conversation = &mut self[asked.conversation];
        conversation.progress = Progress::Waiting;
        conversation.work = conversation.work.max(work);
        if conversation.standing == Standing::InsideCalls {
            conversation.standing = Standing::OnItsOwnSince(now);
        }
        let later = &mut conversation.later_system_prompts;
        if let Some(system) = &request.system
            && request.system != conversation.opening.system
            && !later.contains(system)
        {
            later.push(system.clone());
        }
    }
}

impl Conversation {
    fn note_tools(&mut self, request: &Request) {
        let tools = distinct(request.tools.iter().map(|tool| tool.name().to_owned()));
        self.has_changed_tools = !tools.is_empty() && tools != self.tools;
        self.tools = tools;
    }

    /// As the agent sent them, before any variant changed them.
    #[cfg(feature = "cli")]
    fn system_prompts(&self) -> impl Iterator<Item = &str> {
        self.opening.system.iter().chain(&self.later_system_prompts).map(String::as_str)
    }
}

impl Setup {
    fn of(request: &Request) -> Self {
        let tools = request.tools.iter().map(|tool| tool.name());
        Self(stable_hash(&Vec::from_iter(request.system.as_deref().into_iter().chain(tools))))
    }
}

impl Work {
    fn of(request: &Request, rules: &CallRules) -> Self {
        let offers_an_action = request.tools.iter().any(|tool| !rules.is_answer_tool(tool.name()))
            || request.wire.as_ref().is_some_and(|wire| !wire.other_tools().is_empty());
        if offers_an_action && forced_tool(request).is_none() { Self::Acts } else { Self::Writes }
    }
}

impl Said {
    fn text(&self) -> &str {
        let (Self::Interim(text) | Self::Structured(text) | Self::Final(text, _)) = self;
        text
    }
}

/// The messages of `request` that no earlier request held.
fn new_messages(request: &Request, echo: Option<Echo>, is_known: bool) -> &[Message] {
    let messages = &request.messages;
    let last_turn =
        || messages.iter().rposition(|message| matches!(message, Message::Assistant { .. }));
    let last_known = echo.map(|echo| echo.at).or_else(|| last_turn().filter(|_| is_known));
    &messages[last_known.map_or(0, |at| at + 1)..]
}

fn text_of(message: &Message) -> Option<&str> {
    match message {
        Message::User { text } | Message::Assistant { text, .. } => Some(text),
        Message::Tool { content, .. } => Some(content),
        _ => None,
    }
}

impl Index<ConversationId> for Traffic {
    type Output = Conversation;

    fn index(&self, id: ConversationId) -> &Conversation {
        &self.conversations[id.0]
    }
}

impl IndexMut<ConversationId> for Traffic {
    fn index_mut(&mut self, id: ConversationId) -> &mut Conversation {
        &mut self.conversations[id.0]
    }
}

impl Index<ReplyId> for Traffic {
    type Output = Reply;

    fn index(&self, id: ReplyId) -> &Reply {
        &self.replies[id.0]
    }
}

impl IndexMut<ReplyId> for Traffic {
    fn index_mut(&mut self, id: ReplyId) -> &mut Reply {
        &mut self.replies[id.0]
    }
}
