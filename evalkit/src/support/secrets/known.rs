//! The secrets that this process knows, and where a text holds them.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::ops::Range;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use aho_corasick::AhoCorasick;
use indexmap::IndexSet;

use super::env_files;
use super::escapes::Unescaped;
use super::marker::{Form, fill, marker, markers, splice};
use super::recognise::{self, Secret};
use super::spellings::{Spelling, spellings_of};
use crate::support::json_text;

static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(|| {
    let mut known = Known::default();
    let in_files = env_files::variables(&std::env::current_dir().unwrap_or_default());
    known.read_variables(std::env::vars_os().collect(), &in_files);
    RwLock::new(known)
});

/// A name and its value.
type Variable = (OsString, OsString);

#[derive(Default)]
struct Known {
    /// From the largest to the smallest.
    groups: Vec<Group>,
    spellings: HashSet<String>,
    /// The secret of each variable of this process or of a `.env` file, by its marker.
    restorable: HashMap<String, String>,
    /// The environment when it was last read.
    variables: Vec<Variable>,
}

/// Spellings that are searched for in one pass.
struct Group {
    spellings: Vec<Spelling>,
    searcher: AhoCorasick,
}

/// A secret in a text.
pub(super) struct Found {
    pub(super) place: Range<usize>,
    pub(super) value: String,
    pub(super) marker: String,
    escapes: usize,
}

impl Known {
    /// Learns the secrets in the process's variables and in those of `.env` files.
    ///
    /// Each is named after its variable, so that a replay can put it back: `API_KEY` for a whole
    /// value, and `DATABASE_URL.password` for a part. A marker must stand for one value, so further
    /// values under the same name are numbered: `API_KEY.2`.
    fn read_variables(&mut self, of_process: Vec<Variable>, in_files: &[Variable]) {
        // The value that the usual loaders prefer comes first, and so gets the plain name.
        let mut groups = [Vec::from_iter(&of_process), Vec::from_iter(in_files.iter().rev())];
        // A secret that is in two variables must get the same marker in every run.
        groups.iter_mut().for_each(|group| group.sort_by(|a, b| a.0.cmp(&b.0)));

        let mut values_by_name: HashMap<String, IndexSet<String>> = HashMap::new();
        for (variable, value) in groups.concat() {
            let variable = variable.to_string_lossy();
            let mut secrets = recognise::in_pair(&variable, &value.to_string_lossy());
            for secret in &mut secrets {
                if secret.name != variable {
                    secret.name = format!("{variable}.{}", secret.name.trim_start_matches('-'));
                }
                let values = values_by_name.entry(secret.name.clone()).or_default();
                let (earlier, _) = values.insert_full(secret.value.clone());
                if earlier > 0 {
                    secret.name = format!("{}.{}", secret.name, earlier + 1);
                }
                self.restorable.insert(marker(&secret.name), secret.value.clone());
            }
            self.add(&secrets);
        }
        self.variables = of_process;
    }

    fn add(&mut self, secrets: &[Secret]) {
        let mut spellings = Vec::new();
        for secret in secrets {
            spellings.extend(spellings_of(secret));
        }
        spellings.retain(|spelling| self.spellings.insert(spelling.text.clone()));
        if spellings.is_empty() {
            return;
        }
        // An agent may send a new token with every request, and rebuilding one searcher for all
        // secrets each time would take quadratic time. So the new spellings are merged only with
        // groups of up to twice their number, which keeps the number of groups logarithmic.
        while let Some(last) =
            self.groups.pop_if(|last| last.spellings.len() <= 2 * spellings.len())
        {
            spellings.extend(last.spellings);
        }
        let texts = spellings.iter().map(|spelling| &spelling.text);
        let searcher = AhoCorasick::new(texts).expect("secrets are far smaller than 2 GiB");
        self.groups.push(Group { spellings, searcher });
    }

    fn is_in(&self, text: &[u8]) -> bool {
        let is_in = |text: &[u8]| self.groups.iter().any(|group| group.searcher.is_match(text));
        let is_in_plain = |plain: Unescaped| is_in(&plain.text);
        !self.groups.is_empty()
            && (is_in(text)
                || Unescaped::from_json(text).is_some_and(is_in_plain)
                || Unescaped::from_url(text).is_some_and(is_in_plain))
    }

