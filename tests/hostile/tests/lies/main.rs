//! A peer that lies, in both roles.

mod host;
mod jail;
mod watch;

use hostile::script;

/// Plays the scripts of so many seeds, and returns the sum of what `play` counts.
fn play_seeds(seeds: u64, len: usize, play: impl Fn(&[u8]) -> u32) -> u32 {
    let played = |seed| {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| play(&script(seed, len))));
        outcome.unwrap_or_else(|_| panic!("with seed {seed}"))
    };
    let sum = (0..seeds).map(played).sum();
    watch::assert_no_large_allocation();
    sum
}

#[test]
fn the_trusted_side_outlasts_a_lying_host() {
    let replies = play_seeds(1500, 400, |script| liar::lying_host::play(script).replies.get());
    assert!(replies > 3000, "the scripts got only {replies} replies");
}

#[test]
fn the_hosts_state_machines_outlast_a_lying_enclave() {
    let replies = play_seeds(1500, 400, liar::lying_enclave::play);
    assert!(replies > 1000, "the scripts gave only {replies} replies");
}

#[test]
fn a_dispatcher_runs_a_method_on_checked_arguments_or_not_at_all() {
    let ran = play_seeds(5000, 60, |script| liar::dispatcher::play(script).into());
    assert!((500..4500).contains(&ran), "{ran} methods ran");
}

#[test]
fn a_corrupted_value_is_decoded_or_refused() {
    let decoded = play_seeds(4000, 200, |script| liar::values::play(script).into());
    assert!((100..3000).contains(&decoded), "{decoded} values were decoded");
}

#[test]
fn any_graph_is_answered_alike_in_order_and_by_the_scheduler() {
    let answered = play_seeds(400, 200, |script| liar::graph::play(script).into());
    assert!((40..360).contains(&answered), "{answered} graphs were answered");
}
