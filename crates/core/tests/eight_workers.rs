//! Which cache lines eight callers and eight workers share. They take turns on one thread, so any machine can tell.

#![cfg(not(loom))]
// A region of plain memory.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::boundary::{Geometry, Inbox, Queue, Region, Word};
use enclave_calls_core::error::{CallError, Ending, Fallible};
use enclave_calls_core::interface::Call;
use enclave_calls_core::protocol::{self, Kind, Leases, Link, Outgoing, Posting, Side, Watch, serving};
use enclave_calls_core::wire::Message;

const GEOMETRY: Geometry = Geometry([24, 1]);

/// Both sides. Every method returns its arguments.
struct World {
    region: Region,
    words: &'static [Word],
    leases: Leases,
}

impl World {
    fn new() -> Self {
        let memory = Vec::leak(Vec::from_iter((0..GEOMETRY.size() / 8 + 512).map(|_| Word::default())));
        let words = &memory[memory.as_ptr().align_offset(4096)..];
        // SAFETY: the memory is aligned, large enough, all atomics, and never freed.
        let region = unsafe {
            Region::format(words.as_ptr() as usize, GEOMETRY);
            Region::open(words.as_ptr() as usize, |_, _| true, Box::new(())).unwrap()
        };
        Self { leases: Leases::new(region.queue(Direction::Ecall)), region, words }
    }

    fn queue(&self) -> &Queue<'_> {
        self.region.queue(Direction::Ecall)
    }

    /// Offers a call in each of `slots`, and has `worker` poll beside the `others`, which stand still. Returns the
    /// slots that it served.
    fn round(&self, slots: impl Iterator<Item = usize>, worker: usize, others: u64) -> Vec<usize> {
        let (posting, request) =
            (Posting { kind: Kind::Offer, worker_polls: None, serves_calls: true }, Message::of(b"call"));
        let post =
            |slot| Outgoing::post((&self.leases, self.queue()), self.leases.take(slot).unwrap(), posting, 1, &request);
        let (calls, mut served) = (Vec::from_iter(slots.map(post)), Vec::new());
        self.queue().head.polling.store(others, Relaxed);
        let serve = |link: &Link<'_>| {
            served.push(link.index);
            protocol::serve(self, link).is_ok()
        };
        serving::poll_for_calls(self.queue(), worker, serve, |misses| misses < 50);
        for mut call in calls {
            if !call.withdraw(&self.leases) {
                let mut inbox = Inbox::<8>::default();
                call.exchange.finish(self, &call.link, &request, &mut inbox).unwrap();
                assert_eq!(inbox.bytes(), b"call");
            }
            self.leases.give_back(call.finish(&self.leases));
        }
        served.sort_unstable();
        served
    }

    fn lines(&self) -> Vec<[u64; 8]> {
        self.words.chunks_exact(8).map(|line| std::array::from_fn(|word| line[word].load(Relaxed))).collect()
    }
}

#[test]
fn each_slot_is_polled_by_exactly_one_of_the_workers_that_are_awake() {
    for (awake, used) in [(0xff_u64, 24), (0xff, 8), (0xff, 3), (0b1010_0100, 24), (0b100, 24)] {
        let (world, workers) = (World::new(), (0..8).filter(|worker| awake >> worker & 1 == 1));
        let shares = Vec::from_iter(workers.map(|worker| world.round(0..used, worker, awake)));
        assert!(shares.iter().all(|share| share.len() <= used.div_ceil(shares.len())), "{shares:?}");
        let mut all = shares.concat();
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..used));
    }
}

#[test]
fn the_calls_of_no_two_callers_change_the_same_line() {
    let (world, mut writers) = (World::new(), BTreeMap::<_, BTreeSet<_>>::new());
    world.round(0..8, 0, 0xff);
    for caller in (0..8).cycle().take(24) {
        // A worker in steady state neither starts nor stops polling, as it does here around each call.
        world.queue().head.polling.store(0xff & !(1 << caller), Relaxed);
        let before = world.lines();
        assert_eq!(world.round(caller..caller + 1, caller, 0xff), [caller]);
        for (line, _) in before.iter().zip(world.lines()).enumerate().filter(|(_, (old, new))| *old != new) {
            writers.entry(line).or_default().insert(caller);
        }
    }
    assert!(writers.len() >= 8 && writers.values().all(|callers| callers.len() == 1), "{writers:?}");
}

#[test]
fn a_worker_stops_polling_when_the_host_clears_its_bit() {
    let (world, mut polls) = (World::new(), 0);
    let idle = |_| {
        polls += 1;
        world.queue().head.polling.store(if polls < 5 { 0xff } else { 0 }, Relaxed);
        polls < 100
    };
    serving::poll_for_calls(world.queue(), 3, |_| true, idle);
    assert_eq!(polls, 5);
}

impl Side for World {
    fn region(&self) -> &Region {
        &self.region
    }

    fn message_limit(&self) -> usize {
        1024
    }

    fn dispatch(&self, _: &Link<'_>, call: Call<'_>) -> Fallible {
        (call.reply)(&Message::of(call.arguments))
    }

    fn check(&self) -> Fallible {
        Ok(())
    }

    fn wait(&self, _: &Link<'_>, watch: Watch<'_>) -> Fallible {
        assert!(watch.changed(), "nobody else could answer");
        Ok(())
    }

    fn wake(&self, _: &Word) {}

    fn end(&self, cause: Ending) -> Box<CallError> {
        panic!("{cause}")
    }
}
