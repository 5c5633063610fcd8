//! Times other libraries' round trips between two processes, for the suite `peers`.
//!
//! `peers NAME BYTES` reads a count from each line of standard input, makes that many round trips, and prints the
//! nanoseconds that they took. Between lines both processes sleep, so the suite can alternate with its own calls.
//! A count of 0 ends it.
//!
//! A request is `BYTES` bytes from the caller's own buffer. Its reply is one more than the sum of their words.

mod fortanix;
mod iceoryx;
mod pair;
mod socket;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, bytes] = &arguments[..] else { bail!("usage: peers NAME BYTES") };
    let words = bytes.parse::<usize>()?.div_ceil(8).max(1);
    match name.as_str() {
        "iceoryx2" => iceoryx::run(words),
        "ipc-queue" => fortanix::run(words),
        "socket-polled" => socket::run(words, pair::Waiting::Polling),
        "socket-blocking" => socket::run(words, pair::Waiting::Blocking),
        _ => bail!("{name:?} is none of iceoryx2, ipc-queue, socket-polled and socket-blocking"),
    }
}

/// What every server computes.
fn reply(request: &[u64]) -> u64 {
    request.iter().fold(1, |sum, word| sum.wrapping_add(*word))
}
