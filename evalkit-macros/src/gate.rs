//! `#[gate]`, and `gate(..)` in a `describe!`.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{
    Attribute, BinOp, Expr, Ident, Lit, LitStr, Meta, Token, parenthesized, parse_quote, token,
};

use crate::emit::{at, variable};
use crate::function::{Function, is_named};
use crate::literals::{duration, literal};
use crate::mistakes::mistake;

const FORM: &str = "write `metric >= 0.9` or `metric <= 0.1`, with commas between conditions";

/// The metrics that are known here to lie from 0 to 1. The run checks the others.
const RATES: [&str; 5] = ["score", "pass", "selection", "arguments", "schema"];

/// One condition.
pub struct Gate {
    metric: String,
    at_least: bool,
    threshold: TokenStream,
    overall: bool,
}

/// `#[evaluation]` takes the gates below it, so this one is either above it or misplaced.
pub fn expand(conditions: TokenStream, item: TokenStream) -> TokenStream {
    if let Ok(mut function) = syn::parse2::<Function>(item.clone())
        && let Some(index) =
            function.attributes.iter().position(|attribute| is_named(attribute, "evaluation"))
    {
        let evaluation = function.attributes.remove(index);
        let this: Attribute = parse_quote!(#[::evalkit::gate(#conditions)]);
        function.attributes.splice(..0, [evaluation, this]);
        return function.into_token_stream();
    }
    let message = "`#[gate]` applies only to a function marked `#[evaluation]`\n\
        hint: put it next to `#[evaluation]`; for a whole suite, write `describe!(\"Title\", gate(..), { .. })`";
    let error = syn::Error::new(Span::call_site(), message).into_compile_error();
    quote!(#error #[allow(dead_code)] #item)
}

pub fn of_attribute(attribute: &Attribute) -> syn::Result<Vec<Gate>> {
    match &attribute.meta {
        Meta::List(list) if !list.tokens.is_empty() => list.parse_args_with(conditions),
        _ => Err(mistake(attribute, "a gate needs a condition", "write `#[gate(score >= 0.9)]`")),
    }
}

/// Parses `(conditions)`, which follow `name`.
pub fn in_parentheses(name: &Ident, input: ParseStream) -> syn::Result<Vec<Gate>> {
    if input.peek(token::Paren) {
        let inside;
        parenthesized!(inside in input);
        if !inside.is_empty() {
            return conditions(&inside);
        }
    }
    Err(mistake(name, "a gate needs a condition", format!("write `{name}(score >= 0.9)`")))
}

fn conditions(input: ParseStream) -> syn::Result<Vec<Gate>> {
    let mut gates = Vec::new();
    while !input.is_empty() {
        if input.peek2(token::Paren)
            && input.fork().parse::<Ident>().is_ok_and(|word| word == "overall")
        {
            let inner = in_parentheses(&input.parse()?, input)?;
            gates.extend(inner.into_iter().map(|gate| Gate { overall: true, ..gate }));
        } else {
            gates.push(condition(input)?);
        }
        if !input.is_empty() && input.parse::<Token![,]>().is_err() {
            return Err(input.error(format!("expected a comma\nhint: {FORM}")));
        }
    }
    Ok(gates)
}

fn condition(input: ParseStream) -> syn::Result<Gate> {
    let start = input.fork().parse::<TokenTree>()?;
    let metric = metric(input).map_err(|_| mistake(&start, "expected a metric's name", FORM))?;
    let at_least = input.peek(Token![>=]);
    if !at_least && !input.peek(Token![<=]) {
        let place = input.parse::<TokenTree>().unwrap_or(start);
        let hint = match place.to_string().as_str() {
            "-" | "@" | "^" => "put a name with punctuation in quotes: `\"pass@3\" >= 0.9`",
            _ => FORM,
        };
        return Err(mistake(place, "a gate compares with `>=` or `<=`", hint));
    }
    let comparison: BinOp = input.parse()?;
    if input.peek(Lit) && input.peek2(Token![%]) {
        let percent: Lit = input.parse()?;
        return Err(mistake(percent, "a rate is from 0 to 1", "write 95% as `0.95`"));
    }
    let value = input.parse().map_err(|_| mistake(comparison, "expected a threshold", FORM))?;
    Ok(Gate { threshold: threshold(&metric, &value)?, metric, at_least, overall: false })
}

fn metric(input: ParseStream) -> syn::Result<String> {
    if input.peek(LitStr) {
        return Ok(input.parse::<LitStr>()?.value());
    }
    let mut name = input.call(Ident::parse_any)?.unraw().to_string();
    // A tool's name need not be an identifier, and `*` stands for each tool.
    let is_of_tool = ["recall", "precision"].contains(&&*name) && input.peek(Token![.]);
    while input.peek(Token![.]) || is_of_tool && input.peek(Token![-]) {
        name += &input.parse::<TokenTree>()?.to_string();
        name += &if is_of_tool && input.peek(LitStr) {
            input.parse::<LitStr>()?.value()
        } else if is_of_tool && (input.peek(Token![*]) || input.peek(Lit)) {
            input.parse::<TokenTree>()?.to_string()
        } else {
            input.call(Ident::parse_any)?.unraw().to_string()
        };
    }
    Ok(name)
}

fn threshold(metric: &str, value: &Expr) -> syn::Result<TokenStream> {
    if let Expr::Binary(both) = value
        && matches!(both.op, BinOp::And(_) | BinOp::Or(_))
    {
        return Err(mistake(both.op, "every condition of a gate must hold", FORM));
    }
    let digits = match literal(value) {
        Some(Lit::Int(number)) if is_plain(number.suffix()) => number.base10_digits(),
        Some(Lit::Float(number)) if is_plain(number.suffix()) => number.base10_digits(),
        Some(_) if RATES.contains(&metric) => "NaN",
        _ => return duration(value),
    };
    let number: f64 = digits.parse().unwrap_or(f64::NAN);
    if RATES.contains(&metric) && !(0.0..=1.0).contains(&number) {
        let what = format!("`{metric}` is a number from 0 to 1");
        return Err(mistake(value, what, "write 95% as `0.95`"));
    }
    Ok(value.to_token_stream())
}

/// Whether a literal with this suffix is a number, and not a duration.
fn is_plain(suffix: &str) -> bool {
    suffix.is_empty() || suffix.starts_with(['f', 'i', 'u'])
}

/// A statement that adds these gates to `__options`.
pub fn statement(gates: &[Gate]) -> TokenStream {
    let options = variable("options");
    let gates = gates.iter().map(|Gate { metric, at_least, threshold, overall }| {
        quote_spanned! {at(threshold)=>
            __evalkit::Condition::new(#metric, #at_least, #threshold, #overall)?
        }
    });
    quote!(#options.add_gates([#(#gates),*]);)
}
