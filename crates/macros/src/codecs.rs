//! The expressions that write, read and trace each argument and result.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{GenericArgument, PathArguments, Type};

use crate::model::{ungrouped, Argument, Interface, Method, Passing};

/// The static that holds the interface's schemas.
pub fn schemas(interface: &Interface) -> TokenStream {
    let count = interface.methods.last().map_or(0, |last| last.schema + 1);
    quote! {
        const __UNTRACED: __private::Traced = __private::Traced::new();
        static __SCHEMAS: [__private::Traced; #count] = [__UNTRACED; #count];
    }
}

/// A type as it crosses, with the place of its schema.
pub struct Carried<'a>(&'a Type, usize);

impl Argument {
    /// What the caller has.
    pub fn written(&self) -> Carried<'_> {
        match &self.passing {
            Passing::Reference { target, .. } => Carried(target, self.schema),
            _ => Carried(&self.declared, self.schema),
        }
    }

    /// What the callee decodes.
    pub fn decoded(&self) -> Carried<'_> {
        match &self.passing {
            Passing::Reference { owned, in_place: false, .. } => Carried(owned, self.schema),
            _ => Carried(&self.declared, self.schema),
        }
    }
}

impl Method {
    pub fn returned(&self) -> Carried<'_> {
        Carried(&self.result, self.schema)
    }
}

impl Carried<'_> {
    pub fn codec(&self) -> TokenStream {
        let (adapter, schema) = (adapter(self.0), self.1);
        quote_spanned!(self.0.span()=> __private::Codec(&__SCHEMAS[#schema], #adapter))
    }

    /// Appends what `reference` points to, to `message`.
    pub fn put(&self, reference: TokenStream, message: TokenStream) -> TokenStream {
        let codec = self.codec();
        quote_spanned!(self.0.span()=> __private::Put(#reference).put(#codec, #message);)
    }

    pub fn read(&self, reader: TokenStream) -> TokenStream {
        let (codec, kind) = (self.codec(), self.0);
        quote_spanned!(kind.span()=> #codec.read::<#kind>(#reader))
    }

    /// A closure that decodes a whole message.
    pub fn decoder(&self) -> TokenStream {
        let codec = self.codec();
        quote_spanned!(self.0.span()=> |__bytes, __limit| #codec.decode(__bytes, __limit))
    }

    /// Adds its shape to the fingerprint `print`.
    pub fn describe(&self, print: &syn::Ident) -> TokenStream {
        let (adapter, kind, schema) = (adapter(self.0), self.0, self.1);
        quote_spanned!(kind.span()=> __SCHEMAS[#schema].describe(#print, &|probe| probe.run::<#kind>(#adapter));)
    }
}

/// The compiler chooses the adapter. This only offers it those of the parts that can be seen.
fn adapter(kind: &Type) -> TokenStream {
    let parts: Vec<_> = match ungrouped(kind) {
        Type::Array(syn::TypeArray { elem, .. }) | Type::Slice(syn::TypeSlice { elem, .. }) => vec![&**elem],
        Type::Tuple(tuple) => tuple.elems.iter().collect(),
        Type::Path(path) => path.path.segments.last().into_iter().flat_map(type_arguments).collect(),
        _ => Vec::new(),
    };
    let parts = parts.into_iter().map(adapter).chain(std::iter::repeat(quote!(__private::Same))).take(4);
    quote_spanned!(kind.span()=> __private::Pick::<#kind>::NEW.adapter(__private::Parts(#(#parts),*)))
}

/// Only for std's containers: the argument of any other type may be a constant that looks like a type.
fn type_arguments(segment: &syn::PathSegment) -> impl Iterator<Item = &Type> {
    let is_container = ["Box", "Option", "Result", "Vec"].iter().any(|name| segment.ident == name);
    let arguments = match &segment.arguments {
        PathArguments::AngleBracketed(arguments) if is_container => Some(&arguments.args),
        _ => None,
    };
    let most = if segment.ident == "Result" { 2 } else { 1 };
    arguments.into_iter().flatten().take(most).map_while(|argument| match argument {
        GenericArgument::Type(kind) => Some(kind),
        _ => None,
    })
}
