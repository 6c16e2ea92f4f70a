//! The currencies and measures that a number may be given in.

/// A currency or a measure, identified by the first of its spellings in the tables below.
pub(super) type Unit = &'static str;

/// A dollar of no stated country.
const DOLLAR: Unit = "$";

const CURRENCIES: [&[&str]; 9] = [
    &[DOLLAR, "dollar", "dollars", "bucks"],
    &["usd"],
    &["cad"],
    &["aud"],
    &["eur", "€", "euro", "euros"],
    &["gbp", "£"],
    &["jpy", "¥", "yen"],
    &["inr", "₹", "rupees"],
    &["chf", "francs"],
];

/// A word with two common meanings, such as `pounds` or `in`, is left out and so contradicts nothing.
const MEASURES: [&[&str]; 29] = [
    &["%", "percent", "pct"],
    &["°c", "c", "celsius"],
    &["°f", "f", "fahrenheit"],
    &["mg", "milligrams"],
    &["g", "gram", "grams"],
    &["kg", "kilo", "kilos", "kilogram", "kilograms"],
    &["lb", "lbs"],
    &["oz", "ounces"],
    &["mm"],
    &["cm"],
    &["metres", "meters"],
    &["km", "kilometres", "kilometers"],
    &["mi", "mile", "miles"],
    &["ft", "feet"],
    &["ml"],
    &["litres", "liters"],
    &["km/h", "kmh", "kph"],
    &["mph"],
    &["ms"],
    &["sec", "seconds"],
    &["mins", "minute", "minutes"],
    &["h", "hr", "hrs", "hour", "hours"],
    &["day", "days"],
    &["week", "weeks"],
    &["months"],
    &["years"],
    &["mb"],
    &["gb"],
    &["tb"],
];

/// What else may follow a number's digits without making an id of it.
const SUFFIXES: [&str; 12] = ["m", "s", "x", "w", "v", "l", "kb", "kw", "kwh", "mah", "hz", "min"];

pub(super) fn named(word: &str) -> Option<Unit> {
    let word = word.to_lowercase();
    CURRENCIES.iter().chain(&MEASURES).find(|all| all.contains(&&*word)).map(|all| all[0])
}

pub(super) fn is_suffix(word: &str) -> bool {
    named(word).is_some() || SUFFIXES.contains(&&*word.to_lowercase())
}

pub(super) fn is_currency(unit: Unit) -> bool {
    CURRENCIES.iter().any(|all| all[0] == unit)
}

/// The unit that `text` begins with, as in ` °C`, `-day` or ` degrees Celsius`.
pub(super) fn leading(text: &str) -> Option<Unit> {
    let text = text.strip_prefix([' ', '-']).unwrap_or(text);
    let text = ["degrees ", "business ", "° "]
        .iter()
        .find_map(|prefix| text.strip_prefix(prefix))
        .unwrap_or(text);
    let end = text.find(|c: char| !c.is_alphabetic() && !"°%€".contains(c)).unwrap_or(text.len());
    if text.starts_with("km/h") { named("km/h") } else { named(&text[..end]) }
}

/// The unit in a field's name, as in `weight_kg` or `priceUsd`.
pub(super) fn of_field(name: &str) -> Option<Unit> {
    let start = name.rfind(['_', '-']).map(|at| at + 1).or_else(|| name.rfind(char::is_uppercase));
    named(&name[start.unwrap_or(0)..]).filter(|_| name.len() > 1)
}

/// Whether two units may be the same. A missing unit agrees with any, and `$` with any kind of
/// dollar.
pub(super) fn agree(one: Option<Unit>, other: Option<Unit>) -> bool {
    let is_dollar = |unit| ["usd", "cad", "aud"].contains(&unit);
    match one.zip(other) {
        Some((DOLLAR, unit) | (unit, DOLLAR)) if is_dollar(unit) => true,
        units => units.is_none_or(|(one, other)| one == other),
    }
}
