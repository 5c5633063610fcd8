//! The UDP socket. With offloads one system call moves a whole run of datagrams.

use std::io::{self, ErrorKind, IoSliceMut};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{setsockopt, sockopt};
use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use tunnel_enclave::batch::{Batch, Lane, Run};
use tunnel_enclave::link::MOST_DATAGRAM_BYTES;

/// Holds what arrives while the process waits for a core.
const BUFFER_BYTES: usize = 8 << 20;
/// How long a full link may hold up the other direction.
const SEND_PATIENCE_MILLIS: u16 = 100;

/// The two ends of a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    /// The peer.
    pub remote: SocketAddr,
    /// The address that the peer wrote to. A host with several has to answer from that one.
    pub local: Option<IpAddr>,
}

pub struct Socket {
    udp: UdpSocket,
    state: UdpSocketState,
}

impl Socket {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let udp = UdpSocket::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        // Without the privilege to exceed the system's limits, this gets as much as they allow.
        setsockopt(&udp, sockopt::RcvBufForce, &BUFFER_BYTES)
            .or_else(|_| setsockopt(&udp, sockopt::RcvBuf, &BUFFER_BYTES))?;
        setsockopt(&udp, sockopt::SndBuf, &(BUFFER_BYTES / 8))?;
        Ok(Self { state: UdpSocketState::new((&udp).into())?, udp })
    }

    /// Adds the datagrams of one read to `batch`. Their lane is the place of their path in `paths`.
    pub fn read(&self, batch: &mut Batch, paths: &mut Vec<Path>) -> io::Result<()> {
        let mut about = [RecvMeta::default()];
        self.state.recv((&self.udp).into(), &mut [IoSliceMut::new(batch.room(1 << 16))], &mut about)?;
        let [RecvMeta { addr, len, stride, dst_ip, .. }] = about;
        paths.push(Path { remote: addr, local: dst_ip });
        batch.commit_run(paths.len() as Lane - 1, stride, len);
        Ok(())
    }

    /// Sends each datagram of `run`.
    pub fn write(&self, run: Run<'_>, path: Path) -> io::Result<()> {
        let segments = self.state.max_gso_segments();
        for contents in run.bytes.chunks(run.stride * (MOST_DATAGRAM_BYTES / run.stride).clamp(1, segments)) {
            match self.send(contents, run.stride, path) {
                // The link has turned out to have no offload, or these datagrams are too large for it.
                Err(error) if contents.len() > run.stride && error.kind() != ErrorKind::WouldBlock => {
                    contents.chunks(run.stride).try_for_each(|datagram| self.send(datagram, run.stride, path))?
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn send(&self, contents: &[u8], stride: usize, path: Path) -> io::Result<()> {
        let segment_size = (contents.len() > stride).then_some(stride);
        let transmit = Transmit { destination: path.remote, ecn: None, contents, segment_size, src_ip: path.local };
        let send = || self.state.try_send((&self.udp).into(), &transmit);
        send().or_else(|error| match error.kind() {
            ErrorKind::WouldBlock => {
                poll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLOUT)], SEND_PATIENCE_MILLIS)?;
                send()
            }
            _ => Err(error),
        })
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.udp.as_fd()
    }
}
