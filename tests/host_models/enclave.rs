//! An enclave with one thread. A method returns its arguments reversed, and a graph pauses once.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use enclave_calls_core::boundary::layout::{Direction, Phase};
use enclave_calls_core::boundary::{Region, Word};
use enclave_calls_core::error::{CallError, Ending, Fallible};
use enclave_calls_core::graph::outcome::PAUSED;
use enclave_calls_core::interface::Call;
use enclave_calls_core::interface::reserved;
use enclave_calls_core::protocol::{self, Link, Side, Watch, serving};
use enclave_calls_core::wire::Message;

use crate::channel::Channel;
use crate::os::futex;
use crate::pool::Server;

/// The arguments of a paused graph's next turn.
pub const GRAPH_NAME: [u8; 8] = *b"my graph";

pub struct Enclave {
    pub channel: Arc<Channel>,
    /// The arguments of each call that ran. This lock is not loom's, so it orders nothing.
    pub ran: Mutex<Vec<Vec<u8>>>,
    /// A graph's first turn does not end while this is locked.
    pub gate: loom::sync::Mutex<()>,
}

impl Server for Enclave {
    const DIRECTION: Direction = Direction::Ecall;

    fn region(&self) -> &Region {
        &self.channel.region
    }

    fn is_over(&self) -> bool {
        self.channel.region.control().reached(Phase::Closing)
    }

    fn poll_for_calls(&self, _: usize, _: bool) {
        unreachable!("the models have no worker");
    }

    fn serve_waiting(&self, thread: usize) {
        serving::serve_waiting(self, self.channel.ecalls(), thread, |link| protocol::serve(self, link).is_ok());
    }
}

impl Side for Enclave {
    fn region(&self) -> &Region {
        &self.channel.region
    }

    fn message_limit(&self) -> usize {
        self.channel.message_limit
    }

    fn dispatch(&self, _: &Link<'_>, call: Call<'_>) -> Fallible {
        let phase = self.channel.region.control().settings.phase.load(Relaxed);
        assert_ne!(phase, Phase::Closing as u64, "a call runs while the enclave drops its state");
        self.ran.lock().unwrap().push(call.arguments.to_vec());
        let reply: Vec<_> = match call.method {
            reserved::GRAPH => self.gate.lock().map(|_| [PAUSED].into_iter().chain(GRAPH_NAME).collect()).unwrap(),
            _ => call.arguments.iter().rev().copied().collect(),
        };
        let reply = Message::of(&reply);
        (call.reply)(&reply)
    }

    fn check(&self) -> Fallible {
        let has_ended = self.channel.region.control().reached(Phase::Ended);
        (!has_ended).then_some(()).ok_or_else(|| Ending::ShutDown.after_starting())
    }

    fn wait(&self, link: &Link<'_>, watch: Watch<'_>) -> Fallible {
        link.sleep_until(watch, |word, value| self.check().map(|()| futex::sleep(word, value)))
    }

    fn wake(&self, word: &Word) {
        futex::wake_one(word.address());
    }

    fn end(&self, cause: Ending) -> Box<CallError> {
        panic!("the host was taken for a liar: {cause}")
    }
}
