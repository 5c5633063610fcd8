//! Tells a jail which constructor to call. It runs the same file as the host, so a function lies at the same
//! distance from any other in both.

#![allow(unsafe_code)]

use std::mem::transmute;

use enclave_calls_core::interface::{Ecalls, Serves};
use enclave_calls_core::trusted::Blueprint;

/// The offsets of [`blueprint`] for some interface and type, and of the constructor that it takes.
#[derive(Clone, Copy)]
pub struct Recipe(pub(super) [usize; 2]);

static ANCHOR: u8 = 0;

/// # Safety
/// `construct` is the address of a `fn(I::Ocalls) -> T`.
unsafe fn blueprint<I: Ecalls + Serves<T>, T: Send + Sync + 'static>(construct: usize) -> Blueprint {
    // SAFETY: the caller vouches for the type.
    Blueprint::new::<I, T>(unsafe { transmute::<usize, fn(I::Ocalls) -> T>(construct) })
}

impl Recipe {
    pub fn new<I: Ecalls + Serves<T>, T: Send + Sync + 'static>(construct: fn(I::Ocalls) -> T) -> Self {
        let addresses = [blueprint::<I, T> as unsafe fn(usize) -> Blueprint as usize, construct as usize];
        Self(addresses.map(|address| address.wrapping_sub(&raw const ANCHOR as usize)))
    }

    /// # Safety
    /// [`Recipe::new`] made this recipe, in a process that runs the same executable.
    pub(super) unsafe fn follow(self) -> Blueprint {
        let [make, construct] = self.0.map(|offset| offset.wrapping_add(&raw const ANCHOR as usize));
        // SAFETY: these are the two functions that `new` was given, which belong together.
        unsafe { transmute::<usize, unsafe fn(usize) -> Blueprint>(make)(construct) }
    }
}
