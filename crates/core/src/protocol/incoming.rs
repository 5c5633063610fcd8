//! A message that is being received.

use super::{Flow, Header, Link, Side};
use crate::boundary::Inbox;
use crate::error::{Ending, Failure, Fallible, Violation};
use crate::interface::reserved;

pub struct Incoming {
    header: Header,
    read: usize,
    /// Why the message is being skipped.
    refusal: Option<Failure>,
}

impl Incoming {
    /// Starts on the message that `link` has accepted.
    pub fn open<const N: usize>(side: &impl Side, link: &Link<'_>, inbox: &mut Inbox<N>, unwanted: bool) -> Self {
        let least = if link.last().method() == reserved::HELLO { reserved::HELLO_LIMIT } else { 0 };
        let (size, limit) = (link.last().size(), side.message_limit().max(least));
        let refusal = if size > limit {
            Some(Failure::TooLarge { size: size as u64, limit: limit as u64 })
        } else if unwanted {
            Some(Failure::TimedOut)
        } else {
            inbox.open(size).err()
        };
        Self { header: link.last(), read: 0, refusal }
    }

    /// Skips the rest.
    pub fn abandon(&mut self) {
        self.refusal.get_or_insert(Failure::TimedOut);
    }

    pub fn pull<'a, const N: usize>(
        &mut self,
        side: &impl Side,
        link: &Link<'a>,
        inbox: &mut Inbox<N>,
    ) -> Fallible<Flow<'a>> {
        // A host can nest a call while its own message is still coming in.
        if link.last() != self.header {
            return Err(side.end(Ending::Protocol(Violation::OutOfTurn)));
        }
        link.pull(side, self.refusal.is_none().then_some(inbox), &mut self.read)
    }

    /// Once `pull` is done, says whether the inbox holds the message.
    pub fn finish(&mut self) -> Result<(), Failure> {
        match self.refusal.take() {
            Some(refusal) => Err(refusal),
            None if self.read < self.header.size() => Err(Failure::TimedOut),
            None => Ok(()),
        }
    }
}

/// Waits for the whole of the message whose header `link` has accepted. The inner error is for the caller.
#[inline(never)]
pub fn receive<const N: usize>(side: &impl Side, link: &Link<'_>, inbox: &mut Inbox<N>) -> Fallible<Fallible> {
    let mut incoming = Incoming::open(side, link, inbox, false);
    while let Flow::Stalled(watch) = incoming.pull(side, link, inbox)? {
        side.wait(link, watch)?;
    }
    Ok(incoming.finish().map_err(Failure::before_running))
}
