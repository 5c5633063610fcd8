//! Noise channels that can end in an enclave: `Noise_IK_25519_AESGCM_SHA256`, by `snow`.
//!
//! The initiator pins the responder's public key. The responder learns the initiator's, and decides whether to go on.
//! Anyone can replay a first message, so a responder believes only what then arrives on the [`Channel`].
//!
//! ```
//! use noise_channel::{Initiator, Responder, SecretKey};
//!
//! let (ours, theirs) = (SecretKey::generate()?, SecretKey::generate()?);
//! let (initiator, hello) = Initiator::start("example", &ours, &theirs.public(), b"")?;
//! let (responder, _) = Responder::read("example", &theirs, &hello)?;
//! assert_eq!(responder.peer(), ours.public());
//! let (mut far, reply) = responder.accept(b"")?;
//! let (mut near, _) = initiator.finish(&reply).map_err(|(_, error)| error)?;
//! assert_eq!(far.receive(&near.send(b"a secret")?)?, b"a secret");
//! # Ok::<(), noise_channel::Error>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod channel;
mod handshake;
mod keys;
mod primitives;

pub use channel::{Channel, MOST_PAYLOAD_BYTES, TAG_BYTES};
pub use handshake::{Initiator, Responder};
pub use keys::{BadKey, PublicKey, SecretKey};
pub use primitives::random;
pub use snow::Error;