    /// Each secret in `text`, in no order.
    fn search(&self, text: &[u8]) -> Vec<Found> {
        let mut all = Vec::new();
        for group in &self.groups {
            for found in group.searcher.find_overlapping_iter(text) {
                let Spelling { value, marker, escapes, margin, .. } =
                    &group.spellings[found.pattern()];
                let place = found.start() + margin..found.end() - margin;
                let (value, marker) = (value.clone(), marker.clone());
                all.push(Found { place, value, marker, escapes: *escapes });
            }
        }
        all
    }

    /// Each secret in `plain`, if there is such a text, with its place in the original.
    fn search_unescaped(&self, plain: Option<Unescaped>) -> Vec<Found> {
        let Some(plain) = plain else { return Vec::new() };
        let mut all = self.search(&plain.text);
        for Found { place, .. } in &mut all {
            *place = plain.in_the_original(place.start)..plain.in_the_original(place.end);
        }
        all
    }

    /// In order. Secrets that overlap count as one, so that no part of either is left.
    fn find(&self, text: &[u8]) -> Vec<Found> {
        if self.groups.is_empty() {
            return Vec::new();
        }
        let mut all = self.search(text);
        all.append(&mut self.search_unescaped(Unescaped::from_json(text)));
        for mut found in self.search_unescaped(Unescaped::from_url(text)) {
            found.value = String::from_utf8_lossy(&text[found.place.clone()]).into_owned();
            if Form::InUrl.unmark(&found.marker).is_none() {
                found.marker = Form::InUrl.mark(&found.marker);
            }
            all.push(found);
        }
        // A replay must put a secret back as deeply escaped as it was. `fill` escapes it once if the
        // text is JSON, and once more for each `.in-json` that is added to its marker here.
        let is_json = LazyCell::new(|| str::from_utf8(text).is_ok_and(json_text::is_json));
        for found in all.iter_mut().filter(|found| found.escapes > 0) {
            for _ in usize::from(*is_json)..found.escapes {
                found.value = Form::InJson.spell(&found.value);
                found.marker = Form::InJson.mark(&found.marker);
            }
        }
        // The searches above may find one secret twice. The sort is stable, so the finding in the
        // original text is kept, and its marker names the right form.
        all.sort_by_key(|found| (found.place.start, usize::MAX - found.place.end));
        all.dedup_by(|later, kept| {
            let overlaps = later.place.start < kept.place.end;
            if overlaps {
                kept.place.end = kept.place.end.max(later.place.end);
            }
            overlaps
        });
        all
    }
}

fn known() -> RwLockReadGuard<'static, Known> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

fn known_mut() -> RwLockWriteGuard<'static, Known> {
    KNOWN.write().unwrap_or_else(PoisonError::into_inner)
}

/// An evaluation may set variables at any time, as it does when it loads a `.env` file.
pub(super) fn notice_new_variables() {
    let variables = Vec::from_iter(std::env::vars_os());
    let has_changed = known().variables != variables;
    if has_changed {
        known_mut().read_variables(variables, &[]);
    }
}

pub(super) fn add(secrets: Vec<Secret>) {
    if !secrets.is_empty() {
        known_mut().add(&secrets);
    }
}

pub(super) fn is_in(text: &[u8]) -> bool {
    known().is_in(text)
}

/// The secrets in `text`, in order.
pub(super) fn find(text: &[u8]) -> Vec<Found> {
    known().find(text)
}

/// The marker of `text`, if all of it is one secret.
pub(super) fn marker_of(text: &str) -> Option<String> {
    let found = find(text.as_bytes()).pop()?;
    (found.place == (0..text.len())).then_some(found.marker)
}

/// This run's value for the marker of a variable that is set.
pub(super) fn variable(marker: &str) -> Option<String> {
    known().restorable.get(marker).cloned()
}

/// `text` with a marker in place of each secret.
pub(crate) fn redact(text: &str) -> Cow<'_, str> {
    let mut all = find(text.as_bytes());
    if !all.is_empty() {
        let earlier = Vec::from_iter(markers(text));
        all.retain(|found| !earlier.iter().any(|marker| marker.contains(&found.place.start)));
    }
    splice(text, all.into_iter().map(|found| (found.place, found.marker)))
}

/// `text` with this run's value in place of the marker of each variable that is set.
pub(super) fn restore(text: &str) -> Cow<'_, str> {
    fill(text, &variable)
}
