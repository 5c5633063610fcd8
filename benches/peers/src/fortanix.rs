//! A polled pair of Fortanix's `ipc-queue` FIFOs, each of one entry.
//!
//! One word travels in the entry. A longer request lies in shared memory, as a usercall's buffer does, and the
//! server reads it there without copying it.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicUsize;

use anyhow::{Result, anyhow};
use fortanix_sgx_abi::{FifoDescriptor, WithId};
use ipc_queue::{Identified, QueueEvent, Receiver, Sender, SynchronizationError, Synchronizer};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};

use crate::pair::{self, Waiting};

#[derive(Clone)]
struct Spin;

impl Synchronizer for Spin {
    fn wait(&self, _: QueueEvent) -> Result<(), SynchronizationError> {
        std::hint::spin_loop();
        Ok(())
    }

    fn notify(&self, _: QueueEvent) {}
}

#[repr(C)]
struct Fifo {
    offsets: AtomicUsize,
    entry: WithId<u64>,
}

/// Zeroed memory that a child process will share, and that is never unmapped.
fn shared<T>(count: usize) -> Result<*mut T> {
    let length = NonZeroUsize::try_from(count * size_of::<T>())?;
    // SAFETY: a new mapping at an address of the kernel's choice replaces nothing.
    let start =
        unsafe { mmap_anonymous(None, length, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED) };
    Ok(start?.as_ptr().cast())
}

pub fn run(words: usize) -> Result<()> {
    // Both FIFOs fit in one cache line.
    let (fifos, buffer) = (shared::<Fifo>(2)?, shared::<u64>(words)?);
    // SAFETY: zeros are an empty FIFO, the mapping lives for ever, and each FIFO gets one receiver.
    let [(ask, asked), (answer, answered)] = [0, 1].map(|index| unsafe {
        let fifo = fifos.add(index);
        let descriptor = FifoDescriptor { data: &raw mut (*fifo).entry, len: 1, offsets: &raw const (*fifo).offsets };
        (Sender::from_descriptor(descriptor, Spin), Receiver::from_descriptor(descriptor, Spin))
    });
    let server = move || {
        let Identified { id, data } = asked.recv().map_err(closed)?;
        // SAFETY: the client filled the buffer before it sent, and leaves it alone until the answer.
        let request = if words == 1 { &[data] } else { unsafe { std::slice::from_raw_parts(buffer, words) } };
        answer.send(Identified { id, data: crate::reply(request) }).map_err(closed)
    };
    let client = move |request: &[u64]| {
        if words > 1 {
            // SAFETY: the buffer has that many words, and the server has answered the last request.
            unsafe { std::slice::from_raw_parts_mut(buffer, words) }.copy_from_slice(request);
        }
        ask.send(Identified { id: 1, data: request[0] }).map_err(closed)?;
        Ok(answered.recv().map_err(closed)?.data)
    };
    pair::run(words, Waiting::Polling, || Ok(server), || Ok(client))
}

fn closed(error: impl std::fmt::Debug) -> anyhow::Error {
    anyhow!("the FIFO failed: {error:?}")
}
