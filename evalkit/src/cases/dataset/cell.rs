//! The text of a table's cell, read as whatever type asks for it.

use serde::de::Visitor;
use serde_json::Value;

use super::header::same_name;
use super::json;
use crate::support::Problem;
use crate::support::text::excerpt;

pub(super) struct Cell<'a> {
    pub(super) text: &'a str,
    /// A type that takes anything, as `Value` does, gets the cell's JSON if it holds any.
    pub(super) prefers_json: bool,
}

/// The truth of a word, as people and spreadsheets write it.
pub(super) fn truth(text: &str) -> Option<bool> {
    match &*text.trim().to_lowercase() {
        "true" | "yes" | "y" | "1" => Some(true),
        "false" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}

impl Cell<'_> {
    pub(super) fn is_not(&self, wanted: &str) -> Problem {
        match self.text.trim() {
            "" => Problem::new(format!("the cell is blank, but must be {wanted}")),
            text => Problem::new(format!("{:?} is not {wanted}", excerpt(text, 40))),
        }
    }

    pub(super) fn float(&self) -> Result<f64, Problem> {
        let text = self.text.trim();
        if let Some((whole, fraction)) = text.split_once(',')
            && fraction.len() == 3
            && whole.parse::<i16>().is_ok_and(|whole| whole != 0 && whole.unsigned_abs() < 1000)
        {
            let hint = format!("write {whole}{fraction} or {whole}.{fraction}");
            return Err(Problem::new(format!("{text:?} can be read as two numbers")).hint(hint));
        }
        let number = text.replacen(',', ".", 1).parse::<f64>().ok();
        let refusal =
            || self.is_not("a number").hint("write it as 1234.5, with no unit or grouping");
        number.filter(|number| number.is_finite()).ok_or_else(refusal)
    }

    pub(super) fn integer<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let text = self.text.trim();
        // `3.0` is three, but `3.000` is three thousand in much of the world.
        let zeros = [".0", ".00", ",0", ",00"];
        let text = zeros.iter().find_map(|zeros| text.strip_suffix(zeros)).unwrap_or(text);
        match (text.parse(), text.parse()) {
            (Ok(unsigned), _) => visitor.visit_u64(unsigned),
            (_, Ok(signed)) => visitor.visit_i64(signed),
            _ => match (text.parse(), text.parse()) {
                (Ok(unsigned), _) => visitor.visit_u128(unsigned),
                (_, Ok(signed)) => visitor.visit_i128(signed),
                _ => Err(self.is_not("a whole number")),
            },
        }
    }

    pub(super) fn json(&self) -> Result<Value, Problem> {
        if self.text.trim().is_empty() {
            return Err(self.is_not("JSON"));
        }
        json::parse_embedded(self.text)
    }
}

/// The one of `names` that `written` stands for, or else `written` itself.
pub(super) fn spelt_as<'a>(written: &'a str, names: &[&'a str]) -> &'a str {
    if names.contains(&written) {
        return written;
    }
    let mut alike = names.iter().filter(|name| same_name(name, written));
    match (alike.next(), alike.next()) {
        (Some(name), None) => name,
        _ => written,
    }
}
