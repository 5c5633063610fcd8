//! The user's code and state in the enclave, from the greeting on.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use spin::Once;

use super::{Host, Runtime, ServiceFactory};
use crate::boundary::layout::Direction;
use crate::composition::matching::{self, Listing};
use crate::composition::{Dispatcher, LOG, without_secrets};
use crate::error::{Failure, Fallible};
use crate::interface::reserved::HELLO_LIMIT;
use crate::interface::{Call, no_such_method};
use crate::objects::Peer;
use crate::wire::{self, Message};

pub struct Program {
    factory: ServiceFactory,
    /// The host gets one try at each.
    greeted: AtomicBool,
    constructed: AtomicBool,
    service: Once<Dispatcher>,
}

impl Program {
    pub fn new(factory: ServiceFactory) -> Self {
        Self { factory, greeted: false.into(), constructed: false.into(), service: Once::new() }
    }

    /// What runs the traits' methods, once the state has been made.
    #[inline(always)]
    pub fn service(&self) -> Fallible<&Dispatcher> {
        self.service.get().ok_or_else(no_such_method)
    }

    /// Matches the host's methods with the enclave's.
    #[cold]
    pub fn greet(&self, runtime: &Runtime, call: Call<'_>) -> Fallible {
        let listing: Listing = wire::decode_within(call.arguments, HELLO_LIMIT).map_err(Failure::before_running)?;
        if self.greeted.swap(true, Relaxed) {
            return Err(no_such_method());
        }
        let mut table = (self.factory.table)();
        table.add(&LOG);
        let outcome = matching::bind(&table, &listing).map(|binding| _ = runtime.bound.call_once(|| (table, binding)));
        (call.reply)(&Message::own(HELLO_LIMIT, &outcome))
    }

    /// Until this has succeeded, no method runs.
    #[cold]
    pub fn construct(&self, runtime: &Runtime, call: Call<'_>) -> Fallible {
        let bound = runtime.bound.get().filter(|_| !self.constructed.swap(true, Relaxed));
        let ((table, binding), host) = (bound.ok_or_else(no_such_method)?, Host::of(runtime.shared()));
        #[cfg(feature = "log")]
        super::logging::start(runtime, self.factory.log_level);
        let install = |services| {
            let order = binding.ecalls.iter().map(|&number| number.into());
            self.service.call_once(|| Dispatcher::new(services, (table, Direction::Ecall), order, host.share(false)));
        };
        (self.factory.construct)(host.clone(), call, &install).map_err(without_secrets)
    }
}
