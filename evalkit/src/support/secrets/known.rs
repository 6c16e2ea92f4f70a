//! The secrets that this process knows, and where a text holds them.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::ops::Range;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use aho_corasick::AhoCorasick;
use indexmap::IndexSet;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::env_files;
use super::marker::{OPENING, fill, marker, markers, splice};
use super::recognise::{self, Secret};
use crate::support::json_text::{self, edit_texts};

/// The fields by which a stored line is found again. Redacting one would lose the line.
const IDENTIFIERS: [&str; 11] = [
    "type", "id", "name", "target", "test", "row", "model", "models", "asked", "variant",
    "variants",
];

/// What most clients escape in a part of a URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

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

/// One way in which a secret is written.
struct Spelling {
    text: String,
    marker: String,
    /// How many bytes at each end of `text` only surround the secret.
    margin: usize,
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
        self.groups.iter().any(|group| group.searcher.is_match(text))
    }

    /// In order. Secrets that overlap count as one, so that no part of either is left.
    fn places(&self, text: &[u8]) -> Vec<(Range<usize>, String)> {
        let mut places = Vec::new();
        for group in &self.groups {
            places.extend(group.searcher.find_overlapping_iter(text).map(|found| {
                let Spelling { marker, margin, .. } = &group.spellings[found.pattern()];
                (found.start() + margin..found.end() - margin, marker.clone())
            }));
        }
        places.sort_by_key(|(place, _)| (place.start, usize::MAX - place.end));
        places.dedup_by(|(later, _), (kept, _)| {
            let overlaps = later.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(later.end);
            }
            overlaps
        });
        places
    }
}

/// The forms in which a secret may appear: plain, percent-encoded, and JSON-escaped once or twice.
fn spellings_of(secret: &Secret) -> Vec<Spelling> {
    let of_the_whole = marker(&secret.name);
    if secret.is_only_in_urls {
        let text = format!(":{}@", secret.value);
        return vec![Spelling { text, marker: of_the_whole, margin: 1 }];
    }
    let (value, in_json) = (secret.value.clone(), json_text::escaped(&secret.value));
    let in_url = utf8_percent_encode(&value, RESERVED).to_string();
    let once = [in_json.replace('/', "\\/"), in_url.replace("%2F", "/"), in_json, in_url, value];
    let mut spellings = Vec::new();
    for text in once {
        for text in [json_text::escaped(&text), text] {
            spellings.push(Spelling { text, marker: of_the_whole.clone(), margin: 0 });
        }
    }
    // A key of several lines is printed with other line ends, indented or cut, so each line counts too.
    for line in secret.value.lines().map(str::trim) {
        if line.len() < secret.value.len() && is_a_line_of_base64(line) {
            let marker = marker(&format!("{}.line", secret.name));
            spellings.push(Spelling { text: line.to_owned(), marker, margin: 0 });
        }
    }
    spellings
}

fn is_a_line_of_base64(line: &str) -> bool {
    line.len() >= 16
        && line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}

fn known() -> RwLockReadGuard<'static, Known> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

fn known_mut() -> RwLockWriteGuard<'static, Known> {
    KNOWN.write().unwrap_or_else(PoisonError::into_inner)
}

/// An evaluation may set variables at any time, as it does when it loads a `.env` file.
fn notice_new_variables() {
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

/// Where `text` holds secrets, in order.
pub(super) fn places(text: &[u8]) -> Vec<Range<usize>> {
    known().places(text).into_iter().map(|(place, _)| place).collect()
}

/// `text` with a marker in place of each secret.
pub(crate) fn redact(text: &str) -> Cow<'_, str> {
    let mut places = known().places(text.as_bytes());
    if !places.is_empty() {
        let earlier = Vec::from_iter(markers(text));
        places.retain(|(place, _)| !earlier.iter().any(|marker| marker.contains(&place.start)));
    }
    splice(text, places)
}

/// The same for a line of a run or of a recording, which is a JSON object.
pub(crate) fn redact_line(line: Vec<u8>) -> Vec<u8> {
    notice_new_variables();
    if !known().is_in(&line) {
        return line;
    }
    let Ok(Value::Object(mut fields)) = serde_json::from_slice(&line) else {
        return redact(&String::from_utf8_lossy(&line)).into_owned().into_bytes();
    };
    drop(line);
    let contents = fields.iter_mut().filter(|(name, _)| !IDENTIFIERS.contains(&name.as_str()));
    contents.for_each(|(_, value)| edit_texts(value, &redact));
    Value::Object(fields).to_string().into_bytes()
}

/// `text` with this run's value in place of the marker of each variable that is set. A text that is
/// JSON, such as a tool's result, is still JSON afterwards.
pub(super) fn restore(text: &str) -> Cow<'_, str> {
    fill(text, |marker| {
        let value = known().restorable.get(marker)?.clone();
        let escaped = json_text::escaped(&value);
        Some(if escaped != value && json_text::is_json(text) { escaped } else { value })
    })
}

/// The same for a line of a recording.
pub(crate) fn restore_line(line: &[u8]) -> Cow<'_, [u8]> {
    let Some(text) = str::from_utf8(line).ok().filter(|text| text.contains(OPENING)) else {
        return Cow::Borrowed(line);
    };
    notice_new_variables();
    // Whoever reads a damaged line reports it.
    let Ok(mut json) = serde_json::from_str(text) else { return Cow::Borrowed(line) };
    edit_texts(&mut json, &restore);
    Cow::Owned(json.to_string().into_bytes())
}
