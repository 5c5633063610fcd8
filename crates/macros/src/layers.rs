//! What makes a trait part of others: its identity, and the layer that puts its methods on their proxies.

use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;

use crate::model::Interface;
use crate::{callers, description};

/// `__Layer`, and the impls of `Interface` and `Named`.
pub fn common(interface @ Interface { proxy, visibility, .. }: &Interface) -> TokenStream {
    let inherited = description::inherited(interface);
    quote! {
        #visibility struct __Layer<__Kind, __Next>(__Next, ::core::marker::PhantomData<fn() -> __Kind>);

        impl<__Kind: 'static, __Next: __private::Chain> __private::Chain for __Layer<__Kind, __Next> {
            type End = __Next::End;

            fn new(__end: Self::End) -> Self {
                Self(__private::Chain::new(__end), ::core::marker::PhantomData)
            }

            #[inline(always)]
            fn end(__this: &Self) -> &Self::End {
                __private::Chain::end(&__this.0)
            }

            #[inline(always)]
            fn end_mut(__this: &mut Self) -> &mut Self::End {
                __private::Chain::end_mut(&mut __this.0)
            }
        }

        impl<__Kind, __Next> ::core::ops::Deref for __Layer<__Kind, __Next> {
            type Target = __Next;

            #[inline]
            fn deref(&self) -> &__Next {
                &self.0
            }
        }

        impl<__Kind, __Next> ::core::ops::DerefMut for __Layer<__Kind, __Next> {
            #[inline]
            fn deref_mut(&mut self) -> &mut __Next {
                &mut self.0
            }
        }

        impl __private::Interface for #proxy {
            type Layers<__Kind: 'static, __Next: __private::Chain> =
                __Layer<__Kind, __private::Inherited<Self, __Kind, __Next>>;

            fn describe(__table: &mut __private::Table) {
                __table.add(&__TRAIT);
                <<Self as __private::Named>::Inherited as __private::Interface>::describe(__table);
            }
        }

        impl __private::Named for #proxy {
            type Inherited = #inherited;

            fn own() -> &'static __private::Trait {
                &__TRAIT
            }
        }
    }
}

/// The layer's methods for calls to a `peer`, and one that gives the trait's `own` proxy, as `make` does of `__peer`.
pub fn calls(
    interface: &Interface,
    is_async: bool,
    peer: TokenStream,
    own: TokenStream,
    make: TokenStream,
) -> TokenStream {
    let kind = if is_async { quote!(AsAwaited) } else { quote!(AsBlocking) };
    let end = quote!(__private::Chain::end(self));
    let methods = callers::passing_on(interface, is_async, quote!(__private::Target::of(#end, &__TRAIT)));
    let name = interface.named(&format!("to_{}", interface.name.unraw().to_string().to_snake_case()));
    let convert = interface.methods.iter().all(|method| method.name != name).then(|| {
        quote! {
            /// A proxy for this trait alone.
            pub fn #name(&self) -> #own {
                let __peer = ::core::clone::Clone::clone(#end);
                #make
            }
        }
    });
    quote! {
        impl<__Next: __private::Chain<End = #peer>> __Layer<__private::#kind, __Next> {
            #methods
            #convert
        }
    }
}

/// The function `fake`, unless the trait has a method of that name.
pub fn fake(interface: &Interface, function: TokenStream) -> Option<TokenStream> {
    interface.methods.iter().all(|method| method.name != "fake").then_some(function)
}
