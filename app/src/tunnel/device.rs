//! The TUN device. With offloads the kernel hands over, and takes, up to 64 KiB of a flow in one system call.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use ipnet::IpNet;
use tun_rs::{DeviceBuilder, GROTable, IDEAL_BATCH_SIZE, SyncDevice, VIRTIO_NET_HDR_LEN};
use tunnel_enclave::Network;
use tunnel_enclave::batch::{Batch, DEVICE, Run};
use tunnel_enclave::link::MOST_PACKET_BYTES;

/// The most that one read or write moves, with the room that `tun_rs` wants around it.
const BURST_BYTES: usize = (64 << 10) + 2 * VIRTIO_NET_HDR_LEN;
/// IPv6, and TCP with all its options.
const LONGEST_HEADERS: usize = 100;
/// It leaves room for the tunnel's own headers on a link of 1,500 bytes, also over IPv6.
const DEFAULT_MTU: u16 = 1420;

/// The name of a tunnel's device.
#[derive(Clone, clap::Args)]
pub struct Name {
    /// The TUN device.
    #[arg(long, default_value = "enclave0")]
    pub device: String,
}

/// How to make the device.
#[derive(Clone, clap::Args)]
#[group(id = "interface")]
pub struct Settings {
    /// Its name.
    #[command(flatten)]
    pub name: Name,
    /// The device's address and network, such as 10.8.0.2/24. Give it twice for IPv4 and IPv6.
    #[arg(long, required = true)]
    pub address: Vec<Network>,
    /// The largest packet. A datagram adds 60 bytes over IPv4 and 80 over IPv6, and is never fragmented.
    #[arg(long, default_value_t = DEFAULT_MTU, value_parser = clap::value_parser!(u16).range(256..=MOST_PACKET_BYTES as i64))]
    pub mtu: u16,
}

pub struct Device {
    tun: SyncDevice,
    mtu: usize,
    burst: Vec<u8>,
    /// The length of each packet that a burst was split into.
    lengths: Vec<usize>,
    /// A packet each, with the capacity to take in those that follow it.
    outgoing: Vec<Vec<u8>>,
    merger: GROTable,
}

impl Device {
    pub fn create(Settings { name: Name { device }, address, mtu }: &Settings) -> Result<Self> {
        let v4_addresses = address.iter().filter(|network| network.0.addr().is_ipv4()).count();
        anyhow::ensure!(
            v4_addresses <= 1,
            "--address gives {v4_addresses} IPv4 addresses; add others with `ip address`"
        );
        anyhow::ensure!(
            v4_addresses == address.len() || *mtu >= 1280,
            "IPv6 needs an --mtu of 1280 or more, not {mtu}"
        );
        let builder = DeviceBuilder::new().name(device).mtu(*mtu).offload(true);
        let builder = address.iter().fold(builder, |builder, network| match network.0 {
            IpNet::V4(network) => builder.ipv4(network.addr(), network.prefix_len(), None),
            IpNet::V6(network) => builder.ipv6(network.addr(), network.prefix_len()),
        });
        let tun = builder.build_sync().with_context(|| {
            format!("cannot make the device {device:?}, which takes CAP_NET_ADMIN and a name that is not in use")
        })?;
        tun.set_nonblocking(true)?;
        let mtu = usize::from(*mtu);
        Ok(Self {
            tun,
            mtu,
            burst: vec![0; BURST_BYTES],
            lengths: vec![0; IDEAL_BATCH_SIZE.max(BURST_BYTES.div_ceil(mtu - LONGEST_HEADERS))],
            outgoing: (0..IDEAL_BATCH_SIZE).map(|_| Vec::with_capacity(BURST_BYTES)).collect(),
            merger: GROTable::default(),
        })
    }

    /// Adds the packets of one read to `batch`.
    pub fn read(&mut self, batch: &mut Batch) -> io::Result<()> {
        let room = batch.room(self.lengths.len() * self.mtu);
        let mut places: Vec<_> = room.chunks_exact_mut(self.mtu).collect();
        let count = self.tun.recv_multiple(&mut self.burst, &mut places, &mut self.lengths, 0)?;
        let (lengths, mut end) = (&self.lengths[..count], 0);
        for (index, length) in lengths.iter().enumerate() {
            // Packets that fill the MTU are already end to end.
            if end != index * self.mtu {
                room.copy_within(index * self.mtu..index * self.mtu + length, end);
            }
            end += length;
        }
        lengths.iter().for_each(|length| batch.commit(DEVICE, *length));
        Ok(())
    }

    /// Writes the packets of `runs`. The kernel may refuse some, and then this fails after writing the others.
    pub fn write<'a>(&mut self, runs: impl Iterator<Item = Run<'a>>) -> io::Result<()> {
        let (mut packets, mut outcome) = (runs.flat_map(Run::packets).peekable(), Ok(()));
        while packets.peek().is_some() {
            let mut count = 0;
            for (buffer, packet) in self.outgoing.iter_mut().zip(&mut packets) {
                buffer.resize(VIRTIO_NET_HDR_LEN, 0);
                buffer.extend_from_slice(packet);
                count += 1;
            }
            let written = self.tun.send_multiple(&mut self.merger, &mut self.outgoing[..count], VIRTIO_NET_HDR_LEN);
            outcome = outcome.and(written.map(drop));
        }
        outcome
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.tun.as_fd()
    }
}
