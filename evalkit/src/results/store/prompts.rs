//! Finds out whether the agents of several shards sent different prompts.
//!
//! No row runs in two shards, and a prompt may rightly vary with its row. So prompts are not
//! compared whole, but by their phrases of up to three words. Rows go to shards by a hash, so a
//! phrase that comes with some rows is in some trials of a shard and not in others. One that is in
//! every trial of one shard and in no trial of another comes from the agent.
//!
//! A phrase that touches the row's own words or a masked value is never held against a shard.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::error::StoreError;
use super::run::StoredRun;
use crate::results::record::{ColumnId, TestRecord};
use crate::support::text::excerpt;
use crate::support::{distinct, stable_hash};
use crate::trace::{Offer, Sent};

/// Where prompts are seen to vary by row, fewer rows than this on either side could agree by chance.
const ENOUGH_ROWS: usize = 3;

/// The prompts that begin with the same words, this many, are taken to have one template.
const OPENING_WORDS: usize = 4;

static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[0-9A-Za-z_]+|\S").expect("the pattern is fixed"));

/// Text that the shard at index `holder` sent in every trial, and the shard at index `lacker` in
/// none.
pub(super) struct Mismatch {
    pub(super) holder: usize,
    pub(super) lacker: usize,
    pub(super) text: String,
}

/// A group of texts that is compared with the same group in other shards.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    /// All of a trial's prompts together.
    Prompts,
    /// The prompt with this opening. A sub-agent's is sent in only some trials.
    Template(u64),
    Tools,
}

pub(super) fn mismatch(
    shards: &[StoredRun],
    test: &TestRecord,
    masks: &[Regex],
) -> Result<Option<Mismatch>, StoreError> {
    let mut topics = BTreeMap::<(ColumnId, Topic), BTreeMap<usize, Seen>>::new();
    for (at, shard) in shards.iter().enumerate() {
        let offers = shard.offers::<Offer>(shard.offer_ids());
        let offers: BTreeMap<_, _> = offers.collect::<Result<_, _>>()?;
        for trial in shard.trials::<IgnoredAny>(&test.name) {
            let trial = trial?;
            // A trial that broke off has not sent all that it would have.
            let sent = trial.sent.as_deref().filter(|_| trial.fault.is_none());
            // A stress changes each row's request in its own way.
            let sent = sent.filter(|_| !test.variant_of(&trial.column()).stress);
            let Some(Sent { prompts, row_has_tools }) = sent else { continue };
            let row = trial.row.as_deref().unwrap_or_default();
            let mut note = |topic, texts: &[Text]| {
                let seen = topics.entry((trial.column(), topic)).or_default();
                seen.entry(at).or_default().add(row, texts);
            };
            let texts = Vec::from_iter(prompts.iter().map(|pieces| Text::new(pieces, masks)));
            note(Topic::Prompts, &texts);
            for text in &texts {
                note(Topic::Template(text.opening()), std::slice::from_ref(text));
            }
            if !row_has_tools {
                let offer = trial.offer.as_deref().and_then(|id| offers.get(id));
                let tools = offer.into_iter().flat_map(|offer| &offer.tools).map(|tool| {
                    let mut words = format!("{}: {}", tool.name(), tool.description());
                    add_descriptions(tool.parameters(), &mut words);
                    Text::new(&[words], masks)
                });
                note(Topic::Tools, &Vec::from_iter(tools));
            }
        }
    }
    Ok(topics.values().find_map(mismatch_among))
}

fn mismatch_among(shards: &BTreeMap<usize, Seen>) -> Option<Mismatch> {
    // If the shards sent different numbers of prompts, the rows may be the cause, since only some
    // rows need a sub-agent.
    let counts = distinct(shards.values().map(|seen| seen.texts));
    let varies_by_row = counts.len() > 1 || shards.values().any(|seen| seen.varies);
    let comes_with_rows = |phrase: &u64| {
        shards.values().any(|seen| seen.in_some.contains(phrase) && !seen.in_all.contains(phrase))
    };
    for (holder, seen) in shards {
        let find_lacker = |phrase: &u64| {
            let (holding, lacking): (Vec<_>, Vec<_>) =
                shards.iter().partition(|(_, other)| other.in_some.contains(phrase));
            let rows = |side: &[(_, &Seen)]| side.iter().map(|(_, seen)| seen.rows.len()).sum();
            let fewest = usize::min(rows(&holding), rows(&lacking));
            let is_chance = varies_by_row && fewest < ENOUGH_ROWS || comes_with_rows(phrase);
            lacking.first().map(|(at, _)| **at).filter(|_| !is_chance)
        };
        for (phrase, text) in &seen.own_in_all {
            if let Some(lacker) = find_lacker(phrase) {
                return Some(Mismatch { holder: *holder, lacker, text: text.clone() });
            }
        }
    }
    None
}

