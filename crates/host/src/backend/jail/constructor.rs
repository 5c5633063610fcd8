//! Tells a jail which constructor to call. It runs the same file as the host, so a function lies at the same
//! distance from any other in both.

#![allow(unsafe_code)]

use std::mem::transmute;

use enclave_calls_core::composition::Serves;
use enclave_calls_core::trusted::{Ecalls, ServiceFactory};

type WithArguments<I, T> = fn(<I as Ecalls>::Ocalls, <I as Ecalls>::Arguments) -> <I as Ecalls>::Made<T>;

/// The offsets of a function that makes a factory, and of the constructor that it takes.
#[derive(Clone, Copy)]
pub struct ConstructorOffset(pub(super) [usize; 2]);

static ANCHOR: u8 = 0;

impl ConstructorOffset {
    pub fn new<I: Ecalls + Serves<T>, T: Send + Sync + 'static>(construct: fn(I::Ocalls) -> T) -> Self {
        // SAFETY: `resolve` passes the address of `construct`.
        let make = |address| ServiceFactory::new::<I, T>(unsafe { transmute::<usize, fn(I::Ocalls) -> T>(address) });
        Self::of(make, construct as usize)
    }

    pub fn with<I: Ecalls + Serves<T>, T: Send + Sync + 'static>(construct: WithArguments<I, T>) -> Self {
        // SAFETY: `resolve` passes the address of `construct`.
        let make = |address| ServiceFactory::with::<I, T>(unsafe { transmute::<usize, WithArguments<I, T>>(address) });
        Self::of(make, construct as usize)
    }

    fn of(make: fn(usize) -> ServiceFactory, construct: usize) -> Self {
        Self([make as usize, construct].map(|address| address.wrapping_sub(&raw const ANCHOR as usize)))
    }

    /// # Safety
    /// This module made these offsets, in a process that runs the same executable.
    pub(super) unsafe fn resolve(self) -> ServiceFactory {
        let [make, construct] = self.0.map(|offset| offset.wrapping_add(&raw const ANCHOR as usize));
        // SAFETY: these are the two functions that `of` was given, which belong together.
        let mut factory = unsafe { transmute::<usize, fn(usize) -> ServiceFactory>(make)(construct) };
        // A plain jail has no secrets from its host.
        factory.log_level = usize::MAX;
        factory
    }
}
