//! The slot protocol, which host and enclave both speak. `docs/protocol.md` specifies it.

mod callee;
mod exchange;
pub mod exit_report;
pub mod frame;
mod header;
mod incoming;
mod leases;
mod link;
mod outgoing;
pub mod serving;
mod window;

pub use callee::{reply, report, serve};
pub use exchange::{Exchange, call_back};
pub use header::{Flag, Header, Kind};
pub use incoming::receive;
pub use leases::{Lease, Leases};
pub use link::{Flow, Link, Role, SavedLink, Watch};
pub use outgoing::{Outgoing, Posting, Progress, SavedOutgoing};

use alloc::boxed::Box;

use crate::boundary::{Region, Word};
use crate::error::{CallError, Ending, Fallible};
use crate::interface::Call;

/// How many of one side's methods may be on a thread's stack at once.
pub const NESTING_LIMIT: u32 = 16;

/// What the protocol needs from the host or the enclave.
pub trait Side {
    /// The shared memory.
    fn region(&self) -> &Region;

    /// The most bytes that a message may have.
    fn message_limit(&self) -> usize;

    /// Tells this side's frames from all others on a thread.
    fn identity(&self) -> usize {
        self.region().identity()
    }

    /// Runs a method.
    fn dispatch(&self, link: &Link<'_>, call: Call<'_>) -> Fallible;

    /// Fails once the enclave has ended.
    fn check(&self) -> Fallible;

    /// Returns when the watched word may have changed, or fails once the enclave has ended.
    fn wait(&self, link: &Link<'_>, watch: Watch<'_>) -> Fallible;

    /// Wakes one thread that sleeps on `word`.
    fn wake(&self, word: &Word);

    /// Ends the enclave, and returns the error that its calls get from now on.
    fn end(&self, cause: Ending) -> Box<CallError>;
}
