//! The file that holds the sealed keys.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// Far more than any state has. Of a longer file only so much is read, which the enclave then refuses.
const MOST_BYTES: u64 = 1 << 16;

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let mut blob = Vec::new();
    match File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut blob)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(|_| Some(blob)).with_context(|| format!("cannot read the state {path:?}")),
    }
}

/// The file appears whole or not at all, lasts through a power cut, and never replaces another.
pub fn create(path: &Path, blob: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(blob)?;
        file.as_file().sync_all()?;
        file.persist_noclobber(&path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write the state {path:?}"))
}
