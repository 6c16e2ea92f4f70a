//! An id or an amount, in one spelling.

use super::units::Unit;

/// An id, number, date or word found in a text, normalised so that two spellings of it compare
/// equal.
///
/// A fact that the agent states is a *claim*. A fact that the agent was given is a *ground*.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Fact {
    pub(super) kind: Kind,
    /// The normalised spelling: `1250` for `$1,250.00`, and `a1042` for `A-1042`.
    pub(super) key: String,
    /// Other spellings that mean the same: `0.15` for `15%`.
    pub(super) aliases: Vec<String>,
    /// The less likely reading of an ambiguous amount: `1.799` for `1.799 €`, whose key is `1799`.
    /// A claim may match a ground through this reading. It is kept out of `aliases` because those
    /// apply to grounds too, and a ground of 1799 € must not support a claim of 1.799.
    pub(super) as_fraction: Option<String>,
    /// The two numbers of a range or a subtraction, such as `3-5`, which may also be an id.
    pub(super) parts: Vec<String>,
    pub(super) unit: Option<Unit>,
    pub(super) sign: Sign,
    /// The step that the number may have been rounded to, such as 0.01 for an amount of money.
    pub(super) precision: Option<f64>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Sign {
    Plus,
    Minus,
    /// No sign is written, but words such as "you owe" may imply one. It matches either sign.
    Unsaid,
}

impl Fact {
    pub(super) fn new(kind: Kind, key: impl Into<String>, written: &str) -> Self {
        let (aliases, as_fraction, parts, unit, precision) = Default::default();
        let (key, written) = (key.into(), written.to_owned());
        Self { kind, key, aliases, as_fraction, parts, unit, sign: Sign::Plus, precision, written }
    }

    /// An id whose key ignores case, `-` and `_`, so `A-1042` equals `a1042`. A separator between
    /// two digits is kept, so that `12-34` differs from `1234`.
    pub(super) fn id(written: &str) -> Self {
        let mut key = String::new();
        for part in written.to_lowercase().split(['-', '_']) {
            let parts_digits =
                key.ends_with(char::is_numeric) && part.starts_with(char::is_numeric);
            key.extend([if parts_digits { "-" } else { "" }, part]);
        }
        Self::new(Kind::Id, key, written)
    }

    pub(super) fn whole(digits: &str) -> Self {
        let is_padded = digits.len() > 1 && digits.starts_with('0');
        Self::new(if is_padded { Kind::Id } else { Kind::Count }, digits, digits)
    }

    pub(super) fn needs_ground(&self) -> bool {
        matches!(self.kind, Kind::Id | Kind::Amount | Kind::Count)
    }
}
