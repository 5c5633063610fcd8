//! A checksum that stays in the enclave, and a reader that the host lends to it.

use enclave_calls::{Backend, CallError};

#[enclave_calls::ocalls(object)]
trait Reader {
    fn read(&mut self, buffer: &mut [u8]) -> usize;
}

#[enclave_calls::ecalls(object)]
trait Checksum {
    fn update(&mut self, bytes: &[u8]);
    fn update_from(&mut self, reader: ReaderHandle) -> Result<(), CallError>;
    fn value(&self) -> u64;
}

#[enclave_calls::ecalls]
trait Checksums {
    fn start(&self) -> ChecksumHandle;
}

struct Sum(u64);

impl Checksum for Sum {
    fn update(&mut self, bytes: &[u8]) {
        self.0 += bytes.iter().map(|&byte| u64::from(byte)).sum::<u64>();
    }

    fn update_from(&mut self, mut reader: ReaderHandle) -> Result<(), CallError> {
        let mut buffer = [0; 4096];
        loop {
            match reader.read(&mut buffer)? {
                0 => return Ok(()),
                // The length is the host's word.
                len => self.update(&buffer[..len.min(buffer.len())]),
            }
        }
    }

    fn value(&self) -> u64 {
        self.0
    }
}

struct Trusted;

impl Checksums for Trusted {
    fn start(&self) -> ChecksumHandle {
        ChecksumHandle::new(Sum(0))
    }
}

impl Reader for &'static [u8] {
    fn read(&mut self, buffer: &mut [u8]) -> usize {
        std::io::Read::read(self, buffer).unwrap_or(0)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let checksums = ChecksumsProxy::launch(Backend::jail(|_| Trusted))?;
    let mut checksum = checksums.start()?;
    checksum.update(&[1, 2])?;
    checksum.update_from(ReaderHandle::new(&[3u8, 4][..]))??;
    assert_eq!(checksum.value()?, 10);
    Ok(())
}
