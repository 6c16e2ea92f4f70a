//! Finds any part of a case that the agent never sent to a model: the question, the earlier turns,
//! the system prompt or the tools. The trial could otherwise pass without having tested that part.

use evalkit_providers::Message;

use crate::agent::{BlindSpot, TrialProxy};
use crate::cases::dataset::{Dialogue, Row};
use crate::context::{Context, Prompt};
use crate::model::config::suites::SuiteKeys;
use crate::score::Fault;
use crate::support::text::{excerpt, shell_quote};
use crate::support::{Problem, lock};
use crate::trace::{Role, Trace};

/// What a suite gives its agent, and how.
pub(super) struct Sending<'a> {
    pub(super) keys: &'a SuiteKeys,
    pub(super) is_a_service: bool,
}

impl Sending<'_> {
    /// `traces` has one trace for each of the row's parts.
    pub(super) fn unsent(&self, cx: &Context, row: &Row, traces: &[Trace]) -> Option<Problem> {
        let proxy = TrialProxy::of(cx)?;
        // These explain why the model read nothing, and each is reported as a fault of its own.
        if proxy.blind_spot().is_some() || proxy.unrecovered_overflow().is_some() {
            return None;
        }
        if let Dialogue::Simulated(_) = row.dialogue {
            let mut said =
                traces.iter().flat_map(Trace::messages).filter(|said| said.role == Role::User);
            if !said.any(|said| proxy.sent_some_of(&said.text, "")) {
                return Some(self.no_question());
            }
        }
        for (at, (part, trace)) in row.parts().iter().zip(traces).enumerate() {
            // Within a conversation, plain code may well answer a greeting or a "yes".
            let has_asked = trace.walk().any(|step| !step.given && step.as_model().is_some());
            let must_have_sent = has_asked || traces.len() == 1;
            if let Some(problem) =
                self.of_a_prompt(&proxy, part.prompt()).filter(|_| must_have_sent)
            {
                return Some(match row.dialogue {
                    Dialogue::Turns(_) => problem.place(format!("turn {}", at + 1)),
                    Dialogue::OneTurn | Dialogue::Simulated(_) => problem,
                });
            }
        }
        self.of_the_suite(cx, &proxy, row.prompt())
    }

    /// A service may ask a model something once, when its first request comes. That call is recorded
    /// with whichever case came first, and would seem like a changed prompt in any other.
    pub(super) fn explain_a_miss(&self, cx: &Context, row: &Row) {
        let has_asked_something_else = TrialProxy::of(cx).is_some_and(|proxy| {
            !matches!(proxy.blind_spot(), Some(BlindSpot::Unused))
                && !proxy.sent_some_of(row.prompt().as_str(), "")
        });
        if let Some((Fault::Setup, reason)) = &mut lock(&cx.trial.notes).fault
            && self.is_a_service
            && has_asked_something_else
        {
            *reason += "\nthat request holds nothing of the row; if the service makes it only once, \
                        have it do so as it starts, and it replays with any case";
        }
    }

    fn no_question(&self) -> Problem {
        Problem::new("the agent sent nothing of the row's question to a model").hint(match self.is_a_service {
            true => "put {prompt} in the field of `body` that the service reads",
            false => "have it read the question from standard input, or give it the argument {prompt}",
        })
    }

    fn of_a_prompt(&self, proxy: &TrialProxy, prompt: &Prompt) -> Option<Problem> {
        if !prompt.messages().is_empty() && !proxy.sent_some_of(prompt.as_str(), "") {
            return Some(self.no_question());
        }
        // An agent that sums the turns up, keeps only the latest or quotes them has used them.
        let earlier = earlier_words(prompt.messages());
        if !earlier.is_empty()
            && !earlier.iter().any(|words| proxy.sent_some_of(words, prompt.as_str()))
        {
            let problem = Problem::new("the agent sent none of the row's earlier turns");
            return Some(problem.hint(match self.is_a_service {
                true => {
                    "put {messages} in its `body`; if it keeps sessions, write the row as `turns`"
                }
                false => {
                    "standard input has only the last words; have the agent read the whole \
                     conversation from the file that EVALKIT_MESSAGES names"
                }
            }));
        }
        // Two prompts may well share a sentence such as "You are a helpful assistant".
        let mut sentences = prompt
            .system()
            .into_iter()
            .flat_map(|system| system.split_inclusive(['.', '\n', '。']));
        let sentence =
            excerpt(sentences.find(|sentence| !proxy.sent_some_of(sentence, ""))?.trim(), 80);
        let source =
            if self.is_a_service { "{messages}" } else { "the file that EVALKIT_MESSAGES names" };
        let what = format!("the row's `system` says {sentence:?}, and that reached no model");
        Some(Problem::new(what).hint(format!(
            "have it read the system message from {source}, or take `system` out of the row"
        )))
    }

    fn of_the_suite(&self, cx: &Context, proxy: &TrialProxy, prompt: &Prompt) -> Option<Problem> {
        let has_tools =
            prompt.tools.as_ref().map_or(self.keys.tools.is_some(), |tools| !tools.is_empty());
        if has_tools && !proxy.offered_tools() {
            let what =
                "`--tools` or the row gives tools, and no request of the agent's offered a tool";
            let hint =
                "evalkit does not hand these tools to an agent; have the agent offer its own";
            return Some(Problem::new(what).hint(hint));
        }
        let path = self.keys.system.as_ref().filter(|_| prompt.system().is_none())?;
        (!proxy.sent_as_system(cx.trial.defaults.system.as_deref()?)).then(|| {
            let path = shell_quote(&path.to_string_lossy()).into_owned();
            Problem::new("the agent did not send the prompt that `--system` gave it").hint(format!(
                "to replace its own, use `--set system={path}` in place of `--system`"
            ))
        })
    }
}

/// What was said before the user's last words.
fn earlier_words(messages: &[Message]) -> Vec<&str> {
    let last = messages.iter().rposition(|message| matches!(message, Message::User { .. }));
    let said = messages[..last.unwrap_or(0)].iter().filter_map(|message| match message {
        Message::User { text } | Message::Assistant { text, .. } => Some(text.trim()),
        _ => None,
    });
    said.filter(|text| !text.is_empty()).collect()
}
