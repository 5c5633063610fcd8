//! A scripted enclave against the host's half of the protocol, on one thread: the enclave moves whenever the host
//! would wait or wake. The host here is the library's state machines without its threads, so a run can be repeated.

use std::cell::{OnceCell, RefCell};
use std::sync::LazyLock;

use enclave_calls::{CallError, Ending};
use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::boundary::{Inbox, Region, Word};
use enclave_calls_core::composition::Dispatcher;
use enclave_calls_core::error::Fallible;
use enclave_calls_core::interface::{Call, read_reply};
use enclave_calls_core::protocol::{
    self, Kind, Leases, Link, Outgoing, Posting, Progress, Side, Watch, exit_report, serving,
};
use enclave_calls_core::wire::{Message, Reader, WireError};
use hostile_enclave::{Mirror, PeerProxy, TargetProxy, Tree};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::arena::{Arena, View};
use crate::{Liar, MESSAGE_LIMIT, handlers, payload};

struct HonestHost {
    region: Region,
    liar: RefCell<Liar>,
    ending: OnceCell<Ending>,
}

/// Plays `script`, and returns how many ECALLs got a reply.
pub fn play(script: &[u8]) -> u32 {
    let arena = Arena::reused();
    let [region, lying] = [View::Honest, View::Lying].map(|view| arena.region(view).expect("the arena is a region"));
    let liar = Liar::new(lying, Direction::Ocall, script).into();
    let host = HonestHost { region, liar, ending: OnceCell::new() };
    let (leases, mut replies) = (Leases::new(host.region.queue(Direction::Ecall)), 0);
    while host.let_the_enclave_move().is_ok() {
        let serve = |link: &Link<'_>| protocol::serve(&host, link).is_ok();
        match host.choose(8) {
            0..=5 => replies += u32::from(host.call(&leases).is_ok()),
            6 => serving::serve_waiting(&host, host.region.queue(Direction::Ocall), 0, serve),
            _ => serving::poll_for_calls(host.region.queue(Direction::Ocall), 0, serve, |misses| misses < 3),
        }
        if let Some(cause) = exit_report::read(host.region.control()) {
            host.end(cause);
        }
    }
    replies
}

impl HonestHost {
    fn choose(&self, count: usize) -> usize {
        self.liar.borrow_mut().script.below(count)
    }

    fn let_the_enclave_move(&self) -> Fallible {
        let mut liar = self.liar.borrow_mut();
        if liar.script.is_over() || self.ending.get().is_some() {
            return Err(self.end(Ending::ShutDown));
        }
        liar.step();
        Ok(())
    }

    /// An ECALL that the host may give up on, as at a timeout.
    fn call(&self, leases: &Leases) -> Fallible {
        let (method, arguments) = {
            let script = &mut self.liar.borrow_mut().script;
            let method = payload::method(script, Direction::Ecall);
            (method, payload::request(script, Direction::Ecall, method))
        };
        let (request, mut inbox) = (Message::of(&arguments), <Inbox>::default());
        let lease = leases.take(self.choose(2)).expect("no call is in flight");
        let posting = Posting { kind: Kind::Offer, worker_polls: Some(0), serves_calls: self.choose(4) != 3 };
        let mut call = Outgoing::post((leases, self.region.queue(Direction::Ecall)), lease, posting, method, &request);
        let outcome = self.wait_for_reply(&mut call, leases, &request, &mut inbox);
        leases.give_back(call.finish(leases));
        outcome.map(|()| decode(method, inbox.bytes()))
    }

    fn wait_for_reply(
        &self,
        call: &mut Outgoing<'_>,
        leases: &Leases,
        request: &Message<'_>,
        inbox: &mut Inbox,
    ) -> Fallible {
        let mut abandoned = false;
        loop {
            let watch = match call.poll(self, leases, request, inbox)? {
                Progress::Done => break,
                Progress::Unclaimed => continue,
                Progress::Waiting(watch) => watch,
            };
            if !abandoned && self.choose(16) == 15 {
                if call.withdraw(leases) {
                    return Err(enclave_calls::Failure::TimedOut.before_running());
                }
                call.exchange.abandon(self, &call.link);
                abandoned = true;
            }
            self.wait(&call.link, watch)?;
        }
        assert!(!abandoned, "an abandoned call delivered a reply");
        assert_eq!((call.link.last().kind(), call.link.last().size()), (Kind::Reply, inbox.bytes().len()));
        assert!(inbox.bytes().len() <= MESSAGE_LIMIT, "a reply over the limit was delivered");
        Ok(())
    }
}

/// Reads a reply as a proxy would.
fn decode(method: u16, reply: &[u8]) {
    fn result<T: Serialize + DeserializeOwned + 'static>(
        reader: &mut Reader<'_>,
    ) -> Result<Result<T, CallError>, WireError> {
        payload::codec::<Result<T, CallError>>().read(reader)
    }
    if method == payload::number::<TargetProxy>("reverse") {
        let (mut first, mut second) = ([9; 5], [9; 5]);
        let read = read_reply(reply, MESSAGE_LIMIT, result::<()>, [&mut first, &mut second]);
        assert!(read.is_ok() || (first, second) == ([9; 5], [9; 5]), "a refused reply changed a buffer");
    } else if let Ok(Ok(tree)) = read_reply(reply, MESSAGE_LIMIT, result::<Tree>, []) {
        tree.assert_valid();
    }
}

impl Side for HonestHost {
    fn region(&self) -> &Region {
        &self.region
    }

    fn message_limit(&self) -> usize {
        MESSAGE_LIMIT
    }

    fn dispatch(&self, _: &Link<'_>, call: Call<'_>) -> Fallible {
        static DISPATCHER: LazyLock<Dispatcher> = LazyLock::new(|| handlers::dispatcher::<PeerProxy, _>(Mirror));
        DISPATCHER.dispatch(call)
    }

    fn check(&self) -> Fallible {
        Ok(())
    }

    fn wait(&self, _: &Link<'_>, _: Watch<'_>) -> Fallible {
        self.let_the_enclave_move()
    }

    fn wake(&self, _: &Word) {
        let _ = self.let_the_enclave_move();
    }

    fn end(&self, cause: Ending) -> Box<CallError> {
        self.ending.get_or_init(|| cause).clone().after_starting()
    }
}
