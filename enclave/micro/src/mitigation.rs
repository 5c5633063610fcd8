//! The eleven mitigation settings, and where each acts in a workload.

use core::sync::atomic::{Ordering, compiler_fence};

use serde::{Deserialize, Serialize};

use crate::instructions;

/// A side-channel mitigation. Every workload has a barrier before and after it uses its buffer, which is the file
/// or else the argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mitigation {
    /// A barrier binds only the compiler.
    None,
    /// LFENCE at each barrier.
    Lfence,
    /// MFENCE at each barrier.
    Mfence,
    /// CPUID at each barrier.
    Cpuid,
    /// All three at each barrier.
    AllSpeculation,
    /// The buffer's lines are flushed before and after use.
    Cache,
    /// A random delay of 50 to 549 steps.
    Timing,
    /// The work is done on a constant-time copy of the buffer, and both are wiped.
    Constant,
    /// A full fence at the end of the call.
    Memory,
    /// The host pins the threads to cores whose siblings run none of them. An enclave cannot do that itself.
    Hyperthreading,
    /// All of the above.
    All,
}

impl Mitigation {
    /// Each setting with its published name.
    pub const NAMED: [(Self, &'static str); 11] = [
        (Self::None, "none"),
        (Self::Lfence, "lfence"),
        (Self::Mfence, "mfence"),
        (Self::Cpuid, "cpuid"),
        (Self::AllSpeculation, "all_speculation"),
        (Self::Cache, "cache"),
        (Self::Timing, "timing"),
        (Self::Constant, "constant"),
        (Self::Memory, "memory"),
        (Self::Hyperthreading, "hyperthreading"),
        (Self::All, "all"),
    ];

    /// Whether this setting is `part`, or has it among its parts.
    #[inline(always)]
    pub fn includes(self, part: Self) -> bool {
        let is_barrier = matches!(part, Self::Lfence | Self::Mfence | Self::Cpuid);
        self == part || self == Self::All || (self == Self::AllSpeculation && is_barrier)
    }

    /// Why the setting cannot be timed in an SGX enclave, if so.
    pub fn not_on_sgx(self) -> Option<&'static str> {
        let reason = "CPUID is illegal in an SGX enclave, so a time would be that of its stand-in";
        self.includes(Self::Cpuid).then_some(reason)
    }

    #[inline(always)]
    pub(crate) fn barrier(self) {
        compiler_fence(Ordering::SeqCst);
        if self.includes(Self::Lfence) {
            instructions::lfence();
        }
        if self.includes(Self::Mfence) {
            instructions::mfence();
        }
        if self.includes(Self::Cpuid) {
            instructions::cpuid();
        }
    }

    /// Runs `work` on `buffer` under this setting.
    #[inline(always)]
    pub(crate) fn guard<R>(self, buffer: &mut [u8], work: impl FnOnce(&mut [u8]) -> R) -> R {
        if self == Self::None {
            return work(buffer);
        }
        if self.includes(Self::Timing) {
            (0..50 + instructions::random() % 500).for_each(|_| instructions::step());
        }
        let mut copy = self.includes(Self::Constant).then(|| instructions::copy(buffer));
        let used = copy.as_deref_mut().unwrap_or(buffer);
        if self.includes(Self::Cache) {
            instructions::flush(used);
        }
        self.barrier();
        let result = work(used);
        self.barrier();
        if self.includes(Self::Constant) {
            instructions::wipe(used);
        }
        if self.includes(Self::Cache) {
            instructions::flush(used);
        }
        if copy.is_some() {
            instructions::wipe(buffer);
        }
        if self.includes(Self::Memory) {
            instructions::mfence();
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constant_works_on_a_copy_and_wipes_the_original() {
        let mut buffer = [7; 100];
        let original = buffer.as_ptr();
        Mitigation::Constant.guard(&mut buffer, |copy| {
            assert_eq!(copy, [7; 100]);
            assert_ne!(copy.as_ptr(), original);
        });
        assert_eq!(buffer, [0; 100]);
    }
}
