//! `#[before_all]`, `#[before_each]`, `#[after_each]` and `#[after_all]`.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ReturnType;

use crate::emit::{self, variable};
use crate::function::Function;
use crate::inputs::Inputs;
use crate::mistakes::Mistakes;

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    BeforeAll,
    BeforeEach,
    AfterEach,
    AfterAll,
}

pub fn expand(when: When, options: TokenStream, item: TokenStream) -> TokenStream {
    let (role, variant) = match when {
        When::BeforeAll => ("before_all", quote!(BeforeAll)),
        When::BeforeEach => ("before_each", quote!(BeforeEach)),
        When::AfterEach => ("after_each", quote!(AfterEach)),
        When::AfterAll => ("after_all", quote!(AfterAll)),
    };
    let mut function = match Function::under(role, item) {
        Ok(function) => function,
        Err(instead) => return instead,
    };
    let mut mistakes = Mistakes::default();
    function.validate(role, &mut mistakes);
    if !options.is_empty() {
        let hint = "options go on `#[evaluation(..)]` or `describe!`";
        mistakes.add(options, format!("`#[{role}]` takes no options"), hint);
    }
    for attribute in function.take_attributes("ignore") {
        let hint =
            "ignore the whole suite, `describe!(\"Title\", ignore, { .. })`, or remove the hook";
        mistakes.add(attribute, "a hook cannot be ignored", hint);
    }
    let inputs = match when {
        When::BeforeEach | When::AfterEach => Inputs::of_trial(&function, None, &mut mistakes),
        When::BeforeAll | When::AfterAll => Inputs::of_suite(&function, role, &mut mistakes),
    };
    let gives = (when == When::BeforeAll).then(|| state_type(&function, &mut mistakes)).flatten();
    if mistakes.any() {
        return function.beside(&mistakes);
    }

    let (call, span) = (function.call(&inputs.arguments), function.result_span());
    let state = match gives {
        Some(_) => quote_spanned!(span=> __evalkit::SuiteState::into_state(#call)),
        None => quote_spanned!(span=> __evalkit::NoState::into_state(#call)),
    };
    let (support, whereabouts, given) = (emit::support(), emit::whereabouts(), variable("inputs"));
    let (name, needs, gives) = (function.name(), inputs.needs(), emit::optional(gives));
    quote! {
        #function
        const _: () = {
            #support
            fn __body(
                #given: __evalkit::Inputs<'_>,
            ) -> __evalkit::Pending<'_, ::core::option::Option<__evalkit::State>> {
                ::std::boxed::Box::pin(async move { ::core::result::Result::Ok(#state) })
            }
            __evalkit::inventory::submit! {
                __evalkit::Hook {
                    #whereabouts,
                    name: #name,
                    when: __evalkit::When::#variant,
                    needs: #needs,
                    gives: #gives,
                    body: __body,
                }
            }
        };
    }
}

/// A closure that names the type of the state, if the function returns anything.
fn state_type(function: &Function, mistakes: &mut Mistakes) -> Option<TokenStream> {
    let ReturnType::Type(_, ty) = &function.signature.output else { return None };
    let is_impl = |token| matches!(token, TokenTree::Ident(word) if word == "impl");
    if ty.to_token_stream().into_iter().any(is_impl) {
        let what = "evaluations ask for a state by its type, which `impl` hides";
        mistakes.add(ty, what, "return a concrete type, or a `Box<dyn Trait + Send + Sync>`");
    }
    Some(quote!(|| (&__evalkit::Probe::<#ty>::NEW).__wrapping().state_type()))
}
