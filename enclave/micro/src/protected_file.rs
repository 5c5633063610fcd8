//! The encrypted file of SGXJail's write experiment.
//!
//! It is a row of nodes, each a random nonce, a piece of the payload encrypted with AES-128-GCM, and its tag. A
//! node's number, as eight little-endian bytes, is its associated data.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use aes_gcm::{AeadInOut, Aes128Gcm, KeyInit};

use crate::instructions;

/// The most payload in one node.
pub const NODE_BYTES: usize = 4096;
/// The length of a node's nonce.
pub const NONCE_BYTES: usize = 12;
/// The length of a node's tag.
pub const TAG_BYTES: usize = 16;

/// Hands each node of `payload` to `write`.
pub fn encrypt(key: [u8; 16], payload: &[u8], write: impl Fn(&[u8]) -> Result<(), String>) -> Result<(), String> {
    let cipher = Aes128Gcm::new(&key.into());
    let mut node = Vec::with_capacity(NONCE_BYTES + NODE_BYTES + TAG_BYTES);
    for (number, piece) in (0u64..).zip(payload.chunks(NODE_BYTES)) {
        node.clear();
        node.extend([(); 2].iter().flat_map(|()| instructions::random().to_le_bytes()).take(NONCE_BYTES));
        node.extend_from_slice(piece);
        let (nonce, text) = node.split_first_chunk_mut::<NONCE_BYTES>().expect("it was just written");
        let tag = cipher.encrypt_inout_detached(&(*nonce).into(), &number.to_le_bytes(), text.into());
        node.extend(tag.map_err(|error| error.to_string())?);
        write(&node)?;
    }
    Ok(())
}
