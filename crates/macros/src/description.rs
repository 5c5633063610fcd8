//! The statics that describe a trait, and the scope that all generated impls lie in.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;

use crate::model::{Interface, Method, Passing, quiet};
use crate::options::{Direction, proxy_of};

/// `__SCHEMAS`, `__METHODS`, `__CONSTRUCTOR` and `__TRAIT`. `serve` is for an object's trait.
fn statics(interface: &Interface) -> TokenStream {
    let Interface { name, methods, constructor, options, .. } = interface;
    let schemas = constructor.as_ref().or(methods.last()).map_or(0, |last| last.schema + 1);
    let (text, count, entries) = (name.unraw().to_string(), methods.len(), methods.iter().map(entry));
    let constructor = constructor.iter().map(entry);
    let direction = if interface.direction == Direction::Ecall { quote!(Ecall) } else { quote!(Ocall) };
    let serve = if options.is_object { quote!(Some(__serve)) } else { quote!(None) };
    quote! {
        const __UNTRACED: __private::Traced = __private::Traced::new();
        static __SCHEMAS: [__private::Traced; #schemas] = [__UNTRACED; #schemas];
        static __METHODS: [__private::Method; #count] = [#(#entries),*];
        #(static __CONSTRUCTOR: __private::Method = #constructor;)*
        static __TRAIT: __private::Trait = __private::Trait {
            name: #text,
            direction: __private::Direction::#direction,
            methods: &__METHODS,
            serve: ::core::option::Option::#serve,
        };
    }
}

fn entry(method @ Method { name, route, conditions, .. }: &Method) -> TokenStream {
    let route = route.as_ref().map_or(quote!(None), |route| quote!(Some(::enclave_calls::Route::#route)));
    let arguments = method.arguments.iter().map(|argument| {
        let name = argument.name.unraw();
        match argument.passing {
            Passing::Buffer { sends_content } => {
                let (name, schema) =
                    (format!("#[{}] {name}", if sends_content { "in_out" } else { "out" }), argument.schema);
                quote!(__private::Value { name: #name, traced: &__SCHEMAS[#schema], probe: __private::probe_buffer })
            }
            _ => argument.decoded().value(&name.to_string()),
        }
    });
    let (values, name) = (arguments.chain([method.returned().value("(result)")]), name.unraw().to_string());
    let cfg = method.cfg();
    let values = values.map(|value| quote!(#cfg #value));
    quote! {
        __private::Method {
            name: if ::core::cfg!(all(#(#conditions),*)) { #name } else { "" },
            route: ::core::option::Option::#route,
            values: &[#(#values),*],
            handles: __private::Handles::new(),
        }
    }
}

/// The type that stands for the supertraits which are interfaces. See [`scoped`].
pub fn inherited(interface: &Interface) -> TokenStream {
    let direction = if interface.direction == Direction::Ecall { quote!(ecalls) } else { quote!(ocalls) };
    interface.supertraits.iter().enumerate().rfold(quote!(()), |rest, (index, path)| {
        let (marker, proxy) = (format_ident!("__Supertrait{index}"), proxy_of(path));
        quote!((#marker!(#direction #proxy), #rest))
    })
}

/// Wraps generated impls, so that their imports stay out of the user's module.
///
/// Each interface also exports a macro under its trait's name. Importing a supertrait so brings that macro along if
/// there is one, which then hides the outer one for plain traits.
pub fn scoped(interface: &Interface, impls: TokenStream) -> TokenStream {
    let Interface { name, visibility, allowed, supertraits, options, .. } = interface;
    let marker = match (options.is_object, interface.direction) {
        (true, _) => quote!(__is_object),
        (false, Direction::Ecall) => quote!(__is_ecalls),
        (false, Direction::Ocall) => quote!(__is_ocalls),
    };
    let markers = Vec::from_iter((0..supertraits.len()).map(|index| format_ident!("__Supertrait{index}")));
    let (name, statics) = (quiet(name), statics(interface));
    quote! {
        #[doc(hidden)]
        #visibility use ::enclave_calls::#marker as #name;

        #(#allowed)*
        const _: () = {
            use ::core::default::Default as _;
            use ::enclave_calls::__private::{self, choices::*};
            #(use ::enclave_calls::__is_plain as #markers;)*
            const _: () = {
                #(use #supertraits as #markers;)*
                trait __Supertraits: #(#markers +)* {}
                #statics
                #impls
            };
        };
    }
}

/// `Deref` for a wrapper whose field `field` is a `target`.
pub fn deref(wrapper: TokenStream, field: TokenStream, target: TokenStream) -> TokenStream {
    quote! {
        impl ::core::ops::Deref for #wrapper {
            type Target = #target;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &self.#field
            }
        }
    }
}
