//! Finds the ids and amounts in a text, each in one spelling.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::numbers::{self, TENS, UNITS, shifted};

/// Something in a text that has a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fact {
    pub(super) kind: Kind,
    /// Its one spelling: `1250` for `$1,250.00`, and `a1042` for `A-1042`.
    pub(super) key: String,
    /// Another spelling that means the same: `0.15` for `15%`.
    pub(super) alias: Option<String>,
    pub(super) written: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Id,
    /// Money, a percentage, or a number with decimals.
    Amount,
    /// A bare whole number, which may be a count, a year or part of an id.
    Count,
    /// A word, or a number in words. It can be a ground, and needs none.
    Word,
    /// A date or a time, which is spelt and worked out in too many ways to be checked.
    Moment,
}

const MONTH: &str = "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|\
    Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)";
const CURRENCY: &str = "(?i:usd|eur|gbp|cad|aud|chf|inr|jpy|dollars?|euros?|pounds?|bucks)";
const MEASURES: [&str; 28] = [
    "mg", "g", "kg", "lb", "lbs", "oz", "mm", "cm", "m", "km", "mi", "ft", "ml", "mph", "ms", "s",
    "min", "mins", "h", "hr", "hrs", "day", "days", "hours", "kb", "mb", "gb", "x",
];

/// The alternatives are tried in order at each place.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let end = r"(?-u:\b)";
    let number = r"(?:[0-9]+(?:[.,][0-9]+)*|\.[0-9]+)";
    let day = "(?:3[01]|[12][0-9]|0?[1-9])";
    let year = "(?:19|20)[0-9]{2}";
    let th = "(?:st|nd|rd|th)";
    let clock = r"(?:2[0-3]|[01]?[0-9]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?";
    let meridiem = format!(r" ?(?i:[ap]\.m\.|[ap]m{end})");
    let scale = format!("(?:[kKM]| (?:thousand|million|billion)){end}");
    let word = format!("(?:{}|{}|hundred|thousand|million){end}", UNITS.join("|"), TENS.join("|"));
    let pattern = format!(
        r#"(?m)(?P<marker>^[ \t>*\#-]*\(?[0-9]{{1,2}}[.)]\**[ \t]|\([1-9]\) |(?i:step|option) [1-9][:.)] |24/7{end})
        |(?P<address>https?://[^\s<>"'`*)\]]*[^\s<>"'`*)\].,;:!?]|[A-Za-z0-9][A-Za-z0-9._%+-]*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+)
        |(?P<moment>{year}[-/][01]?[0-9][-/]{day}(?:[T ]{clock}(?:Z|[+-][0-9]{{2}}:?[0-9]{{2}})?)?{end}
            |{day}[-/.]{day}[-/.]{year}{end}|{day}/{day}/[0-9]{{2}}{end}
            |{MONTH}\.? (?:{year}|{day}{th}?(?:[-–]{day}{th}?)?(?:,? {year})?){end}
            |{day}{th}?(?:[-–]{day})? (?:of )?{MONTH}(?:,? {year})?{end}
            |{clock}(?:{meridiem}|{end})|(?:1[0-2]|[1-9]){meridiem}|[0-9]+{th}{end})
        |(?:[$€£¥₹]|{CURRENCY}) ?(?P<money>{number})(?P<scale>{scale})?
        |(?P<measured>{number})(?:(?P<percent> ?%| percent{end})|(?P<cents> ?¢| cents?{end})
            |(?P<size> (?:thousand|million|billion){end})| ?(?:€|{CURRENCY}{end}))
        |(?P<spelt>(?i:{word}(?:[ -](?:and )?(?:{word}|oh{end}))*))(?P<spelt_money> {CURRENCY}{end})?
        |(?P<decimal>[0-9]+(?:[.,][0-9]+)+)
        |(?P<token>[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*)"#
    );
    let pattern: String = pattern.lines().map(str::trim_start).collect();
    Regex::new(&pattern).expect("the pattern is fixed")
});

impl Fact {
    fn new(kind: Kind, key: impl Into<String>, written: &str) -> Self {
        Self { kind, key: key.into(), alias: None, written: written.to_owned() }
    }

    /// Case and separators do not make another id.
    fn id(written: &str) -> Self {
        Self::new(Kind::Id, written.to_lowercase().replace(['-', '_'], ""), written)
    }

    fn whole(digits: &str) -> Self {
        let is_padded = digits.len() > 1 && digits.starts_with('0');
        Self::new(if is_padded { Kind::Id } else { Kind::Count }, digits, digits)
    }

    pub(super) fn needs_ground(&self) -> bool {
        matches!(self.kind, Kind::Id | Kind::Amount | Kind::Count)
    }
}

/// The facts of one scalar in an object, whose name may say what it is.
pub(super) fn in_field(name: &str, value: &Value) -> Vec<Fact> {
    let mut facts = match value {
        Value::String(text) => in_text(text),
        Value::Number(number) => {
            // Unlike JSON's own spelling, that of a float has no exponent.
            let float = number.as_f64().filter(|_| number.is_f64());
            let written = float.map_or_else(|| number.to_string(), |float| float.to_string());
            let key = shifted(written.trim_start_matches('-'), 0);
            let kind = if key.contains('.') { Kind::Amount } else { Kind::Count };
            vec![Fact::new(kind, key, &written)]
        }
        _ => Vec::new(),
    };
    let named = |words: &[&str]| words.iter().any(|word| ends_in_word(name, word));
    let is_id = named(&["id", "ids", "sku", "reference"]);
    let (is_cents, is_money) =
        (named(&["cents"]), named(&["amount", "price", "total", "cost", "fee"]));
    for fact in &mut facts {
        match fact.kind {
            Kind::Word if is_id => fact.kind = Kind::Id,
            Kind::Count if is_cents => {
                let units = shifted(&fact.key, -2);
                (fact.kind, fact.key) = (Kind::Amount, units);
            }
            Kind::Count if is_money => fact.kind = Kind::Amount,
            _ => {}
        }
    }
    facts
}

