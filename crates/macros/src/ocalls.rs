//! What `#[ocalls]` generates: the enclave's proxy, and the trait's `async` twin.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::glue;
use crate::model::{Interface, Method};

pub fn expand(interface: &Interface) -> TokenStream {
    let Interface { name, proxy, visibility, docs, methods } = interface;
    let twin = format_ident!("Async{name}");
    let proxy_summary = format!("Calls the host's [`{name}`] from the enclave.\n");
    let twin_summary = format!("[`{name}`] for a handler whose methods are `async fn`, and run on a tokio runtime.\n");
    let twin_methods = methods.iter().map(|method @ Method { name, docs, result, .. }| {
        let parameters = glue::parameters(method);
        quote! {
            #(#docs)*
            fn #name(&self, #parameters) -> impl ::core::future::Future<Output = #result> + ::core::marker::Send;
        }
    });
    let (common, callers) = (glue::interface_impls(interface), glue::caller_methods(interface, false));
    let deref = glue::deref(proxy, quote!(::enclave_calls::Host));
    let awaited = glue::dispatch(interface, &twin, quote!(.await), quote!(__private::owned_reply(&reply)));
    let impls = glue::scoped(quote! {
        #common
        #deref

        impl #proxy {
            #callers
        }

        impl ::enclave_calls::Ocalls for #proxy {
            fn new(host: ::enclave_calls::Host) -> Self {
                Self(host)
            }
        }

        ::enclave_calls::__if_tokio! {
            impl<__Target: #twin> __private::ServesAsync<__Target> for #proxy {
                async fn dispatch(
                    target: &__Target,
                    method: u16,
                    arguments: &mut [u8],
                    limit: usize,
                ) -> __private::Fallible<__private::PooledBuffer> {
                    #awaited
                }
            }
        }
    });
    quote! {
        #[doc = #proxy_summary]
        #(#docs)*
        #[derive(Clone)]
        #visibility struct #proxy(::enclave_calls::Host);

        ::enclave_calls::__if_tokio! {
            #[doc = #twin_summary]
            #(#docs)*
            #[allow(dead_code, missing_docs, clippy::too_many_arguments)]
            #visibility trait #twin: ::core::marker::Send + ::core::marker::Sync + 'static {
                #(#twin_methods)*
            }
        }

        #impls
    }
}
