//! The builder of graphs.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::description::deref;
use crate::model::{Argument, Interface, Method, Passing, quiet};
use crate::types::with_named_lifetimes;

/// The builder's own methods, with how many arguments they take.
const OWN: [(&str, usize); 3] = [("run", 0), ("run_async", 0), ("keep", 1)];

pub fn impls(interface @ Interface { proxy, .. }: &Interface) -> TokenStream {
    let graph = interface.named("{}Graph");
    let methods = || interface.methods.iter().filter(|method| method.buffers().next().is_none());
    let (own_plan, layers_plan) = (
        quote!(__private::plan_of(&mut self.0)),
        quote!((__private::Chain::end_mut(self), ::core::option::Option::None)),
    );
    let own = methods().map(|method| adders(method, &own_plan));
    let inherited = methods().map(|method| adders(method, &layers_plan));
    let deref = deref(quote!(#graph), quote!(0), quote!(::enclave_calls::Graph<#proxy>));
    quote! {
        #deref

        impl #graph {
            #(#own)*
        }

        impl<__Next: __private::Chain<End = __private::Plan>> __Layer<__private::AsGraph, __Next> {
            #(#inherited)*
        }

        impl ::core::ops::DerefMut for #graph {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.0
            }
        }

        impl ::core::convert::From<::enclave_calls::Graph<#proxy>> for #graph {
            fn from(__graph: ::enclave_calls::Graph<#proxy>) -> Self {
                Self(__graph)
            }
        }
    }
}

/// A method that is named like one of the builder's own gets `call_` in front. It keeps its name too, unless a call of
/// it could pass for one of the builder's.
fn adders(method @ Method { name, arguments, .. }: &Method, plan: &TokenStream) -> TokenStream {
    let rival = OWN.iter().find(|(own, _)| name == own);
    let prefixed = rival.map(|_| quiet(&format_ident!("call_{name}")));
    let plain = rival.map_or(true, |&(_, count)| count != arguments.len()).then(|| name.clone());
    prefixed.into_iter().chain(plain).map(|name| adder(method, &name, plan)).collect()
}

fn adder(
    method @ Method { number, docs, arguments, result, .. }: &Method,
    name: &syn::Ident,
    plan: &TokenStream,
) -> TokenStream {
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
    let (bounds, cfg) = (arguments.iter().map(bound), method.cfg());
    let (codecs, decoder) = (arguments.iter().map(|argument| argument.written().codec()), method.returned().decoder());
    quote! {
        #(#docs)*
        ///
        /// Adds this call to the graph.
        #cfg
        #[inline]
        pub fn #name<'__lent>(&mut self, #(#names: impl #bounds),*) -> ::enclave_calls::Node<#result> {
            let mut __draft = __private::begin(#plan, &__TRAIT, #number);
            #(#names.add_to(&mut __draft, #codecs);)*
            __draft.finish(#decoder)
        }
    }
}
