//! What the host knows of one enclave, and the host as a [`Side`] of the protocol.

use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;

use enclave_calls_core::boundary::{Geometry, Region, Word};
use enclave_calls_core::error::{CallError, Ending, Fallible};
use enclave_calls_core::interface::Call;
use enclave_calls_core::protocol::layout::Direction;
use enclave_calls_core::protocol::{Link, Queue, Side, Watch};

use crate::calls::{Served, Slots};
use crate::inside::Inside;
use crate::jail::Jail;
use crate::keeper::Keeper;
use crate::os::futex;
use crate::os::memory::Mapping;
use crate::routing::{GraphTimes, Router, Workers};

pub struct Shared {
    pub backend: &'static str,
    pub mapping: Arc<Mapping>,
    pub geometry: Geometry,
    pub region: Region,
    pub message_limit: usize,
    pub slots: Slots,
    pub router: Router,
    pub graph_times: GraphTimes,
    pub workers: Workers,
    pub keeper: Keeper,
    pub handler: OnceLock<Served>,
    /// The OCALL handler is `async`, so no waiting caller can serve it.
    pub always_detached: bool,
    /// The enclave, if it is in this process.
    pub inside: OnceLock<Arc<Inside>>,
    pub is_jailed: bool,
    pub jail: Jail,
    /// New calls are refused.
    pub closed: AtomicBool,
    pub ending: OnceLock<Ending>,
    pub fork_generation: u32,
    pub threads: Mutex<Vec<JoinHandle<()>>>,
    /// ECALLs from `async` OCALL handlers, each of which keeps an enclave thread waiting.
    #[cfg_attr(not(feature = "tokio"), allow(dead_code))]
    pub awaited_nested: AtomicUsize,
}

impl Shared {
    #[inline]
    pub fn ecalls(&self) -> &Queue<'_> {
        self.region.queue(Direction::Ecall)
    }
}

impl Side for Shared {
    #[inline]
    fn region(&self) -> &Region {
        &self.region
    }

    #[inline]
    fn message_limit(&self) -> usize {
        self.message_limit
    }

    #[inline(always)]
    fn dispatch(&self, link: &Link<'_>, call: Call<'_>) -> Fallible {
        self.handle_ocall(link, call)
    }

    #[inline(always)]
    fn check(&self) -> Fallible {
        Shared::check(self)
    }

    #[inline]
    fn wait(&self, link: &Link<'_>, watch: Watch<'_>) -> Fallible {
        self.wait_until(link, watch, None)
    }

    fn wake(&self, word: &Word) {
        futex::wake_one(word);
    }

    fn end(&self, cause: Ending) -> Box<CallError> {
        self.end_with(cause).after_starting()
    }
}
