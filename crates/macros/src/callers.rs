//! The caller's end of each method. Its body exists once, and proxies, layers and handles pass their calls on to that.
//!
//! A request is its buffers and then its other arguments. A reply is the result and then the buffers.

use proc_macro2::TokenStream;
use quote::quote;

use crate::model::{Argument, Interface, Method, Passing};
use crate::types::{borrows, is_primitive};

pub fn parameters(method: &Method) -> TokenStream {
    let (names, types): (Vec<_>, Vec<_>) = method.arguments.iter().map(|each| (&each.name, &each.declared)).unzip();
    quote!(#(#names: #types),*)
}

pub fn names(method: &Method) -> TokenStream {
    let names = method.arguments.iter().map(|argument| &argument.name);
    quote!(#(#names),*)
}

/// The signature after its first parameter.
fn rest_of_signature(method @ Method { result, .. }: &Method, is_async: bool) -> (TokenStream, TokenStream) {
    // The compiler checks a bound with a lifetime only at a call, so blocking code can use a type that is not `Send`.
    let bound = (is_async && !is_primitive(result)).then(|| quote!(where for<'__a> #result: ::core::marker::Send));
    (parameters(method), quote!(-> ::core::result::Result<#result, ::enclave_calls::CallError> #bound))
}

/// Public methods, each with the body that `body` gives it.
pub fn methods(interface: &Interface, is_async: bool, body: impl Fn(&Method) -> TokenStream) -> TokenStream {
    let methods = interface.methods.iter().map(|method @ Method { name, docs, .. }| {
        let (keyword, exclusive) = (is_async.then(|| quote!(async)), method.is_exclusive.then(|| quote!(mut)));
        let (summary, cfg) = (docs.is_empty().then(|| quote!(#[doc = "Makes the call."])), method.cfg());
        let ((parameters, result), body) = (rest_of_signature(method, is_async), body(method));
        quote! {
            #summary #(#docs)* #cfg
            #[inline]
            pub #keyword fn #name(&#exclusive self, #parameters) #result {
                #body
            }
        }
    });
    quote!(#(#methods)*)
}

/// Makes the call on `target`.
pub fn call(method @ Method { name, .. }: &Method, is_async: bool, target: &TokenStream) -> TokenStream {
    let names = names(method);
    match is_async {
        true => quote!(__Awaited::#name(#target, #names).await),
        false => quote!(__Blocking::#name(#target, #names)),
    }
}

/// [`methods`] that each make their call on `target`.
pub fn passing_on(interface: &Interface, is_async: bool, target: TokenStream) -> TokenStream {
    methods(interface, is_async, |method| call(method, is_async, &target))
}

/// The bodies, as functions of `__Blocking` or of `__Awaited`, for calls to a `peer`.
pub fn bodies(interface: &Interface, is_async: bool, peer: TokenStream) -> TokenStream {
    let holder = if is_async { quote!(__Awaited) } else { quote!(__Blocking) };
    let functions = interface.methods.iter().map(|method| function(method, is_async, &peer));
    quote! {
        struct #holder {}

        impl #holder {
            #(#functions)*
        }
    }
}

pub fn function(method @ Method { name, .. }: &Method, is_async: bool, peer: &TokenStream) -> TokenStream {
    let (keyword, body) = if is_async { (quote!(async), awaited(method)) } else { (quote!(), blocking(method)) };
    let ((parameters, result), cfg, has_handles) =
        (rest_of_signature(method, is_async), method.cfg(), method.has_handles());
    quote! {
        #cfg
        #[inline(always)]
        #keyword fn #name(__target: __private::Target<'_, #peer>, #parameters) #result {
            let __carrier = __target.carrier(#has_handles);
            let mut __inbox = __private::Inbox::default();
            #body
        }
    }
}

/// Appends the arguments to `__message`, which is a `&mut Message`.
fn put_arguments(method: &Method) -> TokenStream {
    let puts = method.buffers().chain(method.values()).map(|argument @ Argument { name, .. }| match argument.passing {
        Passing::Buffer { sends_content: false } => quote!(__message.put_count(#name.len());),
        Passing::Buffer { sends_content: true } => quote!(__message.put_bytes(&*#name);),
        Passing::Value => argument.written().put(quote!(&#name)),
        Passing::Reference { .. } => argument.written().put(quote!(&*#name)),
    });
    quote!(__target.start(__message, &__carrier); #(#puts)*)
}

/// The arguments that the call owns. They are dropped before the result is decoded, which can then have their memory.
fn owned(method: &Method) -> impl Iterator<Item = &Argument> {
    method.values().filter(|value| matches!(value.passing, Passing::Value))
}

/// The arguments for `read_reply` that follow the reply.
fn reply_readers(method: &Method) -> TokenStream {
    let (read, buffers) = (method.returned().read(quote!(__reader), true), method.buffers().map(|buffer| &buffer.name));
    quote!(__target.limit(), #[inline(always)] move |__reader| #read, [#(#buffers),*])
}

/// Arguments are dropped by moving them into a tuple: lints refuse `drop` of a type that is `Copy` or has no destructor.
fn blocking(method: &Method) -> TokenStream {
    let (number, puts, readers) = (method.number, put_arguments(method), reply_readers(method));
    let owned = owned(method).map(|argument| &argument.name);
    quote! {
        {
            let __message = &mut __private::Message::new(__target.limit());
            #puts
            __target.call(#number, __message, &mut __inbox, &__carrier)?;
        }
        #(let _ = (#owned,);)*
        __private::read_reply(__inbox.bytes(), #readers)
    }
}

/// A request that takes long to encode is stopped, and encoded anew in turns. Its arguments take long to drop too.
fn awaited(method: &Method) -> TokenStream {
    let (number, puts, readers) = (method.number, put_arguments(method), reply_readers(method));
    let kinds = method.values().map(|each| &each.declared);
    let (first_schema, end) = (method.arguments.first().map_or(method.schema, |first| first.schema), method.schema);
    let drops = owned(method).map(|Argument { name, declared, .. }| match borrows(declared) {
        true => quote!(let _ = (#name,);),
        false => quote!(__private::Elsewhere::<#declared>::NEW.discard(#name, __is_long);),
    });
    quote! {
        let __is_long = {
            let __message = &mut __private::Message::new(__target.limit());
            __message.pace = ::core::option::Option::Some(__private::is_brief);
            #puts
            let __is_long = __message.is_stopped();
            if __is_long {
                *__message = __private::Elsewhere::<(#(&#kinds,)*)>::NEW
                    .encode(__target.limit(), &__SCHEMAS[#first_schema..#end], |__message| { #puts })
                    .await;
            }
            __private::call_async(&__target, #number, __message, &mut __inbox, &__carrier).await?;
            __is_long
        };
        #(#drops)*
        __private::read_reply_async(&mut __inbox, #readers).await
    }
}
