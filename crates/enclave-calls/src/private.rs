//! What generated code calls.

pub use alloc::borrow::ToOwned;
pub use alloc::boxed::Box;
pub use alloc::sync::Arc;
pub use alloc::vec::Vec;

pub use enclave_calls_core::boundary::Inbox;
pub use enclave_calls_core::boundary::layout::Direction;
pub use enclave_calls_core::composition::{
    AsAwaited, AsBlocking, AsGraph, Chain, Handles, Implements, Inherited, Interface, Method, Named, Services, Table,
    Target, Trait, Value, probe_buffer,
};
pub use enclave_calls_core::error::Fallible;
/// In an enclave, the host's end of a handle does not exist.
#[cfg(not(feature = "host"))]
pub use enclave_calls_core::handle::Nobody as Endpoint;
pub use enclave_calls_core::handle::{AsAny, Guarded, Handle, Object, Place};
pub use enclave_calls_core::interface::{Buffers, Call, no_such_method, owned_reply, read_reply, undecoded};
pub use enclave_calls_core::objects::{Carrier, Peer};
pub use enclave_calls_core::trusted::{Ecalls, ServiceFactory, serve_plain_constructor};
pub use enclave_calls_core::wire::{Codec, Message, Parts, Pick, Put, Same, Traced};
#[cfg(feature = "tokio")]
pub use enclave_calls_host::{
    AsyncCall, AsyncServices, Elsewhere, ServesAsync, call_async, is_brief, launch_async, read_reply_async,
    target_of_async,
};
#[cfg(feature = "host")]
pub use enclave_calls_host::{
    Enclave, Endpoint, Plan, attached, begin, fake_enclave, fake_host, launch, plan_of, proxy_of,
    sgx::{Attached, exit},
    target_of,
};
#[cfg(feature = "sgx")]
use enclave_calls_sgx as _;
#[cfg(feature = "log")]
pub use log::LevelFilter;
pub use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The traits whose methods the compiler falls back on, for a type that an inherent method does not take.
pub mod choices {
    #[cfg(feature = "host")]
    pub use enclave_calls_core::wire::PickIo as _;
    pub use enclave_calls_core::wire::{PickContainer as _, PickOther as _, PutAny as _};
    #[cfg(feature = "tokio")]
    pub use enclave_calls_host::Here as _;
}

/// In an enclave, the host's proxy is only a name.
#[cfg(not(feature = "host"))]
pub type Enclave<I> = core::marker::PhantomData<I>;

// `__if_host` and its like are one of these two, by this crate's features.

#[doc(hidden)]
#[macro_export]
macro_rules! __keep {
    ($($item:tt)*) => { $($item)* };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __discard {
    ($($item:tt)*) => {};
}

// Each interface exports one of the next three under its trait's name. For a supertrait, that gives the proxy to
// inherit from, or else `()`.

#[doc(hidden)]
#[macro_export]
macro_rules! __is_ecalls {
    (ecalls $proxy:ty) => {
        $proxy
    };
    (ocalls $proxy:ty) => {
        ()
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __is_ocalls {
    (ecalls $proxy:ty) => {
        ()
    };
    (ocalls $proxy:ty) => {
        $proxy
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __is_object {
    ($($any:tt)*) => {
        ::core::compile_error!("an object's trait cannot be a supertrait: return a handle from a method")
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __is_plain {
    ($($any:tt)*) => {
        ()
    };
}
