//! One message each way. Both ends name a `purpose`, so that a key's handshakes for one tool are of no use to another.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use snow::{Builder, Error, HandshakeState};

use crate::primitives::Primitives;
use crate::{Channel, PublicKey, SecretKey, TAG_BYTES};

/// An ephemeral key, a static key with its tag, and the payload's tag.
const MOST_OVERHEAD_BYTES: usize = 32 + 32 + 2 * TAG_BYTES;

/// The end that has sent the first message.
pub struct Initiator(Box<HandshakeState>);

/// The end that has read the first message.
pub struct Responder(Box<HandshakeState>);

impl Initiator {
    /// Also returns the first message. Its `payload` is encrypted, but has no forward secrecy.
    pub fn start(
        purpose: &str,
        ours: &SecretKey,
        theirs: &PublicKey,
        payload: &[u8],
    ) -> Result<(Self, Vec<u8>), Error> {
        let mut state = builder(purpose, ours)?.remote_public_key(&theirs.0)?.build_initiator()?;
        let hello = write(&mut state, payload)?;
        Ok((Self(state.into()), hello))
    }

    /// The channel and the reply's payload. After a forged reply, the initiator can still take the true one.
    pub fn finish(mut self, reply: &[u8]) -> Result<(Channel, Vec<u8>), (Option<Self>, Error)> {
        let payload = match read(&mut self.0, reply) {
            Ok(payload) => payload,
            Err(error) => return Err((Some(self), error)),
        };
        Ok((Channel::new(*self.0).map_err(|error| (None, error))?, payload))
    }
}

impl Responder {
    /// Also returns the payload of `hello`. Fails unless the initiator pinned `ours` and has the same purpose.
    pub fn read(purpose: &str, ours: &SecretKey, hello: &[u8]) -> Result<(Self, Vec<u8>), Error> {
        let mut state = builder(purpose, ours)?.build_responder()?;
        let payload = read(&mut state, hello)?;
        Ok((Self(state.into()), payload))
    }

    /// The initiator's key.
    pub fn peer(&self) -> PublicKey {
        PublicKey(self.0.get_remote_static().and_then(|key| key.try_into().ok()).expect("IK's first message has it"))
    }

    /// The channel, and the reply that carries `payload`.
    pub fn accept(mut self, payload: &[u8]) -> Result<(Channel, Vec<u8>), Error> {
        let reply = write(&mut self.0, payload)?;
        Ok((Channel::new(*self.0)?, reply))
    }
}

fn builder<'a>(purpose: &'a str, ours: &'a SecretKey) -> Result<Builder<'a>, Error> {
    Builder::with_resolver("Noise_IK_25519_AESGCM_SHA256".parse()?, Box::new(Primitives))
        .prologue(purpose.as_bytes())?
        .local_private_key(&ours.0)
}

fn write(state: &mut HandshakeState, payload: &[u8]) -> Result<Vec<u8>, Error> {
    let mut message = vec![0; payload.len() + MOST_OVERHEAD_BYTES];
    let length = state.write_message(payload, &mut message)?;
    message.truncate(length);
    Ok(message)
}

fn read(state: &mut HandshakeState, message: &[u8]) -> Result<Vec<u8>, Error> {
    let mut payload = vec![0; message.len()];
    let length = state.read_message(message, &mut payload)?;
    payload.truncate(length);
    Ok(payload)
}
