//! Keys and configurations on disk.

use std::borrow::Cow;
use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use noise_channel::SecretKey;
use tunnel_enclave::{Bundle, Chain, MOST_SIGNED_BYTES};

use crate::inspect::keylog::KeyLog;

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

pub fn read_key(path: &Path) -> Result<SecretKey> {
    text(&read(path)?).parse().with_context(|| format!("{path:?} is not a key from `app tunnel keygen`"))
}

/// Only the owner can read it, and no key is ever overwritten.
pub fn create_key(path: &Path) -> Result<SecretKey> {
    let key = SecretKey::generate()?;
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    file.and_then(|mut file| writeln!(file, "{}", key.to_hex())).with_context(|| format!("cannot create {path:?}"))?;
    Ok(key)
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
