//! The one enclave of an image.

use enclave_calls_core::trusted::Trusted;
use spin::Once;

/// Set when the host opens the region.
pub static TRUSTED: Once<Trusted> = Once::new();
