//! Gives each conversation an id of its own, and notices one that was delivered twice.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::support::stable_hash;
use crate::support::text::excerpt;

const LONGEST: usize = 200;

/// Holds hashes, so that a million ids take tens of megabytes however long they are.
#[derive(Debug, Default)]
pub(super) struct Ids {
    /// Keyed by the hash of an id. For an id from the log, the value is the hash of the
    /// conversation's content. For a generated id, it is the number of conversations that have had
    /// that content.
    taken: HashMap<u64, u64>,
}

impl Ids {
    /// The id for a conversation whose content has this hash; `None` if it was read already.
    pub(super) fn assign(&mut self, logged: Option<String>, content: u64) -> Option<String> {
        // An id goes on to be a row's, a filter and a cell, so it is kept short and on one line.
        let tidy = |id: String| excerpt(id.replace(char::is_control, " ").trim(), LONGEST);
        let logged = logged.map(tidy).filter(|id| !id.is_empty());
        let Some(mut id) = logged else { return Some(self.make(content)) };
        loop {
            match self.taken.entry(stable_hash(&[&id])) {
                Entry::Vacant(free) => {
                    free.insert(content);
                    return Some(id);
                }
                Entry::Occupied(taken) if *taken.get() == content => return None,
                Entry::Occupied(_) => id = format!("{id}~{:08x}", content >> 32),
            }
        }
    }

    /// Generates an id from the content, so that renaming or compressing the file does not change
    /// it. Identical conversations without a logged id are not duplicates: they get `~2`, `~3` and
    /// so on.
    fn make(&mut self, content: u64) -> String {
        let first = format!("c-{:012x}", content >> 16);
        let mut id = first.clone();
        loop {
            if let Entry::Vacant(free) = self.taken.entry(stable_hash(&[&id])) {
                free.insert(1);
                return id;
            }
            let shared = self.taken.entry(stable_hash(&[&first])).or_default();
            *shared = shared.wrapping_add(1);
            id = format!("{first}~{shared}");
        }
    }
}
