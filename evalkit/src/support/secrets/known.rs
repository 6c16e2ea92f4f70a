//! The secrets that this process knows, and where a text holds them.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::ops::Range;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use aho_corasick::AhoCorasick;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::env_files;
use super::marker::{OPENING, fill, marker, markers, splice};
use super::recognise::{self, Secret};

/// The fields by which a stored line is found again. Redacting one would lose the line.
const IDENTIFIERS: [&str; 11] = [
    "type", "id", "name", "target", "test", "row", "model", "models", "asked", "variant",
    "variants",
];

/// What most clients escape in a part of a URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(|| {
    let mut known = Known::default();
    known.read_variables(std::env::vars_os().collect());
    // A variable of the process wins over one of a file, as it does for the usual loaders.
    let in_files = env_files::variables(&std::env::current_dir().unwrap_or_default());
    for (marker, secret) in known.learn(&in_files) {
        known.restorable.entry(marker).or_insert(secret);
    }
    RwLock::new(known)
});

#[derive(Default)]
struct Known {
    /// From the largest to the smallest.
    groups: Vec<Group>,
    spellings: HashSet<String>,
    /// The secret of each variable of this process or of a `.env` file, by its marker.
    restorable: HashMap<String, String>,
    /// The environment when it was last read.
    variables: Vec<(OsString, OsString)>,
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
    fn read_variables(&mut self, variables: Vec<(OsString, OsString)>) {
        let restorable = self.learn(&variables);
        self.restorable.extend(restorable);
        self.variables = variables;
    }

    /// Adds the secrets among `variables`, and gives those that a marker can stand for.
    fn learn(&mut self, variables: &[(OsString, OsString)]) -> HashMap<String, String> {
        let mut restorable = HashMap::new();
        let mut sorted = Vec::from_iter(variables);
        // A secret that is in two variables must get the same marker in every run.
        sorted.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, value) in sorted {
            let name = name.to_string_lossy();
            let mut secrets = recognise::in_pair(&name, &value.to_string_lossy());
            // With several secrets in a variable, its name would not say which one a marker is for.
            let is_alone = secrets.len() == 1;
            if let Some(own) = secrets.first_mut().filter(|first| is_alone || first.name == name)
                && !own.is_only_in_urls
            {
                restorable.insert(marker(&name), own.value.clone());
                own.name = name.into_owned();
            }
            self.add(&secrets);
        }
        restorable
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
    let (value, in_json) = (secret.value.clone(), json_escaped(&secret.value));
    let in_url = utf8_percent_encode(&value, RESERVED).to_string();
    let once = [in_json.replace('/', "\\/"), in_url.replace("%2F", "/"), in_json, in_url, value];
    let mut spellings = Vec::new();
    for text in once {
        for text in [json_escaped(&text), text] {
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

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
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
        known_mut().read_variables(variables);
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

/// `text` with this run's value in place of the marker of each variable that is set.
pub(super) fn restore(text: &str) -> Cow<'_, str> {
    fill(text, |marker| known().restorable.get(marker).cloned())
}

/// The same for a line of a recording.
pub(crate) fn restore_line(line: &[u8]) -> Cow<'_, [u8]> {
    let Some(text) = str::from_utf8(line).ok().filter(|text| text.contains(OPENING)) else {
        return Cow::Borrowed(line);
    };
    notice_new_variables();
    let escaped = |marker: &str| known().restorable.get(marker).map(|value| json_escaped(value));
    Cow::Owned(fill(text, escaped).into_owned().into_bytes())
}

/// Edits every string in `value`, the keys of its objects too.
pub(super) fn edit_texts(value: &mut Value, edit: &dyn Fn(&str) -> Cow<'_, str>) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(edited) = edit(text) {
                *text = edited;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| edit_texts(item, edit)),
        Value::Object(fields) => {
            for (key, mut field) in std::mem::take(fields) {
                edit_texts(&mut field, edit);
                fields.insert(edit(&key).into_owned(), field);
            }
        }
        _ => {}
    }
}
