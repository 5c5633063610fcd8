//! The code that both directions share: a caller's methods, the dispatcher, and the description.
//!
//! A request is its buffers and then its other arguments. A reply is the result and then the buffers.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::Ident;

use crate::model::{Argument, Interface, Method, Passing};

/// A name that the trait's argument names cannot collide with.
fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

pub fn parameters(method: &Method) -> TokenStream {
    let (names, types): (Vec<_>, Vec<_>) = method.arguments.iter().map(|each| (&each.name, &each.declared)).unzip();
    quote!(#(#names: #types),*)
}

/// The methods of a proxy whose field `0` makes the calls.
pub fn caller_methods(interface: &Interface, is_async: bool) -> TokenStream {
    let methods = interface.methods.iter().map(|method| {
        let Method { number, name, docs, result, .. } = method;
        let (request, inbox) = (local("request"), local("inbox"));
        let puts = method.buffers().chain(method.values()).map(|Argument { name, declared, passing }| match passing {
            Passing::Buffer { sends_content: false } => quote!(#request.put_count(#name.len());),
            Passing::Value => quote_spanned!(declared.span()=> __private::Put(&#name).put(&mut #request);),
            _ => quote_spanned!(declared.span()=> #request.put(&*#name);),
        });
        let buffers = method.buffers().map(|buffer| &buffer.name);
        // They are dropped before the result is decoded, which can then have their memory.
        let owned = method.values().filter(|value| matches!(value.passing, Passing::Value)).map(|value| &value.name);
        let (keyword, wait) = if is_async { (quote!(async), quote!(.await)) } else { (quote!(), quote!()) };
        let read = match is_async {
            true => quote_spanned!(result.span()=> self.0.read_reply(&mut #inbox, [#(#buffers),*]).await),
            false => quote_spanned! {result.span()=>
                __private::read_reply(#inbox.bytes(), self.0.message_limit(), [#(#buffers),*])
            },
        };
        let (parameters, summary) = (parameters(method), docs.is_empty().then(|| quote!(#[doc = "Makes the call."])));
        quote! {
            #summary #(#docs)*
            #[inline]
            pub #keyword fn #name(&self, #parameters) -> ::core::result::Result<#result, ::enclave_calls::CallError> {
                let mut #inbox = __private::Inbox::default();
                {
                    let mut #request = __private::Message::new(self.0.message_limit());
                    #(#puts)*
                    self.0.call(#number, &#request, &mut #inbox)#wait?;
                }
                #(::core::mem::drop(#owned);)*
                #read
            }
        }
    });
    quote!(#(#methods)*)
}

/// A `match` on `method` that decodes `arguments`, runs the method of `implemented` on `target`, and ends with
/// `send`, which finds the encoded result in `reply`.
pub fn dispatch(interface: &Interface, implemented: &Ident, wait: TokenStream, send: TokenStream) -> TokenStream {
    let arms = interface.methods.iter().map(|method| {
        let Method { number, name, result, .. } = method;
        let held = |argument: &Argument| Ident::new(&format!("argument_{}", argument.name.unraw()), Span::mixed_site());
        let buffers = method.buffers().map(|buffer| match (held(buffer), &buffer.passing) {
            (held, Passing::Buffer { sends_content: true }) => quote!(let #held = buffers.filled()?;),
            (held, _) => quote!(let #held = &mut buffers.blank()?[..];),
        });
        let values = method.values().map(|argument| {
            let (held, decoded) = (held(argument), decoded_type(argument));
            let reader = Ident::new("values", Span::call_site());
            quote_spanned!(argument.declared.span()=> let #held = #reader.value::<#decoded>().map_err(__private::undecoded)?;)
        });
        let passed = method.arguments.iter().map(|argument| match (held(argument), &argument.passing) {
            (held, Passing::Reference { in_place: false, .. }) => quote!(&#held),
            (held, Passing::Buffer { .. }) => quote!(&mut *#held),
            (held, _) => quote!(#held),
        });
        let (outcome, reply) = (Ident::new("result", Span::call_site()), Ident::new("reply", Span::call_site()));
        let put = quote_spanned!(result.span()=> __private::Put(&#outcome).put(&mut #reply););
        let returned = method.buffers().map(held);
        // A function for each method keeps the dispatcher's frame as small as one method's.
        let (open, close) = if wait.is_empty() { (quote!(move ||), quote!(())) } else { (quote!(async move), quote!(.await)) };
        quote! {
            #number => (#open {
                let mut buffers = __private::Buffers::new(arguments, limit);
                #(#buffers)*
                let mut values = buffers.values();
                #(#values)*
                values.finish().map_err(__private::undecoded)?;
                let result = <__Target as #implemented>::#name(target, #(#passed),*)#wait;
                let mut reply = __private::Message::new(limit);
                #put
                #(reply.put(&*#returned);)*
                #send
            })#close,
        }
    });
    quote! {
        match method {
            #(#arms)*
            _ => ::core::result::Result::Err(__private::no_such_method()),
        }
    }
}

fn decoded_type(argument: &Argument) -> &syn::Type {
    match &argument.passing {
        Passing::Reference { owned, in_place: false, .. } => owned,
        _ => &argument.declared,
    }
}

/// The impls of `Interface` and `Serves`.
pub fn interface_impls(interface: &Interface) -> TokenStream {
    let Interface { name, proxy, methods, .. } = interface;
    let entries = methods.iter().map(|Method { name, route, .. }| {
        let name = name.unraw().to_string();
        let route = route.as_ref().map_or(quote!(None), |route| quote!(Some(::enclave_calls::Route::#route)));
        quote!(__private::Method { name: #name, route: ::core::option::Option::#route })
    });
    let print = local("print");
    let descriptions = methods.iter().map(|method| {
        let arguments = method.arguments.iter().map(|argument| {
            // The name is part of it, so that two arguments of one type cannot swap unnoticed.
            let (name, decoded) = (argument.name.unraw().to_string(), decoded_type(argument));
            match argument.passing {
                Passing::Buffer { sends_content } => {
                    quote!(#print.text(#name); #print.text(stringify!(#sends_content));)
                }
                _ => quote_spanned!(argument.declared.span()=> #print.text(#name); #print.shape::<#decoded>();),
            }
        });
        let (name, result) = (method.name.unraw().to_string(), &method.result);
        let result = quote_spanned!(result.span()=> #print.shape::<#result>(););
        quote!(#print.text(#name); #(#arguments)* #result)
    });
    let (text, dispatch) = (name.unraw().to_string(), dispatch(interface, name, quote!(), quote!(send(&reply))));
    quote! {
        impl __private::Interface for #proxy {
            const NAME: &'static str = #text;
            const METHODS: &'static [__private::Method] = &[#(#entries),*];

            fn describe(#print: &mut __private::Fingerprint) {
                #print.text(#text);
                #(#descriptions)*
            }
        }

        impl<__Target: #name> ::enclave_calls::Serves<__Target> for #proxy {
            #[inline]
            fn dispatch(target: &__Target, call: __private::Call<'_>) -> __private::Fallible {
                let __private::Call { method, arguments, limit, reply: send } = call;
                #dispatch
            }
        }
    }
}

/// Wraps generated impls, so that their imports and lint exceptions stay out of the user's module.
pub fn scoped(impls: TokenStream) -> TokenStream {
    quote! {
        #[allow(unused, deprecated, dropping_copy_types, dropping_references, clippy::all, clippy::pedantic)]
        const _: () = {
            use ::core::default::Default as _;
            use ::enclave_calls::__private::{self, PutAny as _};
            #impls
        };
    }
}

pub fn deref(wrapper: &Ident, target: TokenStream) -> TokenStream {
    quote! {
        impl ::core::ops::Deref for #wrapper {
            type Target = #target;

            fn deref(&self) -> &#target {
                &self.0
            }
        }
    }
}
