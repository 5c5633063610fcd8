//! What `#[ocalls]` generates: the enclave's proxy, and the trait's `async` twin.

use proc_macro2::TokenStream;
use quote::quote;

use crate::description::{deref, scoped};
use crate::model::{Interface, Method, Passing};
use crate::types::{borrows, is_primitive};
use crate::{callers, dispatch, layers};

pub fn expand(interface: &Interface) -> TokenStream {
    let Interface { name, proxy, visibility, docs, methods, allowed, .. } = interface;
    let (twin, host, text) = (interface.named("Async{}"), quote!(::enclave_calls::Host), proxy.to_string());
    let proxy_summary = format!("Calls the host's [`{name}`](trait@{name}) from the enclave.\n");
    let twin_summary =
        format!("[`{name}`](trait@{name}) for a handler whose methods are `async fn`, and run on a tokio runtime.\n");
    let twin_methods = methods.iter().map(|method @ Method { name, docs, result, .. }| {
        let (parameters, cfg) = (callers::parameters(method), method.cfg());
        quote! {
            #(#docs)* #cfg
            fn #name(&self, #parameters) -> impl ::core::future::Future<Output = #result> + ::core::marker::Send;
        }
    });
    let others = quote!(::enclave_calls::__private::Inherited<#proxy, ::enclave_calls::__private::AsBlocking, #host>);
    let (common, implements) = (layers::common(interface), dispatch::implements(interface));
    let (bodies, deref) =
        (callers::bodies(interface, false, host.clone()), deref(quote!(#proxy), quote!(0), others.clone()));
    let calls =
        callers::passing_on(interface, false, quote!(__private::Target::new(__private::Chain::end(&self.0), self.1)));
    let layer =
        layers::calls(interface, false, host.clone(), quote!(#proxy), quote!(::enclave_calls::Ocalls::new(__peer)));
    let fake = layers::fake(
        interface,
        quote! {
            /// For tests of enclave code: a proxy whose calls go to `handler`, with no enclave to launch.
            pub fn fake<__How>(__handler: impl ::enclave_calls::Handler<Self, __How>) -> Self {
                __private::fake_host(__handler)
            }
        },
    );
    let awaited = serves_async(interface);
    let impls = quote! {
        #common
        #deref
        #bodies
        #layer

        impl #proxy {
            #calls
        }

        impl ::enclave_calls::Ocalls for #proxy {
            fn new(__host: #host) -> Self {
                let __first = __private::Target::of(&__host, &__TRAIT).first;
                Self(__private::Chain::new(__host), __first)
            }
        }

        impl ::core::clone::Clone for #proxy {
            fn clone(&self) -> Self {
                Self(__private::Chain::new(<#host as ::core::clone::Clone>::clone(__private::Chain::end(&self.0))), self.1)
            }
        }

        impl ::core::fmt::Debug for #proxy {
            fn fmt(&self, __f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                __f.debug_struct(#text).finish_non_exhaustive()
            }
        }

        ::enclave_calls::__if_host! {
            #implements

            impl #proxy {
                #fake
            }
        }

        ::enclave_calls::__if_tokio!(#awaited);
    };
    let impls = scoped(interface, impls);
    quote! {
        #[doc = #proxy_summary]
        #(#docs)*
        #visibility struct #proxy(#others, ::core::primitive::u16);

        ::enclave_calls::__if_tokio! {
            #[doc = #twin_summary]
            #(#docs)* #(#allowed)*
            #visibility trait #twin: ::core::marker::Send + ::core::marker::Sync + 'static {
                #(#twin_methods)*
            }
        }

        #impls
    }
}

fn serves_async(interface @ Interface { proxy, methods, .. }: &Interface) -> TokenStream {
    let twin = interface.named("Async{}");
    let arms = dispatch::by_method(interface, |method @ Method { name, .. }| {
        let serve = dispatch::serve(method, |passed| quote!(<__T as #twin>::#name(__state, #passed).await));
        quote!(async move { #serve __private::owned_reply(__message) }.await)
    });
    // As for an awaited call's result, these are checked only where an `async` handler is used.
    let arguments = methods.iter().filter(|method| method.conditions.is_empty()).flat_map(Method::values);
    let bounds = arguments.filter_map(|argument| {
        let (kind, is_lent) = (argument.decoded().0, matches!(argument.passing, Passing::Reference { .. }));
        let shared = is_lent.then(|| quote!(+ ::core::marker::Sync));
        (!is_primitive(kind) && !borrows(kind)).then(|| quote!(for<'__a> #kind: ::core::marker::Send #shared,))
    });
    quote! {
        impl<__T: #twin + ?::core::marker::Sized> __private::ServesAsync<__T> for #proxy
        where
            <Self as __private::Named>::Inherited: __private::ServesAsync<__T>,
            #(#bounds)*
        {
            fn serve(__shared: &__private::Arc<__T>, __services: &mut __private::AsyncServices) {
                let __own = ::core::clone::Clone::clone(__shared);
                __services.add(&__TRAIT, __private::Arc::new(move |mut __call: __private::AsyncCall| {
                    let __own = ::core::clone::Clone::clone(&__own);
                    __private::Box::pin(async move {
                        let (__state, __method, __limit) = (&*__own, __call.method, __call.limit);
                        let (__arguments, __peer) = (__call.inbox.bytes(), &__call.peer);
                        #arms
                    })
                }));
                <<Self as __private::Named>::Inherited as __private::ServesAsync<__T>>::serve(__shared, __services);
            }
        }
    }
}
