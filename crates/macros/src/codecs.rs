//! The expressions that write, read and trace each argument and result.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

use crate::model::{Argument, Method, Passing};
use crate::types::{is_primitive, parts};

/// A type as it crosses, with the place of its schema.
pub struct Carried<'a>(pub &'a Type, usize);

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

    /// Appends what `reference` points to, to `__message`, which is a `&mut Message`.
    pub fn put(&self, reference: TokenStream) -> TokenStream {
        let (codec, message) = (self.codec(), quote!(__message));
        let put = quote_spanned!(self.0.span()=> __private::Put(#reference).put(#codec, #message));
        match is_primitive(self.0) {
            true => quote!(#put;),
            false => quote!(__carrier.write(#message, |#message| #put);),
        }
    }

    /// Reads it from `reader`. If it `is_whole`, that tells the carrier that the call has its result.
    pub fn read(&self, reader: TokenStream, is_whole: bool) -> TokenStream {
        let (codec, kind) = (self.codec(), self.0);
        let read = quote_spanned!(kind.span()=> #codec.read::<#kind>(#reader));
        match is_primitive(kind) && !is_whole {
            true => read,
            false => quote!(__carrier.read(#[inline(always)] || #read)),
        }
    }

    /// A closure that decodes a whole message.
    pub fn decoder(&self) -> TokenStream {
        let codec = self.codec();
        quote_spanned!(self.0.span()=> |__bytes, __limit| #codec.decode(__bytes, __limit))
    }

    /// Its entry among its method's values.
    pub fn value(&self, name: &str) -> TokenStream {
        let (adapter, kind, schema) = (adapter(self.0), self.0, self.1);
        let probe = quote_spanned!(kind.span()=> |__probe| __probe.run::<#kind>(#adapter));
        quote!(__private::Value { name: #name, traced: &__SCHEMAS[#schema], probe: #probe })
    }
}

/// The compiler chooses the adapter. This only offers it those of the parts that can be seen.
fn adapter(kind: &Type) -> TokenStream {
    let parts = parts(kind).into_iter().map(adapter).chain(std::iter::repeat(quote!(__private::Same))).take(4);
    quote_spanned!(kind.span()=> __private::Pick::<#kind>::NEW.adapter(__private::Parts(#(#parts),*)))
}
