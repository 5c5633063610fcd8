//! How an enclave starts: the proxy's `launch` functions, and the call that runs the constructor.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::model::Interface;
use crate::{callers, dispatch};

/// The items of `Ecalls` that are about the constructor.
pub fn constructor(Interface { options, constructor, .. }: &Interface) -> TokenStream {
    let arguments = options.arguments.as_ref().map_or(quote!(()), |arguments| quote!(#arguments));
    let outcome = quote!(::core::result::Result<(), Self::Error>);
    let (error, made, wrap, unwrap) = match &options.error {
        Some(error) => (quote!(#error), quote!(::core::result::Result<__T, #error>), quote!(), quote!()),
        None => (
            quote!(::core::convert::Infallible),
            quote!(__T),
            quote!(::core::result::Result::Ok),
            quote!(.unwrap_or(())),
        ),
    };
    let serve =
        constructor.as_ref().map_or(quote!(__private::serve_plain_constructor(__construct, __call)), |method| {
            let (open, serve) =
                (dispatch::open_call(), dispatch::serve(method, |passed| quote!(__construct(#passed)#unwrap)));
            quote!(#open #serve __send(__message))
        });
    let call = constructor.as_ref().map(|method| {
        let (function, name) = (callers::function(method, false, &quote!(impl __private::Peer)), &method.name);
        quote! {
            const HAS_CONSTRUCTOR: bool = true;

            fn constructor() -> ::core::option::Option<&'static __private::Method> {
                ::core::option::Option::Some(&__CONSTRUCTOR)
            }

            fn call_constructor(
                __target: __private::Target<'_, impl __private::Peer>,
                __arguments: #arguments,
            ) -> ::core::result::Result<#outcome, ::enclave_calls::CallError> {
                #function
                ::core::result::Result::Ok(#wrap(#name(__target, __arguments)?))
            }
        }
    });
    quote! {
        type Arguments = #arguments;
        type Error = #error;
        type Made<__T> = #made;

        fn into_result<__T>(__made: #made) -> ::core::result::Result<__T, #error> {
            #wrap(__made)
        }

        fn serve_constructor(
            __construct: &dyn ::core::ops::Fn(#arguments) -> #outcome,
            __call: __private::Call<'_>,
            __peer: &__private::Arc<dyn __private::Peer>,
        ) -> __private::Fallible {
            #serve
        }

        #call
    }
}

/// The blocking or the async ways to start the enclave.
pub fn launchers(interface @ Interface { options, .. }: &Interface, is_async: bool) -> TokenStream {
    let (name, launched, keyword, wait, sendable) = match is_async {
        true => (
            "launch_async",
            interface.named("{}AsyncProxy"),
            quote!(async),
            quote!(.await),
            quote!(+ ::core::marker::Send + 'static),
        ),
        false => ("launch", interface.proxy.clone(), quote!(), quote!(), quote!()),
    };
    let (plain, with) = (format_ident!("{name}"), format_ident!("{name}_with"));
    let error = options.error.as_ref().map_or(quote!(LaunchError), |error| quote!(TryLaunchError<#error>));
    let narrow = options.error.is_none().then(|| quote!(.map_err(::core::convert::From::from)));
    let (parameter, passed) = options
        .arguments
        .as_ref()
        .map_or((None, quote!(())), |kind| (Some(quote!(__arguments: #kind)), quote!(__arguments)));
    let sent = options.arguments.iter().chain(&options.error).filter(|_| is_async);
    let bounds = quote!(where #(for<'__a> #sent: ::core::marker::Send,)*);
    let function = |name, summary: &str, generics, handler, make| {
        let summary = format!("{summary}{}", if is_async { " It does not block the runtime." } else { "" });
        quote! {
            #[doc = #summary]
            pub #keyword fn #name #generics(__backend: ::enclave_calls::Backend<Self>, #handler #parameter)
                -> ::core::result::Result<#launched, ::enclave_calls::#error> #bounds
            {
                __private::#plain(__backend, #make, #passed)#wait #narrow
            }
        }
    };
    let Some(ocalls) = &options.ocalls else {
        return function(&plain, "Starts the enclave.", quote!(), quote!(), quote!(|_| ()));
    };
    let generics = quote!(<__Handler: ::enclave_calls::Handler<#ocalls, __How>, __How>);
    let summary = "Starts the enclave, with a handler that serves its OCALLs.";
    let first = function(&plain, summary, generics.clone(), quote!(__handler: __Handler,), quote!(|_| __handler));
    let summary =
        "The same for a handler that calls back in. The proxy that it is given does not keep the enclave alive.";
    let maker = quote!(__handler: impl ::core::ops::FnOnce(#launched) -> __Handler #sendable,);
    let second = function(&with, summary, generics, maker, quote!(__handler));
    quote!(#first #second)
}
