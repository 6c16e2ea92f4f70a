//! Floats that stand in for integers beyond 64 bits, which the validator cannot take.
//!
//! The nearest float would not do, because neighbours share it: `enum` would accept the wrong one,
//! and `uniqueItems` would refuse two that differ. So an integer whose float is taken gets the next
//! free one.

use std::collections::HashMap;

use evalkit_providers::long_integer;
use serde_json::Value;

/// This leaves finite floats to spare beyond the longest of integers.
const LARGEST: f64 = 1e308;

/// The digits that each float stands for, by the float's bits.
#[derive(Clone, Default)]
pub(super) struct StandIns(HashMap<u64, String>);

impl StandIns {
    /// Gives each long integer in `value` its float, which is the same every time.
    pub(super) fn replace(&mut self, value: &mut Value) {
        if let Some(digits) = long_integer::digits(value) {
            *value = self.float_for(digits).into();
            return;
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.replace(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.replace(field)),
            _ => {}
        }
    }

    fn float_for(&mut self, digits: &str) -> f64 {
        let nearest = digits.parse().unwrap_or(LARGEST).clamp(-LARGEST, LARGEST);
        let mut bits = nearest.to_bits();
        // If another integer already has this float, step towards zero for a smaller magnitude and
        // away from zero for a larger one. That keeps the two in order, which matters if the other
        // is a bound such as `maximum`.
        let is_smaller = |first: &String| (digits.len(), digits) < (first.len(), first.as_str());
        let step = if self.0.get(&bits).is_some_and(is_smaller) { -1 } else { 1 };
        while self.0.entry(bits).or_insert_with(|| digits.to_owned()) != digits {
            bits = bits.wrapping_add_signed(step);
        }
        f64::from_bits(bits)
    }
}
