//! `app digest`: `sha256sum`, with the hashing in an enclave.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use backends::Choice;
use digest_enclave::{BLOCK_BYTES, DigestProxy, Files, Hasher};

use crate::operand;

/// Prints the SHA-256 of each file, as sha256sum does.
#[derive(clap::Args)]
pub struct Arguments {
    /// The files. `-` is standard input.
    #[arg(default_value = "-")]
    files: Vec<PathBuf>,
}

/// Lends the enclave one file at a time.
#[derive(Clone, Default)]
struct Lender(Arc<Mutex<Option<(u32, File)>>>);

impl Files for Lender {
    fn read(&self, file: u32, most: u32) -> Result<Vec<u8>, String> {
        match &*self.0.lock().map_err(|error| error.to_string())? {
            Some((lent, source)) if *lent == file => read_block(source, most),
            _ => Err(format!("file {file} is not open")),
        }
    }
}

/// The next `most` bytes of `source`, or fewer at its end.
pub fn read_block(source: &File, most: u32) -> Result<Vec<u8>, String> {
    let most = most.min(BLOCK_BYTES);
    let mut block = Vec::with_capacity(most as usize);
    source.take(most.into()).read_to_end(&mut block).map(|_| block).map_err(|error| error.to_string())
}

/// An enclave that hashes files.
pub struct Digester {
    enclave: DigestProxy,
    lender: Lender,
    files_lent: u32,
}

impl Digester {
    /// Starts the enclave.
    pub fn launch(choice: &Choice) -> Result<Self> {
        let lender = Lender::default();
        Ok(Self {
            enclave: DigestProxy::launch(choice.of("digest-enclave", Hasher)?, lender.clone())?,
            lender,
            files_lent: 0,
        })
    }

    /// The hash of the rest of `file`, or why it cannot be read. The outer error is the enclave's.
    pub fn sha256(&mut self, file: File) -> Result<Result<[u8; 32], String>> {
        self.files_lent += 1;
        *self.lender.0.lock().expect("the handler does not panic") = Some((self.files_lent, file));
        Ok(self.enclave.sha256(self.files_lent)?)
    }
}

/// Runs the tool.
pub fn run(choice: &Choice, arguments: &Arguments) -> Result<ExitCode> {
    let (mut digester, mut status) = (Digester::launch(choice)?, ExitCode::SUCCESS);
    for path in &arguments.files {
        match operand::open(path).map_or_else(|error| Ok(Err(error.to_string())), |file| digester.sha256(file))? {
            Ok(hash) => io::stdout().write_all(&line(&hash, path))?,
            Err(cause) => {
                eprintln!("app: {}: {cause}", path.display().to_string().escape_debug());
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

/// A name that would break the line is escaped, and a backslash in front of the line says so.
fn line(hash: &[u8], path: &Path) -> Vec<u8> {
    let name = path.as_os_str().as_bytes();
    let escape = |byte: &u8| if b"\\\n\r".contains(byte) { byte.escape_ascii().collect() } else { vec![*byte] };
    let escaped: Vec<u8> = name.iter().flat_map(escape).collect();
    let marker = if escaped == name { "" } else { "\\" };
    [marker.as_bytes(), hex::encode(hash).as_bytes(), b"  ", &escaped, b"\n"].concat()
}
