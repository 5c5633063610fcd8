//! The delay before the first poll, on made-up timings.

use enclave_calls_policy::poll_delay::{DelayTuner, Delays};

/// Each side needs the other to wait for so long, and pays for two more transfers if it does not.
fn settle(needed: Delays) -> Delays {
    let mut tuner = DelayTuner::new(5);
    let mut delays = tuner.delays();
    let cost = |wait: u64, needed: u64| if wait < needed { needed + 150 } else { wait };
    for _ in 0..10_000 {
        let interval = 100 + cost(delays.host, needed.host) + cost(delays.enclave, needed.enclave);
        delays = tuner.observe(interval, needed.enclave - needed.host).unwrap_or(delays);
    }
    tuner.delays()
}

#[test]
fn it_settles_on_the_shortest_delays_that_cover_the_answers() {
    for (host, enclave) in [(0, 0), (15, 15), (40, 40), (55, 55), (80, 80), (45, 345)] {
        assert_eq!(settle(Delays { host, enclave }), Delays { host, enclave });
    }
}
