//! Whether other threads should help with a graph, from how long its methods have taken.

use crate::constants::*;

/// The time of a method that has been in no graph yet.
pub const UNKNOWN: u64 = u64::MAX;

/// How many threads should help with `calls` calls, the slowest of which takes `longest`.
#[inline]
pub fn helpers(calls: usize, longest: u64, cores: usize) -> u8 {
    let is_short = longest < TINY_CALL || longest.saturating_mul(calls as u64) < WORTH_SHARING;
    if is_short { 0 } else { cores.min(calls).saturating_sub(1).min(u8::MAX.into()) as u8 }
}

/// Whether graph number `serial` should be timed.
#[inline]
pub fn is_timed(serial: u32, longest: u64) -> bool {
    longest >= TINY_CALL || serial.is_multiple_of(TINY_GRAPHS_PER_SAMPLE)
}

/// A round trip includes waiting and the cost of sharing, and a graph that looks long is shared and gets longer
/// still. So the estimate follows a drop at once, but a rise only in steps, and a shared run is discounted.
pub fn next_estimate(known: u64, per_call: u64, was_shared: bool) -> u64 {
    match (per_call / if was_shared { 4 } else { 1 }).max(1) {
        seen if seen < known / 2 => seen,
        seen if seen / 4 > known => known.saturating_mul(2).max(seen / 64),
        _ => known,
    }
}
