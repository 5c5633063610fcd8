//! What `#[ecalls]` generates: the host's proxy, its async twin and its builder of graphs.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Ident, Lifetime, Type};

use crate::glue;
use crate::model::{Argument, Interface, Method, Passing};

pub fn expand(interface: &Interface, ocalls: Option<Type>) -> TokenStream {
    let Interface { name, proxy, visibility, docs, .. } = interface;
    let (twin, graph) = (format_ident!("{name}AsyncProxy"), format_ident!("{name}Graph"));
    let proxy_summary = format!("Calls [`{name}`] in an enclave. Clones are cheap, and any thread may use one.\n");
    let twin_summary = format!("Calls [`{name}`] in an enclave, from tasks of a tokio runtime.\n");
    let graph_summary = format!("Collects calls of [`{name}`] to submit in one go.");
    let ocall_proxy = ocalls.as_ref().map_or(quote!(::enclave_calls::Host), |proxy| quote!(#proxy));
    let (launchers, async_launchers) = launchers(ocalls.as_ref(), &twin);
    let (callers, async_callers) = (glue::caller_methods(interface, false), glue::caller_methods(interface, true));
    let graph_methods = interface.methods.iter().filter(|method| method.buffers().next().is_none()).map(graph_method);
    let wrappers = [(proxy, quote!(Enclave)), (&twin, quote!(AsyncEnclave)), (&graph, quote!(Graph))];
    let [deref_proxy, deref_twin, deref_graph] =
        wrappers.map(|(wrapper, inner)| glue::deref(wrapper, quote!(::enclave_calls::#inner<#proxy>)));
    let common = glue::interface_impls(interface);
    let impls = glue::scoped(quote! {
        #common

        impl ::enclave_calls::Ecalls for #proxy {
            type Ocalls = #ocall_proxy;
        }

        ::enclave_calls::__if_host! {
            #deref_proxy
            #deref_graph

            impl #proxy {
                #launchers
                #callers
            }

            impl ::enclave_calls::Proxy for #proxy {
                type Graph = #graph;
                ::enclave_calls::__if_tokio!(type Async = #twin;);

                fn from_enclave(enclave: ::enclave_calls::Enclave<Self>) -> Self {
                    Self(enclave)
                }
            }

            impl #graph {
                #(#graph_methods)*
            }

            impl ::core::ops::DerefMut for #graph {
                fn deref_mut(&mut self) -> &mut Self::Target {
                    &mut self.0
                }
            }

            impl ::core::convert::From<::enclave_calls::Graph<#proxy>> for #graph {
                fn from(graph: ::enclave_calls::Graph<#proxy>) -> Self {
                    Self(graph)
                }
            }
        }

        ::enclave_calls::__if_tokio! {
            #deref_twin

            impl #proxy {
                #async_launchers
            }

            impl #twin {
                #async_callers
            }

            impl ::core::convert::From<::enclave_calls::AsyncEnclave<#proxy>> for #twin {
                fn from(enclave: ::enclave_calls::AsyncEnclave<#proxy>) -> Self {
                    Self(enclave)
                }
            }
        }
    });
    quote! {
        #[doc = #proxy_summary]
        #(#docs)*
        #[derive(Clone, Debug)]
        #[allow(dead_code)]
        #visibility struct #proxy(::enclave_calls::__private::Enclave<#proxy>);

        ::enclave_calls::__if_host! {
            #[doc = #graph_summary]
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

/// The blocking and the async ways to start the enclave.
fn launchers(ocalls: Option<&Type>, twin: &Ident) -> (TokenStream, TokenStream) {
    let backend = quote!(backend: ::enclave_calls::Backend<Self>);
    let launched = |proxy| quote!(::core::result::Result<#proxy, ::enclave_calls::LaunchError>);
    let (blocking, awaited) = (launched(quote!(Self)), launched(quote!(#twin)));
    let Some(ocalls) = ocalls else {
        return (
            quote! {
                /// Starts the enclave.
                pub fn launch(#backend) -> #blocking {
                    __private::launch(backend, |_| ())
                }
            },
            quote! {
                /// Starts the enclave without blocking the runtime.
                pub async fn launch_async(#backend) -> #awaited {
                    __private::launch_async(backend, |_| ()).await
                }
            },
        );
    };
    let generics = quote!(<__Handler: ::enclave_calls::Handler<#ocalls, __How>, __How>);
    (
        quote! {
            /// Starts the enclave. `handler` serves its OCALLs.
            pub fn launch #generics(#backend, handler: __Handler) -> #blocking {
                __private::launch(backend, |_| handler)
            }

            /// Starts the enclave with a handler that calls back into it. The proxy that `handler` is given does
            /// not keep the enclave alive.
            pub fn launch_with #generics(#backend, handler: impl ::core::ops::FnOnce(Self) -> __Handler) -> #blocking {
                __private::launch(backend, handler)
            }
        },
        quote! {
            /// As [`Self::launch`], without blocking the runtime. The handler's methods may be `async`.
            pub async fn launch_async #generics(#backend, handler: __Handler) -> #awaited {
                __private::launch_async(backend, |_| handler).await
            }

            /// As [`Self::launch_with`], without blocking the runtime.
            pub async fn launch_async_with #generics(
                #backend,
                handler: impl ::core::ops::FnOnce(#twin) -> __Handler + ::core::marker::Send + 'static,
            ) -> #awaited {
                __private::launch_async(backend, handler).await
            }
        },
    )
}

fn graph_method(method @ Method { number, name, docs, arguments, result, .. }: &Method) -> TokenStream {
    let names: Vec<_> = arguments.iter().map(|argument| &argument.name).collect();
    let bound = |Argument { declared, passing, .. }: &Argument| match passing {
        Passing::Reference { target, owned, .. } => {
            let (target, owned) = (with_named_lifetimes(target), with_named_lifetimes(owned));
            quote!(::enclave_calls::InputRef<#target, #owned>)
        }
        _ => {
            let declared = with_named_lifetimes(declared);
            quote!(::enclave_calls::Input<#declared>)
        }
    };
    let (bounds, draft) = (arguments.iter().map(bound), Ident::new("draft", Span::mixed_site()));
    let (codecs, decoder) = (arguments.iter().map(|argument| argument.written().codec()), method.returned().decoder());
    quote! {
        #(#docs)*
        ///
        /// Adds this call to the graph.
        #[inline]
        pub fn #name<'__lent>(&mut self, #(#names: impl #bounds),*) -> ::enclave_calls::Node<#result> {
            let mut #draft = self.0.begin(#number);
            #(#names.add_to(&mut #draft, #codecs);)*
            #draft.finish(#decoder)
        }
    }
}

/// `impl Trait` allows no elided lifetime.
fn with_named_lifetimes(declared: &Type) -> Type {
    struct Name;
    impl VisitMut for Name {
        fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
            reference.lifetime.get_or_insert(Lifetime::new("'_", Span::call_site()));
            visit_mut::visit_type_reference_mut(self, reference);
        }

        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            if lifetime.ident == "_" {
                *lifetime = Lifetime::new("'__lent", Span::call_site());
            }
        }
    }
    let mut named = declared.clone();
    Name.visit_type_mut(&mut named);
    named
}
