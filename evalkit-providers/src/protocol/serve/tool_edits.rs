//! Writes a variant's or a stress's changes to the tools into an agent's own body.
//!
//! Each tool stays in the list and the namespace that the agent put it in, with all its options.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::history::one_or_many;
use super::tool_lists::{self, Effect, ToolList};
use super::tools::{DECLARATIONS, SCHEMA, definition, reference, split, wrapper};
use crate::conversation::qualified_name;
use crate::protocol::values::str_of;
use crate::{Protocol, ToolSpec};

/// The difference between the tools that were read and those that are to be sent.
pub(super) struct ToolEdits<'a> {
    protocol: Protocol,
    read: HashMap<&'a str, &'a ToolSpec>,
    edited: Vec<Edited<'a>>,
    /// Each name's place in `edited`.
    places: HashMap<&'a str, usize>,
}

struct Edited<'a> {
    spec: &'a ToolSpec,
    /// As evalkit would write it.
    entry: &'a Value,
}

impl<'a> ToolEdits<'a> {
    /// `anew` is the field `tools` as evalkit would write it for the `edited` tools.
    pub(super) fn new(
        protocol: Protocol,
        read: &'a [ToolSpec],
        (edited, anew): (&'a [ToolSpec], &'a Value),
    ) -> Self {
        let entries = edited.iter().zip(split(protocol, anew).0);
        let edited = Vec::from_iter(entries.map(|(spec, entry)| Edited { spec, entry }));
        let places = edited.iter().enumerate().map(|(at, tool)| (tool.spec.name(), at)).collect();
        let read = read.iter().map(|tool| (tool.name(), tool)).collect();
        Self { protocol, read, edited, places }
    }

    pub(super) fn apply(&self, body: &mut Value) {
        let lists = tool_lists::find(self.protocol, body);
        let is_filled = |list: &&ToolList| {
            list.effect == Effect::Adds
                && body.pointer(&list.pointer).is_some_and(|entries| entries.get(0).is_some())
        };
        // New tools go beside the agent's first ones.
        let home = lists.iter().find(is_filled).map_or("/tools", |list| &list.pointer);
        body["tools"] = one_or_many(&body["tools"]).into();
        for list in lists.iter().filter(|list| list.effect != Effect::Withdraws) {
            let Some(written) = body.pointer_mut(&list.pointer) else { continue };
            let mut entries = self.rewrite(written, "", list.pointer == home);
            if written.is_array() {
                *written = entries.into_iter().map(|(_, entry)| entry).collect();
            } else if let Some((_, entry)) = entries.pop() {
                *written = entry;
            }
        }
        if body["tools"].get(0).is_none() {
            body.as_object_mut().map(|fields| fields.shift_remove("tools"));
        }
    }

    /// The entries that stand for `list`, in order, each with the place of its first edited tool.
    fn rewrite(&self, list: &Value, namespace: &str, takes_new: bool) -> Vec<(usize, Value)> {
        let (own, vendors) = split(self.protocol, list);
        let rewritten = own.into_iter().filter_map(|entry| self.rewrite_entry(entry, namespace));
        let mut entries = Vec::from_iter(rewritten);
        if takes_new {
            let edited = self.edited.iter().enumerate();
            let new = edited.filter(|(_, tool)| !self.read.contains_key(tool.spec.name()));
            entries.extend(new.map(|(at, tool)| (at, tool.entry.clone())));
        }
        entries.sort_by_key(|(at, _)| *at);
        if self.protocol == Protocol::Gemini && !entries.is_empty() {
            let declarations = Value::from_iter(entries.drain(..).map(|(_, entry)| entry));
            entries.push((0, json!({DECLARATIONS[0]: declarations})));
        }
        entries.extend(vendors.into_iter().map(|entry| (usize::MAX, entry)));
        entries
    }

    /// `None` if the entry's tools have been removed.
    fn rewrite_entry(&self, written: &Value, namespace: &str) -> Option<(usize, Value)> {
        let (mut entry, name) = (written.clone(), str_of(&definition(written)["name"]));
        if written["type"] == "namespace" {
            let members = self.rewrite(&written["tools"], name, false);
            let first = members.first()?.0;
            entry["tools"] = members.into_iter().map(|(_, member)| member).collect();
            return Some((first, entry));
        }
        let name = qualified_name(namespace, name);
        // A tool that the agent has withdrawn must still be there for the withdrawal to name.
        let Some(was) = self.read.get(&*name).filter(|_| reference(written).is_none()) else {
            return Some((usize::MAX, entry));
        };
        let at = *self.places.get(&*name)?;
        let Edited { spec, entry: anew } = self.edited[at];
        let inner = match wrapper(written) {
            Some(field) => &mut entry[field],
            None => &mut entry,
        };
        let fields = inner.as_object_mut()?;
        if was.description() != spec.description() {
            fields.insert("description".into(), spec.description().into());
        }
        if was.parameters() != spec.parameters() {
            fields.retain(|field, _| !SCHEMA.contains(&field.as_str()));
            let schema =
                |field: &&str| Some((field.to_string(), definition(anew).get(field)?.clone()));
            fields.extend(SCHEMA.iter().filter_map(schema));
        }
        if spec.is_strict() {
            fields.extend(definition(anew).get("strict").map(|on| ("strict".into(), on.clone())));
        }
        Some((at, entry))
    }
}
