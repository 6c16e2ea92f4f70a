//! The steps of an interaction's history, as the contents of `generateContent`.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::object::Object;
use crate::conversation::is_raised;
use crate::protocol::serve::Refusal;

const MEDIA: [&str; 4] = ["image", "audio", "video", "document"];

/// Steps go in one by one, and neighbours of one kind share a turn.
pub(super) struct Contents<'a> {
    turns: Vec<Turn>,
    /// The latest call with each id.
    calls: HashMap<String, KnownCall>,
    call_count: usize,
    /// A signature is a step of its own, and belongs on the model's next part.
    signature: Option<String>,
    own_call_ids: &'a HashSet<String>,
}

enum Turn {
    User(Vec<Value>),
    Model(Vec<Value>),
    /// Each with the number of its call.
    Results(Vec<(usize, Value)>),
}

struct KnownCall {
    number: usize,
    name: String,
}

impl<'a> Contents<'a> {
    pub(super) fn new(own_call_ids: &'a HashSet<String>) -> Self {
        let (turns, calls) = Default::default();
        Self { turns, calls, call_count: 0, signature: None, own_call_ids }
    }

    /// Adds a step, or a piece of the user's content that stands in place of one.
    pub(super) fn add(&mut self, step: &Value, place: String) -> Result<(), Refusal> {
        if let Value::String(text) = step {
            self.add_user_part(json!({"text": text}));
            return Ok(());
        }
        let mut step = Object::new(step.clone(), place)?;
        match step.take_text("type")?.as_str() {
            "user_input" => {
                let parts = parts_in(&mut step, "content")?;
                self.push(Turn::User(parts));
            }
            "model_output" => {
                parts_in(&mut step, "content")?
                    .into_iter()
                    .for_each(|part| self.add_model_part(part));
            }
            "thought" => self.add_thought(&mut step)?,
            "function_call" => self.add_call(&mut step)?,
            "function_result" => self.add_result(&mut step)?,
            kind => self.add_user_part(part(kind, &mut step)?),
        }
        step.finish()
    }

    pub(super) fn finish(mut self) -> Value {
        self.place_signature();
        let contents = self.turns.into_iter().map(|turn| match turn {
            Turn::User(parts) => json!({"role": "user", "parts": parts}),
            Turn::Model(parts) => json!({"role": "model", "parts": parts}),
            Turn::Results(mut results) => {
                // Results without ids are paired with their calls by their order.
                results.sort_by_key(|(number, _)| *number);
                let parts = Value::from_iter(results.into_iter().map(|(_, part)| part));
                json!({"role": "user", "parts": parts})
            }
        });
        contents.collect()
    }

    fn add_thought(&mut self, step: &mut Object) -> Result<(), Refusal> {
        for mut part in parts_in(step, "summary")? {
            part["thought"] = true.into();
            self.add_model_part(part);
        }
        if let Some(signature) = step.take("signature")? {
            self.place_signature();
            self.signature = Some(signature);
        }
        Ok(())
    }

    fn add_call(&mut self, step: &mut Object) -> Result<(), Refusal> {
        let (id, name) = (step.take_text("id")?, step.take_text("name")?);
        let arguments: Map<_, _> = step.take("arguments")?.unwrap_or_default();
        let call = self.with_id(json!({"name": name, "args": arguments}), &id);
        self.add_model_part(json!({"functionCall": call}));
        self.calls.insert(id, KnownCall { number: self.call_count, name });
        self.call_count += 1;
        Ok(())
    }

