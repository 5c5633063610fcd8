//! A short soak run.

use std::sync::atomic::Ordering::Relaxed;

use hostile::soak::{self, Plan, Tally};

#[test]
fn no_call_runs_twice_or_wrongly_while_the_jail_is_stopped_and_killed() {
    let tally = soak::run(Plan { calls: 500_000, seed: 1, callers: 64, kills: 6 }, |line| println!("{line}")).unwrap();
    let Tally { repeated, cancelled, lost, kills, .. } = &*tally;
    assert!([repeated, cancelled, lost, kills].iter().all(|count| count.load(Relaxed) > 0), "{tally}");
}
