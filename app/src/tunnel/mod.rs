//! `app tunnel`: a VPN whose middlebox functions run in an enclave on each client, after EndBox.

mod client;
mod commands;
mod control;
mod device;
mod files;
mod log;
mod pump;
mod roster;
mod secrets;
mod server;
mod socket;

pub use client::Client;
pub use commands::{Arguments, run};
pub use control::Managed;
pub use device::{Name, Settings};
pub use pump::{Arrivals, End, Pump};
pub use roster::Roster;
pub use server::Server;
pub use socket::Path;
