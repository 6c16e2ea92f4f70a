//! An id or an amount, in one spelling.

use super::units::Unit;

/// Something in a text that has a value.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Fact {
    pub(super) kind: Kind,
    /// Its one spelling: `1250` for `$1,250.00`, and `a1042` for `A-1042`.
    pub(super) key: String,
    /// Other spellings that mean the same: `0.15` for `15%`.
    pub(super) aliases: Vec<String>,
    /// `1.799` for `1.799 €`, which is far more often 1799. A ground of exactly this value shows
    /// that a claim means it. It is no alias, since as a ground it would pass a thousandth of a sum.
    pub(super) as_fraction: Option<String>,
    /// The two numbers of a range or a subtraction, such as `3-5`, which may also be an id.
    pub(super) parts: Vec<String>,
    pub(super) unit: Option<Unit>,
    pub(super) sign: Sign,
    /// The step that it may have been rounded to.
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
    /// Words such as "you owe" stand in for it.
    Unsaid,
}

impl Fact {
    pub(super) fn new(kind: Kind, key: impl Into<String>, written: &str) -> Self {
        let (aliases, as_fraction, parts, unit, precision) = Default::default();
        let (key, written) = (key.into(), written.to_owned());
        Self { kind, key, aliases, as_fraction, parts, unit, sign: Sign::Plus, precision, written }
    }

    /// Case and separators do not make another id, but where a separator parts two digits.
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