    fn add_result(&mut self, step: &mut Object) -> Result<(), Refusal> {
        let id = step.take_text("call_id")?;
        let Some(call) = self.calls.get(&id) else {
            let place = step.path_of("call_id");
            let why =
                format!("`{place}` is `{id:.100}`, and no `function_call` before it has that id");
            return Err(Refusal::Invalid(why));
        };
        let name = step.take("name")?.unwrap_or_else(|| call.name.clone());
        let (result, media) = split_result(step)?;
        let response = match step.take("is_error")? {
            Some(true) if is_raised(&result) => json!({"error": result}),
            // An empty `error` would read as none.
            Some(true) => json!({"error": true, "output": result}),
            _ => json!({"output": result}),
        };
        let mut response = self.with_id(json!({"name": name, "response": response}), &id);
        if !media.is_empty() {
            response["parts"] = media.into();
        }
        let numbered = (call.number, json!({"functionResponse": response}));
        self.place_signature();
        match self.turns.last_mut() {
            Some(Turn::Results(results)) => results.push(numbered),
            _ => self.turns.push(Turn::Results(vec![numbered])),
        }
        Ok(())
    }

    fn with_id(&self, mut object: Value, id: &str) -> Value {
        if !self.own_call_ids.contains(id) {
            object["id"] = id.into();
        }
        object
    }

    fn add_user_part(&mut self, part: Value) {
        self.place_signature();
        match self.turns.last_mut() {
            Some(Turn::User(parts)) => parts.push(part),
            _ => self.turns.push(Turn::User(vec![part])),
        }
    }

    fn add_model_part(&mut self, mut part: Value) {
        if let Some(signature) = self.signature.take() {
            part["thoughtSignature"] = signature.into();
        }
        match self.turns.last_mut() {
            Some(Turn::Model(parts)) => parts.push(part),
            _ => self.turns.push(Turn::Model(vec![part])),
        }
    }

    fn push(&mut self, turn: Turn) {
        self.place_signature();
        self.turns.push(turn);
    }

    /// If a signature is still waiting for a part of the model's, attaches it to an empty text
    /// part, as Gemini does.
    fn place_signature(&mut self) {
        if self.signature.is_some() {
            self.add_model_part(json!({"text": ""}));
        }
    }
}

/// The parts for the content in the field `name`.
fn parts_in(step: &mut Object, name: &str) -> Result<Vec<Value>, Refusal> {
    step.take_objects(name)?.into_iter().map(whole_part).collect()
}

fn whole_part(mut content: Object) -> Result<Value, Refusal> {
    let part = part(&content.take_text("type")?, &mut content)?;
    content.finish().map(|()| part)
}

fn part(kind: &str, content: &mut Object) -> Result<Value, Refusal> {
    if kind == "text" {
        return Ok(json!({"text": content.take_text("text")?}));
    }
    if !MEDIA.contains(&kind) {
        return Err(content.unserved_type(kind));
    }
    let (field, mut media) = match content.take::<String>("data")? {
        Some(data) => ("inlineData", json!({"data": data})),
        None => ("fileData", json!({"fileUri": content.take_text("uri")?})),
    };
    if let Some(media_type) = content.take::<String>("mime_type")? {
        media["mimeType"] = media_type.into();
    }
    Ok(json!({field: media}))
}

/// A function's result, and the parts for the media in it. It is either a list of content, or any
/// other JSON, which stays as it is.
fn split_result(step: &mut Object) -> Result<(Value, Vec<Value>), Refusal> {
    let is_content = |item: &Value| match item["type"].as_str() {
        Some("text") => item["text"].is_string(),
        Some(kind) if MEDIA.contains(&kind) => item["data"].is_string() || item["uri"].is_string(),
        _ => false,
    };
    let list = match step.take_any("result") {
        Value::Array(list) if !list.is_empty() && list.iter().all(is_content) => list,
        data => return Ok((data, Vec::new())),
    };
    let (mut texts, mut media) = (Vec::new(), Vec::new());
    for (at, content) in list.into_iter().enumerate() {
        let part = whole_part(Object::new(content, step.path_of(&format!("result[{at}]")))?)?;
        match part["text"].as_str() {
            Some(text) => texts.push(text.to_owned()),
            None => media.push(part),
        }
    }
    Ok((texts.join("\n").into(), media))
}
