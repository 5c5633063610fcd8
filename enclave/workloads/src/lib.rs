//! Methods that do next to nothing, or a set amount of work, so that benchmarks see the cost of calling them.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

use alloc::vec::Vec;
use core::hint::black_box;

use enclave_calls::Stock;

/// What the host does for the enclave.
#[enclave_calls::ocalls]
pub trait Outside {
    /// The sum.
    fn host_add(&self, a: u64, b: u64) -> u64;
    /// Rounds of [`work`] in each value of the stock.
    fn stocked_rounds(&self) -> u32;
    /// Counts the call.
    fn tick(&self);
    /// Reads 1 KB of a file.
    fn read(&self) -> Vec<u8>;
    /// Calls [`Workloads::add`].
    fn call_back(&self, a: u64, b: u64) -> u64;
}

/// An object, to time calls on a handle.
#[enclave_calls::ecalls(object)]
pub trait Adder {
    /// The sum.
    fn add(&mut self, a: u64, b: u64) -> u64;
}

impl Adder for () {
    fn add(&mut self, a: u64, b: u64) -> u64 {
        a.wrapping_add(b)
    }
}

/// What the benchmarks call.
#[enclave_calls::ecalls(ocalls = Outside)]
pub trait Workloads {
    /// The sum.
    fn add(&self, a: u64, b: u64) -> u64;
    /// A new object.
    fn adder(&self) -> AdderHandle;
    /// One more.
    fn next(&self, value: u64) -> u64;
    /// Nothing.
    fn empty(&self);
    /// `value + 1`, by one OCALL.
    fn pingpong(&self, value: u64) -> u64;
    /// `value + 1`, by an OCALL that makes an ECALL.
    fn nested(&self, value: u64) -> u64;
    /// The sum of `0..count`, by an OCALL for each term.
    fn add_outside(&self, count: u64) -> u64;
    /// Makes `count` empty OCALLs.
    fn tick_outside(&self, count: u64);
    /// Reads `count` times, and returns the bytes in all.
    fn read_outside(&self, count: u64) -> u64;
    /// [`stamp_of`] the bytes.
    fn take(&self, bytes: &[u8]) -> u64;
    /// Inverts the first and the last byte.
    fn flip(&self, bytes: &mut [u8]);
    /// [`work`] on [`stamp_of`] the bytes.
    fn work(&self, rounds: u32, bytes: &[u8]) -> u64;
    /// The same, as a second method.
    fn long_work(&self, rounds: u32, bytes: &[u8]) -> u64;
    /// `work(rounds, input)` plus [`Outside::stocked_rounds`] of work that does not depend on the input.
    fn request(&self, rounds: u32, input: u64, stocked: bool) -> u64;
}

const MULTIPLIER: u64 = 6_364_136_223_846_793_005;

/// `rounds` dependent steps of a linear congruential generator.
pub fn work(rounds: u32, seed: u64) -> u64 {
    (0..rounds).fold(seed, |state, _| state.wrapping_mul(black_box(MULTIPLIER)).wrapping_add(1))
}

/// What [`work`] returns, in time logarithmic in `rounds`, so that checking it costs a benchmark little.
pub fn work_result(mut rounds: u32, mut state: u64) -> u64 {
    let (mut factor, mut term) = (MULTIPLIER, 1u64);
    while rounds > 0 {
        if rounds & 1 == 1 {
            state = state.wrapping_mul(factor).wrapping_add(term);
        }
        (factor, term, rounds) = (factor.wrapping_mul(factor), term.wrapping_mul(factor.wrapping_add(1)), rounds / 2);
    }
    state
}

/// Depends on the length and on both ends, which the caller changes for each call.
pub fn stamp_of(bytes: &[u8]) -> u64 {
    let end = |byte: Option<&u8>| byte.map_or(0, |&byte| u64::from(byte));
    (bytes.len() as u64) << 16 | end(bytes.first()) << 8 | end(bytes.last())
}

/// The enclave's state.
pub struct Bench {
    host: OutsideProxy,
    stocked_rounds: u32,
    stock: Stock<u64>,
}

impl Bench {
    /// Starts to fill the stock.
    pub fn new(host: OutsideProxy) -> Self {
        let stocked_rounds = host.stocked_rounds().expect(ANSWERS);
        Self { stock: host.tasks().stock(4, move || work(stocked_rounds, 0)), stocked_rounds, host }
    }
}

const ANSWERS: &str = "the host answers";

impl Workloads for Bench {
    fn add(&self, a: u64, b: u64) -> u64 {
        a.wrapping_add(b)
    }

    fn adder(&self) -> AdderHandle {
        AdderHandle::new(())
    }

    fn next(&self, value: u64) -> u64 {
        value + 1
    }

    fn empty(&self) {}

    fn pingpong(&self, value: u64) -> u64 {
        self.host.host_add(value, 1).expect(ANSWERS)
    }

    fn nested(&self, value: u64) -> u64 {
        self.host.call_back(value, 1).expect(ANSWERS)
    }

    fn add_outside(&self, count: u64) -> u64 {
        (0..count).fold(0, |sum, term| self.host.host_add(sum, term).expect(ANSWERS))
    }

    fn tick_outside(&self, count: u64) {
        (0..count).for_each(|_| self.host.tick().expect(ANSWERS));
    }

    fn read_outside(&self, count: u64) -> u64 {
        (0..count).map(|_| self.host.read().expect(ANSWERS).len() as u64).sum()
    }

    fn take(&self, bytes: &[u8]) -> u64 {
        stamp_of(bytes)
    }

    fn flip(&self, bytes: &mut [u8]) {
        if let [first, .., last] = bytes {
            (*first, *last) = (!*first, !*last);
        }
    }

    fn work(&self, rounds: u32, bytes: &[u8]) -> u64 {
        work(rounds, stamp_of(bytes))
    }

    fn long_work(&self, rounds: u32, bytes: &[u8]) -> u64 {
        work(rounds, stamp_of(bytes))
    }

    fn request(&self, rounds: u32, input: u64, stocked: bool) -> u64 {
        let independent = if stocked { self.stock.take() } else { work(self.stocked_rounds, 0) };
        work(rounds, input).wrapping_add(independent)
    }
}

enclave_calls::export!(WorkloadsProxy, Bench::new);
