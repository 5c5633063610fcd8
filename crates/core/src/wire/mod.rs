//! Values as bytes: a serde format with fixed-width numbers. `docs/protocol.md` specifies it.

mod access;
mod bulk;
mod decode;
mod encode;
mod fingerprint;
mod message;
mod put;
mod reader;
mod sample;
#[cfg(test)]
mod tests;

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use core::fmt::{self, Display};

pub use fingerprint::Fingerprint;
pub use message::Message;
pub use put::{Put, PutAny};
pub use reader::{decode, Reader};

use crate::error::Failure;

/// How deep values may nest. Each sequence, map, struct, tuple, option and enum variant is a level.
pub const DEPTH_LIMIT: u32 = 128;

/// How an `Ok` starts, which lets a graph feed its content to another call.
pub const OK_TAG: &[u8] = b"\x02Ok";

/// Adds a field's name to the check that follows a struct. The count alone would pass a struct that skips one field
/// in writing and another in reading, and puts their values in the wrong places.
#[inline(always)]
fn with_field(check: u16, name: &str) -> u16 {
    name.bytes().fold(check.wrapping_mul(257), |check, byte| check.wrapping_mul(31).wrapping_add(byte.into()))
}

/// A [`Failure`] in a box, so that results stay in registers.
#[derive(Debug)]
pub struct WireError(pub Box<Failure>);

impl WireError {
    #[cold]
    fn new(cause: &str) -> Self {
        Failure::Encoding(cause.to_string()).into()
    }

    #[cold]
    fn too_deep() -> Self {
        Self::new(&format!("it nests more than {DEPTH_LIMIT} levels deep"))
    }

    /// serde quotes the offending value, which can be as long as the message.
    #[cold]
    fn rejected(cause: &dyn Display) -> Self {
        struct Clipped(String);
        impl fmt::Write for Clipped {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0.extend(text.chars().take(200usize.saturating_sub(self.0.len())));
                (self.0.len() < 200).then_some(()).ok_or(fmt::Error)
            }
        }
        let mut text = Clipped(String::new());
        // The only error is the clipping.
        let _ = fmt::write(&mut text, format_args!("{cause}"));
        Failure::Rejected(text.0).into()
    }
}

impl From<Failure> for WireError {
    #[cold]
    fn from(failure: Failure) -> Self {
        Self(Box::new(failure))
    }
}

impl Display for WireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl serde::ser::StdError for WireError {}

impl serde::ser::Error for WireError {
    fn custom<T: Display>(cause: T) -> Self {
        Self::rejected(&cause)
    }
}

impl serde::de::Error for WireError {
    fn custom<T: Display>(cause: T) -> Self {
        Self::rejected(&cause)
    }
}
