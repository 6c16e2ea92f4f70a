//! Reads values that are written out in place, so that a mistake in one is a compile error.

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
    let mut units = text.split(|it: char| !it.is_alphabetic()).filter(|unit| !unit.is_empty());
    let well_formed = text.starts_with(|first: char| first.is_ascii_digit())
        && text.ends_with(char::is_alphabetic)
        && units.all(|unit| ["ms", "s", "sec", "m", "min", "h"].contains(&unit));
    if !well_formed {
        let hint = "write a number and a unit, such as \"500ms\", \"30s\", \"2m\" or \"1h\"";
        return Err(mistake(value, format!("`{text}` is not a duration"), hint));
    }
    Ok(LitStr::new(&text, written.span()).into_token_stream())
}
