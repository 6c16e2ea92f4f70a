//! Finds the ids and amounts in a text, each in one spelling.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::fact::{Fact, Kind, Sign};
use super::numbers::{self, TENS, UNITS, shifted};
use super::surroundings::Surroundings;
use super::typography::plain;
use super::units;

/// Names of things, which have a digit and are no ids.
const NAMES: [&str; 12] =
    ["2fa", "3d", "2d", "4k", "8k", "4g", "5g", "b2b", "mp3", "mp4", "co2", "ipv6"];

const MONTH: &str = "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|\
    Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)";
const CURRENCY: &str =
    "(?i:usd|eur|gbp|cad|aud|chf|inr|jpy|dkk|nok|sek|pln|brl|idr|dollars?|euros?|pounds?|bucks)";

/// More currencies that use a point as the thousands separator. Some of the codes are also words
/// (`try`) or the start of an id (`COP28`), so they match only in upper case, and need a space
/// before a following number.
const CURRENCY_CODE: &str = "(?:TL|TRY|VND|CZK|HUF|RON|ARS|COP|CLP|ISK|RSD)";

/// The currencies that are written before a number whose point is always a decimal point.
const WITH_DECIMAL_POINT: [&str; 7] = ["$", "usd", "cad", "aud", "gbp", "inr", "chf"];

