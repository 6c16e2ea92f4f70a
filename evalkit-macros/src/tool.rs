//! `#[tool]`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{
    Attribute, Expr, FnArg, Ident, Lit, LitStr, Meta, Pat, PatType, Token, Type, Visibility,
};

use crate::emit::{self, at, variable};
use crate::function::{Function, bare, is_named, is_type, owner};
use crate::literals::literal;
use crate::mistakes::{Mistakes, mistake};

pub fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut function = match Function::under("tool", item) {
        Ok(function) => function,
        Err(instead) => return instead,
    };
    let mut mistakes = Mistakes::default();
    function.validate("tool", &mut mistakes);
    let name = mistakes.note(given_name.parse2(options)).flatten();
    let name = name.unwrap_or_else(|| function.name().into_token_stream());
    let mut parameters = Parameters::default();
    for input in &mut function.signature.inputs {
        if let FnArg::Typed(parameter) = input {
            mistakes.note(parameters.add(parameter));
        }
    }

    let visibility = std::mem::replace(&mut function.visibility, Visibility::Inherited);
    let (docs, deprecations) =
        (function.take_attributes("doc"), function.take_attributes("deprecated"));
    let body = if mistakes.any() {
        quote!(#mistakes #[allow(unused)] #function ::core::unreachable!())
    } else {
        constructor(&function, &name, &docs, &parameters)
    };
    // An unused tool is reported at its name, as any function would be.
    let ident = &function.signature.ident;
    let allowed = function.attributes.iter().filter(|attribute| is_named(attribute, "allow"));
    // The description is written for a model, not for rustdoc.
    quote! {
        #(#docs)* #(#deprecations)* #(#allowed)*
        #[must_use]
        #[allow(clippy::doc_markdown)]
        #visibility fn #ident() -> ::evalkit::Tool { #body }
    }
}

fn constructor(
    function: &Function,
    name: &TokenStream,
    docs: &[Attribute],
    Parameters { declarations, arguments, takes_context, .. }: &Parameters,
) -> TokenStream {
    let (tool, cx, given) = (variable("tool"), variable("cx"), variable("arguments"));
    let (support, description, call) = (emit::support(), lines(docs), function.call(arguments));
    let result = quote_spanned!(function.result_span()=> __evalkit::ToolResult::into_json(#call));
    quote! {
        #support
        // A fake often ignores an argument that the model must still give.
        #[allow(unused_variables, clippy::too_many_arguments, clippy::fn_params_excessive_bools)]
        #function
        static __TOOL: ::std::sync::LazyLock<::evalkit::Tool> = ::std::sync::LazyLock::new(|| {
            let #tool = &mut __evalkit::ToolBuilder::default();
            #(#declarations)*
            __evalkit::ToolBuilder::finish(
                #tool.build(#name, #description).fake(move |#cx, #given| async move { #result }),
                #takes_context,
            )
        });
        ::core::clone::Clone::clone(&*__TOOL)
    }
}

fn given_name(input: ParseStream) -> syn::Result<Option<TokenStream>> {
    if input.is_empty() {
        return Ok(None);
    }
    let hint = "the only option is `name = \"orders.find\"`; the description is the doc comment";
    let unknown = |span: Span| syn::Error::new(span, format!("unknown option\nhint: {hint}"));
    let key = input.call(Ident::parse_any).map_err(|error| unknown(error.span()))?;
    if key != "name" || input.parse::<Token![=]>().is_err() {
        return Err(unknown(key.span()));
    }
    let name: Expr = input.parse()?;
    let is_name =
        |written: &Lit| matches!(written, Lit::Str(name) if !name.value().trim().is_empty());
    if literal(&name).is_some_and(|written| !is_name(written)) {
        return Err(mistake(
            name,
            "a tool needs a name, in quotes",
            "write `name = \"orders.find\"`",
        ));
    }
    input.parse::<Option<Token![,]>>()?;
    if input.is_empty() { Ok(Some(name.into_token_stream())) } else { Err(unknown(input.span())) }
}

/// A slice of the doc comments' lines.
fn lines(attributes: &[Attribute]) -> TokenStream {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => Some(&pair.value),
        _ => None,
    });
    quote!(&[#(#lines),*])
}

#[derive(Default)]
struct Parameters {
    names: Vec<String>,
    /// Statements that add each parameter to `__tool`.
    declarations: Vec<TokenStream>,
    /// What the fake is called with.
    arguments: Vec<TokenStream>,
    takes_context: bool,
}

impl Parameters {
    /// Adds a parameter, and takes from it the attributes that Rust does not allow there.
    fn add(&mut self, parameter: &mut PatType) -> syn::Result<()> {
        let ours = |attribute: &mut Attribute| {
            ["doc", "serde", "schemars", "cfg"].iter().any(|name| is_named(attribute, name))
        };
        let attributes: Vec<_> = parameter.attrs.extract_if(.., ours).collect();
        let written = &*parameter.ty;
        let (ty, borrow) = match bare(written) {
            Type::Reference(reference) if reference.mutability.is_some() => {
                let hint = "take arguments by value, and keep what changes in `cx.state()`";
                return Err(mistake(written, "a tool's parameter cannot be `&mut`", hint));
            }
            Type::Reference(reference) if is_type(&reference.elem, "Context") => {
                let cx = variable("cx");
                self.arguments.push(quote!(&#cx));
                self.takes_context = true;
                return Ok(());
            }
            Type::Reference(reference) => (owner(&reference.elem), Some(quote!(&))),
            _ if is_type(written, "Context") => {
                return Err(mistake(
                    written,
                    "the context is taken by reference",
                    "write `&Context`",
                ));
            }
            _ => (written.to_token_stream(), None),
        };
        let name = parameter_name(&parameter.pat, &attributes)?;
        if self.names.contains(&name) {
            let what = format!("two parameters are called `{name}`");
            return Err(mistake(&parameter.pat, what, "rename one"));
        }
        let (tool, given) = (variable("tool"), variable("arguments"));
        let (handle, docs) =
            (variable(&format!("parameter_{}", self.names.len())), lines(&attributes));
        self.declarations.push(quote_spanned! {at(written)=>
            let #handle = #tool.parameter::<#ty>(#name, #docs);
        });
        self.arguments.push(quote_spanned!(at(written)=> #borrow #handle.read(&#given)?));
        self.names.push(name);
        Ok(())
    }
}

/// What the model calls the parameter.
fn parameter_name(pattern: &Pat, attributes: &[Attribute]) -> syn::Result<String> {
    let mut renamed = None;
    for attribute in attributes.iter().filter(|attribute| !is_named(attribute, "doc")) {
        let name = attribute.parse_args_with(|input: ParseStream| {
            let (key, _, name): (Ident, Token![=], LitStr) =
                (input.parse()?, input.parse()?, input.parse()?);
            Ok((key == "rename").then(|| name.value()))
        });
        renamed = Some(name.ok().flatten().ok_or_else(|| {
            let what =
                "a tool's parameter takes only doc comments and `#[serde(rename = \"name\")]`";
            mistake(
                attribute,
                what,
                "use an `Option`, or a type of your own that has this attribute",
            )
        })?);
    }
    match (renamed, pattern) {
        (Some(name), _) => Ok(name),
        (None, Pat::Ident(binding)) => {
            // A leading underscore says that the fake ignores the argument, which is not the model's concern.
            let name = binding.ident.unraw().to_string();
            Ok(name.strip_prefix('_').unwrap_or(&name).to_owned())
        }
        (None, _) => Err(mistake(
            pattern,
            "the model needs a name for this parameter",
            "write `name: Type`, and take the value apart in the body",
        )),
    }
}
