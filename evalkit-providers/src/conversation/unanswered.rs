//! Pairs results with calls.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::ToolCall;

/// The calls that wait for a result, each with a `T` by which the caller finds it again.
///
/// A result answers a call of its id; without an id, one of its name; without either, any. Ids
/// are used again and left out, so where several calls fit, those of the latest turn are answered
/// first, in order.
pub struct Unanswered<T> {
    calls: Vec<Option<T>>,
    /// Each call under every [`key`] that may ask for it, with its turn and its place in `calls`.
    index: BTreeSet<(u64, Reverse<usize>, usize)>,
    turn: usize,
}

impl<T> Default for Unanswered<T> {
    fn default() -> Self {
        Self { calls: Vec::new(), index: BTreeSet::new(), turn: 0 }
    }
}

/// `None` fits every call.
fn key(id: Option<&str>, name: Option<&str>) -> u64 {
    let hash = |seed: u64, text: Option<&str>| {
        xxh3_64_with_seed(text.unwrap_or_default().as_bytes(), seed ^ u64::from(text.is_some()))
    };
    hash(hash(0, id), name)
}

impl<T> Unanswered<T> {
    pub fn add(&mut self, call: &ToolCall, value: T) {
        let (id, name) = (Some(call.id()), Some(call.name()));
        let keys = [key(id, name), key(id, None), key(None, name), key(None, None)];
        self.index.extend(keys.map(|key| (key, Reverse(self.turn), self.calls.len())));
        self.calls.push(Some(value));
    }

    /// Says that later calls were not made together with those so far. A result says so too.
    pub fn end_turn(&mut self) {
        self.turn += 1;
    }

    /// The call that a result with this id and name answers. Either may be empty.
    pub fn answer(&mut self, id: &str, name: &str) -> Option<T> {
        let at = self.position(id, name)?;
        self.end_turn();
        self.calls[at].take()
    }

    /// The same call, which goes on waiting.
    pub fn find(&mut self, id: &str, name: &str) -> Option<&T> {
        let at = self.position(id, name)?;
        self.calls[at].as_ref()
    }

    fn position(&mut self, id: &str, name: &str) -> Option<usize> {
        self.first(key(Some(id), Some(name))).or_else(|| match (id, name) {
            ("", "") => self.first(key(Some(""), None)).or_else(|| self.first(key(None, None))),
            ("", name) => self.first(key(None, Some(name))),
            (id, _) => self.first(key(Some(id), None)),
        })
    }

    fn first(&mut self, key: u64) -> Option<usize> {
        loop {
            let from = (key, Reverse(usize::MAX), 0);
            let entry = *self.index.range(from..).next().filter(|entry| entry.0 == key)?;
            if self.calls[entry.2].is_some() {
                return Some(entry.2);
            }
            self.index.remove(&entry);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which call each result answers. `|` ends a turn, and a call or a result is `id:name`.
    fn answered(calls: &str, results: &str) -> Vec<Option<usize>> {
        let mut waiting = Unanswered::default();
        for (at, call) in calls.split(' ').enumerate() {
            match call.split_once(':') {
                Some((id, name)) => {
                    waiting.add(&ToolCall::new(name, crate::Arguments::Unknown).with_id(id), at);
                }
                None => waiting.end_turn(),
            }
        }
        let results = results.split(' ').filter_map(|result| result.split_once(':'));
        results.map(|(id, name)| waiting.answer(id, name)).collect()
    }

    #[test]
    fn a_result_finds_its_call_by_id_or_else_by_name_and_only_once() {
        assert_eq!(answered("1:a 2:b", "3:a 2:a :a 1:"), [None, Some(1), Some(0), None]);
        assert_eq!(answered("1:a 1:b", "1:b 1:b"), [Some(1), Some(0)]);
        assert_eq!(answered("1:a :b", ":c : :"), [None, Some(1), Some(0)]);
    }

    #[test]
    fn the_latest_turn_is_answered_first_and_in_order() {
        assert_eq!(answered("1:a | 1:a 1:a", "1: 1: 1:"), [Some(2), Some(3), Some(0)]);
        assert_eq!(answered(":a | :a :a", ":a :a :a"), [Some(2), Some(3), Some(0)]);
    }
}
