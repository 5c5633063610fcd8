//! The key that signs images while they are developed. Data that is sealed to its signer is lost with it.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::run;

/// Where it is, from the top of the workspace.
pub const DEVELOPMENT_KEY: &str = ".enclave/development-key.pem";

/// Makes one at `path`, unless there is one.
pub fn ensure(path: &Path) -> Result<()> {
    if path.exists() { Ok(()) } else { store(&run(Command::new("openssl").args(["genrsa", "-3", "3072"]))?, path) }
}

/// Copies the one at `old` to `path`, unless there is one.
pub fn adopt(old: &Path, path: &Path) -> Result<()> {
    if path.exists() || !old.exists() {
        return Ok(());
    }
    store(&fs::read(old).with_context(|| format!("cannot read {}", old.display()))?, path)
}

/// For its owner alone, and out of git. Of two builds that store a key at once, both use the first one's.
fn store(key: &[u8], path: &Path) -> Result<()> {
    let folder = path.parent().context("the development key needs a folder")?;
    let write = || {
        fs::create_dir_all(folder)?;
        if path.ends_with(DEVELOPMENT_KEY) {
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(key)?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
            _ => Ok(()),
        }
    };
    write().with_context(|| format!("cannot write the development key {}; name another with --key", path.display()))
}
