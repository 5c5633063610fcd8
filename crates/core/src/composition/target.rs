//! Where a generated method sends its call.

use super::Trait;
use crate::boundary::Inbox;
use crate::error::Fallible;
use crate::interface::no_such_method;
use crate::objects::{ABSENT, Carrier, Peer};
use crate::wire::Message;

/// One trait on the other side, or one object of it.
pub struct Target<'a, P> {
    /// That side.
    pub peer: &'a P,
    /// The number of the trait's first method.
    pub first: u16,
    /// The object's number.
    pub object: Option<u64>,
}

impl<'a, P: Peer> Target<'a, P> {
    /// For a caller that knows the number of its first method.
    #[inline(always)]
    pub fn new(peer: &'a P, first: u16) -> Self {
        Self { peer, first, object: None }
    }

    /// For one that does not.
    #[inline]
    pub fn of(peer: &'a P, interface: &'static Trait) -> Self {
        Self::new(peer, peer.first_of(interface.identity()))
    }

    /// The most bytes that a message may have.
    #[inline(always)]
    pub fn limit(&self) -> usize {
        self.peer.message_limit()
    }

    /// For a call of a method that `has_handles`.
    #[inline(always)]
    pub fn carrier(&self, has_handles: bool) -> Carrier {
        Carrier::outgoing(self.peer, has_handles)
    }

    /// Writes what comes before the arguments.
    #[inline(always)]
    pub fn start(&self, request: &mut Message<'_>, carrier: &Carrier) {
        if let Some(object) = self.object {
            request.write(&object.to_le_bytes());
        }
        carrier.start(request);
    }

    /// The number of the trait's method with this index.
    #[inline(always)]
    pub fn number(&self, method: u16) -> Fallible<u16> {
        (self.first != ABSENT).then(|| self.first + method).ok_or_else(no_such_method)
    }

    /// Makes a blocking call.
    #[inline(always)]
    pub fn call(&self, method: u16, request: &Message<'_>, inbox: &mut Inbox, carrier: &Carrier) -> Fallible {
        carrier.after(self.peer.call(self.number(method)?, request, inbox, carrier.receipt()))
    }
}
