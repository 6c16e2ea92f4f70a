//! Reads the conversation in an agent's request, and notes where each message stood.

use std::ops::Range;

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Refusal;
use super::remainder::Remainder;
use crate::conversation::{CallResult, Malformed, Part, Speaker, Unanswered, word};
use crate::protocol::arguments::read_call;
use crate::protocol::forms::{read_any_message, read_content, read_image};
use crate::protocol::values::items;
use crate::{Image, Message, Protocol};

/// Where the neutral conversation stands among the items of a request's history.
#[derive(Default, PartialEq)]
pub(super) struct Sources {
    /// One for each message that is not an image.
    pub(super) messages: Vec<Source>,
    /// The items that are part of the system prompt.
    pub(super) system: Vec<usize>,
}

#[derive(PartialEq)]
pub(super) struct Source {
    pub(super) items: Range<usize>,
    /// Which block of its item a result is, unless it is the whole item.
    pub(super) block: Option<usize>,
}

pub(super) struct History<'a> {
    pub(super) system: Option<String>,
    pub(super) messages: Vec<Message>,
    pub(super) sources: Sources,
    protocol: Protocol,
    /// The name of each call that has had no result.
    unanswered: Unanswered<String>,
    remainder: &'a mut Remainder,
    /// A running hash of all that has no neutral form.
    unread: Option<u64>,
}

/// Text, and the images that go with it.
#[derive(Default)]
struct Content {
    texts: Vec<String>,
    images: Vec<Image>,
}

/// The field of a message that holds its content.
pub(super) fn content_field(protocol: Protocol) -> &'static str {
    if protocol == Protocol::Gemini { "parts" } else { "content" }
}

/// A list's items, or the one that stands in its place.
pub(super) fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

impl<'a> History<'a> {
    pub(super) fn read(
        protocol: Protocol,
        system: &Value,
        history: &Value,
        remainder: &'a mut Remainder,
    ) -> Result<Self, Refusal> {
        let mut read = Self {
            system: None,
            messages: Vec::new(),
            sources: Sources::default(),
            protocol,
            unanswered: Unanswered::default(),
            remainder,
            unread: None,
        };
        read.add_system(system.get("parts").unwrap_or(system));
        let field = protocol.server().history;
        // A stored prompt needs no input.
        if history.is_null() && protocol != Protocol::OpenAiResponses {
            return Err(Refusal::Invalid(format!("the request has no `{field}`")));
        }
        for (at, item) in one_or_many(history).iter().enumerate() {
            let invalid = |why| Refusal::Invalid(format!("`{field}[{at}]` cannot be read: {why}"));
            read.add_item(at, item).map_err(invalid)?;
        }
        if let Some(hash) = read.unread {
            read.remainder.rest.insert("other_content".into(), format!("{hash:016x}").into());
        }
        Ok(read)
    }

    fn add_item(&mut self, at: usize, item: &Value) -> Result<(), Malformed> {
        if let Some(text) = item.as_str() {
            self.push(Message::user(text), at, None);
            return Ok(());
        }
        let turn = read_any_message(item)?;
        let content = &item[content_field(self.protocol)];
        if turn.speaker != Speaker::Tool && item["role"].is_string() {
            self.note(&item["name"]);
            // A switch such as `prefix` changes what the model makes of the message.
            let switches = item.as_object().into_iter().flatten().filter(|(_, it)| **it == true);
            switches.for_each(|(name, _)| self.note(&name.as_str().into()));
        }
        match (turn.speaker, &turn.parts[..]) {
            (Speaker::System, _) => {
                // The neutral prompt does not say where a later part of it stood.
                if !self.messages.is_empty() {
                    self.note(&self.system.as_ref().map_or(0, |it| it.lines().count()).into());
                }
                self.add_system(content);
                self.sources.system.push(at);
            }
            (Speaker::Assistant, parts) => self.add_turn(at, item, parts),
            (Speaker::Tool, [Part::Result(result), ..]) if self.protocol != Protocol::Gemini => {
                self.add_result(result, at, None);
            }
            (Speaker::User | Speaker::Tool, _) => self.add_user(at, item, content),
        }
        Ok(())
    }

    fn add_system(&mut self, blocks: &Value) {
        let mut content = Content::default();
        one_or_many(blocks).iter().for_each(|block| self.add_block(&mut content, block));
        if !content.images.is_empty() {
            self.note_untranslatable(blocks, "an image in the system prompt".to_owned());
        }
        for text in content.texts.into_iter().filter(|text| !text.is_empty()) {
            match &mut self.system {
                Some(system) => system.extend(["\n\n", &text]),
                None => self.system = Some(text),
            }
        }
    }

