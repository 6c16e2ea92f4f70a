//! Reads values that are written out in place, so that a mistake in one is a compile error.

use jiff::{Span, SpanRelativeTo};
use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Expr, Lit, LitStr};

use crate::mistakes::mistake;

/// The expression without the invisible parentheses that `macro_rules!` adds.
fn ungrouped(value: &Expr) -> &Expr {
    if let Expr::Group(group) = value { ungrouped(&group.expr) } else { value }
}

pub fn literal(value: &Expr) -> Option<&Lit> {
    if let Expr::Lit(value) = ungrouped(value) { Some(&value.lit) } else { None }
}

pub fn elements(value: &Expr) -> Option<Vec<&Expr>> {
    if let Expr::Array(array) = ungrouped(value) {
        Some(array.elems.iter().collect())
    } else {
        None
    }
}

/// An expression for a duration, in which `2s` has become `"2s"`. The run reads the text; a literal
/// that cannot be a duration is refused here already.
pub fn duration(value: &Expr) -> syn::Result<TokenStream> {
    let Some(written) = literal(value) else { return Ok(value.to_token_stream()) };
    let text = match written {
        Lit::Str(text) => text.value(),
        other => other.to_token_stream().to_string().replace('_', ""),
    };
    if !is_duration(&text) {
        let hint = "write a number and a unit, such as \"500ms\", \"30s\", \"2m\" or \"1h\"";
        return Err(mistake(value, format!("`{text}` is not a duration"), hint));
    }
    Ok(LitStr::new(&text, written.span()).into_token_stream())
}

/// Whether the run will read `text`, which it does with the same two calls.
fn is_duration(text: &str) -> bool {
    let span = text.trim().parse::<Span>();
    let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    length.is_ok_and(|length| !length.is_negative())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_may_be_any_duration_that_the_run_reads() {
        for text in ["500ms", "1.5m", "2 hours", "1m30s", "1d", "PT15M"] {
            assert!(is_duration(text), "{text}");
        }
        for text in ["", "30", "s", "-1s", "1.2.3s", "1m30", "3 months"] {
            assert!(!is_duration(text), "{text}");
        }
    }
}
