//! Steps through each workload an instruction at a time, to see that each mitigation's instructions really run.

#![allow(unsafe_code)]

use std::arch::asm;
use std::cell::Cell;
use std::ffi::{c_int, c_void};

use micro_enclave::{Micro, Mitigation, Outside, Workloads};
use nix::libc::{REG_RIP, siginfo_t, ucontext_t};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

const FILE_BYTES: usize = 200;

/// How often each instruction ran.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Counts {
    lfence: usize,
    mfence: usize,
    cpuid: usize,
    clflush: usize,
    rdrand: usize,
    nop: usize,
    rep_movsb: usize,
    rep_stosb: usize,
}

thread_local! {
    /// The counts, and the address of the last step: a repeated instruction traps after each round.
    static TRACE: Cell<(Counts, usize)> = Cell::default();
}

extern "C" fn on_step(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the interrupted context.
    let next = unsafe { (*context.cast::<ucontext_t>()).uc_mcontext.gregs[REG_RIP as usize] } as usize;
    // SAFETY: code is readable, and more of it follows any instruction that is stepped through.
    let bytes = unsafe { (next as *const [u8; 4]).read() };
    let has_rex_prefix = bytes[0] & 0xf0 == 0x40;
    let (mut counts, last) = TRACE.get();
    match bytes[usize::from(has_rex_prefix)..] {
        _ if next == last => {}
        [0x0f, 0xae, 0xe8, ..] => counts.lfence += 1,
        [0x0f, 0xae, 0xf0, ..] => counts.mfence += 1,
        [0x0f, 0xae, operand, ..] if operand & 0x38 == 0x38 && operand < 0xc0 => counts.clflush += 1,
        [0x0f, 0xa2, ..] => counts.cpuid += 1,
        [0x0f, 0xc7, 0xf0..=0xf7, ..] => counts.rdrand = 1,
        [0x90, ..] => counts.nop += 1,
        [0xf3, 0xa4, ..] => counts.rep_movsb += 1,
        [0xf3, 0xaa, ..] => counts.rep_stosb += 1,
        _ => {}
    }
    TRACE.set((counts, next));
}

fn trace(work: impl FnOnce() -> u64) -> (u64, Counts) {
    let action = SigAction::new(SigHandler::SigAction(on_step), SaFlags::empty(), SigSet::empty());
    TRACE.take();
    // SAFETY: the handler touches only its own thread-local. The assembly changes only the trap flag.
    let result = unsafe {
        sigaction(Signal::SIGTRAP, &action).unwrap();
        asm!("pushfq", "bts qword ptr [rsp], 8", "popfq");
        let result = work();
        asm!("pushfq", "btr qword ptr [rsp], 8", "popfq");
        result
    };
    (result, TRACE.get().0)
}

struct Host;

impl Outside for Host {
    fn pong(&self, value: u64) -> u64 {
        value + 1
    }

    fn read_file(&self) -> Result<Vec<u8>, String> {
        Ok(vec![7; FILE_BYTES])
    }

    fn close_invalid(&self) -> i32 {
        unreachable!("no microbenchmark closes anything")
    }

    fn write_protected(&self, _: &[u8]) -> Result<(), String> {
        unreachable!("no microbenchmark writes")
    }

    fn open_protected(&self) -> Result<(), String> {
        self.write_protected(&[])
    }

    fn close_protected(&self) -> Result<(), String> {
        self.write_protected(&[])
    }
}

/// Checks all eleven settings on a workload with a buffer of `bytes`, and its own `barriers` and `wipes`.
fn check(bytes: usize, barriers: usize, wipes: usize, work: impl Fn(&dyn Micro, Mitigation) -> u64) {
    let workloads = Workloads::native(Host);
    let unmitigated = work(&workloads, Mitigation::None);
    for (setting, name) in Mitigation::NAMED {
        let (result, counts) = trace(|| work(&workloads, setting));
        let when = |names: &[&str], count| if name == "all" || names.contains(&name) { count } else { 0 };
        let at_barriers = |instruction| when(&[instruction, "all_speculation"], 2 + barriers);
        let expected = Counts {
            lfence: at_barriers("lfence"),
            mfence: at_barriers("mfence") + when(&["memory"], 1),
            cpuid: at_barriers("cpuid"),
            // The last byte is flushed too, as a buffer need not start a line.
            clflush: when(&["cache"], 2 * (bytes.div_ceil(64) + 1)),
            rdrand: when(&["timing"], 1),
            rep_movsb: when(&["constant"], 1),
            rep_stosb: when(&["constant"], 2) + wipes,
            nop: counts.nop,
        };
        assert_eq!((result, counts), (unmitigated, expected), "{name}");
        // A few more may pad the code.
        assert!((when(&["timing"], 50)..when(&["timing"], 549) + 20).contains(&counts.nop), "{name}: {counts:?}");
    }
}

#[test]
fn ecall() {
    check(8, 0, 0, |micro, setting| micro.ecall(setting, 5));
}

#[test]
fn ocall() {
    check(8, 0, 0, |micro, setting| micro.ocall(setting, 5).unwrap());
}

#[test]
fn pingpong() {
    check(8, 0, 0, |micro, setting| micro.pingpong(setting, 5).unwrap());
}

#[test]
fn fileread() {
    check(FILE_BYTES, 0, 0, |micro, setting| micro.fileread(setting).unwrap());
}

#[test]
fn sgxread() {
    check(FILE_BYTES, FILE_BYTES.div_ceil(64), 1, |micro, setting| micro.sgxread(setting).unwrap());
}
