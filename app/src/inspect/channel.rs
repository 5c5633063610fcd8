//! Noise messages over TCP, each after its length in two bytes.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

/// How long a peer may be silent before the enclave has its rules and its first keys.
pub const PATIENCE: Duration = Duration::from_secs(10);

pub fn write(mut stream: &TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), message].concat())
}

pub fn read(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut fill = |buffer: &mut [u8]| {
        stream.read_exact(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection"),
            ErrorKind::WouldBlock => io::Error::new(ErrorKind::WouldBlock, "it fell silent"),
            _ => error,
        })
    };
    let mut length = [0; 2];
    fill(&mut length)?;
    let mut message = vec![0; u16::from_be_bytes(length).into()];
    fill(&mut message).map(|()| message)
}
