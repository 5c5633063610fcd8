//! The workloads, written once for both sides of the comparison.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use crate::instructions::{self, LINE};
use crate::{Micro, Mitigation, Outside, OutsideProxy, protected_file};

/// What each pair of operations multiplies by.
pub const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Implements [`Micro`], reaching the host through `H`.
pub struct Workloads<H>(H);

/// A host that is called with no boundary in between.
pub struct Direct<T>(T);

impl Workloads<OutsideProxy> {
    /// The enclave's state.
    pub fn new(host: OutsideProxy) -> Self {
        Self(host)
    }
}

impl<T: Outside> Workloads<Direct<T>> {
    /// The same work, with each OCALL a plain call of `host`.
    pub fn native(host: T) -> Self {
        Self(Direct(host))
    }
}

/// Declares [`Reach`]: the methods of [`Outside`], each of which can fail on its way.
macro_rules! reach {
    ($(fn $method:ident($($argument:ident: $kind:ty),*) -> $result:ty;)*) => {
        pub trait Reach {
            $(fn $method(&self $(, $argument: $kind)*) -> Result<$result, String>;)*
        }

        impl Reach for OutsideProxy {$(
            #[inline(always)]
            fn $method(&self $(, $argument: $kind)*) -> Result<$result, String> {
                OutsideProxy::$method(self $(, $argument)*).map_err(|error| error.to_string())
            }
        )*}

        impl<T: Outside> Reach for Direct<T> {$(
            #[inline(always)]
            fn $method(&self $(, $argument: $kind)*) -> Result<$result, String> {
                Ok(self.0.$method($($argument),*))
            }
        )*}
    };
}

reach! {
    fn pong(value: u64) -> u64;
    fn read_file() -> Result<Vec<u8>, String>;
    fn close_invalid() -> i32;
    fn open_protected() -> Result<(), String>;
    fn write_protected(node: &[u8]) -> Result<(), String>;
    fn close_protected() -> Result<(), String>;
}

impl<H: Reach> Micro for Workloads<H> {
    fn ecall(&self, setting: Mitigation, seed: u64) -> u64 {
        setting.guard(&mut seed.to_le_bytes(), |seed| operate(word(seed), 2000))
    }

    fn ocall(&self, setting: Mitigation, seed: u64) -> Result<u64, String> {
        setting.guard(&mut seed.to_le_bytes(), |seed| Ok(operate(self.0.pong(operate(word(seed), 2000))?, 100)))
    }

    fn pingpong(&self, setting: Mitigation, value: u64) -> Result<u64, String> {
        setting.guard(&mut value.to_le_bytes(), |value| self.0.pong(word(value)))
    }

    fn fileread(&self, setting: Mitigation) -> Result<u64, String> {
        Ok(setting.guard(&mut self.0.read_file()??, |file| checksum(file, || {})))
    }

    fn sgxread(&self, setting: Mitigation) -> Result<u64, String> {
        Ok(setting.guard(&mut self.0.read_file()??, |file| {
            let sum = checksum(file, || setting.barrier());
            instructions::wipe(file);
            sum
        }))
    }

    fn ping(&self, value: u64) -> u64 {
        value.wrapping_add(1)
    }

    fn pongs(&self, value: u64, count: u64) -> Result<u64, String> {
        (0..count).try_fold(value, |value, _| self.0.pong(value))
    }

    fn sweep(&self, seed: u64, ocalls: u64, operations: u64) -> Result<u64, String> {
        (0..ocalls).try_fold(seed, |x, _| Ok(operate(x, operations).wrapping_add(self.0.close_invalid()? as u64)))
    }

    fn protect(&self, key: [u8; 16], payload: &[u8]) -> Result<(), String> {
        self.0.open_protected()??;
        let written = protected_file::encrypt(key, payload, |node| self.0.write_protected(node)?);
        written.and(self.0.close_protected()?)
    }

    fn sum(&self, bytes: &[u8]) -> u64 {
        let (words, rest) = bytes.as_chunks();
        word(rest).wrapping_add(words.iter().copied().map(u64::from_le_bytes).fold(1, u64::wrapping_add))
    }
}

/// Each operation needs the one before, and a compiler cannot merge them. One copy serves both sides of a comparison.
#[inline(never)]
fn operate(seed: u64, operations: u64) -> u64 {
    (0..operations / 2).fold(seed, |x, pair| (x ^ pair).wrapping_mul(MULTIPLIER))
}

/// Up to eight bytes, padded with zeros.
#[inline(always)]
fn word(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

/// Fletcher's two sums, so that order counts.
#[inline(always)]
fn checksum(file: &[u8], before_line: impl Fn()) -> u64 {
    let (mut sum, mut sum_of_sums) = (0u64, file.len() as u64);
    let mut add = |bytes: &[u8]| {
        sum = sum.wrapping_add(word(bytes));
        sum_of_sums = sum_of_sums.wrapping_add(sum);
    };
    let (lines, rest) = file.as_chunks::<LINE>();
    for line in lines {
        before_line();
        line.as_chunks::<8>().0.iter().for_each(|word| add(word));
    }
    if !rest.is_empty() {
        before_line();
        rest.chunks(8).for_each(add);
    }
    sum_of_sums
}
