//! Objects that stay on one side while the other holds handles to them. `handle` has the handles themselves.

mod crossing;
mod store;
#[cfg(all(test, not(loom)))]
mod tests;

use alloc::sync::Arc;
use core::any::Any;

pub use crossing::{Carrier, Crossing, Receipt, Step, with_crossing};
pub use store::Objects;

use crate::boundary::Inbox;
use crate::error::Fallible;
use crate::wire::Message;

/// What [`Peer::first_of`] gives for a trait that is not in the launch.
pub const ABSENT: u16 = u16::MAX;

/// The other side, as a proxy or a handle calls it.
pub trait Peer: Send + Sync + 'static {
    /// The most bytes that a message may have.
    fn message_limit(&self) -> usize;

    /// The number of the first method of the trait with this identity.
    fn first_of(&self, interface: usize) -> u16;

    /// Makes a call, and leaves its reply in `inbox`. If the call runs on without its caller, it keeps `receipt`.
    fn call(&self, method: u16, request: &Message<'_>, inbox: &mut Inbox, receipt: Option<&Arc<Receipt>>) -> Fallible;

    /// This side's objects, which the peer has handles to.
    fn objects(&self) -> &Objects;

    /// Has the peer free objects of its own. It never fails while the peer lives.
    fn release(&self, release: Release);

    /// A clone. A weak one does not keep an enclave alive, and never waits in `release`.
    fn share(&self, is_weak: bool) -> Arc<dyn Peer>;

    /// For a handle to get the type that its calls are compiled for.
    fn as_any(&self) -> &dyn Any;
}

/// Names objects to free. Zero names none.
#[derive(Clone, Copy, Default)]
pub struct Release {
    /// One object.
    pub object: u64,
    /// Those in the reply to this call, which its caller never read.
    pub call: u64,
}

impl Release {
    /// The request that says so.
    pub fn encode(self) -> [u8; 16] {
        (u128::from(self.object) | u128::from(self.call) << 64).to_le_bytes()
    }

    /// The inverse.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let both = u128::from_le_bytes(bytes.try_into().ok()?);
        Some(Self { object: both as u64, call: (both >> 64) as u64 })
    }
}
