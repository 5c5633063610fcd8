//! The code that both directions share: a caller's methods, the dispatcher, and the description.
//!
//! A request is its buffers and then its other arguments. A reply is the result and then the buffers.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::visit::Visit;
use syn::Ident;

use crate::codecs;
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
        let Method { name, docs, result, .. } = method;
        let (keyword, body) = if is_async { (quote!(async), awaited(method)) } else { (quote!(), blocking(method)) };
        let (parameters, summary) = (parameters(method), docs.is_empty().then(|| quote!(#[doc = "Makes the call."])));
        quote! {
            #summary #(#docs)*
            #[inline]
            pub #keyword fn #name(&self, #parameters) -> ::core::result::Result<#result, ::enclave_calls::CallError> {
                #body
            }
        }
    });
    quote!(#(#methods)*)
}

/// Appends the arguments to `request`, which is a `&mut Message`.
fn put_arguments(method: &Method, request: TokenStream) -> TokenStream {
    let puts = method.buffers().chain(method.values()).map(|argument @ Argument { name, .. }| match argument.passing {
        Passing::Buffer { sends_content: false } => quote!((#request).put_count(#name.len());),
        Passing::Buffer { sends_content: true } => quote!((#request).put_bytes(&*#name);),
        Passing::Value => argument.written().put(quote!(&#name), request.clone()),
        Passing::Reference { .. } => argument.written().put(quote!(&*#name), request.clone()),
    });
    quote!(#(#puts)*)
}

/// The arguments that the call owns. They are dropped before the result is decoded, which can then have their memory.
fn owned(method: &Method) -> impl Iterator<Item = &Argument> {
    method.values().filter(|value| matches!(value.passing, Passing::Value))
}

/// The arguments for `read_reply` that follow the reply.
fn reply_readers(method: &Method) -> TokenStream {
    let (reader, buffers) = (local("reader"), method.buffers().map(|buffer| &buffer.name));
    let read = method.returned().read(quote!(#reader));
    quote!(#[inline(always)] |#reader| #read, [#(#buffers),*])
}

fn blocking(method: &Method) -> TokenStream {
    let (number, request, inbox) = (method.number, local("request"), local("inbox"));
    let (puts, readers) = (put_arguments(method, quote!(&mut #request)), reply_readers(method));
    let owned = owned(method).map(|argument| &argument.name);
    quote! {
        let mut #inbox = __private::Inbox::default();
        {
            let mut #request = __private::Message::new(self.0.message_limit());
            #puts
            self.0.call(#number, &#request, &mut #inbox)?;
        }
        #(::core::mem::drop(#owned);)*
        __private::read_reply(#inbox.bytes(), self.0.message_limit(), #readers)
    }
}

/// A request that takes long to encode is stopped, and encoded anew in turns. Its arguments take long to drop too.
fn awaited(method: &Method) -> TokenStream {
    let (number, [request, inbox, is_long]) = (method.number, ["request", "inbox", "is_long"].map(local));
    let (puts, readers) = (put_arguments(method, quote!(&mut #request)), reply_readers(method));
    let (puts_in_turns, kinds) = (put_arguments(method, quote!(#request)), method.values().map(|each| &each.declared));
    let (first_schema, end) = (method.arguments.first().map_or(method.schema, |first| first.schema), method.schema);
    let drops = owned(method).map(|Argument { name, declared, .. }| match borrows(declared) {
        true => quote!(::core::mem::drop(#name);),
        false => quote!(__private::Elsewhere::<#declared>::NEW.discard(#name, #is_long);),
    });
    quote! {
        let mut #inbox = __private::Inbox::default();
        let #is_long = {
            let mut #request = __private::Message::new(self.0.message_limit());
            #request.pace = ::core::option::Option::Some(__private::is_brief);
            #puts
            let #is_long = #request.is_stopped();
            if #is_long {
                let #request = &mut #request;
                *#request = __private::Elsewhere::<(#(&#kinds,)*)>::NEW
                    .encode(self.0.message_limit(), &__SCHEMAS[#first_schema..#end], |#request| { #puts_in_turns })
                    .await;
            }
            self.0.call(#number, &mut #request, &mut #inbox).await?;
            #is_long
        };
        #(#drops)*
        self.0.read_reply(&mut #inbox, #readers).await
    }
}

/// An `async fn` may not hide a lifetime in a path, so this sees them all.
fn borrows(kind: &syn::Type) -> bool {
    struct Finder(bool);
    impl Visit<'_> for Finder {
        fn visit_lifetime(&mut self, _: &syn::Lifetime) {
            self.0 = true;
        }

        fn visit_type_reference(&mut self, _: &syn::TypeReference) {
            self.0 = true;
        }
    }
    let mut finder = Finder(false);
    finder.visit_type(kind);
    finder.0
}

/// A `match` on `method` that decodes `arguments`, runs the method of `implemented` on `target`, and ends with
/// `send`, which finds the encoded result in `reply`.
pub fn dispatch(interface: &Interface, implemented: &Ident, wait: TokenStream, send: TokenStream) -> TokenStream {
    let arms = interface.methods.iter().map(|method| {
        let Method { number, name, .. } = method;
        let held = |argument: &Argument| Ident::new(&format!("argument_{}", argument.name.unraw()), Span::mixed_site());
        let buffers = method.buffers().map(|buffer| match (held(buffer), &buffer.passing) {
            (held, Passing::Buffer { sends_content: true }) => quote!(let #held = buffers.filled()?;),
            (held, _) => quote!(let #held = &mut buffers.blank()?[..];),
        });
        let values = method.values().map(|argument| {
            let (held, read) = (held(argument), argument.decoded().read(quote!(&mut values)));
            quote!(let #held = #read.map_err(__private::undecoded)?;)
        });
        let passed = method.arguments.iter().map(|argument| match (held(argument), &argument.passing) {
            (held, Passing::Reference { in_place: false, .. }) => quote!(&#held),
            (held, Passing::Buffer { .. }) => quote!(&mut *#held),
            (held, _) => quote!(#held),
        });
        let put = method.returned().put(quote!(&result), quote!(&mut reply));
        let returned = method.buffers().map(held);
        // A function for each method keeps the dispatcher's frame as small as one method's.
        let (open, close) =
            if wait.is_empty() { (quote!(move ||), quote!(())) } else { (quote!(async move), quote!(.await)) };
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
                #(reply.put_bytes(&*#returned);)*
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
            let (name, shape) = (argument.name.unraw().to_string(), argument.decoded().describe(&print));
            match argument.passing {
                Passing::Buffer { sends_content } => {
                    quote!(#print.text(#name); #print.text(stringify!(#sends_content));)
                }
                _ => quote!(#print.text(#name); #shape),
            }
        });
        let (name, result) = (method.name.unraw().to_string(), method.returned().describe(&print));
        quote!(#print.text(#name); #(#arguments)* #result)
    });
    let (text, dispatch) = (name.unraw().to_string(), dispatch(interface, name, quote!(), quote!(send(&reply))));
    let schemas = codecs::schemas(interface);
    quote! {
        #schemas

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
            use ::enclave_calls::__private::{self, choices::*};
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