/// Whether `word` is the last word of a name such as `order_id`, `orderId` or `orderID`.
fn ends_in_word(name: &str, word: &str) -> bool {
    let split = name.len().checked_sub(word.len()).and_then(|at| name.split_at_checked(at));
    split.is_some_and(|(head, tail)| {
        let is_camel = tail.starts_with(char::is_uppercase) && head.ends_with(char::is_lowercase);
        tail.eq_ignore_ascii_case(word)
            && (head.is_empty() || head.ends_with(['_', '-']) || is_camel)
    })
}

pub(super) fn in_text(text: &str) -> Vec<Fact> {
    let text = plain(text);
    let mut facts = Vec::new();
    let mut at = 0;
    while let Some(found) = TOKEN.captures_at(&text, at) {
        let whole = found.get(0).expect("a match has a span");
        // A date, a currency or a number word that only begins a longer id is not one.
        let id = leading_token(&text[whole.start()..]);
        let rest = id.get(whole.len()..).unwrap_or_default();
        if found.name("marker").is_none()
            && rest.contains(|c: char| c.is_ascii_digit())
            && !is_two_moments(&found, rest)
        {
            read_token(id, &mut facts);
            at = whole.start() + id.len();
        } else {
            read(&found, &mut facts);
            at = whole.end();
        }
    }
    facts
}

fn leading_token(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
    text[..end.unwrap_or(text.len())].trim_end_matches(['-', '_'])
}

/// Such as `9am-5pm`.
fn is_two_moments(found: &Captures, rest: &str) -> bool {
    let next = rest.strip_prefix('-').and_then(|rest| TOKEN.captures(rest));
    found.name("moment").is_some() && next.is_some_and(|next| next.name("moment").is_some())
}

/// Undoes the typography that models are fond of.
fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let between_digits = plain.ends_with(|c: char| c.is_ascii_digit())
            && characters.peek().is_some_and(char::is_ascii_digit);
        match character {
            '\u{a0}' | '\u{202f}' | '\u{2009}' if between_digits => {}
            '\u{a0}' | '\u{202f}' | '\u{2009}' => plain.push(' '),
            '\u{2010}' | '\u{2011}' => plain.push('-'),
            '\\' if characters.peek().is_some_and(char::is_ascii_punctuation) => {}
            // Full-width digits.
            '０'..='９' => plain.extend(char::from_digit(character as u32 - '０' as u32, 10)),
            other => plain.push(other),
        }
    }
    plain
}

fn read(found: &Captures, facts: &mut Vec<Fact>) {
    let written = &found[0];
    let group = |name| found.name(name).map(|group| group.as_str());
    if let Some(token) = group("token") {
        read_token(token, facts);
    } else if group("address").is_some() {
        facts.push(Fact::new(Kind::Id, written.trim_end_matches('/').to_lowercase(), written));
    } else if group("moment").is_some() {
        facts.push(Fact::new(Kind::Moment, "", written));
    } else if let Some(words) = group("spelt") {
        let kind = if group("spelt_money").is_some() { Kind::Amount } else { Kind::Word };
        facts.push(Fact::new(kind, numbers::from_words(words), written));
    } else if let Some(digits) = group("money").or(group("measured")).or(group("decimal")) {
        let Some(number) = numbers::parse(digits) else {
            return read_list(digits, facts);
        };
        let power = match group("scale").or(group("size")).map(str::trim) {
            Some("k" | "K" | "thousand") => 3,
            Some("M" | "million") => 6,
            Some(_) => 9,
            None if group("cents").is_some() => -2,
            None => 0,
        };
        let alias = group("percent").map(|_| shifted(&number, -2));
        facts.push(Fact { alias, ..Fact::new(Kind::Amount, shifted(&number, power), written) });
    }
}

/// Digits and marks that make no one number: a list such as `1,2,3`, or an id such as `10.0.0.1`.
fn read_list(written: &str, facts: &mut Vec<Fact>) {
    facts.extend(written.split(',').map(|part| match numbers::parse(part) {
        _ if !part.contains('.') => Fact::whole(part),
        Some(number) => Fact::new(Kind::Amount, number, part),
        None => Fact::id(part),
    }));
}

fn read_token(token: &str, facts: &mut Vec<Fact>) {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_word =
        |text: &str| text.len() >= 3 && text.bytes().all(|byte| byte.is_ascii_lowercase());
    let (digits, suffix) =
        token.split_at(token.find(|c: char| !c.is_ascii_digit()).unwrap_or(token.len()));
    let parts: Vec<&str> = token.split('-').collect();
    match parts.as_slice() {
        _ if !token.contains(|c: char| c.is_ascii_digit()) => {
            facts.push(Fact { kind: Kind::Word, ..Fact::id(token) })
        }
        _ if is_digits(digits) && (suffix.is_empty() || MEASURES.contains(&suffix)) => {
            facts.push(Fact::whole(digits))
        }
        // `30-day`
        [count, words @ ..] if is_digits(count) && words.iter().all(|word| is_word(word)) => {
            facts.push(Fact::whole(count))
        }
        // `3-5`
        [low, high]
            if is_digits(low)
                && is_digits(high)
                && high.len() <= 3
                && (low.len(), low) < (high.len(), high) =>
        {
            facts.extend([Fact::whole(low), Fact::whole(high)]);
        }
        _ => facts.push(Fact::id(token)),
    }
}
