//! The options of `#[evaluation]` and `describe!`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Expr, Ident, Lit, LitStr, Token};

use crate::emit::{self, at, unwrapped, variable};
use crate::gate::{self, Gate};
use crate::literals::{duration, elements, literal};
use crate::mistakes::{Mistakes, mistake};

/// The options that need a value, each with an example of one.
const VALUED: [(&str, &str); 16] = [
    ("dataset", "\"tests/data/cases.jsonl\""),
    ("each", "[\"Paris\", \"Oslo\"]"),
    ("traces", "\"logs/\""),
    ("sample", "50"),
    ("high_risk", "|trace| trace.called(\"refund\")"),
    ("tools", "[get_weather()]"),
    ("system", "\"Be brief.\""),
    ("variants", r#"[Variant::new("current"), Variant::new("terse").system("Be brief.")]"#),
    ("repeats", "3"),
    ("timeout", "\"30s\""),
    ("slices", "[\"intent\"]"),
    ("mask", r#"[r"\d{4}-\d\d-\d\d"]"#),
    ("answer_tools", r#"["submit_answer"]"#),
    ("safe_tools", r#""none""#),
    ("tool_error", r#"["^FAILED"]"#),
    ("unchecked", r#"["search.query"]"#),
];

/// The options that are true when they stand alone.
const SWITCHES: [&str; 3] = ["should_error", "score_each_call", "allow_unanswered"];

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Evaluation,
    Suite,
}

/// Where cases come from.
#[derive(Clone, Copy, PartialEq)]
pub enum CaseOption {
    Dataset,
    Each,
    Traces,
}

impl CaseOption {
    fn named(key: &Ident) -> Option<Self> {
        let sources = [("dataset", Self::Dataset), ("each", Self::Each), ("traces", Self::Traces)];
        sources.into_iter().find(|(name, _)| key == name).map(|(_, source)| source)
    }
}

#[derive(Default)]
pub struct Options {
    values: Vec<(Ident, Expr)>,
    pub gates: Vec<Gate>,
    /// The reason, which may be empty.
    pub ignore: Option<TokenStream>,
    only: bool,
}

impl Options {
    /// The options up to the first that cannot be read.
    pub fn parse(tokens: TokenStream, owner: Owner, mistakes: &mut Mistakes) -> Self {
        let mut options = Self::default();
        let list = |input: ParseStream| {
            while !input.is_empty() {
                options.parse_one(input, owner)?;
                if !input.is_empty() && input.parse::<Token![,]>().is_err() {
                    return Err(input.error("expected a comma\nhint: put one between options"));
                }
            }
            Ok(())
        };
        mistakes.note(list.parse2(tokens));
        if options.source().is_some_and(|source| source != CaseOption::Traces)
            && let Some(key) = options.keys().find(|key| *key == "sample" || *key == "high_risk")
        {
            let hint = "remove it, or take the cases from `traces = PATH`";
            mistakes.add(key, format!("`{key}` chooses among logged conversations"), hint);
        }
        options
    }

    fn parse_one(&mut self, input: ParseStream, owner: Owner) -> syn::Result<()> {
        let Ok(key) = input.call(Ident::parse_any) else {
            return Err(input.error(format!("expected an option\nhint: {}", known(owner))));
        };
        let name = key.to_string();
        match (name.as_str(), owner) {
            ("only", _) if input.peek(Token![=]) => {
                return Err(mistake(key, "`only` takes no value", "write `only`, or remove it"));
            }
            ("only", _) => self.only = true,
            ("gate", Owner::Suite) => self.gates.extend(gate::in_parentheses(&key, input)?),
            ("ignore", Owner::Suite) => {
                let given = input.parse::<Option<Token![=]>>()?.is_some();
                self.ignore = Some(if given { reason(input)? } else { quote!("") });
            }
            ("gate" | "ignore", Owner::Evaluation) => {
                let attribute = if name == "gate" { "gate(score >= 0.9)" } else { "ignore" };
                let hint = format!("write `#[{attribute}]` below `#[evaluation]`");
                return Err(mistake(key, format!("`{name}` is an attribute of its own"), hint));
            }
            _ => {
                let value = value(&key, input, owner)?;
                self.refuse_conflict(&key)?;
                self.values.push((key, value));
            }
        }
        Ok(())
    }

    fn refuse_conflict(&self, key: &Ident) -> syn::Result<()> {
        if self.keys().any(|earlier| earlier == key) {
            return Err(mistake(key, format!("`{key}` is given twice"), "keep one"));
        }
        match self.keys().find(|earlier| CaseOption::named(earlier).is_some()) {
            Some(earlier) if CaseOption::named(key).is_some() => Err(mistake(
                key,
                format!("the cases cannot come from both `{earlier}` and `{key}`"),
                "keep one, or write two evaluations",
            )),
            _ => Ok(()),
        }
    }

    fn keys(&self) -> impl Iterator<Item = &Ident> {
        self.values.iter().map(|(key, _)| key)
    }

    pub fn source(&self) -> Option<CaseOption> {
        self.keys().find_map(CaseOption::named)
    }

    /// The fields that decide, without running anything, whether a test is selected.
    pub fn selection(&self) -> TokenStream {
        let (ignore, only) = (emit::optional(self.ignore.as_ref()), self.only);
        quote!(ignore: #ignore, only: #only)
    }

    /// `fn __set_options`, which evaluates the options and ends with `result`. `case` is the type
    /// that the function takes its case as.
    pub fn function(&self, case: Option<&TokenStream>, result: &TokenStream) -> TokenStream {
        let options = variable("options");
        let statements = self.values.iter().map(|(key, value)| statement(key, value, case));
        let gates = (!self.gates.is_empty()).then(|| gate::statement(&self.gates));
        quote! {
            fn __set_options(#options: &mut __evalkit::Options) -> ::evalkit::Result<()> {
                #(#statements)*
                #gates
                #result
            }
        }
    }
}

fn known(owner: Owner) -> String {
    let own: &[&str] = if owner == Owner::Suite { &["only", "ignore", "gate"] } else { &["only"] };
    let names = [&VALUED.map(|(name, _)| name)[..], &SWITCHES, own].concat();
    format!("the options are {}", names.join(", "))
}

/// Parses what follows `key`.
fn value(key: &Ident, input: ParseStream, owner: Owner) -> syn::Result<Expr> {
    let has_value = input.parse::<Option<Token![=]>>()?.is_some();
    if SWITCHES.iter().any(|switch| key == switch) {
        return if has_value { input.parse() } else { Ok(syn::parse_quote!(true)) };
    }
    let Some((name, example)) = VALUED.into_iter().find(|(name, _)| key == name) else {
        return Err(mistake(key, format!("unknown option `{key}`"), known(owner)));
    };
    let hint = format!("write `{name} = {example}`");
    if !has_value || input.is_empty() || input.peek(Token![,]) {
        return Err(mistake(key, format!("`{name}` needs a value"), hint));
    }
    let value: Expr = input.parse()?;
    let is_count = |written: &Lit| matches!(written, Lit::Int(count) if count.base10_parse::<u32>().is_ok_and(|n| n > 0));
    let wanted = match (name, literal(&value)) {
        ("timeout", _) => return syn::parse2(duration(&value)?),
        ("repeats" | "sample", Some(it)) if !is_count(it) => "a whole number, at least 1",
        ("dataset" | "traces" | "system", Some(it)) if !matches!(it, Lit::Str(_)) => "text",
        ("each" | "tools" | "variants" | "slices" | "mask", Some(_)) => "a list",
        ("answer_tools" | "tool_error" | "unchecked", Some(_)) => "a list",
        ("high_risk", Some(_)) => "a function",
        ("each", _) if elements(&value).is_some_and(|all| all.is_empty()) => "at least one value",
        _ => return Ok(value),
    };
    Err(mistake(value, format!("`{name}` takes {wanted}"), hint))
}

/// Parses why a test is ignored.
pub fn reason(input: ParseStream) -> syn::Result<TokenStream> {
    let message = "the reason must be in quotes\nhint: write `ignore = \"why\"`";
    let reason = input.parse::<LitStr>().map_err(|error| syn::Error::new(error.span(), message))?;
    Ok(reason.into_token_stream())
}

/// A statement that evaluates one option into `__options`.
fn statement(key: &Ident, value: &Expr, case: Option<&TokenStream>) -> TokenStream {
    let (options, span) = (variable("options"), at(value));
    let set = format_ident!("set_{key}", span = span);
    // The compiler cannot tell what an empty list would hold, so such a list is given a type.
    let is_empty_list = elements(value).is_some_and(|all| all.is_empty());
    match key.to_string().as_str() {
        "each" => each(value, case, span),
        "tools" => {
            // Taken one by one, the elements may be tools, lists and results alike.
            let parts = elements(value).unwrap_or(vec![value]).into_iter().map(|part| {
                let (span, part) = (at(part), unwrapped(part, at(part)));
                quote_spanned!(span=> __evalkit::IntoTools::into_tools(#part))
            });
            quote_spanned!(span=> #options.#set([#(#parts),*])?;)
        }
        "slices" | "unchecked" if is_empty_list => quote!(#options.#set([""; 0]);),
        "mask" | "answer_tools" | "tool_error" | "safe_tools" if is_empty_list => {
            quote!(#options.#set([""; 0])?;)
        }
        "dataset" | "traces" | "system" | "variants" | "slices" | "unchecked" => {
            let value = unwrapped(value, span);
            quote_spanned!(span=> #options.#set(#value);)
        }
        // A value that can be a `bool` is one, so that `text.parse()?` needs no type.
        "should_error" => quote_spanned! {span=>
            match (true, #value) {
                __pair => {
                    (&__evalkit::probe(&__pair)).__unify();
                    #options.#set(__pair.1);
                }
            };
        },
        "repeats" | "sample" | "timeout" | "mask" | "answer_tools" | "tool_error"
        | "safe_tools" => {
            quote_spanned!(span=> #options.#set(#value)?;)
        }
        _ => quote_spanned!(span=> #options.#set(#value);),
    }
}

fn each(values: &Expr, case: Option<&TokenStream>, span: Span) -> TokenStream {
    let (options, values) = (variable("options"), unwrapped(values, span));
    // Where the values can have the parameter's type they get it, so `1` may be a `u64`.
    let infer = case.map(|case| {
        quote_spanned!(span=> (&__evalkit::Probe::<#case>::NEW.and_item(&__values)).__unify();)
    });
    quote_spanned! {span=>
        match ::core::iter::IntoIterator::into_iter(#values) {
            __values => {
                #infer
                #options.set_each(::core::iter::Iterator::map(__values, |__value| {
                    let __probe = __evalkit::probe(&__value);
                    __evalkit::EachValue {
                        json: (&__probe).__json(&__value),
                        debug: (&__probe).__debug(&__value),
                        kept: (&&&__probe).__keep(__value),
                    }
                }))?;
            }
        };
    }
}
