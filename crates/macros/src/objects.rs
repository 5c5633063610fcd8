//! What `#[ecalls(object)]` and `#[ocalls(object)]` generate: the handle, and for the enclave's objects its async twin.

use proc_macro2::TokenStream;
use quote::quote;

use crate::description::scoped;
use crate::model::{Interface, Method};
use crate::options::Direction;
use crate::{callers, dispatch};

pub fn expand(interface: &Interface) -> TokenStream {
    let Interface { name, proxy: handle, visibility, docs, .. } = interface;
    let (owner, side) = match interface.direction {
        Direction::Ecall => (quote!(__private::Endpoint), "the enclave"),
        Direction::Ocall => (quote!(::enclave_calls::Host), "the host"),
    };
    let summary =
        format!("A handle to a [`{name}`](trait@{name}) that stays with {side}. Dropping it frees the object.\n");
    let (bodies, methods) =
        (callers::bodies(interface, false, owner.clone()), methods(interface, false, quote!(self.0)));
    // The guard has to be gone before the reply is out, or the handle's next call could find the object in use.
    let prepare = quote!(let (__object, __arguments) = __private::Guarded::<#handle>::named(__peer, __arguments)?;);
    let serve = dispatch::blocking(interface, prepare, |method, passed| {
        let run = run_here(interface, method, passed);
        quote!({ let __object = __object; let __result = #run; __result })
    });
    let (twin, twin_impls) = if interface.direction == Direction::Ecall { twin(interface) } else { Default::default() };
    let result = |kind| quote!(::core::result::Result<#kind, ::enclave_calls::CallError>);
    let (looked_at, shareable) = (result(quote!(__R)), quote!(::core::marker::Send + ::core::marker::Sync + 'static));
    let impls = quote! {
        #visibility trait __Dyn: #name + __private::AsAny {}
        impl<__T: #name + #shareable> __Dyn for __T {}

        impl __private::Object for #handle {
            type Dyn = dyn __Dyn;
            type Owner = #owner;

            fn own() -> &'static __private::Trait {
                &__TRAIT
            }
        }

        fn __serve(__call: __private::Call<'_>, __peer: &__private::Arc<dyn __private::Peer>) -> __private::Fallible {
            #serve
        }

        #bodies
        #twin_impls

        impl #handle {
            /// Makes a handle of `object`, to send to the other side. Its methods work on this side too.
            pub fn new(__object: impl #name + #shareable) -> Self {
                Self(__private::Handle::<Self>::new(__private::Box::new(__object)))
            }

            /// Runs a closure with the object itself. It fails unless that is on this side, and has the closure's type.
            pub fn with_object<__T: 'static, __R>(&self, __body: impl ::core::ops::FnOnce(&__T) -> __R) -> #looked_at {
                ::core::result::Result::Ok(self.0.with(__body)?)
            }

            /// The same, to change it.
            pub fn with_object_mut<__T: 'static, __R>(
                &mut self,
                __body: impl ::core::ops::FnOnce(&mut __T) -> __R,
            ) -> #looked_at {
                ::core::result::Result::Ok(self.0.with_mut(__body)?)
            }

            #methods
        }

        impl __private::Serialize for #handle {
            fn serialize<__S: __private::Serializer>(&self, __to: __S) -> ::core::result::Result<__S::Ok, __S::Error> {
                __private::Serialize::serialize(&self.0, __to)
            }
        }

        impl<'__de> __private::Deserialize<'__de> for #handle {
            fn deserialize<__D: __private::Deserializer<'__de>>(__from: __D) -> ::core::result::Result<Self, __D::Error> {
                __private::Deserialize::deserialize(__from).map(Self)
            }
        }
    };
    let impls = scoped(interface, impls);
    quote! {
        #[doc = #summary]
        #(#docs)*
        #[derive(Debug)]
        #visibility struct #handle(::enclave_calls::__private::Handle<#handle>);

        #twin
        #impls
    }
}

/// Runs the method on `__object`.
fn run_here(Interface { name, .. }: &Interface, method: &Method, passed: TokenStream) -> TokenStream {
    let object = if method.is_exclusive { quote!(&mut **__object.write()?) } else { quote!(&**__object.read()?) };
    let method = &method.name;
    quote!(<dyn __Dyn as #name>::#method(#object, #passed))
}

fn methods(interface: &Interface, is_async: bool, handle: TokenStream) -> TokenStream {
    callers::methods(interface, is_async, |method| {
        let (here, there) =
            (run_here(interface, method, callers::names(method)), callers::call(method, is_async, &quote!(__target)));
        quote! {
            let __target = match #handle.place()? {
                __private::Place::Here(__object) => return ::core::result::Result::Ok(#here),
                __private::Place::There(__target) => __target,
            };
            #there
        }
    })
}

/// The twin's declaration, and its impls.
fn twin(interface @ Interface { proxy: handle, visibility, .. }: &Interface) -> (TokenStream, TokenStream) {
    let (twin, summary) = (interface.named("{}AsyncHandle"), format!("A [`{handle}`] whose calls are awaited."));
    let bodies = callers::bodies(interface, true, quote!(__private::Endpoint));
    let methods = methods(interface, true, quote!((self.0).0));
    let declaration = quote! {
        #[doc = #summary]
        #[derive(Debug)]
        #visibility struct #twin(#handle);
    };
    let impls = quote! {
        #bodies

        impl #handle {
            /// The same handle, with calls that are awaited.
            pub fn into_async(self) -> #twin {
                #twin(self)
            }
        }

        impl #twin {
            /// The handle as a method takes it by reference.
            pub fn as_blocking(&self) -> &#handle {
                &self.0
            }

            /// The same handle, with calls that block.
            pub fn into_blocking(self) -> #handle {
                self.0
            }

            #methods
        }
    };
    (quote!(::enclave_calls::__if_tokio!(#declaration);), quote!(::enclave_calls::__if_tokio!(#impls);))
}
