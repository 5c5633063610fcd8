//! A call on a slot of its own, from lease to release. ECALLs and OCALLs take the same steps: post, poll for a
//! worker, fall back if none comes, and exchange messages until the reply.

use core::sync::atomic::Ordering::{AcqRel, Relaxed};

use super::{Exchange, Flag, Flow, Header, Kind, Lease, Leases, Link, SavedLink, Side, Watch, serving};
use crate::boundary::{Inbox, Queue};
use crate::error::Fallible;
use crate::wire::Message;

/// How a call is posted.
#[derive(Clone, Copy)]
pub struct Posting {
    /// An offer or a hand-off; or [`Kind::Call`], which nobody claims, if the caller will enter the enclave itself.
    pub kind: Kind,
    /// How often to poll for a worker, if one is expected.
    pub worker_polls: Option<u32>,
    /// Whether the caller serves the calls that the method makes.
    pub serves_calls: bool,
}

/// How far [`Outgoing::poll`] got.
pub enum Progress<'a> {
    /// The reply is in the inbox.
    Done,
    /// No worker has claimed the call. The caller has to [fall back](Outgoing::fall_back), or to
    /// [withdraw](Outgoing::withdraw) it.
    Unclaimed,
    /// Nothing more can be done until this word changes.
    Waiting(Watch<'a>),
}

/// How the call gets a thread.
#[derive(Clone, Copy)]
enum Pickup {
    /// A worker gets so many polls to claim it.
    Worker(u32),
    /// No worker is expected.
    Fallback,
    /// A thread has it, or has been woken for it.
    Settled,
    /// Its reply is in the inbox already.
    Answered,
}

/// A call that holds a slot until [`Outgoing::finish`]. It never sleeps.
pub struct Outgoing<'a> {
    /// The caller's end of the slot.
    pub link: Link<'a>,
    /// Its messages.
    pub exchange: Exchange,
    pickup: Pickup,
}

/// An [`Outgoing`] call without its borrows, for another thread to go on with.
pub struct SavedOutgoing(SavedLink, Exchange, Pickup);

impl SavedOutgoing {
    /// The call again. `queue` is the one that it was posted in.
    pub fn restore<'a>(self, queue: &'a Queue<'a>) -> Outgoing<'a> {
        Outgoing { link: self.0.restore(queue), exchange: self.1, pickup: self.2 }
    }
}

impl<'a> Outgoing<'a> {
    /// Announces a checked request in the leased slot.
    #[inline(always)]
    pub fn post(
        (leases, queue): (&Leases, &'a Queue<'a>),
        lease: Lease,
        Posting { kind, worker_polls, serves_calls }: Posting,
        method: u16,
        request: &Message<'_>,
    ) -> Self {
        let link = leases.open(queue, lease);
        link.set(Flag::Eager, worker_polls.is_some());
        link.set(Flag::ServesNoCalls, !serves_calls);
        let (tag, pickup) = match kind {
            Kind::Call => (0, Pickup::Settled),
            _ => (Header::tag(leases.next_ticket(&link)), worker_polls.map_or(Pickup::Fallback, Pickup::Worker)),
        };
        Self { exchange: Exchange::start(&link, kind, method, tag, request), link, pickup }
    }

    /// Posts the request anew, after a [`Kind::Call`] whose caller could not enter after all.
    pub fn post_again(&mut self, leases: &Leases, posting: Posting, request: &Message<'_>) {
        *self =
            Self::post((leases, self.link.queue), leases.close(&self.link), posting, self.exchange.method(), request);
    }

    /// The whole of a small call that a worker takes: polls, and says whether a short reply has come.
    /// If not, [`Outgoing::poll`] goes on from here.
    #[inline(always)]
    pub fn poll_short<const N: usize>(&mut self, request: &Message<'_>, inbox: &mut Inbox<N>) -> bool {
        let (Pickup::Worker(polls), false) = (self.pickup, self.exchange.is_unsent()) else { return false };
        self.pickup = Pickup::Worker(0);
        let is_done = self.link.poll(self.link.watch(), polls) && self.link.take_reply(self.exchange.method(), inbox);
        if is_done {
            self.pickup = Pickup::Answered;
            self.link.prepare(request.len());
        }
        is_done
    }

    /// Does all that needs no more than a few microseconds of polling.
    #[inline]
    pub fn poll<const N: usize>(
        &mut self,
        side: &impl Side,
        leases: &Leases,
        request: &Message<'_>,
        inbox: &mut Inbox<N>,
    ) -> Fallible<Progress<'a>> {
        let pickup = core::mem::replace(&mut self.pickup, Pickup::Settled);
        if matches!(pickup, Pickup::Answered) {
            return Ok(Progress::Done);
        } else if !matches!(pickup, Pickup::Settled) {
            let Flow::Stalled(watch) = self.exchange.send(side, &self.link, request, inbox)? else {
                return Ok(Progress::Done);
            };
            let Pickup::Worker(polls) = pickup else { return Ok(Progress::Unclaimed) };
            if !(watch.changed() || self.link.poll(watch, polls) || self.is_claimed(leases)) {
                self.link.set(Flag::Eager, false);
                return Ok(Progress::Unclaimed);
            }
        }
        Ok(match self.exchange.step(side, &self.link, request, inbox)? {
            Flow::Done => Progress::Done,
            Flow::Stalled(watch) => Progress::Waiting(watch),
        })
    }

    /// Gets a fallback thread to take the call.
    pub fn fall_back(&self, side: &impl Side) {
        serving::wake_fallback(side, self.link.queue);
    }

    /// Whether a thread has claimed the call.
    #[inline(always)]
    pub fn is_claimed(&self, leases: &Leases) -> bool {
        self.link.slot().claim.ticket.load(Relaxed) == leases.ticket(&self.link)
    }

    /// Takes the call back, unless a thread has claimed it.
    pub fn withdraw(&self, leases: &Leases) -> bool {
        let ticket = leases.ticket(&self.link);
        // Release pairs with the Acquire in `serving::claim`, which must not see an older header after this.
        self.link.slot().claim.ticket.replace_if(ticket - 1, ticket, AcqRel)
    }

    /// Its state, for [`SavedOutgoing::restore`].
    pub fn save(self) -> SavedOutgoing {
        SavedOutgoing(self.link.save(), self.exchange, self.pickup)
    }

    /// Ends a call that is over or withdrawn, and returns the lease to give back.
    #[inline(always)]
    pub fn finish(self, leases: &Leases) -> Lease {
        leases.close(&self.link)
    }
}
