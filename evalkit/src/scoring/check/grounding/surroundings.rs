//! What the words around a number say of it: its sign, its unit, how exact it is meant to be, and
//! whether it is one group of a longer number.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::fact::{Fact, Kind, Sign};
use super::{numbers, units};

/// Words by which a sentence says that a number is below zero, so that it needs no sign.
static LESS: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"(?i-u)\b(?:ow(?:e|es|ed|ing)|overdra|debit|charge|refund|credit|discount|withdr|spent|paid|down\b|los[st]|below|negative|decreas|fell\b|drop|short(?:fall)?\b|behind)",
    )
});

/// A line break does not end a sentence, because "You owe:" applies to the list beneath it.
static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| fixed(r"[.!?]\s+[A-Z]"));

static ROUGHLY: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"(?i)(?:about|around|roughly|approximately|approx\.|nearly|almost|just (?:over|under)|~|≈) ?\**$",
    )
});

/// A phone, card, account or tracking number, in groups or not.
static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"(?-u)\b[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b|\+?\(?\b[0-9]+(?:(?:[ .-]| ?\(|\)[ -]?)[0-9]+)*\b",
    )
});

/// Detects a language that uses a point as the thousands separator, by an accented, Cyrillic or
/// Greek letter or by a common word.
static GROUPS_BY_POINTS: LazyLock<Regex> = LazyLock::new(|| {
    let words = "der|das|ist|sind|wir|haben|und|insgesamt|tenemos|unidades|una|sono|abbiamo|temos|\
        het|een|zijn|hebben|stuks|adet|toplam|ada|adalah|sont|avons";
    fixed(&format!(r"[À-ÖØ-öø-žА-яΆ-ώ]|(?i-u:\b(?:{words})\b)"))
});

const LEAST_GROUPED: usize = 7;

fn fixed(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

/// What a text says of all its numbers.
pub(super) struct Surroundings<'a> {
    text: &'a str,
    /// The byte offset at which each sentence but the last ends.
    sentence_ends: Vec<usize>,
    /// The indices of the sentences that contain a word of `LESS`, in ascending order.
    saying_less: Vec<usize>,
    /// Each long number, with its spellings.
    grouped: Vec<(Range<usize>, Vec<String>)>,
    /// Its language may write 1250 as `1.250`.
    groups_by_points: bool,
}

impl<'a> Surroundings<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        let grouped =
            GROUPED.find_iter(text).map(|found| (found.range(), spellings(found.as_str())));
        let grouped = grouped.filter(|(_, spellings)| !spellings.is_empty()).collect();
        let sentence_ends = Vec::from_iter(SENTENCE_END.find_iter(text).map(|end| end.start()));
        let sentence = |at| sentence_ends.partition_point(|end| *end < at);
        let saying_less = LESS.find_iter(text).map(|word| sentence(word.start())).collect();
        Self {
            text,
            sentence_ends,
            saying_less,
            grouped,
            groups_by_points: GROUPS_BY_POINTS.is_match(text),
        }
    }

    fn says_less(&self, at: usize) -> bool {
        let sentence = self.sentence_ends.partition_point(|end| *end < at);
        self.saying_less.binary_search(&sentence).is_ok()
    }

    /// Completes a fact that was read from `span` of the text.
    pub(super) fn complete(&self, fact: &mut Fact, span: &Range<usize>) {
        let (before, after) = (&self.text[..span.start], &self.text[span.end..]);
        let at = self.grouped.partition_point(|(run, _)| run.end < span.end);
        if let Some((_, spellings)) =
            self.grouped.get(at).filter(|(run, _)| run.start <= span.start)
        {
            fact.aliases.extend(spellings.iter().cloned());
        }
        if !fact.key.starts_with(|c: char| c.is_ascii_digit())
            || matches!(fact.kind, Kind::Id | Kind::Moment)
        {
            return;
        }
        // The language is only a guess, so the number keeps its reading as a decimal too.
        if self.groups_by_points
            && let Some((whole, _)) = numbers::two_readings(&fact.written)
        {
            fact.aliases.push(whole);
        }
        // A currency after the number overrides the symbol before it: "$5 CAD" is in `cad`.
        let named = units::leading(after);
        fact.unit =
            named.filter(|unit| fact.unit.is_none() || units::is_currency(unit)).or(fact.unit);
        if has_minus_sign(before, &fact.written) {
            fact.sign = Sign::Minus;
        } else if self.says_less(span.start) {
            fact.sign = Sign::Unsaid;
        }
        // Only the last 24 bytes are searched, from the first character boundary among them.
        let near = (0..=before.len())
            .skip(before.len().saturating_sub(24))
            .find_map(|at| before.get(at..));
        fact.precision = precision(fact, near.is_some_and(|words| ROUGHLY.is_match(words)));
    }
}

/// Whether the number `written`, which follows the text `before`, is explicitly negative.
fn has_minus_sign(before: &str, written: &str) -> bool {
    // A dash is a sign in "balance: -5", but not in the range "3-5".
    let follows_a_dash = before.strip_suffix(['-', '−', '–']).is_some_and(|rest| {
        rest.is_empty() || rest.ends_with([' ', '(', '*', '\n', ':', '=', '|', '`'])
    });
    // "minus 5" is negative, but "17 minus 5" is a subtraction.
    let follows_the_word = before
        .strip_suffix("minus ")
        .is_some_and(|rest| !rest.trim_end().ends_with(char::is_numeric));
    // In "$-5", the sign is between the currency and the digits.
    let before_digits = written.split_once(char::is_numeric).map_or("", |(lead, _)| lead);
    follows_a_dash || follows_the_word || before_digits.ends_with(['-', '−'])
}

/// The step that `fact` may have been rounded to. Money is exact to the cent, and anything else to
/// its last digit. In a rough number, trailing zeros may be rounding too: "about 1200" has a step of
/// 100. `None` for a number that is too long to compare as an `f64`.
fn precision(fact: &Fact, is_rough: bool) -> Option<f64> {
    let decimals =
        |number: &str| number.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
    let zeros = (fact.key.len() - fact.key.trim_end_matches('0').len()) as i32;
    // "1.2 million" is rough by its nature.
    let is_scaled = fact.key.len() > fact.written.bytes().filter(u8::is_ascii_digit).count() + 1
        && fact.kind == Kind::Amount;
    // "5.0" is exact to a tenth, though its key is `5`.
    let shown = fact.written.trim_matches(|c: char| !c.is_ascii_digit());
    let is_padded = shown.contains('.') && shown.parse::<f64>().ok() == fact.key.parse().ok();
    let power = match decimals(if is_padded && !is_rough { shown } else { &fact.key }) {
        0 if is_rough || is_scaled => zeros.min((fact.key.len() as i32 - 2).max(1)),
        places if fact.unit.is_some_and(units::is_currency) && !is_rough => -places.max(2),
        places => -places,
    };
    (fact.key.len() <= 15).then(|| 10_f64.powi(power))
}

/// The ways to write a long number without its separators. A phone number may also lose its leading
/// zero, or a country code of up to three digits.
fn spellings(written: &str) -> Vec<String> {
    let whole: String =
        written.replace("(0)", "").chars().filter(char::is_ascii_alphanumeric).collect();
    // A decimal number has one point, and a phone number several.
    if written.matches('.').count() == 1 {
        return Vec::new();
    }
    let dropped = if written.starts_with('+') { 3 } else { usize::from(whole.starts_with('0')) };
    let all = (0..=dropped).filter_map(|count| whole.get(count..));
    all.filter(|digits| digits.len() >= LEAST_GROUPED).map(str::to_lowercase).collect()
}
