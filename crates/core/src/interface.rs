//! A call as generated code sees it: its route, its arguments and its reply.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem;

use serde::{Deserialize, Serialize};

use crate::boundary::PooledBuffer;
use crate::error::{CallError, Failure, Fallible};
use crate::wire::{Budget, Message, Reader, WireError};

/// Which thread runs a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    /// Whichever of the next two is faster at the time, for each method and size of request.
    #[default]
    Auto,
    /// A worker that polls. If none takes the call in time, it goes the ordinary way.
    Switchless,
    /// The backend's own transition: an SGX ECALL or OCALL, a futex hand-off, or a function call.
    Ordinary,
    /// The ordinary route, and always the caller's own thread: a blocking ECALL waits for a free enclave thread
    /// rather than hand over. The jails have no such transition and refuse it at launch.
    CallerThread,
}

/// The library's own methods, numbered above any trait's.
pub mod reserved {
    /// Compares the two halves' methods, and numbers them.
    pub const HELLO: u16 = 0xfff;
    /// Does nothing, to time a transition.
    pub const PING: u16 = 0xffe;
    /// Runs a graph of calls.
    pub const GRAPH: u16 = 0xffd;
    /// Goes on with a graph that has paused.
    pub const CONTINUE: u16 = 0xffc;
    /// Makes the enclave's state.
    pub const CONSTRUCT: u16 = 0xffb;
    /// What a message of [`HELLO`] may have, however low the message limit is.
    pub const HELLO_LIMIT: usize = 1 << 20;
}

/// A call as its callee sees it.
pub struct Call<'a> {
    /// The method's number.
    pub method: u16,
    /// A private copy of the request.
    pub arguments: &'a mut [u8],
    /// The message limit.
    pub limit: usize,
    /// Checks and sends the result.
    pub reply: &'a mut dyn FnMut(&Message<'_>) -> Fallible,
}

/// The front of a request, where its `&mut [u8]` buffers are.
pub struct Buffers<'a> {
    rest: &'a mut [u8],
    /// The bytes of the request, and those of its blank buffers.
    len: usize,
    blank: usize,
    limit: usize,
}

impl<'a> Buffers<'a> {
    /// Starts at the front of `arguments`.
    #[inline(always)]
    pub fn new(arguments: &'a mut [u8], limit: usize) -> Self {
        Self { len: arguments.len(), rest: arguments, blank: 0, limit }
    }

    /// The next buffer, whose content was sent.
    #[inline]
    pub fn filled(&mut self) -> Fallible<&'a mut [u8]> {
        let len = Reader::of(self.rest, 0).counted().map_err(undecoded)?.len();
        let (buffer, rest) = mem::take(&mut self.rest).split_at_mut(4 + len);
        self.rest = rest;
        Ok(&mut buffer[4..])
    }

    /// The next buffer, whose length alone was sent.
    #[inline]
    pub fn blank(&mut self) -> Fallible<Vec<u8>> {
        let len = Reader::of(self.rest, 0).count().map_err(undecoded)?;
        self.rest = &mut mem::take(&mut self.rest)[4..];
        self.blank += 4 + len;
        if self.blank > self.limit {
            return Err(Failure::TooLarge { size: self.blank as u64, limit: self.limit as u64 }.before_running());
        }
        let mut buffer = Vec::new();
        crate::boundary::reserve(&mut buffer, len).map_err(Failure::before_running)?;
        buffer.resize(len, 0);
        Ok(buffer)
    }

    /// The other arguments.
    #[inline(always)]
    pub fn values(self) -> Reader<'a> {
        Reader::new(self.rest, Budget::new(self.limit, self.len + self.blank))
    }
}

/// Takes the number of an object or of a call off the front of a request.
#[inline(always)]
pub fn split_number(arguments: &mut [u8]) -> Fallible<(u64, &mut [u8])> {
    let mut reader = Reader::of(arguments, 0);
    let number = reader.scalar().expect("a number is a scalar").map_err(undecoded)?;
    Ok((number, &mut arguments[8..]))
}

/// The error for arguments that could not be read.
#[cold]
pub fn undecoded(error: WireError) -> Box<CallError> {
    error.0.before_running()
}

/// The error for a method number that the trait does not have.
#[cold]
pub fn no_such_method() -> Box<CallError> {
    Failure::Unavailable.before_running()
}

/// Decodes a result with `read`, and checks that what follows it is one run of bytes for each length.
/// Returns the result and where each run starts.
#[inline(always)]
pub fn split_reply<R, const N: usize>(
    reply: &[u8],
    limit: usize,
    read: impl FnOnce(&mut Reader<'_>) -> Result<R, WireError>,
    lengths: [usize; N],
) -> Fallible<(R, [usize; N])> {
    let mut reader = Reader::of(reply, limit);
    let mut starts = [0; N];
    let result = read(&mut reader).and_then(|result| {
        for (start, len) in starts.iter_mut().zip(lengths) {
            let content = reader.counted()?;
            if content.len() != len {
                return Err(Failure::Encoding("a buffer came back with another length".into()).into());
            }
            *start = content.as_ptr() as usize - reply.as_ptr() as usize;
        }
        reader.finish().map(|()| result)
    });
    result.map(|result| (result, starts)).map_err(|error| error.0.after_starting())
}

/// Decodes a result and fills the caller's buffers: all of them, or on an error none.
#[inline(always)]
pub fn read_reply<R, const N: usize>(
    reply: &[u8],
    limit: usize,
    read: impl FnOnce(&mut Reader<'_>) -> Result<R, WireError>,
    buffers: [&mut [u8]; N],
) -> Result<R, CallError> {
    let (result, starts) = split_reply::<R, N>(reply, limit, read, core::array::from_fn(|index| buffers[index].len()))?;
    for (buffer, start) in buffers.into_iter().zip(starts) {
        buffer.copy_from_slice(&reply[start..][..buffer.len()]);
    }
    Ok(result)
}

/// A reply as bytes of its own, for a handler that sends it later.
pub fn owned_reply(reply: &Message<'_>) -> Fallible<PooledBuffer> {
    let mut bytes = PooledBuffer::default();
    reply.check().and_then(|()| reply.append_to(&mut bytes, 0)).map(|()| bytes).map_err(Failure::after_starting)
}
