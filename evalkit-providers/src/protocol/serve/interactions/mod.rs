//! Gemini's Interactions API, served by way of `generateContent`.
//!
//! A [`request`] is rewritten before it is read, and a [`reply`] after it is written. Between the
//! two it is traced, translated and recorded as any of Gemini's is. Whatever has no counterpart in
//! `generateContent` is refused by name.

mod contents;
mod object;
mod reply;
mod request;

use std::collections::{HashMap, HashSet};

use http::Method;
use serde_json::{Value, json};

use self::contents::Contents;
use self::object::Object;
use super::history::one_or_many;
use super::reply::Reply;
use super::route::{InteractionRequest, Stored};
use super::{EVENTS, HttpAnswer, JSON, Refusal, answer};
use crate::protocol::values::items;

/// The interactions that one trial has had.
#[derive(Default)]
pub(super) struct Interactions {
    by_id: HashMap<String, Interaction>,
    /// The ids of calls to which Gemini gave none. A model that gives none refuses to be sent one.
    own_call_ids: HashSet<String>,
}

struct Interaction {
    reply: Value,
    input: Value,
    /// All steps so far, from the first interaction's input to this one's output.
    history: Vec<Value>,
}

impl Interactions {
    /// Turns `body` into a request of `generateContent`, and gives the model that it names.
    pub(super) fn rewrite(
        &self,
        body: &mut Value,
    ) -> Result<(String, InteractionRequest), Refusal> {
        let mut fields = Object::new(body.take(), String::new())?;
        let model: Option<String> = fields.take("model")?;
        let previous_id: Option<String> = fields.take("previous_interaction_id")?;
        let earlier = previous_id.as_deref().map(|id| self.get(id)).transpose()?;
        let asked = InteractionRequest {
            earlier_steps: earlier.map(|earlier| earlier.history.clone()).unwrap_or_default(),
            previous_id,
            input: fields.take_any("input"),
            streams: fields.take("stream")?.unwrap_or(false),
            is_stored: fields.take("store")?.unwrap_or(true),
        };
        // An interaction has ended by the time that it is answered, which a client that polls allows.
        fields.take::<bool>("background")?;
        *body = request::all_but_the_contents(fields)?;
        let lacks = |name| Refusal::Invalid(format!("the request has no `{name}`"));
        let model = model.ok_or_else(|| lacks("model"))?;
        if asked.input.is_null() && asked.previous_id.is_none() {
            return Err(lacks("input"));
        }

        let mut contents = Contents::new(&self.own_call_ids);
        for step in &asked.earlier_steps {
            contents.add(step, "previous_interaction_id".to_owned())?;
        }
        for (at, step) in one_or_many(&asked.input).iter().enumerate() {
            contents.add(step, format!("input[{at}]"))?;
        }
        body["contents"] = contents.finish();
        Ok((model.trim_start_matches("models/").to_owned(), asked))
    }

    /// The answer to `asked`, given `generated`, which is `reply` in the form of `generateContent`.
    pub(super) fn write(
        &mut self,
        asked: &InteractionRequest,
        reply: &Reply,
        generated: &Value,
    ) -> Result<HttpAnswer, Refusal> {
        let mut body = reply::interaction(reply, generated, &mut self.own_call_ids)?;
        if let Some(id) = &asked.previous_id {
            body["previous_interaction_id"] = id.as_str().into();
        }
        let written = match asked.streams {
            true => answer(200, EVENTS, reply::stream(&body, None)),
            false => answer(200, JSON, body.to_string()),
        };
        if asked.is_stored {
            let history = [&asked.earlier_steps, one_or_many(&asked.input), items(&body["steps"])];
            let (history, input) = (history.concat(), asked.input.clone());
            self.by_id.insert(reply::id(reply), Interaction { reply: body, input, history });
        }
        Ok(written)
    }

    /// Answers a request about an earlier interaction.
    pub(super) fn serve(&mut self, asked: &Stored) -> Result<HttpAnswer, Refusal> {
        let is_set = |name| asked.parameter(name).is_some_and(|value| value == "true");
        match (&asked.method, &asked.path[..]) {
            (&Method::GET, [id]) if is_set("stream") => {
                let seen = asked.parameter("last_event_id");
                Ok(answer(200, EVENTS, reply::stream(&self.get(id)?.reply, seen.as_deref())))
            }
            (&Method::GET, [id]) => {
                let known = self.get(id)?;
                let mut body = known.reply.clone();
                if is_set("include_input") {
                    body["input"] = known.input.clone();
                }
                Ok(answer(200, JSON, body.to_string()))
            }
            (&Method::DELETE, [id]) => {
                self.by_id.remove(*id).ok_or_else(|| Refusal::not_stored("interaction", id))?;
                Ok(answer(200, JSON, json!({}).to_string()))
            }
            _ => Err(asked.unserved()),
        }
    }

    fn get(&self, id: &str) -> Result<&Interaction, Refusal> {
        self.by_id.get(id).ok_or_else(|| Refusal::not_stored("interaction", id))
    }
}
