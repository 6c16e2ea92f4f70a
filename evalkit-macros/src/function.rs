//! The function under an attribute. Its body stays tokens, so editors work inside a broken one.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, FnArg, PatType, ReturnType, Safety, Signature, Type, Visibility};

use crate::emit;
use crate::mistakes::Mistakes;

/// The attributes that each give a function its role.
const ROLES: [&str; 6] =
    ["evaluation", "tool", "before_all", "before_each", "after_each", "after_all"];

pub struct Function {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub signature: Signature,
    body: TokenStream,
}

impl Parse for Function {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        Ok(Self {
            attributes: input.call(Attribute::parse_outer)?,
            visibility: input.parse()?,
            signature: input.parse()?,
            body: input.parse()?,
        })
    }
}

impl Function {
    /// Parses the item under `#[role]`. If it is no function, gives what to emit instead.
    pub fn under(role: &str, item: TokenStream) -> Result<Self, TokenStream> {
        syn::parse2(item.clone()).map_err(|_| {
            let message = format!(
                "`#[{role}]` goes on a function\nhint: put it above `fn name(..) {{ .. }}`, which may be `async`"
            );
            let error = syn::Error::new(Span::call_site(), message).into_compile_error();
            quote!(#error #item)
        })
    }

    /// Notes what no function that evalkit calls may be.
    pub fn validate(&mut self, role: &str, mistakes: &mut Mistakes) {
        for other in ROLES.into_iter().chain(["test"]) {
            for attribute in self.take_attributes(other) {
                let what = format!("this function is already marked `#[{role}]`");
                mistakes.add(attribute, what, "remove one of the two attributes");
            }
        }
        let Signature { generics, safety, inputs, .. } = &self.signature;
        let generic = format!("a function under `#[{role}]` cannot be generic");
        if !generics.params.is_empty() {
            mistakes.add(generics, &generic, "name concrete types, and leave lifetimes out");
        }
        if let Safety::Unsafe(keyword) = safety {
            let what = format!("a function under `#[{role}]` cannot be `unsafe`");
            mistakes.add(keyword, what, "use an `unsafe` block inside it");
        }
        for input in inputs {
            match input {
                FnArg::Receiver(receiver) => {
                    let what = format!("a function under `#[{role}]` cannot take `self`");
                    mistakes.add(receiver, what, "move it out of the `impl` block");
                }
                FnArg::Typed(PatType { ty, .. }) if matches!(bare(ty), Type::ImplTrait(_)) => {
                    mistakes.add(ty, &generic, "name a concrete type");
                }
                FnArg::Typed(_) => {}
            }
        }
    }

    /// The name, without `r#`.
    pub fn name(&self) -> String {
        self.signature.ident.unraw().to_string()
    }

    pub fn parameters(&self) -> impl Iterator<Item = &PatType> {
        self.signature.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(parameter) => Some(parameter),
            FnArg::Receiver(_) => None,
        })
    }

    /// Removes the attributes called `name`, and gives them.
    pub fn take_attributes(&mut self, name: &str) -> Vec<Attribute> {
        self.attributes.extract_if(.., |attribute| is_named(attribute, name)).collect()
    }

    /// Where to report a result of the wrong type.
    pub fn result_span(&self) -> Span {
        match &self.signature.output {
            ReturnType::Type(_, ty) => emit::at(ty),
            ReturnType::Default => emit::at(&self.signature.ident),
        }
    }

    /// Calls the function, awaits it if need be, and returns early with its error.
    pub fn call(&self, arguments: &[TokenStream]) -> TokenStream {
        let (name, span) = (&self.signature.ident, self.result_span());
        let wait = self.signature.asyncness.map(|_| quote_spanned!(span=> .await));
        emit::unwrapped(quote_spanned!(span=> #name(#(#arguments),*) #wait), span)
    }

    /// The mistakes, and the function with nothing that would raise further errors.
    pub fn beside(&self, mistakes: &Mistakes) -> TokenStream {
        quote!(#mistakes #[allow(dead_code)] #self)
    }
}

impl ToTokens for Function {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { attributes, visibility, signature, body } = self;
        // These lints would ask for a signature that evalkit cannot call, or that hides its role.
        tokens.extend(quote! {
            #[allow(
                clippy::borrowed_box,
                clippy::needless_pass_by_value,
                clippy::ptr_arg,
                clippy::ref_option,
                clippy::trivially_copy_pass_by_ref,
                clippy::unnecessary_wraps,
                clippy::unused_async
            )]
            #(#attributes)* #visibility #signature #body
        });
    }
}

/// Whether the attribute's path ends in `name`.
pub fn is_named(attribute: &Attribute, name: &str) -> bool {
    attribute.path().segments.last().is_some_and(|last| last.ident == name)
}

/// The type without parentheses, or the invisible ones that `macro_rules!` adds.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

/// Whether the type's path ends in `name`.
pub fn is_type(ty: &Type, name: &str) -> bool {
    let Type::Path(ty) = bare(ty) else { return false };
    ty.path.segments.last().is_some_and(|last| last.ident == name)
}

/// The owned type that `&referent` can be borrowed from.
pub fn owner(referent: &Type) -> TokenStream {
    match bare(referent) {
        Type::Slice(slice) => {
            let element = &slice.elem;
            quote!(::std::vec::Vec<#element>)
        }
        ty if is_type(ty, "str") => quote!(::std::string::String),
        ty if is_type(ty, "Path") => quote!(::std::path::PathBuf),
        ty => ty.to_token_stream(),
    }
}
