//! OpenAI's Conversations: lists of Responses' items that the server keeps for a client.
//!
//! They never reach a provider. A request that names one has its items written out, so it can be
//! translated and replayed like any other. Ids are counted, so they are the same in every run.

use std::collections::{HashMap, HashSet};

use http::Method;
use serde_json::{Value, json};

use super::Refusal;
use super::history::one_or_many;
use super::route::Stored;
use crate::protocol::values::str_of;

/// The items on a page, unless the client asks for another number, and the most it may ask for.
const PAGE: usize = 20;
const LONGEST_PAGE: usize = 100;

#[derive(Default)]
pub(super) struct Conversations {
    by_id: HashMap<String, Conversation>,
    created: usize,
    /// The ids that items were given here, which no provider knows.
    own_item_ids: HashSet<String>,
}

#[derive(Default)]
struct Conversation {
    metadata: Value,
    items: Vec<Value>,
}

impl Conversations {
    /// Answers a request under `/conversations`. The `items` of `body` hold no references.
    pub(super) fn serve(&mut self, asked: &Stored, body: &Value) -> Result<Value, Refusal> {
        match (&asked.method, &asked.path[..]) {
            (&Method::POST, []) => {
                self.created += 1;
                let id = format!("conv_evalkit{:04}", self.created);
                let metadata = body["metadata"].clone();
                self.by_id.insert(id.clone(), Conversation { metadata, items: Vec::new() });
                self.add(&id, one_or_many(&body["items"]))?;
                self.describe(&id)
            }
            (&Method::GET, [id]) => self.describe(id),
            (&Method::POST, [id]) => {
                self.get_mut(id)?.metadata = body["metadata"].clone();
                self.describe(id)
            }
            (&Method::DELETE, [id]) => {
                self.by_id.remove(*id).ok_or_else(|| unknown(id))?;
                Ok(json!({"id": id, "object": "conversation.deleted", "deleted": true}))
            }
            (&Method::GET, [id, "items"]) => page(self.items(id)?, asked),
            (&Method::POST, [id, "items"]) => {
                Ok(list(&self.add(id, one_or_many(&body["items"]))?, false))
            }
            (&Method::GET, [id, "items", item]) => {
                let items = self.items(id)?;
                Ok(items[position(items, item)?].clone())
            }
            (&Method::DELETE, [id, "items", item]) => {
                let items = &mut self.get_mut(id)?.items;
                items.remove(position(items, item)?);
                self.describe(id)
            }
            _ => Err(asked.unserved()),
        }
    }

    pub(super) fn items(&self, id: &str) -> Result<&[Value], Refusal> {
        self.by_id.get(id).map(|known| &known.items[..]).ok_or_else(|| unknown(id))
    }

    /// The item with this id, in any conversation.
    pub(super) fn item(&self, id: &str) -> Option<&Value> {
        self.by_id.values().flat_map(|known| &known.items).find(|item| item["id"] == id)
    }

    /// Appends all of `new` or none, and gives them as they are stored.
    pub(super) fn add(&mut self, id: &str, new: &[Value]) -> Result<Vec<Value>, Refusal> {
        let ids = self.items(id)?.iter().map(|item| str_of(&item["id"]).to_owned());
        let mut taken: HashSet<_> = ids.collect();
        let mut added = Vec::new();
        for (at, item) in new.iter().enumerate() {
            let mut item = in_full(item).ok_or_else(|| {
                Refusal::Invalid(format!("`items[{at}]` has neither a `type` nor a `role`"))
            })?;
            // A repeated id is replaced: paging goes by id, so a client would otherwise loop for
            // ever.
            let given = str_of(&item["id"]);
            if given.is_empty() || !taken.insert(given.to_owned()) {
                let prefix = if item["type"] == "message" { "msg" } else { "item" };
                let own = format!("{prefix}_evalkit_stored{:04}", self.own_item_ids.len() + 1);
                self.own_item_ids.insert(own.clone());
                item["id"] = own.into();
            }
            added.push(item);
        }
        self.get_mut(id)?.items.extend_from_slice(&added);
        Ok(added)
    }

    /// Takes off an id that was given here, since a provider may try to look it up.
    pub(super) fn remove_own_id(&self, item: &mut Value) {
        if self.own_item_ids.contains(str_of(&item["id"]))
            && let Some(fields) = item.as_object_mut()
        {
            fields.shift_remove("id");
        }
    }

    fn get_mut(&mut self, id: &str) -> Result<&mut Conversation, Refusal> {
        self.by_id.get_mut(id).ok_or_else(|| unknown(id))
    }

    fn describe(&self, id: &str) -> Result<Value, Refusal> {
        let metadata = &self.by_id.get(id).ok_or_else(|| unknown(id))?.metadata;
        let metadata = if metadata.is_null() { &json!({}) } else { metadata };
        Ok(json!({"id": id, "object": "conversation", "created_at": 0, "metadata": metadata}))
    }
}

fn unknown(id: &str) -> Refusal {
    Refusal::not_stored("conversation", id)
}

/// An item without the shorthands that a request allows; `None` if it is no item.
fn in_full(item: &Value) -> Option<Value> {
    let mut item = item.clone();
    if item["type"].is_null() && item["role"].is_string() {
        item["type"] = "message".into();
    }
    if item["type"].as_str()? != "message" {
        return Some(item);
    }
    if let Value::String(text) = &item["content"] {
        item["content"] = match str_of(&item["role"]) {
            "assistant" => json!([{"type": "output_text", "text": text, "annotations": []}]),
            _ => json!([{"type": "input_text", "text": text}]),
        };
    }
    if item["status"].is_null() {
        item["status"] = "completed".into();
    }
    Some(item)
}

fn position(items: &[Value], id: &str) -> Result<usize, Refusal> {
    items.iter().position(|item| item["id"] == id).ok_or_else(|| Refusal::not_stored("item", id))
}

fn page(items: &[Value], asked: &Stored) -> Result<Value, Refusal> {
    let invalid = |why: &str| Refusal::Invalid(why.to_owned());
    let limit = asked.parameter("limit").map_or(Some(PAGE), |limit| limit.parse().ok());
    let limit = limit.filter(|limit| (1..=LONGEST_PAGE).contains(limit));
    let limit = limit.ok_or_else(|| invalid("`limit` must be a number from 1 to 100"))?;
    let after = asked.parameter("after").map(|id| position(items, &id)).transpose()?;
    let rest: Vec<_> = match asked.parameter("order").as_deref() {
        Some("asc") => items[after.map_or(0, |at| at + 1)..].iter().collect(),
        Some("desc") | None => items[..after.unwrap_or(items.len())].iter().rev().collect(),
        Some(_) => return Err(invalid("`order` must be `asc` or `desc`")),
    };
    let shown = Vec::from_iter(rest.iter().copied().take(limit).cloned());
    Ok(list(&shown, rest.len() > limit))
}

fn list(items: &[Value], has_more: bool) -> Value {
    let [first, last] = [items.first(), items.last()].map(|item| item.map(|item| &item["id"]));
    json!({"object": "list", "data": items, "first_id": first, "last_id": last, "has_more": has_more})
}
