//! Pieces of generated code that several macros share.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

/// A span for generated code about `place`. Errors point at the user's tokens, but lints know the
/// code for a macro's, and its variables cannot collide with the user's.
pub fn at(place: &impl Spanned) -> Span {
    Span::mixed_site().located_at(place.span())
}

/// A variable of generated code.
pub fn variable(name: &str) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site())
}

/// Brings the run-time support into a generated block, as `__evalkit`.
pub fn support() -> TokenStream {
    quote! {
        #[allow(unused_imports)]
        use ::evalkit::__private::{self as __evalkit, probes::*};
    }
}

/// The fields that say where an item was written.
pub fn whereabouts() -> TokenStream {
    quote! {
        module: ::core::module_path!(),
        position: __evalkit::Position {
            file: ::core::file!(),
            line: ::core::line!(),
            column: ::core::column!(),
        }
    }
}

/// An `Option` expression.
pub fn optional(value: Option<impl quote::ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}

/// The value of `expression`, taken out of its `Result` if it is in one. An error of any type is
/// returned as evalkit's.
pub fn unwrapped(expression: impl quote::ToTokens, span: Span) -> TokenStream {
    // A `match` keeps the expression's temporaries alive, and the tuple admits a struct literal.
    quote_spanned! {span=>
        match (#expression,) {
            (__value,) => match (&__evalkit::probe(&__value)).__wrapping().into_result(__value) {
                ::core::result::Result::Ok(__value) => __value,
                ::core::result::Result::Err(__error) => {
                    let __convert = (&&&&__evalkit::probe(&__error)).__error_converter();
                    return ::core::result::Result::Err(__evalkit::locate(__convert(__error)));
                }
            },
        }
    }
}
