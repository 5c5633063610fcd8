//! A short soak run.

use std::sync::atomic::Ordering::Relaxed;

use hostile::moves::Tally;
use hostile::soak::{self, Plan};

#[test]
fn no_call_runs_twice_or_wrongly_while_the_jail_is_stopped_and_killed() {
    let tally = soak::run(Plan { calls: 500_000, seed: 1, callers: 64, kills: 6 }, |line| println!("{line}")).unwrap();
    let Tally { succeeded, batched, repeated, cancelled, unpolled, forgotten, lost, pauses, kills, .. } = &*tally;
    let moves = [batched, repeated, cancelled, unpolled, forgotten, lost, pauses, kills];
    assert!(moves.iter().all(|count| count.load(Relaxed) > 0), "{tally}");
    assert!(2 * batched.load(Relaxed) < succeeded.load(Relaxed), "most calls were not made singly: {tally}");
}
