//! The attributes of `enclave-calls`, which documents them. They emit thin glue around its functions.

#![forbid(unsafe_code)]

mod codecs;
mod ecalls;
mod glue;
mod model;
mod ocalls;

use model::{Direction, Interface};
use proc_macro::TokenStream;
use syn::{parse_macro_input, ItemTrait, Type};

/// Marks the trait that the enclave implements and the host calls.
#[proc_macro_attribute]
pub fn ecalls(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let mut ocalls = None;
    let parser = syn::meta::parser(|meta| {
        if !meta.path.is_ident("ocalls") {
            return Err(meta.error("expected `ocalls = Trait`"));
        }
        let mut path: syn::Path = meta.value()?.parse()?;
        if let Some(last) = path.segments.last_mut() {
            last.ident = quote::format_ident!("{}Proxy", last.ident);
        }
        ocalls = Some(Type::Path(syn::TypePath { qself: None, path }));
        Ok(())
    });
    parse_macro_input!(attribute with parser);
    expand(parse_macro_input!(item), Direction::Ecall, |interface| ecalls::expand(interface, ocalls))
}

/// Marks the trait that the host implements and the enclave calls.
#[proc_macro_attribute]
pub fn ocalls(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let parser = syn::meta::parser(|meta| Err(meta.error("`ocalls` takes no arguments")));
    parse_macro_input!(attribute with parser);
    expand(parse_macro_input!(item), Direction::Ocall, ocalls::expand)
}

/// The trait is emitted even after an error, so that its impls do not add errors of their own.
fn expand(
    mut item: ItemTrait,
    direction: Direction,
    generate: impl FnOnce(&Interface) -> proc_macro2::TokenStream,
) -> TokenStream {
    let generated =
        Interface::read(&mut item, direction).map_or_else(syn::Error::into_compile_error, |read| generate(&read));
    quote::quote!(#item #generated).into()
}
