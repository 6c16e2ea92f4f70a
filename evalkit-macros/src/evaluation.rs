//! `#[evaluation]`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::Parser;
use syn::{Attribute, Meta, Visibility};

use crate::emit::{self, variable};
use crate::function::Function;
use crate::gate;
use crate::inputs::Inputs;
use crate::mistakes::Mistakes;
use crate::options::{self, Options, Owner};

pub fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut function = match Function::under("evaluation", item) {
        Ok(function) => function,
        Err(instead) => return instead,
    };
    let mut mistakes = Mistakes::default();
    function.validate("evaluation", &mut mistakes);
    let mut options = Options::parse(options, Owner::Evaluation, &mut mistakes);
    let gates = function.take_attributes("gate");
    for attribute in &gates {
        options.gates.extend(mistakes.note(gate::of_attribute(attribute)).into_iter().flatten());
    }
    for attribute in function.take_attributes("ignore") {
        options.ignore = mistakes.note(ignore_reason(&attribute));
    }
    for attribute in function.take_attributes("should_panic") {
        let hint = "to expect the agent to fail, write `#[evaluation(should_error)]`";
        mistakes.add(attribute, "a panic in an evaluation is always a fault", hint);
    }
    let inputs = Inputs::of_trial(&function, options.source(), &mut mistakes);

    // `#[gate]` never expands here, and without this its import would count as unused.
    let gate_paths = gates.iter().map(Attribute::path);
    let imports = quote!(#(#[allow(unused_imports)] use #gate_paths as _;)*);
    if mistakes.any() {
        let function = function.beside(&mistakes);
        let imports = (!gates.is_empty()).then(|| quote!(const _: () = { #imports };));
        return quote!(#function #imports);
    }
    function.visibility = Visibility::Inherited;
    let (placeholder, registration) =
        (placeholder(&function), register(&function, &options, &inputs));
    quote!(#placeholder const _: () = { #imports #registration };)
}

fn ignore_reason(attribute: &Attribute) -> syn::Result<TokenStream> {
    match &attribute.meta {
        Meta::Path(_) => Ok(quote!("")),
        Meta::NameValue(pair) => options::reason.parse2(pair.value.to_token_stream()),
        Meta::List(_) => Err(crate::mistakes::mistake(
            attribute,
            "`#[ignore]` takes no list",
            "write `#[ignore]` or `#[ignore = \"why\"]`",
        )),
    }
}

/// A test of the same name. It gives editors their Run button, and runs only under libtest's own
/// harness, which would otherwise report success after evaluating nothing.
fn placeholder(function: &Function) -> TokenStream {
    let name = &function.signature.ident;
    // The test is compiled out under `harness = false`, so a constant catches a repeated name.
    let span = Span::call_site().located_at(name.span());
    let unique = format_ident!("__evaluation_{}", function.name(), span = span);
    let unique = quote_spanned!(span=> const #unique: () = (););
    quote! {
        #[::core::prelude::v1::test]
        fn #name() {
            ::evalkit::__private::wrong_harness();
        }
        #[allow(dead_code, non_upper_case_globals)]
        #unique
    }
}

fn register(function: &Function, options: &Options, inputs: &Inputs) -> TokenStream {
    let (support, whereabouts) = (emit::support(), emit::whereabouts());
    let (name, needs, takes_case) = (function.name(), inputs.needs(), inputs.case.is_some());
    let require_states = quote!(__evalkit::require_states(::core::module_path!(), #name, #needs));
    let set_options = options.function(inputs.case.as_ref().map(|case| &case.ty), &require_states);
    let selection = options.selection();
    let check = match inputs.case.as_ref().map(|case| &case.reader) {
        Some(reader) => quote!(|__case, __tools| #reader.check(__case, __tools)),
        None => quote!(|_, _| ::core::result::Result::Ok(())),
    };
    let (given, call) = (variable("inputs"), function.call(&inputs.arguments));
    let score = quote_spanned!(function.result_span()=> __evalkit::IntoScore::into_score(#call));
    quote! {
        #support
        #set_options
        fn __body(#given: __evalkit::Inputs<'_>) -> __evalkit::Pending<'_, ::evalkit::Score> {
            #function
            ::std::boxed::Box::pin(async move { ::core::result::Result::Ok(#score) })
        }
        __evalkit::inventory::submit! {
            __evalkit::Evaluation {
                #whereabouts,
                #selection,
                name: #name,
                options: __set_options,
                check: #check,
                takes_case: #takes_case,
                body: __body,
            }
        }
    }
}
