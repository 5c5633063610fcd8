//! What `#[ecalls]` generates: the host's proxy, its async twin and its builder of graphs.

use proc_macro2::TokenStream;
use quote::quote;

use crate::description::{deref, scoped};
use crate::model::Interface;
use crate::{callers, dispatch, graphs, launchers, layers};

pub fn expand(interface: &Interface) -> TokenStream {
    let Interface { name, proxy, visibility, docs, .. } = interface;
    let (twin, graph) = (interface.named("{}AsyncProxy"), interface.named("{}Graph"));
    let proxy_summary =
        format!("Calls [`{name}`](trait@{name}) in an enclave. Clones are cheap, and any thread may use one.\n");
    let twin_summary = format!("Calls [`{name}`](trait@{name}) in an enclave, from tasks of a tokio runtime.\n");
    let graph_summary = format!("Collects calls of [`{name}`](trait@{name}) to submit in one go.");
    let (common, implements) = (layers::common(interface), dispatch::implements(interface));
    let (trusted, blocking, awaited) = (trusted(interface), blocking(interface), awaited(interface));
    let impls = quote! {
        #common
        #implements
        #trusted
        ::enclave_calls::__if_host!(#blocking);
        ::enclave_calls::__if_tokio!(#awaited);
    };
    let impls = scoped(interface, impls);
    quote! {
        #[doc = #proxy_summary]
        #(#docs)*
        #[derive(Clone, Debug)]
        #visibility struct #proxy(::enclave_calls::__private::Enclave<#proxy>);

        ::enclave_calls::__if_host! {
            #[doc = #graph_summary]
            #[derive(Debug)]
            #visibility struct #graph(::enclave_calls::Graph<#proxy>);
        }

        ::enclave_calls::__if_tokio! {
            #[doc = #twin_summary]
            #(#docs)*
            #[derive(Clone, Debug)]
            #visibility struct #twin(::enclave_calls::AsyncEnclave<#proxy>);
        }

        #impls
    }
}

/// The impls of `Ecalls` and `Serves`, and what `export!` calls.
fn trusted(interface @ Interface { name, proxy, options, .. }: &Interface) -> TokenStream {
    let ocalls = options.ocalls.as_ref().map_or(quote!(::enclave_calls::Host), |proxy| quote!(#proxy));
    let (includes, constructor) = (&options.includes, launchers::constructor(interface));
    let parts = Vec::from_iter((0..includes.len()).map(|index| quote::format_ident!("__Part{index}")));
    let indices = (1..=includes.len()).map(syn::Index::from);
    let (state, own) =
        if includes.is_empty() { (quote!(__T), quote!()) } else { (quote!((__T, #(#parts),*)), quote!(.0)) };
    let shareable = quote!(::core::marker::Send + ::core::marker::Sync + 'static);
    let (function, make) = match options.has_constructor() {
        true => (
            quote!(fn(#ocalls, <Self as __private::Ecalls>::Arguments) -> <Self as __private::Ecalls>::Made<__T>),
            quote!(with),
        ),
        false => (quote!(fn(#ocalls) -> __T), quote!(new)),
    };
    quote! {
        impl __private::Ecalls for #proxy {
            type Ocalls = #ocalls;
            type Included = (#(#includes,)*);
            #constructor
        }

        // Refuses a trait of OCALLs.
        #(const _: ::core::option::Option<<#includes as __private::Ecalls>::Arguments> = ::core::option::Option::None;)*

        impl<__T: #name + #shareable, #(#parts: #shareable),*> ::enclave_calls::Serves<#state> for #proxy
        where
            #(#includes: __private::Implements<#parts>,)*
        {
            fn serve(__state: #state, __services: &mut __private::Services) {
                <Self as __private::Implements<__T>>::serve(&__private::Arc::new(__state #own), __services);
                #(<#includes as __private::Implements<#parts>>::serve(&__private::Arc::new(__state.#indices), __services);)*
            }
        }

        impl #proxy {
            #[doc(hidden)]
            pub fn __factory<__T: #shareable>(__construct: #function) -> __private::ServiceFactory
            where
                Self: ::enclave_calls::Serves<__T>,
            {
                __private::ServiceFactory::#make::<Self, __T>(__construct)
            }
        }
    }
}

fn blocking(interface @ Interface { proxy, .. }: &Interface) -> TokenStream {
    let (twin, graph, peer) =
        (interface.named("{}AsyncProxy"), interface.named("{}Graph"), quote!(__private::Endpoint));
    let methods = callers::passing_on(interface, false, quote!(__private::target_of(&self.0)));
    let (bodies, launchers) = (callers::bodies(interface, false, peer.clone()), launchers::launchers(interface, false));
    let layer = layers::calls(interface, false, peer, quote!(#proxy), quote!(__private::proxy_of(__peer)));
    let (deref, graphs) =
        (deref(quote!(#proxy), quote!(0), quote!(::enclave_calls::Enclave<#proxy>)), graphs::impls(interface));
    let fake = layers::fake(
        interface,
        quote! {
            /// For tests: a proxy whose calls go to `state`, in this process. It needs no handler and no arguments.
            pub fn fake<__T: ::core::marker::Send + ::core::marker::Sync + 'static>(__state: __T) -> Self
            where
                Self: ::enclave_calls::Serves<__T>,
            {
                __private::fake_enclave(__state)
            }
        },
    );
    quote! {
        #deref
        #bodies
        #layer
        #graphs

        impl #proxy {
            #launchers
            #fake
            #methods
        }

        impl ::enclave_calls::Proxy for #proxy {
            type Graph = #graph;
            ::enclave_calls::__if_tokio!(type Async = #twin;);

            fn from_enclave(__enclave: ::enclave_calls::Enclave<Self>) -> Self {
                Self(__enclave)
            }
        }
    }
}

fn awaited(interface @ Interface { proxy, .. }: &Interface) -> TokenStream {
    let (twin, peer) = (interface.named("{}AsyncProxy"), quote!(__private::Endpoint));
    let methods = callers::passing_on(interface, true, quote!(__private::target_of_async(&self.0)));
    let (bodies, launchers) = (callers::bodies(interface, true, peer.clone()), launchers::launchers(interface, true));
    let make = quote!(::enclave_calls::Enclave::to_async(&__private::proxy_of::<#proxy>(__peer).0));
    let layer = layers::calls(interface, true, peer, quote!(#twin), make);
    let deref = deref(quote!(#twin), quote!(0), quote!(::enclave_calls::AsyncEnclave<#proxy>));
    quote! {
        #deref
        #bodies
        #layer

        impl #proxy {
            #launchers
        }

        impl #twin {
            #methods
        }

        impl ::core::convert::From<::enclave_calls::AsyncEnclave<#proxy>> for #twin {
            fn from(__enclave: ::enclave_calls::AsyncEnclave<#proxy>) -> Self {
                Self(__enclave)
            }
        }
    }
}
