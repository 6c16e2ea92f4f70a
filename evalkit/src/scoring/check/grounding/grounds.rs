//! The values that an agent has been given so far.

use std::collections::HashSet;

use serde_json::Value;

use super::facts::{self, Fact, Kind};
use super::numbers::{rounded, shifted};

#[derive(Default)]
pub(super) struct Grounds {
    /// Values that were stated whole. They ground anything.
    stated: HashSet<String>,
    /// The length of a list, the parts of a date, the number in an id. They ground a bare whole
    /// number, and never an amount.
    implied: HashSet<String>,
}

impl Grounds {
    pub(super) fn add_text(&mut self, text: &str) {
        self.add(&facts::in_text(text));
    }

    /// Adds a result, except where it only echoes what the call `invented`.
    pub(super) fn add_result(&mut self, result: &Value, invented: &[Fact]) {
        let (mut new, mut echoed) = (Self::default(), Self::default());
        new.add_field("", result);
        echoed.add(invented);
        self.stated.extend(new.stated.into_iter().filter(|key| !echoed.stated.contains(key)));
        self.implied.extend(new.implied.into_iter().filter(|key| !echoed.implied.contains(key)));
    }

    /// Those of `facts` that need a ground and have none.
    pub(super) fn lacking(&self, mut facts: Vec<Fact>) -> Vec<Fact> {
        facts.retain(|fact| {
            let is_stated =
                fact.alias.iter().chain([&fact.key]).any(|key| self.stated.contains(key));
            let is_implied = fact.kind == Kind::Count && self.implied.contains(&fact.key);
            fact.needs_ground() && !is_stated && !is_implied
        });
        facts
    }

    fn add_field(&mut self, name: &str, value: &Value) {
        match value {
            Value::Array(items) => {
                self.implied.insert(items.len().to_string());
                items.iter().for_each(|item| self.add_field(name, item));
            }
            Value::Object(fields) => {
                for (name, value) in fields {
                    // A map may be keyed by id.
                    self.add_text(name);
                    self.add_field(name, value);
                }
            }
            scalar => self.add(&facts::in_field(name, scalar)),
        }
    }

    fn add(&mut self, facts: &[Fact]) {
        for fact in facts {
            self.stated.insert(fact.key.clone());
            self.stated.extend(fact.alias.clone());
            let runs =
                fact.written.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
            match fact.kind {
                Kind::Moment => self.implied.extend(runs.map(|run| shifted(run, 0))),
                Kind::Id => {
                    self.implied.extend(runs.filter(|run| run.len() >= 3).map(str::to_owned));
                    // An id inside a link.
                    if let Some((_, path)) = fact.written.split_once("://") {
                        self.add(&id_parts(path));
                    }
                }
                Kind::Amount => {
                    self.stated.extend(rounded(&fact.key));
                    // `amount_cents: 1250` may be quoted as it stands.
                    self.implied.extend(runs.filter(|run| *run == fact.written).map(str::to_owned));
                }
                Kind::Count | Kind::Word => {}
            }
        }
        // "A 1042", as people type and say it.
        for pair in facts.windows(2) {
            if pair[0].key.starts_with(char::is_alphabetic)
                && pair[1].key.starts_with(char::is_numeric)
            {
                self.stated.insert(format!("{}{}", pair[0].key, pair[1].key));
            }
        }
    }
}

fn id_parts(path: &str) -> Vec<Fact> {
    let mut facts = facts::in_text(&path.replace([':', '@'], " "));
    facts.retain(|fact| fact.kind == Kind::Id);
    facts
}
