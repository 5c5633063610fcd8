//! What calls cost in memory, and that it comes back.

use std::collections::BTreeSet;

use conformance_enclave::{heap, pattern};
use enclave_calls::{Backend, Route};

use crate::rig::process::memory;
use crate::rig::{Case, Client, MIB, Place, eventually};

fn resident(client: &Client, field: &str) -> usize {
    memory(std::process::id(), field).max(client.jail_id().map_or(0, |jail| memory(jail, field)))
}

#[enclave_calls::ecalls]
trait Allocating {
    /// Copies `bytes`, and returns where to.
    fn copy(&self, bytes: &[u8]) -> usize;
    #[route(switchless)]
    fn copy_in_a_worker(&self, bytes: &[u8]) -> usize;
}

impl Allocating for () {
    fn copy(&self, bytes: &[u8]) -> usize {
        let copy = std::hint::black_box(bytes.to_vec());
        copy.as_ptr().addr()
    }

    fn copy_in_a_worker(&self, bytes: &[u8]) -> usize {
        self.copy(bytes)
    }
}

on! { plain_jail:
    fn a_jails_threads_allocate_in_arenas_of_their_own_which_are_given_back(_place: &Place) {
        /// glibc aligns its arenas to this.
        const ARENA: usize = 64 * MIB;
        let backend = Backend::jail(|_| ()).route(Route::Ordinary).caller_retries(1 << 20).strict_syscalls(true);
        let (jail, bytes) = (AllocatingProxy::launch(backend).unwrap(), pattern(20 * MIB));
        let resident = || memory(jail.jail_id().unwrap(), "RssAnon");
        let (settled, mut arenas) = (resident(), BTreeSet::new());
        eventually("two threads have used two arenas", || {
            arenas.extend([jail.copy(&bytes), jail.copy_in_a_worker(&bytes)].map(|at| at.unwrap() / ARENA));
            arenas.len() > 1
        });
        eventually("the pages are given back", || resident() < settled + 8 * MIB);
        assert!(jail.copy(&bytes).is_ok());
    }
}

on! { every_backend:
    /// An SGX image has the SDK's allocator, so there only the host is counted.
    fn a_small_call_allocates_nothing_on_either_side(case: &Case) {
        let (client, bytes) = (case.launch(), pattern(1000));
        let allocations = || {
            let before = [client.heap().unwrap(), heap::usage()];
            for value in 0..200 {
                assert_eq!(call!(client.add(value, 1)), Ok(value + 1));
                assert_eq!(call!(client.double_outside(value)), Ok(Ok(2 * value)));
                assert_eq!(call!(client.is_pattern(&bytes)), Ok(true));
            }
            let after = [client.heap().unwrap(), heap::usage()];
            [0, 1].map(|side| after[side].allocations - before[side].allocations)
        };
        // A thread's first call sets it up, and which thread serves a call varies.
        let mut rounds = (0..5).map(|_| allocations()).inspect(|counts| eprintln!("enclave and host: {counts:?}"));
        assert!(rounds.any(|counts| counts == [0, 0]));
    }

    fn an_idle_enclave_keeps_under_a_mebibyte_of_shared_memory(case: &Case) {
        let client = case.launch();
        assert!(resident(&client, "RssShmem") < MIB);
        let holders = Vec::from_iter((0..6).map(|gate| {
            let holder = client.spawn(move |client| call!(client.hold(gate, MIB)));
            eventually("the call is at its gate", || client.desk.arrivals().contains(&gate));
            holder
        }));
        (0..6).for_each(|gate| client.desk.open(gate));
        holders.into_iter().for_each(|holder| assert!(holder.join().unwrap() == Ok(Ok(pattern(MIB)))));
        assert_eq!(call!(client.reflect_outside(MIB)), Ok(Ok(true)));
        // Less than one window shows that each was given back.
        eventually("the windows are given back", || resident(&client, "RssShmem") < MIB / 4);
    }

    /// On SGX, the heap has room for no more than that.
    fn a_large_message_costs_at_most_three_times_its_size_and_only_for_a_while(place: &Place) {
        const LEN: usize = 40 * MIB;
        Case::each(&place.resized(2 * LEN + 2 * MIB, 4), |case| {
            let client = case.launch();
            let (heaps, settled) = (|| [client.heap().unwrap(), heap::usage()], resident(&client, "RssAnon"));
            let transfers: [&dyn Fn(); 3] = [
                &|| assert_eq!(call!(client.is_pattern(&pattern(LEN))), Ok(true)),
                &|| assert_eq!(call!(client.produce(LEN)).unwrap().len(), LEN),
                &|| assert_eq!(call!(client.fetch_outside(LEN)), Ok(Ok(true))),
            ];
            for transfer in transfers {
                let before = heaps();
                transfer();
                let peaks = Vec::from_iter(
                    heaps().iter().zip(before).map(|(after, before)| after.peak.saturating_sub(before.live)),
                );
                let total = if client.jail_id().is_some() { peaks.iter().sum() } else { peaks[0].max(peaks[1]) };
                assert!((LEN..3 * LEN + MIB).contains(&total), "{total} bytes at peak, for {LEN}");
                eventually("the heap is given back", || {
                    heaps().iter().zip(before).all(|(now, before)| now.live < before.live + 2 * MIB)
                });
            }
            if place.kind.sgx().is_none() {
                eventually("the pages are given back", || resident(&client, "RssAnon") < settled + 8 * MIB);
            }
        });
    }
}
