//! The slot protocol, which host and enclave both speak. `docs/protocol.md` specifies it.

pub mod bell;
mod exchange;
mod header;
pub mod layout;
mod leases;
mod link;
mod queue;

pub use exchange::{answer, receive, report, serve, Exchange};
pub use header::{Header, Kind};
pub use leases::{Lease, Leases};
pub use link::{Flow, Link, Mode, Role, Watch};
pub use queue::{Claim, Queue};

use crate::boundary::{Region, Spares, Word};
use crate::error::{CallError, Ending};
use crate::interface::Call;

/// How many of one side's methods may be on a thread's stack at once.
pub const NESTING_LIMIT: u32 = 16;

/// What the protocol needs from the host or the enclave.
pub trait Side {
    /// The shared memory.
    fn region(&self) -> &Region;

    /// The most bytes that a message may have.
    fn message_limit(&self) -> usize;

    /// Buffers for incoming messages.
    fn spares(&self) -> &Spares;

    /// Tells this side's frames from all others on a thread.
    fn identity(&self) -> usize {
        self.region() as *const Region as usize
    }

    /// Runs a method.
    fn dispatch(&self, link: &Link<'_>, call: Call<'_>) -> Result<(), CallError>;

    /// Fails once the enclave has ended.
    fn check(&self) -> Result<(), CallError>;

    /// Returns when the watched word may have changed, or fails once the enclave has ended.
    fn wait(&self, link: &Link<'_>, watch: Watch<'_>) -> Result<(), CallError>;

    /// Wakes one thread that sleeps on `word`.
    fn wake(&self, word: &Word);

    /// Ends the enclave, and returns the error that its calls get from now on.
    fn end(&self, cause: Ending) -> CallError;
}