/// What one shard sent on one topic.
#[derive(Default)]
struct Seen {
    /// The ids of the first `ENOUGH_ROWS` rows.
    rows: HashSet<String>,
    /// Most trials send the same texts, which are read only once.
    read: HashSet<u64>,
    /// How many texts the first trial had.
    texts: usize,
    in_some: HashSet<u64>,
    in_all: HashSet<u64>,
    /// The agent's own phrases that every trial has, in order, each with the text around it.
    own_in_all: Vec<(u64, String)>,
    /// The agent's own phrases are not the same in every trial.
    varies: bool,
}

impl Seen {
    fn add(&mut self, row: &str, texts: &[Text]) {
        if self.rows.len() < ENOUGH_ROWS {
            self.rows.insert(row.to_owned());
        }
        let is_first = self.read.is_empty();
        if !self.read.insert(stable_hash(&Vec::from_iter(texts.iter().map(|text| &*text.whole)))) {
            return;
        }
        let (mut all, mut own) = (HashSet::new(), HashSet::new());
        for text in texts {
            let words = text.words();
            for (phrase, words) in phrases(&words) {
                all.insert(phrase);
                // Punctuation alone may be what is left of a row's text between its quoted pieces.
                let has_a_word = words.iter().any(|word| !word.is_punctuation);
                let is_own = has_a_word && words.iter().all(|word| word.is_own);
                if is_own && own.insert(phrase) && is_first {
                    self.own_in_all.push((phrase, text.around(words[0].start)));
                }
            }
            // Add the phrases that appear when the row's words are taken out. Another row may have an
            // empty value there, which would put the words on either side next to each other.
            let without_the_row = Vec::from_iter(words.into_iter().filter(|word| word.is_own));
            all.extend(phrases(&without_the_row).map(|(phrase, _)| phrase));
        }
        if is_first {
            self.texts = texts.len();
            self.in_all.clone_from(&all);
        } else {
            self.varies |= !own.is_subset(&self.in_all)
                || self.own_in_all.iter().any(|(phrase, _)| !all.contains(phrase));
            self.in_all.retain(|phrase| all.contains(phrase));
            self.own_in_all.retain(|(phrase, _)| own.contains(phrase));
        }
        self.in_some.extend(all);
    }
}

/// A prompt, and the places in it that may differ from trial to trial.
struct Text {
    whole: String,
    open: Vec<Range<usize>>,
}

struct Word {
    hash: u64,
    start: usize,
    /// It is neither the row's nor masked.
    is_own: bool,
    is_punctuation: bool,
}

impl Text {
    fn new(pieces: &[String], masks: &[Regex]) -> Self {
        let (mut whole, mut open) = (String::new(), Vec::new());
        for (at, piece) in pieces.iter().enumerate() {
            open.extend((at % 2 == 1).then(|| whole.len()..whole.len() + piece.len()));
            whole += piece;
        }
        open.extend(
            masks.iter().flat_map(|mask| mask.find_iter(&whole)).map(|found| found.range()),
        );
        Self { whole, open }
    }

    fn words(&self) -> Vec<Word> {
        WORD.find_iter(&self.whole).map(|word| self.word(word)).collect()
    }

    fn word(&self, word: regex::Match<'_>) -> Word {
        let touches = |place: &Range<usize>| place.start < word.end() && word.start() < place.end;
        let is_own = !self.open.iter().any(touches);
        let is_punctuation = !word.as_str().contains(char::is_alphanumeric);
        Word { hash: stable_hash(&[word.as_str()]), start: word.start(), is_own, is_punctuation }
    }

    fn opening(&self) -> u64 {
        let words = WORD.find_iter(&self.whole).map(|word| self.word(word));
        combine(words.filter(|word| word.is_own).take(OPENING_WORDS).map(|word| word.hash))
    }

    fn around(&self, start: usize) -> String {
        let before = self.whole[..start].char_indices().rev().take(25).last();
        excerpt(&self.whole[before.map_or(start, |(at, _)| at)..], 70)
    }
}

fn phrases(words: &[Word]) -> impl Iterator<Item = (u64, &[Word])> {
    let runs = (1..=3).flat_map(|length| words.windows(length));
    runs.map(|run| (combine(run.iter().map(|word| word.hash)), run))
}

fn combine(hashes: impl Iterator<Item = u64>) -> u64 {
    hashes.fold(0, |all, hash| all.rotate_left(21) ^ hash)
}

fn add_descriptions(schema: &Value, words: &mut String) {
    let Value::Object(fields) = schema else { return };
    // By name, since the order of a schema's fields may differ from process to process.
    for (name, field) in BTreeMap::from_iter(fields) {
        match field {
            Value::String(text) if name == "description" => *words += &format!(" {text}"),
            inner => add_descriptions(inner, words),
        }
    }
}
