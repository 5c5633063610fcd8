//! The host's parts around one modelled region.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use enclave_calls_core::boundary::layout::{Direction, MAX_WORKERS};
use enclave_calls_core::boundary::{Geometry, Inbox, PooledBuffer, SmallInbox};
use enclave_calls_core::composition::{Handles, Method, Table, Trait};
use enclave_calls_core::error::{Ending, Fallible};
use enclave_calls_core::interface::Route;
use enclave_calls_core::wire::Message;
use enclave_calls_policy::settings::Settings;
use loom::sync::{Condvar, Mutex};
use nix::unistd::Pid;

use super::checker::spawn;
use super::enclave::Enclave;
use crate::call::{Options, Terms};
use crate::channel::Channel;
use crate::connection::Connection;
use crate::reactor::{Reactor, Submitted};
use crate::routing::Router;
use crate::workers::Workers;
use crate::{blocking, os, pool};

/// The one method.
pub const REVERSE: u16 = 0;

pub fn channel(slots: usize) -> Arc<Channel> {
    let channel = Channel::create("model", Geometry([slots; 2]), &Settings::new()).unwrap().0;
    // All of loom's threads and runs share one real thread, and so its last slot.
    channel.line.prefer(0);
    // loom orders each use of a static after its first, which must not be in the middle of a model.
    os::futex::wake_one(os::clock::now() as usize);
    channel
}

pub struct World {
    pub channel: Arc<Channel>,
    pub reactor: Reactor,
    pub enclave: Enclave,
}

impl World {
    /// Runs `body` beside the enclave's thread and, if `has_reactor` is set, the reactor's. Then it ends them.
    pub fn run(has_reactor: bool, body: impl FnOnce(&Arc<Self>)) {
        static METHODS: [Method; 1] = [Method { name: "reverse", route: None, values: &[], handles: Handles::new() }];
        static MODEL: Trait = Trait { name: "Model", direction: Direction::Ecall, methods: &METHODS, serve: None };
        let mut table = Table::default();
        table.add(&MODEL);
        let (channel, settings) = (channel(1), Settings { route: Route::Ordinary, ..Settings::new() });
        let router = Router::new(&channel, &table, &settings).unwrap();
        let workers = Workers::new(&channel, &settings, Pid::this(), 1, [0; 2], 0);
        let reactor = Reactor::new(Connection::new(channel.clone(), router, workers, None));
        let enclave = Enclave { channel: channel.clone(), ran: Default::default(), gate: Mutex::new(()) };
        let world = Arc::new(Self { channel, reactor, enclave });
        let enclave = spawn(&world, |world| pool::run(&world.enclave, MAX_WORKERS, true));
        let reactor = has_reactor.then(|| spawn(&world, |world| world.reactor.run()));
        body(&world);
        // The race of the end with those two threads is a model of its own, and would multiply all others.
        loom::stop_exploring();
        world.channel.end(Ending::ShutDown);
        reactor.into_iter().chain([enclave]).for_each(|thread| thread.join().unwrap());
    }

    pub fn ran(&self) -> Vec<Vec<u8>> {
        self.enclave.ran.lock().unwrap().clone()
    }

    /// A blocking call.
    pub fn call(&self, method: u16, bytes: &[u8]) -> Fallible<Vec<u8>> {
        let mut inbox = Inbox::default();
        blocking::call(&self.reactor, &Options::default(), method, &Message::of(bytes), &mut inbox)?;
        Ok(inbox.bytes().to_vec())
    }

    /// A future that has been polled once.
    pub fn start(&self, method: u16, bytes: &[u8]) -> Submitted<'_> {
        let mut request = PooledBuffer::default();
        request.extend_from_slice(bytes);
        let future = self.reactor.submit(method, (request, None), Terms::default());
        future.step();
        future
    }
}

/// Awaits a future.
pub fn finish(future: Submitted<'_>) -> Fallible<Vec<u8>> {
    let (signal, mut inbox) = (Arc::new(Signal::default()), SmallInbox::default());
    loop {
        match future.poll(&signal.waker(), &mut inbox) {
            Poll::Ready(outcome) => return outcome.map(|()| inbox.bytes().to_vec()),
            Poll::Pending => signal.wait(),
        }
    }
}

/// Lets a thread sleep until a waker is called, and never wakes it for no reason.
#[derive(Default)]
pub struct Signal(Mutex<bool>, Condvar);

impl Signal {
    pub fn waker(self: &Arc<Self>) -> Waker {
        self.clone().into()
    }

    pub fn wait(&self) {
        let mut is_set = self.0.lock().unwrap();
        while !std::mem::take(&mut *is_set) {
            is_set = self.1.wait(is_set).unwrap();
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *self.0.lock().unwrap() = true;
        self.1.notify_one();
    }
}
