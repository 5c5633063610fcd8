//! Tells a jail which constructor to call. It runs the same file as the host, so a function lies at the same
//! distance from any other in both.

#![allow(unsafe_code)]

use std::mem::transmute;

use enclave_calls_core::interface::Serves;
use enclave_calls_core::trusted::{Ecalls, ServiceFactory};

/// The offsets of [`factory`] for some interface and type, and of the constructor that it takes.
#[derive(Clone, Copy)]
pub struct ConstructorOffset(pub(super) [usize; 2]);

static ANCHOR: u8 = 0;

/// # Safety
/// `construct` is the address of a `fn(I::Ocalls) -> T`.
unsafe fn factory<I: Ecalls + Serves<T>, T: Send + Sync + 'static>(construct: usize) -> ServiceFactory {
    // SAFETY: the caller vouches for the type.
    ServiceFactory::new::<I, T>(unsafe { transmute::<usize, fn(I::Ocalls) -> T>(construct) })
}

impl ConstructorOffset {
    pub fn new<I: Ecalls + Serves<T>, T: Send + Sync + 'static>(construct: fn(I::Ocalls) -> T) -> Self {
        let addresses = [factory::<I, T> as unsafe fn(usize) -> ServiceFactory as usize, construct as usize];
        Self(addresses.map(|address| address.wrapping_sub(&raw const ANCHOR as usize)))
    }

    /// # Safety
    /// [`ConstructorOffset::new`] made these offsets, in a process that runs the same executable.
    pub(super) unsafe fn resolve(self) -> ServiceFactory {
        let [make, construct] = self.0.map(|offset| offset.wrapping_add(&raw const ANCHOR as usize));
        // SAFETY: these are the two functions that `new` was given, which belong together.
        unsafe { transmute::<usize, unsafe fn(usize) -> ServiceFactory>(make)(construct) }
    }
}
