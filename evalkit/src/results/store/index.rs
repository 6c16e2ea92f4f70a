//! Finds the latest record of each trial of one test, using 16 bytes for each trial.

use std::cmp::Reverse;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Identifies a trial within its test. Should two ever collide, one looks as if it never ran, and
/// the test fails.
pub(super) fn trial_key(
    row: Option<&str>,
    (model, variant): (&str, Option<&str>),
    repeat: u32,
) -> u64 {
    let seed = xxh3_64_with_seed(model.as_bytes(), repeat.into());
    let seed = variant.map_or(seed, |variant| xxh3_64_with_seed(variant.as_bytes(), !seed));
    row.map_or(seed, |row| xxh3_64_with_seed(row.as_bytes(), seed))
}

/// A trial's file (23 bits), its offset there (40 bits) and whether it needs no further run.
/// A later record is a greater place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(u64);

impl Place {
    pub(super) fn new(file: usize, offset: u64, finished: bool) -> Self {
        Self((file as u64) << 41 | offset << 1 | u64::from(finished))
    }

    pub(super) fn file(self) -> usize {
        (self.0 >> 41) as usize
    }

    pub(super) fn offset(self) -> u64 {
        self.0 >> 1 & ((1 << 40) - 1)
    }

    pub(super) fn finished(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Sorted only when asked, so that a long test costs nothing while others end around it.
#[derive(Debug, Default)]
pub(super) struct Index {
    /// Iterators share this list, since a copy of the places would take 50% more memory.
    entries: Arc<Vec<(u64, Reverse<Place>)>>,
    order: EntryOrder,
}

/// How the entries are sorted. Sorting by key or by place also drops all but each trial's latest
/// entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum EntryOrder {
    #[default]
    AsAdded,
    ByKey,
    ByPlace,
}

impl Index {
    pub(super) fn add(&mut self, key: u64, place: Place) {
        Arc::make_mut(&mut self.entries).push((key, Reverse(place)));
        self.order = EntryOrder::AsAdded;
    }

    pub(super) fn get(&mut self, key: u64) -> Option<Place> {
        self.sort_by_key();
        let entries = &self.entries;
        entries.binary_search_by_key(&key, |entry| entry.0).ok().map(|at| entries[at].1.0)
    }

    /// The places of the records that count, in the order in which they were written.
    pub(super) fn places(&mut self) -> impl Iterator<Item = Place> + use<> {
        let len = self.len();
        if std::mem::replace(&mut self.order, EntryOrder::ByPlace) != EntryOrder::ByPlace {
            Arc::make_mut(&mut self.entries).sort_unstable_by_key(|entry| entry.1.0);
        }
        let entries = Arc::clone(&self.entries);
        (0..len).map(move |at| entries[at].1.0)
    }

    pub(super) fn len(&mut self) -> usize {
        if self.order == EntryOrder::AsAdded {
            self.sort_by_key();
        }
        self.entries.len()
    }

    fn sort_by_key(&mut self) {
        if std::mem::replace(&mut self.order, EntryOrder::ByKey) != EntryOrder::ByKey {
            let entries = Arc::make_mut(&mut self.entries);
            entries.sort_unstable();
            entries.dedup_by_key(|entry| entry.0);
        }
    }
}