    fn add_turn(&mut self, at: usize, item: &Value, parts: &[Part]) {
        // Elsewhere a turn comes in pieces: as items, or as a client kept the chunks of a stream.
        let is_whole = matches!(self.protocol, Protocol::OpenAiChat | Protocol::Ollama);
        match (self.messages.last(), self.sources.messages.last_mut()) {
            (Some(Message::Assistant { .. }), Some(source))
                if !is_whole && source.items.end == at =>
            {
                source.items.end += 1;
            }
            _ => {
                self.unanswered.end_turn();
                self.push(Message::assistant(""), at, None);
            }
        }
        // A compaction stands for the conversation before it.
        if item["type"] == "compaction"
            || parts.iter().any(|it| matches!(it, Part::Unknown(_) | Part::Media(_)))
        {
            let kind = parts.iter().find_map(|part| match part {
                Part::Unknown(Some(kind)) | Part::Media(kind) => Some((*kind).to_owned()),
                _ => None,
            });
            self.note_untranslatable(
                item,
                describe(kind.unwrap_or_else(|| word(item, &["type", "role"]))),
            );
        }
        let Some(Message::Assistant { text, tool_calls, .. }) = self.messages.last_mut() else {
            return;
        };
        for part in parts {
            match part {
                Part::Text(piece) => text.push_str(piece),
                Part::Call(call) if !call.is_vendors => {
                    let call = read_call(call);
                    self.unanswered.add(&call, call.name().to_owned());
                    tool_calls.push(call);
                }
                _ => {}
            }
        }
    }

    fn add_user(&mut self, at: usize, item: &Value, blocks: &Value) {
        let (mut content, blocks, mut results) = (Content::default(), one_or_many(blocks), 0);
        for (position, block) in blocks.iter().enumerate() {
            match read_content(block).as_deref() {
                Some([Part::Result(result)]) => {
                    self.add_result(result, at, Some(position));
                    results += 1;
                }
                _ => self.add_block(&mut content, block),
            }
        }
        if results == 0 || results < blocks.len() {
            self.push(Message::user(content.texts.join("\n")), at, None);
            self.add_images(content.images, item);
        }
    }

    fn add_result(&mut self, result: &CallResult, at: usize, block: Option<usize>) {
        let mut content = Content::default();
        let is_parts = |blocks: &[Value]| blocks.iter().all(|block| block["type"].is_string());
        match result.content {
            Value::String(text) => content.texts.push(text.clone()),
            blocks if self.protocol != Protocol::Gemini && is_parts(one_or_many(blocks)) => {
                one_or_many(blocks).iter().for_each(|block| self.add_block(&mut content, block));
            }
            data => content.texts.push(crate::long_integer::to_text(data)),
        }
        items(&result.source["parts"]).iter().for_each(|part| self.add_block(&mut content, part));
        let name =
            self.unanswered.answer(&result.id, &result.name).unwrap_or_else(|| result.name.clone());
        let is_error = result.is_error || result.source["status"] == "failed";
        let message = Message::Tool {
            call_id: result.id.clone(),
            name,
            content: content.texts.join("\n"),
            is_error,
        };
        self.push(message, at, block);
        self.add_images(content.images, result.source);
    }

    fn add_block(&mut self, content: &mut Content, block: &Value) {
        if let Some(image) = read_image(block) {
            let details = [&block["detail"], &block["image_url"]["detail"]];
            details.into_iter().filter(|it| *it != "auto").for_each(|detail| self.note(detail));
            return content.images.push(image);
        }
        match read_content(block).as_deref() {
            Some([Part::Text(text)]) => content.texts.push((*text).to_owned()),
            Some([Part::Media(kind)]) => self.note_untranslatable(block, describe(*kind)),
            _ => self.note_untranslatable(block, describe(word(block, &["type"]))),
        }
    }

    /// Ollama has its images beside the content, and does not say their type.
    fn add_images(&mut self, images: Vec<Image>, holder: &Value) {
        let starts = [("/9j/", "image/jpeg"), ("R0lG", "image/gif"), ("UklG", "image/webp")];
        let beside = items(&holder["images"]).iter().filter_map(Value::as_str).map(|data| {
            let known = starts.iter().find(|(start, _)| data.starts_with(start));
            Image::from_base64(known.map_or("image/png", |(_, media_type)| media_type), data)
        });
        self.messages.extend(images.into_iter().chain(beside).map(Message::image));
    }

    fn push(&mut self, message: Message, at: usize, block: Option<usize>) {
        self.messages.push(message);
        self.sources.messages.push(Source { items: at..at + 1, block });
    }

    /// Makes the request differ from one without `value`.
    fn note(&mut self, value: &Value) {
        if value.is_null() {
            return;
        }
        let mut value = value.clone();
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|name, _| name != "cache_control" && name != "id");
        }
        value.sort_all_objects();
        let seed = self.unread.unwrap_or_default() ^ self.messages.len() as u64;
        self.unread = Some(xxh3_64_with_seed(value.to_string().as_bytes(), seed));
    }

    fn note_untranslatable(&mut self, value: &Value, name: String) {
        self.note(value);
        self.remainder.untranslatable.insert(name);
    }
}

fn describe(kind: impl AsRef<str>) -> String {
    match kind.as_ref() {
        "" => "content of an unknown type".to_owned(),
        kind => format!("content of type `{kind:.40}`"),
    }
}
