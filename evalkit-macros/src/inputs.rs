//! The parameters of an evaluation or a hook: the context, the case and suites' states.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::Type;

use crate::emit::{at, variable};
use crate::function::{Function, bare, is_type, owner};
use crate::mistakes::Mistakes;
use crate::options::CaseOption;

/// How to call a function from `__inputs`.
#[derive(Default)]
pub struct Inputs {
    pub arguments: Vec<TokenStream>,
    pub case: Option<CaseParameter>,
    /// What is taken by reference: the context, or a state.
    borrowed: Vec<TokenStream>,
}

/// The parameter that takes the case.
pub struct CaseParameter {
    pub ty: TokenStream,
    /// An expression of type `CaseReader<ty>`.
    pub reader: TokenStream,
}

impl Inputs {
    /// Sorts the parameters of a function that runs in a trial. `source` is the function's own.
    pub fn of_trial(
        function: &Function,
        source: Option<CaseOption>,
        mistakes: &mut Mistakes,
    ) -> Self {
        let mut inputs = Self::default();
        for parameter in function.parameters() {
            let ty = &*parameter.ty;
            match bare(ty) {
                Type::Reference(reference) if reference.mutability.is_some() => mistakes.add(
                    ty,
                    "trials run side by side, so a parameter cannot be `&mut`",
                    "take `&`, and keep what changes in a `Mutex` or an atomic",
                ),
                Type::Reference(reference) if is_type(&reference.elem, "Row") => {
                    mistakes.add(ty, "the case is taken by value", "remove the `&`");
                }
                Type::Reference(reference) if !is_text_or_slice(&reference.elem) => {
                    inputs.borrow(&reference.elem);
                }
                _ if is_type(ty, "Context") => {
                    mistakes.add(ty, "the context is taken by reference", "write `&Context`");
                }
                _ if inputs.case.is_some() => mistakes.add(
                    parameter,
                    "only one parameter can take the case",
                    "take several values as a tuple, `(city, days): (&str, u32)`, and a suite's state by reference",
                ),
                _ => inputs.take_case(ty, source),
            }
        }
        inputs
    }

    /// Sorts the parameters of a hook that belongs to no trial.
    pub fn of_suite(function: &Function, role: &str, mistakes: &mut Mistakes) -> Self {
        let mut inputs = Self::default();
        for parameter in function.parameters() {
            match bare(&parameter.ty) {
                Type::Reference(reference) if is_type(&reference.elem, "Context") => mistakes.add(
                    parameter,
                    format!("`#[{role}]` belongs to no trial, so it has no `Context`"),
                    "remove the parameter, or use `#[before_each]` or `#[after_each]`",
                ),
                Type::Reference(reference)
                    if reference.mutability.is_none() && !is_text_or_slice(&reference.elem) =>
                {
                    inputs.borrow(&reference.elem);
                }
                _ => mistakes.add(
                    &parameter.ty,
                    format!("`#[{role}]` takes only the state of a `#[before_all]`"),
                    "write `&State`, where `State` is the type that the `#[before_all]` returns",
                ),
            }
        }
        inputs
    }

    /// An expression that lists the types taken by reference.
    pub fn needs(&self) -> TokenStream {
        let types = &self.borrowed;
        quote!(&[#(__evalkit::StateType::of::<#types>),*])
    }

    fn borrow(&mut self, ty: &Type) {
        let inputs = variable("inputs");
        self.arguments.push(quote_spanned!(at(ty)=> #inputs.borrow::<#ty>()?));
        self.borrowed.push(ty.to_token_stream());
    }

    fn take_case(&mut self, written: &Type, source: Option<CaseOption>) {
        let (ty, borrow) = match bare(written) {
            Type::Reference(it) if it.lifetime.is_none() => (owner(&it.elem), Some(quote!(&))),
            _ => (written.to_token_stream(), None),
        };
        let (span, inputs) = (at(written), variable("inputs"));
        let reader = reader(&ty, source, span);
        self.arguments.push(quote_spanned!(span=> #borrow #inputs.case(#reader)?));
        self.case = Some(CaseParameter { ty, reader });
    }
}

fn reader(ty: &TokenStream, source: Option<CaseOption>, span: Span) -> TokenStream {
    let probe = quote_spanned!(span=> (&__evalkit::Probe::<#ty>::NEW));
    match source {
        Some(CaseOption::Dataset) => quote_spanned!(span=> __evalkit::row_reader::<#ty>()),
        Some(CaseOption::Traces) => quote_spanned!(span=> __evalkit::trace_reader::<#ty>()),
        // The cases come from a suite. A type that borrows can only be that of an `each` value.
        None if !borrows(ty.clone()) => quote_spanned!(span=> #probe.__any_reader()),
        _ => quote_spanned!(span=> #probe.__each_reader()),
    }
}

fn borrows(ty: TokenStream) -> bool {
    ty.into_iter().any(|token| match token {
        TokenTree::Punct(punct) => matches!(punct.as_char(), '&' | '\''),
        TokenTree::Group(group) => borrows(group.stream()),
        _ => false,
    })
}

/// No hook can return these, so a reference to one is the case.
fn is_text_or_slice(ty: &Type) -> bool {
    is_type(ty, "str") || is_type(ty, "Path") || matches!(bare(ty), Type::Slice(_))
}
