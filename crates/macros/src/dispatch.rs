//! The callee's end of each method.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::Ident;
use syn::ext::IdentExt;

use crate::model::{Argument, Interface, Method, Passing};

fn held(argument: &Argument) -> Ident {
    Ident::new(&format!("__argument_{}", argument.name.unraw()), Span::call_site())
}

/// Decodes `__arguments`, evaluates what `run` makes of the list of them, and leaves its encoding in `__message`.
/// It needs `__limit` and `__peer` too.
pub fn serve(method: &Method, run: impl FnOnce(TokenStream) -> TokenStream) -> TokenStream {
    let buffers = method.buffers().map(|buffer| match (held(buffer), &buffer.passing) {
        (held, Passing::Buffer { sends_content: true }) => quote!(let #held = __buffers.filled()?;),
        (held, _) => quote!(let #held = &mut __buffers.blank()?[..];),
    });
    let values = method.values().map(|argument| {
        let (held, read) = (held(argument), argument.decoded().read(quote!(&mut __values), false));
        quote!(let #held = #read.map_err(__private::undecoded)?;)
    });
    let passed = method.arguments.iter().map(|argument| match (held(argument), &argument.passing) {
        (held, Passing::Reference { in_place: false, .. }) => quote!(&#held),
        (held, Passing::Buffer { .. }) => quote!(&mut *#held),
        (held, _) => quote!(#held),
    });
    let (result, put) = (run(quote!(#(#passed),*)), method.returned().put(quote!(&__result)));
    let (has_handles, returned) = (method.has_handles(), method.buffers().map(held));
    // Handles are dropped before the reply, so that the caller finds their objects freed. Other values can wait.
    let lent =
        method.values().filter(|each| matches!(each.passing, Passing::Reference { in_place: false, .. })).map(held);
    quote! {
        let (__carrier, __arguments) = __private::Carrier::incoming(__peer, #has_handles, __arguments)?;
        let mut __buffers = __private::Buffers::new(__arguments, __limit);
        #(#buffers)*
        let mut __values = __buffers.values();
        #(#values)*
        __values.finish().map_err(__private::undecoded)?;
        let __result = #result;
        #(if __carrier.receipt().is_some() { let _ = (#lent,); })*
        let __message = &mut __private::Message::new(__limit);
        #put
        #(__message.put_bytes(&*#returned);)*
    }
}

/// A `match` on `__method`, with what `arm` makes of each method.
pub fn by_method(interface: &Interface, arm: impl Fn(&Method) -> TokenStream) -> TokenStream {
    let arms = interface.methods.iter().map(|method @ Method { number, .. }| {
        let (cfg, arm) = (method.cfg(), arm(method));
        quote!(#cfg #number => #arm,)
    });
    quote! {
        match __method {
            #(#arms)*
            _ => ::core::result::Result::Err(__private::no_such_method()),
        }
    }
}

/// Takes `__call` apart.
pub fn open_call() -> TokenStream {
    quote!(let __private::Call { method: __method, arguments: __arguments, limit: __limit, reply: __send } = __call;)
}

/// Serves `__call` with plain methods. `prepare` comes first, and `run` has a method and the list of its arguments.
pub fn blocking(
    interface: &Interface,
    prepare: TokenStream,
    run: impl Fn(&Method, TokenStream) -> TokenStream,
) -> TokenStream {
    // A function for each method keeps the dispatcher's frame as small as one method's.
    let arms = by_method(interface, |method| {
        let serve = serve(method, |passed| run(method, passed));
        quote!((move || -> __private::Fallible { #serve __send(__message) })())
    });
    let open = open_call();
    quote!(#open #prepare #arms)
}

/// The impl of `Implements`.
pub fn implements(interface @ Interface { name, proxy, .. }: &Interface) -> TokenStream {
    let run = |Method { name: method, .. }: &Method, passed| quote!(<__T as #name>::#method(__state, #passed));
    let dispatch = blocking(interface, quote!(), run);
    quote! {
        impl<__T: #name + ?::core::marker::Sized> __private::Implements<__T> for #proxy {
            fn serve(__state: &__private::Arc<__T>, __services: &mut __private::Services)
            where
                __T: ::core::marker::Send + ::core::marker::Sync + 'static,
            {
                __services.add_for(&__TRAIT, __state, |__state, __call, __peer| { #dispatch });
                <<Self as __private::Named>::Inherited as __private::Implements<__T>>::serve(__state, __services);
            }
        }
    }
}
