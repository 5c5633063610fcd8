//! Calls on the host: making ECALLs, and serving OCALLs.

mod blocking;
mod carry;
mod ocalls;
mod slots;
mod trip;

pub use blocking::Options;
pub use ocalls::{HostCrew, Served};
pub use slots::Slots;
#[cfg(feature = "tokio")]
pub use trip::{timed_out, Pickup, Plan, Trip};
