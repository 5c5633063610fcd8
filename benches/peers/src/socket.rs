//! An RPC over a Unix socket: one write and one read on each side, with no framing and no serialisation.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use anyhow::Result;

use crate::pair::{self, Waiting};

pub fn run(words: usize, waiting: Waiting) -> Result<()> {
    let (near, far) = UnixStream::pair()?;
    near.set_nonblocking(waiting == Waiting::Polling)?;
    far.set_nonblocking(waiting == Waiting::Polling)?;
    let (mut near, mut far, mut request) = (Patient(near), Patient(far), vec![0u64; words]);
    let server = move || {
        far.read_exact(bytemuck::cast_slice_mut(&mut request))?;
        Ok(far.write_all(&crate::reply(&request).to_le_bytes())?)
    };
    let client = move |request: &[u64]| {
        let mut reply = [0; 8];
        near.write_all(bytemuck::cast_slice(request))?;
        near.read_exact(&mut reply)?;
        Ok(u64::from_le_bytes(reply))
    };
    pair::run(words, waiting, || Ok(server), || Ok(client))
}

/// A socket that is polled for as long as it would block.
struct Patient(UnixStream);

fn unless_blocked(outcome: io::Result<usize>) -> io::Result<Option<usize>> {
    outcome.map(Some).or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(None) } else { Err(error) })
}

impl Read for Patient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        pair::poll(|| unless_blocked(self.0.read(buffer)))
    }
}

impl Write for Patient {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        pair::poll(|| unless_blocked(self.0.write(bytes)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
