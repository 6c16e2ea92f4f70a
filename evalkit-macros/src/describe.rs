//! `describe!`.

use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::{LitStr, Token};
use unicode_ident::{is_xid_continue, is_xid_start};

use crate::emit;
use crate::mistakes::{Mistakes, mistake};
use crate::options::{Options, Owner};

const FORM: &str = "write `describe!(\"Title\", key = value, { .. });`";

pub fn expand(input: TokenStream) -> TokenStream {
    let (title, options, body) = match split.parse2(input) {
        Ok(parts) => parts,
        Err(error) => return error.into_compile_error(),
    };
    let mut mistakes = Mistakes::default();
    let options = Options::parse(options, Owner::Suite, &mut mistakes);
    // Lints about unusual letters are silent in a macro's own tokens.
    let span = Span::call_site().located_at(title.span());
    let name = module_name(&title.value()).unwrap_or_else(|| {
        let what = "the title names a module, so it needs a letter or a digit";
        mistakes.add(&title, what, "write a title such as \"Tool selection\"");
        "untitled".to_owned()
    });
    // `gen` is reserved only from edition 2024, so syn takes it for a name.
    let is_keyword = name == "gen" || syn::parse_str::<Ident>(&name).is_err();
    let name = if is_keyword { Ident::new_raw(&name, span) } else { Ident::new(&name, span) };

    let (support, whereabouts, selection) =
        (emit::support(), emit::whereabouts(), options.selection());
    let set_options = options.function(None, &quote!(::core::result::Result::Ok(())));
    // The body comes first, as it may open with inner attributes.
    quote_spanned! {span=>
        #mistakes
        mod #name {
            #body
            #[allow(unused_imports)]
            use super::*;
            const _: () = {
                #support
                #set_options
                __evalkit::inventory::submit! {
                    __evalkit::Suite { #whereabouts, #selection, options: __set_options }
                }
            };
        }
    }
}

/// The title, the options and the body.
fn split(input: ParseStream) -> syn::Result<(LitStr, TokenStream, TokenStream)> {
    let error = |span, what| syn::Error::new(span, format!("{what}\nhint: {FORM}"));
    let title: LitStr = input
        .parse()
        .map_err(|cause| error(cause.span(), "a suite begins with its title, in quotes"))?;
    if !input.is_empty() && input.parse::<Token![,]>().is_err() {
        return Err(mistake(title, "a comma must follow the title", FORM));
    }
    let mut rest: Vec<TokenTree> = input.parse::<TokenStream>()?.into_iter().collect();
    rest.pop_if(|last| is_comma(last));
    let Some(body) = rest.pop().and_then(inside_braces) else {
        return Err(error(Span::call_site(), "a suite ends with its evaluations, in braces"));
    };
    if let Some(last) = rest.last().filter(|last| !is_comma(last)) {
        return Err(mistake(last, "a comma must come before the braces", FORM));
    }
    Ok((title, rest.into_iter().collect(), body))
}

fn is_comma(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == ',')
}

fn inside_braces(token: TokenTree) -> Option<TokenStream> {
    let TokenTree::Group(group) = token else { return None };
    match group.delimiter() {
        Delimiter::Brace => Some(group.stream()),
        Delimiter::None => inside_braces(group.stream().into_iter().next()?),
        _ => None,
    }
}

/// The title in snake case, as an identifier that may need `r#`.
fn module_name(title: &str) -> Option<String> {
    let title = title.to_lowercase().replace(['\'', '’'], "");
    let words = title.split(|letter| letter == '_' || !is_xid_continue(letter));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    Some(match name.as_str() {
        // These keywords have no raw form.
        "crate" | "self" | "super" => format!("{name}_"),
        _ if is_xid_start(name.chars().next()?) => name,
        _ => format!("_{name}"),
    })
}

#[cfg(test)]
mod tests {
    use super::module_name;

    #[test]
    fn any_title_with_a_letter_or_a_digit_names_a_module() {
        for (title, name) in [
            ("Tool selection", "tool_selection"),
            ("  Refunds: the user's __own__ orders! ", "refunds_the_users_own_orders"),
            ("3 tools", "_3_tools"),
            ("Self", "self_"),
            ("Météo à Zürich ☔", "météo_à_zürich"),
            ("天气", "天气"),
            ("x² ½", "x"),
        ] {
            assert_eq!(module_name(title).as_deref(), Some(name));
        }
        for title in ["", " ", "_", "☔!"] {
            assert_eq!(module_name(title), None);
        }
    }
}
