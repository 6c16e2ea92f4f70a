//! The values that an agent has been given so far.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::fact::{Fact, Kind, Sign};
use super::facts;
use super::numbers::shifted;
use super::units::{self, Unit};

#[derive(Default)]
pub(super) struct Grounds {
    /// The keys of the values that were stated outright, each with every unit and sign that it had.
    stated: HashMap<String, HashSet<Stated>>,
    /// The length of a list, the parts of a date, the number in an id. They ground a bare whole
    /// number, and never an amount.
    implied: HashSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stated {
    unit: Option<Unit>,
    sign: Sign,
}

impl Stated {
    const BARE: Self = Self { unit: None, sign: Sign::Plus };

    fn fits(self, fact: &Fact) -> bool {
        let is_flipped =
            matches!((self.sign, fact.sign), (Sign::Plus, Sign::Minus) | (Sign::Minus, Sign::Plus));
        !is_flipped && units::agree(self.unit, fact.unit)
    }
}

impl Grounds {
    pub(super) fn add_text(&mut self, text: &str) {
        self.add(&facts::in_text(text));
    }

    /// Adds a result, except where it only echoes what the call `invented`.
    pub(super) fn add_result(&mut self, result: &Value, invented: &[Fact]) {
        let (mut new, mut echoed) = (Self::default(), Self::default());
        new.add_field("", result, &Value::Null);
        echoed.add(invented);
        for (key, ways) in new.stated {
            if !echoed.stated.contains_key(&key) {
                self.stated.entry(key).or_default().extend(ways);
            }
        }
        for key in new.implied {
            if !echoed.implied.contains(&key) {
                self.implied.insert(key);
            }
        }
    }

    /// The `facts` that need a ground and have none, which the agent must have made up.
    pub(super) fn lacking(&self, mut facts: Vec<Fact>) -> Vec<Fact> {
        facts.retain(|fact| fact.needs_ground() && !self.holds(fact));
        facts
    }

    fn holds(&self, fact: &Fact) -> bool {
        let is_stated =
            |key| self.stated.get(key).is_some_and(|ways| ways.iter().any(|way| way.fits(fact)));
        fact.aliases.iter().chain(&fact.as_fraction).chain([&fact.key]).any(is_stated)
            || !fact.parts.is_empty() && fact.parts.iter().all(is_stated)
            || fact.kind == Kind::Count && self.implied.contains(&fact.key)
            || fact.kind != Kind::Id && self.rounds_to(fact)
    }

    /// Whether a number that was stated gives `fact` when it is rounded as far as `fact` is.
    fn rounds_to(&self, fact: &Fact) -> bool {
        let Some(step) = fact.precision else { return false };
        let is_near = |given: &str, claim: &str, step: f64| {
            let numbers = given.parse::<f64>().ok().zip(claim.parse::<f64>().ok());
            // A whole number stands as it is, unless the claim is rounded to tens or more.
            (given.contains('.') || step > 1.0)
                && given.starts_with(|c: char| c.is_ascii_digit())
                && numbers.is_some_and(|(given, claim)| (given - claim).abs() <= step * 0.500_001)
        };
        let share = (fact.unit == Some("%")).then(|| shifted(&fact.key, -2));
        self.stated.iter().any(|(given, ways)| {
            (is_near(given, &fact.key, step)
                || share.as_ref().is_some_and(|share| is_near(given, share, step / 100.0)))
                && ways.iter().any(|way| way.fits(fact))
        })
    }

    fn add_field(&mut self, name: &str, value: &Value, around: &Value) {
        match value {
            Value::Array(items) => {
                self.implied.insert(items.len().to_string());
                items.iter().for_each(|item| self.add_field(name, item, around));
            }
            Value::Object(fields) => {
                for (name, inner) in fields {
                    // A map may be keyed by id.
                    self.add_text(name);
                    self.add_field(name, inner, value);
                }
            }
            scalar => self.add(&facts::in_field(name, scalar, around)),
        }
    }

    fn add(&mut self, facts: &[Fact]) {
        for fact in facts {
            for key in fact.aliases.iter().chain(&fact.parts).chain([&fact.key]) {
                self.state(key.clone(), Stated { unit: fact.unit, sign: fact.sign });
            }
            let mut runs = Vec::from_iter(fact.written.split(|c: char| !c.is_ascii_digit()));
            runs.retain(|run| !run.is_empty());
            // A long number may be quoted by its last four digits: "the card ending in 4242".
            for run in &runs {
                if run.len() >= 10 {
                    self.imply_id(&run[run.len() - 4..]);
                }
            }
            match fact.kind {
                Kind::Moment => {
                    for run in runs {
                        self.implied.insert(shifted(run, 0));
                    }
                }
                Kind::Id => {
                    for run in runs {
                        if run.len() >= 3 {
                            self.imply_id(run);
                        }
                    }
                    // A link grounds its site, and the ids in its path.
                    let (site, path) = fact.key.split_once('/').unwrap_or((&fact.key, ""));
                    let site = site.rsplit('@').next().filter(|site| site.contains('.'));
                    if let Some(site) = site {
                        self.state(site.to_owned(), Stated::BARE);
                    }
                    self.add(&id_parts(path));
                }
                // `amount_cents: 1250` may be quoted as it stands.
                Kind::Amount => {
                    let is_all_digits = runs.contains(&fact.written.as_str());
                    if is_all_digits && fact.written != fact.key {
                        self.implied.insert(fact.written.clone());
                    }
                }
                Kind::Count | Kind::Word => {}
            }
        }
        // People type and say the id `A-1042` as "A 1042", so a word and the number after it also
        // ground the two joined together.
        for pair in facts.windows(2) {
            if pair[0].key.starts_with(char::is_alphabetic)
                && pair[1].key.starts_with(char::is_numeric)
            {
                self.state(format!("{}{}", pair[0].key, pair[1].key), Stated::BARE);
            }
        }
    }

    fn state(&mut self, key: String, way: Stated) {
        self.stated.entry(key).or_default().insert(way);
    }

    /// Lets `digits`, which are part of a longer id, be quoted alone. A claim such as `0042` is
    /// read as an id, which needs a stated ground. A claim such as `4242` is read as a count, for
    /// which an implied ground is enough.
    fn imply_id(&mut self, digits: &str) {
        match digits.starts_with('0') {
            true => self.state(digits.to_owned(), Stated::BARE),
            false => drop(self.implied.insert(digits.to_owned())),
        }
    }
}

fn id_parts(path: &str) -> Vec<Fact> {
    let mut facts = facts::in_text(&path.replace([':', '@', '/', '.'], " "));
    facts.retain(|fact| fact.kind == Kind::Id);
    facts
}
