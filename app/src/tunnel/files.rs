//! Keys and configurations on disk.

use std::borrow::Cow;
use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use noise_channel::SecretKey;
use tunnel_enclave::{Bundle, Chain, Key, MOST_SIGNED_BYTES};

use crate::inspect::keylog::KeyLog;

/// The first line of a sealed key's file. The blob follows.
const SEALED_KEY: &[u8] = b"enclave-calls tunnel sealed key 1\n";

/// A file of at most the size of a configuration.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MOST_SIGNED_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {path:?}"))?;
    ensure!(bytes.len() <= MOST_SIGNED_BYTES, "{path:?} is over the limit of {MOST_SIGNED_BYTES} bytes");
    Ok(bytes)
}

pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// A key that the host has to have.
pub fn read_key(path: &Path) -> Result<SecretKey> {
    plain_key(read_any_key(path)?, path)
}

/// Refuses the key of the file at `path` if it is sealed.
pub fn plain_key(key: Key, path: &Path) -> Result<SecretKey> {
    let Key::Given(key) = key else { bail!("{path:?} is sealed, and so can only be a client's") };
    Ok(key)
}

pub fn read_any_key(path: &Path) -> Result<Key> {
    let bytes = read(path)?;
    if let Some(sealed) = bytes.strip_prefix(SEALED_KEY) {
        return Ok(Key::Sealed(sealed.into()));
    }
    text(&bytes).parse().map(Key::Given).with_context(|| format!("{path:?} is not a key from `app tunnel keygen`"))
}

/// Only the owner can read it, and no key is ever overwritten.
pub fn create_key(path: &Path, key: &Key) -> Result<()> {
    let content = match key {
        Key::Given(key) => format!("{}\n", key.to_hex()).into(),
        Key::Sealed(sealed) => [SEALED_KEY, sealed].concat(),
        Key::Temporary => bail!("a temporary key has no file"),
    };
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(&content).and_then(|()| file.sync_all()))
        .with_context(|| format!("cannot create {path:?}"))
}

/// A key log, at its end. It is made if it is not there, for its owner alone.
pub fn follow(path: &Path) -> Result<KeyLog> {
    ensure!(!path.exists() || path.is_file(), "the key log {path:?} has to be a regular file");
    let created = OpenOptions::new().read(true).custom_flags(nix::libc::O_CREAT).mode(0o600).open(path);
    created.with_context(|| format!("cannot open the key log {path:?}"))?;
    let mut key_log = KeyLog::open(path)?;
    // Those connections began before the tunnel did.
    while key_log.read()?.is_some() {}
    key_log.conclude()?;
    Ok(key_log)
}

/// A TOML file with the rules that it names, which lie beside it. It is built as a client would build it.
pub fn bundle(path: &Path) -> Result<(Bundle, Chain)> {
    let refused = |cause| anyhow!("{path:?}: {cause}");
    let mut bundle = Bundle { toml: text(&read(path)?).into(), ..Bundle::default() };
    for name in Chain::files(&bundle.toml).map_err(refused)? {
        let rules = text(&read(&path.with_file_name(&name))?).into();
        bundle.files.insert(name, rules);
    }
    let chain = Chain::build(&bundle).map_err(refused)?;
    Ok((bundle, chain))
}
