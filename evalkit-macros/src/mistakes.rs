//! Gathers a user's mistakes, so that one compilation reports them all.

use std::fmt::Display;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::Error;

/// An error at `place` that says what is wrong and what to do.
pub fn mistake(place: impl ToTokens, what: impl Display, hint: impl Display) -> Error {
    Error::new_spanned(place, format!("{what}\nhint: {hint}"))
}

/// The mistakes found so far. As tokens, they are `compile_error!`s.
#[derive(Default)]
pub struct Mistakes(Vec<Error>);

impl Mistakes {
    pub fn add(&mut self, place: impl ToTokens, what: impl Display, hint: impl Display) {
        self.0.push(mistake(place, what, hint));
    }

    /// The value of `result`; its error is noted.
    pub fn note<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }

    pub fn any(&self) -> bool {
        !self.0.is_empty()
    }
}

impl ToTokens for Mistakes {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.0.iter().map(Error::to_compile_error));
    }
}
