//! The attributes of `enclave-calls`, which documents them. They emit thin glue around its functions.
//!
//! Generated code has no `#[allow]`, which a crate's `#![forbid]` would refuse. Its names start with `__`, so that they
//! meet none of the user's, and those that it repeats get a macro's span, which lints leave alone.

#![forbid(unsafe_code)]

mod callers;
mod codecs;
mod description;
mod dispatch;
mod ecalls;
mod graphs;
mod launchers;
mod layers;
mod model;
mod objects;
mod ocalls;
mod options;
mod types;

use model::Interface;
use options::{Direction, Options};
use proc_macro::TokenStream;
use syn::{ItemTrait, parse_macro_input};

/// Marks the trait that the enclave implements and the host calls.
#[proc_macro_attribute]
pub fn ecalls(attribute: TokenStream, item: TokenStream) -> TokenStream {
    expand(attribute, item, Direction::Ecall)
}

/// Marks the trait that the host implements and the enclave calls.
#[proc_macro_attribute]
pub fn ocalls(attribute: TokenStream, item: TokenStream) -> TokenStream {
    expand(attribute, item, Direction::Ocall)
}

/// The trait is emitted even after an error, so that its impls do not add errors of their own.
fn expand(attribute: TokenStream, item: TokenStream, direction: Direction) -> TokenStream {
    let mut options = Options::default();
    let parser = syn::meta::parser(|meta| options.read(&meta, direction));
    parse_macro_input!(attribute with parser);
    let mut item = parse_macro_input!(item as ItemTrait);
    let generate = |interface: Interface| match (interface.options.is_object, direction) {
        (true, _) => objects::expand(&interface),
        (false, Direction::Ecall) => ecalls::expand(&interface),
        (false, Direction::Ocall) => ocalls::expand(&interface),
    };
    let generated =
        Interface::read(&mut item, direction, options).map_or_else(syn::Error::into_compile_error, generate);
    quote::quote!(#item #generated).into()
}
