//! The delay before the first poll, on made-up timings.

use crate::policy::poll_delay::{DelayTuner, Delays};

/// Each side needs the other to wait for so long, and pays for two more transfers if it does not.
fn settle(needed: Delays) -> Delays {
    let mut tuner = DelayTuner::new(5);
    let cost = |wait: u64, needed: u64| if wait < needed { needed + 150 } else { wait };
    for _ in 0..10_000 {
        let Delays { host, enclave } = tuner.delays();
        tuner.observe(100 + cost(host, needed.host) + cost(enclave, needed.enclave), needed.enclave - needed.host);
    }
    tuner.settled
}

#[test]
fn it_settles_on_the_shortest_delays_that_cover_the_answers() {
    for (host, enclave) in [(0, 0), (15, 15), (40, 40), (55, 55), (80, 80), (45, 345)] {
        assert_eq!(settle(Delays { host, enclave }), Delays { host, enclave });
    }
}
