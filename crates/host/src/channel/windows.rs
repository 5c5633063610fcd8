//! Gives the pages of idle windows back to the kernel.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::Geometry;
use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::protocol::{Flag, Link};

use super::Channel;

const RELEASED: u8 = 0;
const UNUSED_LATELY: u8 = 1;
const USED: u8 = 2;

/// The state of each window: of the ECALL slots, where the host is the caller, and then of the OCALL slots.
pub struct Windows([Box<[AtomicU8]>; 2]);

impl Windows {
    pub(super) fn new(geometry: Geometry) -> Self {
        Self(geometry.0.map(|count| (0..count).map(|_| AtomicU8::new(RELEASED)).collect()))
    }

    /// Has the window of `link` given back once it falls idle.
    #[inline(always)]
    pub fn note(&self, channel: &Channel, link: &Link<'_>) {
        if link.is(Flag::Windowed) {
            let state = &self.0[link.role() as usize][link.index];
            if state.load(Relaxed) != USED && state.swap(USED, Relaxed) == RELEASED {
                channel.wake_reactor();
            }
        }
    }

    pub fn are_resident(&self) -> bool {
        self.0.iter().flatten().any(|state| state.load(Relaxed) != RELEASED)
    }

    /// Gives back those that have not been used since the last time.
    pub fn trim(&self, channel: &Channel) {
        for direction in [Direction::Ecall, Direction::Ocall] {
            for (index, state) in self.0[direction as usize].iter().enumerate() {
                if state.compare_exchange(USED, UNUSED_LATELY, Relaxed, Relaxed) != Err(UNUSED_LATELY) {
                    continue;
                }
                let give_back = || {
                    state.store(RELEASED, Relaxed);
                    channel.mapping.release(channel.region.geometry().window(direction, index));
                };
                let slot = &channel.region.queue(direction).slots()[index];
                if direction == Direction::Ocall {
                    slot.hold().then(give_back).inspect(|()| slot.release());
                } else if let Some(lease) = channel.line.leases.take(index) {
                    give_back();
                    channel.line.release(lease);
                }
            }
        }
    }
}
