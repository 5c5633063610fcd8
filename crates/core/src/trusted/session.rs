//! Runs the calls that reach the enclave.

use alloc::boxed::Box;
use alloc::sync::Arc;

use super::{Program, Runtime, graph};
use crate::boundary::{Region, Word};
use crate::error::{CallError, Ending, Fallible, Violation};
use crate::interface::{Call, no_such_method, reserved};
use crate::protocol::{self, Flag, Kind, Link, Side, Watch};
use crate::wire::Message;

/// The enclave as a side, for a thread that holds the program.
pub struct Session<'a> {
    pub runtime: &'a Runtime,
    pub program: Option<&'a Arc<Program>>,
}

impl Session<'_> {
    /// Serves the call that the host has nested in this thread's OCALL.
    pub fn resume(&self, link: &Link<'_>) -> Fallible {
        match link.accept(self)? {
            Some(header) if header.kind() == Kind::Call && link.is(Flag::Direct) => protocol::serve(self, link),
            _ => Err(self.end(Ending::Protocol(Violation::UnexpectedKind))),
        }
    }
}

impl Side for Session<'_> {
    #[inline]
    fn region(&self) -> &Region {
        self.runtime.region()
    }

    #[inline]
    fn message_limit(&self) -> usize {
        self.runtime.message_limit()
    }

    #[inline(always)]
    fn check(&self) -> Fallible {
        self.runtime.check()
    }

    #[inline(always)]
    fn dispatch(&self, _: &Link<'_>, call: Call<'_>) -> Fallible {
        self.runtime.check_before_starting()?;
        let program = self.program.ok_or_else(no_such_method)?;
        match call.method {
            reserved::HELLO => program.greet(self.runtime, call),
            reserved::CONSTRUCT => program.construct(self.runtime, call),
            reserved::PING => (call.reply)(&Message::new(0)),
            reserved::GRAPH => graph::run(self.runtime, program, call),
            reserved::CONTINUE => graph::resume(self.runtime, program, call),
            _ => program.service()?.dispatch(call),
        }
    }

    #[inline]
    fn wait(&self, link: &Link<'_>, watch: Watch<'_>) -> Fallible {
        self.runtime.wait(link, watch)
    }

    fn wake(&self, word: &Word) {
        self.runtime.wake(word);
    }

    fn end(&self, cause: Ending) -> Box<CallError> {
        self.runtime.end(cause)
    }
}