/// Matches the next token. The name of the group that matched tells `read` what kind it is, and
/// an earlier group wins over a later one. `marker` matches list numbers, footnotes and the like,
/// so that they are skipped.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let end = r"(?-u:\b)";
    let number = r"(?:[0-9]+(?:[.,][0-9]+)*|\.[0-9]+)";
    let spaced = "[0-9]{1,3}(?: [0-9]{3})+";
    let day = "(?:3[01]|[12][0-9]|0?[1-9])";
    let year = "(?:19|20)[0-9]{2}";
    let th = "(?:st|nd|rd|th)";
    let clock = r"(?:2[0-3]|[01]?[0-9]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?";
    let meridiem = format!(r" ?(?i:[ap]\.m\.|[ap]m{end})");
    let large = "thousand|million|billion|trillion";
    let scale = format!("(?:[kKmMB]|bn| (?:{large})){end}");
    let site = r"(?:[A-Za-z0-9-]+\.)+(?:com|org|net|io|co|app|dev|ai|gov|edu|info|shop|uk|de|example|test)";
    let word = format!("(?:{}|{}|hundred|thousand|million){end}", UNITS.join("|"), TENS.join("|"));
    let pattern = format!(
        r#"(?m)(?P<marker>^[ \t>*\#-]*\(?[0-9]{{1,2}}[.)]\**[ \t]|^\| *[0-9]{{1,2}} *\||\(?[1-9]\) |\[\^?[0-9]{{1,2}}\]|(?i:step|option|part|phase) \#?[0-9]{{1,2}}{end}|24/7{end})
        |(?P<address>(?:https?://|www\.|{site}/)[^\s<>"'`*)\]]*[^\s<>"'`*)\].,;:!?]|[A-Za-z0-9][A-Za-z0-9._%+-]*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+|{site}{end})
        |(?P<moment>{year}[-/][01]?[0-9][-/]{day}(?:[T ]{clock}(?:Z|[+-][0-9]{{2}}:?[0-9]{{2}})?)?{end}
            |{day}[-/.]{day}[-/.]{year}{end}|{day}/{day}(?:/[0-9]{{2}})?{end}|{year}-(?:0[1-9]|1[0-2]){end}
            |{MONTH}\.? (?:{year}|{day}{th}?(?:[-–]{day}{th}?)?(?:,? {year})?){end}
            |{day}{th}?(?:[-–]{day})? (?:of )?{MONTH}(?:,? {year})?{end}
            |{clock}(?:{meridiem}|{end})|(?:1[0-2]|[1-9]){meridiem}|[0-9]+{th}{end})
        |(?P<currency>[$€£¥₹₺₫]|R\$|Rp\.?|{CURRENCY}|{CURRENCY_CODE} ) ?[-−]?(?P<money>{spaced}[.,][0-9]{{2}}{end}|{number})(?P<scale>{scale})?
        |(?P<measured>{spaced}(?:[.,][0-9]+)?|{number})(?:(?P<percent> ?%| percent{end})|(?P<cents> ?¢| cents?{end})
            |(?P<size>(?:[kM]|bn| (?:{large})){end})| ?(?P<paid_in>[€₺₫]|zł|Kč|(?:{CURRENCY}|{CURRENCY_CODE}|kr|lei){end}))
        |(?P<spelt>(?i:{word}(?:[ -](?:and )?(?:{word}|oh{end}))*))(?: (?P<spelt_in>{CURRENCY}|percent){end})?
        |(?P<decimal>[0-9]+(?:[.,][0-9]+)+)
        |(?P<token>[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*)"#
    );
    let pattern: String = pattern.lines().map(str::trim_start).collect();
    Regex::new(&pattern).expect("the pattern is fixed")
});

/// The facts in one scalar JSON value. The field's `name` and its siblings in the object `around`
/// may say what kind of value it is: `order_id` holds an id, and an `amount` beside
/// `"currency": "EUR"` is in euros.
pub(super) fn in_field(name: &str, value: &Value, around: &Value) -> Vec<Fact> {
    let mut facts = match value {
        Value::String(text) => in_text(text),
        Value::Number(number) => {
            // Rust prints an `f64` without an exponent, whereas serde_json may print `1e21`.
            let float = number.as_f64().filter(|_| number.is_f64());
            let written = float.map_or_else(|| number.to_string(), |float| float.to_string());
            let key = shifted(written.trim_start_matches('-'), 0);
            let kind = if key.contains('.') { Kind::Amount } else { Kind::Count };
            let sign = if written.starts_with('-') { Sign::Minus } else { Sign::Plus };
            vec![Fact { sign, ..Fact::new(kind, key, &written) }]
        }
        _ => Vec::new(),
    };
    let named = |words: &[&str]| words.iter().any(|word| ends_in_word(name, word));
    let is_id = named(&["id", "ids", "sku", "reference"]);
    let (is_cents, is_money) =
        (named(&["cents"]), named(&["amount", "price", "total", "cost", "fee", "balance"]));
    let beside = |keys: &[&str]| keys.iter().find_map(|key| around[key].as_str());
    let currency = beside(&["currency", "currency_code"]).filter(|_| is_money || is_cents);
    let unit =
        units::of_field(name).or_else(|| units::named(currency.or(beside(&["unit", "units"]))?));
    let is_alone = facts.len() == 1;
    for fact in &mut facts {
        fact.unit = fact.unit.or(unit.filter(|_| is_alone));
        // An argument is never rounded.
        fact.precision = fact.precision.filter(|_| !is_alone);
        if is_id {
            fact.parts.clear();
        }
        // A lower-case currency code suggests a payment service that counts in cents, so
        // `{"amount": 1250, "currency": "usd"}` may also mean 12.50.
        if fact.kind == Kind::Count
            && !is_cents
            && currency.is_some_and(|code| code == code.to_lowercase())
        {
            fact.aliases.push(shifted(&fact.key, -2));
        }
        match fact.kind {
            Kind::Word if is_id => fact.kind = Kind::Id,
            // A quantity of 1 needs no ground, because a user asks for "a pizza" without a number.
            Kind::Count if fact.key == "1" && named(&["quantity", "qty", "count"]) => {
                fact.kind = Kind::Word
            }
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
    let surroundings = Surroundings::of(&text);
    let mut facts = Vec::new();
    let mut at = 0;
    while let Some(found) = TOKEN.captures_at(&text, at) {
        let whole = found.get(0).expect("a match has a span");
        // A date, a currency or a number word that only begins a longer id is not one.
        let id = leading_token(&text[whole.start()..]);
        let rest = id.get(whole.len()..).unwrap_or_default();
        let (first_new, after) = (facts.len(), &text[whole.end()..]);
        let is_start_of_id = found.name("marker").is_none()
            && rest.contains(|c: char| c.is_ascii_digit())
            && !is_two_moments(&found, rest);
        // In "March 25% of bills", "March 25" looks like a date but is not one.
        let is_false_date = found.name("moment").is_some()
            && (after.starts_with('%') || after.starts_with(" percent"));
        if is_start_of_id || is_false_date {
            read_token(id, &mut facts);
            at = whole.start() + id.len();
        } else {
            read(&found, &mut facts);
            at = whole.end();
        }
        for fact in &mut facts[first_new..] {
            surroundings.complete(fact, &(whole.start()..at));
        }
    }
    facts
}

fn leading_token(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
    text[..end.unwrap_or(text.len())].trim_end_matches(['-', '_'])
}

/// Whether `found` is a date or time, and `rest` is a hyphen followed by another, as in `9am-5pm`.
fn is_two_moments(found: &Captures, rest: &str) -> bool {
    let next = rest.strip_prefix('-').and_then(|rest| TOKEN.captures(rest));
    found.name("moment").is_some() && next.is_some_and(|next| next.name("moment").is_some())
}

fn read(found: &Captures, facts: &mut Vec<Fact>) {
    let written = &found[0];
    let group = |name| found.name(name).map(|group| group.as_str());
    if let Some(token) = group("token") {
        read_token(token, facts);
    } else if group("address").is_some() {
        let address = written.to_lowercase();
        let address = address.split_once("://").map_or(&*address, |(_, rest)| rest);
        facts.push(Fact::new(
            Kind::Id,
            address.trim_start_matches("www.").trim_end_matches('/'),
            written,
        ));
    } else if group("moment").is_some() {
        facts.push(Fact::new(Kind::Moment, "", written));
    } else if let Some(words) = group("spelt") {
        let kind = if group("spelt_in").is_some() { Kind::Amount } else { Kind::Word };
        facts
            .push(in_unit(Fact::new(kind, numbers::from_words(words), written), group("spelt_in")));
    } else if let Some(digits) = group("money").or(group("measured")).or(group("decimal")) {
        let Some(number) = numbers::parse(&digits.replace(' ', "")) else {
            return read_list(digits, facts);
        };
        let power = match group("scale").or(group("size")).map(str::trim) {
            Some("k" | "K" | "thousand") => 3,
            Some("m" | "M" | "million") => 6,
            Some("trillion") => 12,
            Some(_) => 9,
            None if group("cents").is_some() => -2,
            None => 0,
        };
        let unit = group("currency").or(group("paid_in")).or(group("percent"));
        let mut fact = in_unit(Fact::new(Kind::Amount, shifted(&number, power), written), unit);
        let has_decimal_point = |currency| {
            units::named(currency).is_some_and(|unit| WITH_DECIMAL_POINT.contains(&unit))
        };
        let may_group_by_points = group("paid_in").is_some()
            || group("currency").is_some_and(|currency| !has_decimal_point(currency));
        if power == 0
            && may_group_by_points
            && let Some(readings) = numbers::two_readings(digits)
        {
            (fact.key, fact.as_fraction) = readings;
        }
        facts.push(fact);
    }
}

fn in_unit(mut fact: Fact, unit: Option<&str>) -> Fact {
    fact.unit = unit.and_then(|unit| units::named(unit.trim()));
    if fact.unit == Some("%") {
        fact.aliases.push(shifted(&fact.key, -2));
    }
    fact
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
        _ if !token.contains(|c: char| c.is_ascii_digit())
            || NAMES.contains(&&*token.to_lowercase()) =>
        {
            facts.push(Fact { kind: Kind::Word, ..Fact::id(token) })
        }
        _ if is_digits(digits) && (suffix.is_empty() || units::is_suffix(suffix)) => {
            // `14C` may be a temperature or a seat number, so the whole token is kept as an alias.
            let aliases = Vec::from_iter((!suffix.is_empty()).then(|| token.to_lowercase()));
            facts.push(Fact { aliases, unit: units::named(suffix), ..Fact::whole(digits) })
        }
        // `30-day`
        [count, words @ ..] if is_digits(count) && words.iter().all(|word| is_word(word)) => facts
            .push(Fact {
                unit: words.first().and_then(|word| units::named(word)),
                ..Fact::whole(count)
            }),
        // `3-5`
        [one, other] if is_digits(one) && is_digits(other) => {
            facts.push(Fact {
                parts: vec![(*one).to_owned(), (*other).to_owned()],
                ..Fact::id(token)
            });
        }
        _ => facts.push(Fact::id(token)),
    }
}
