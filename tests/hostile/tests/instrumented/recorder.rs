//! Records accesses to the honest view of an arena. The view is protected, so each access faults; the handler notes
//! it, opens the page, and sets the trap flag, which closes the page again one instruction later.
//!
//! The handlers use no thread-local, as the simulator switches the thread pointer.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use liar::arena::{Arena, View};
use nix::libc::{self, REG_EFL, REG_RCX, REG_RDI, REG_RIP, REG_RSI, siginfo_t, ucontext_t};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

const PAGE: usize = 4096;
const TRAP_FLAG: i64 = 1 << 8;
const REP_MOVSQ: [u8; 3] = [0xf3, 0x48, 0xa5];

/// What one instruction did.
#[derive(Debug)]
pub struct Access {
    pub mnemonic: Mnemonic,
    pub count: u64,
    address: usize,
    width: usize,
    /// The low bits of all the addresses that it touched.
    misalignment: usize,
}

impl Access {
    pub fn is_aligned_word(&self) -> bool {
        (self.width, self.misalignment) == (8, 0)
    }
}

/// An instruction's address, the low bits of its targets, and a count.
static SITES: [[AtomicUsize; 3]; 4096] = [const { [const { AtomicUsize::new(0) }; 3] }; 4096];
/// The start and the end of the honest view, and the start of the other.
static VIEWS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];
static OPEN_PAGE: AtomicUsize = AtomicUsize::new(0);

/// Runs `body`, and returns the instructions that touched the view, by address. Their code must still be mapped.
pub fn record(arena: &Arena, body: impl FnOnce()) -> Vec<Access> {
    static TURN: Mutex<()> = Mutex::new(());
    let (_turn, view) = (TURN.lock().unwrap_or_else(PoisonError::into_inner), arena.range(View::Honest));
    VIEWS
        .iter()
        .zip([view.start, view.end, arena.range(View::Lying).start])
        .for_each(|(cell, at)| cell.store(at, Relaxed));
    catch_faults();
    protect(view.start, view.len(), libc::PROT_NONE);
    body();
    protect(view.start, view.len(), libc::PROT_READ | libc::PROT_WRITE);
    let sites = SITES.iter().map(|site| site.each_ref().map(|cell| cell.swap(0, Relaxed))).filter(|site| site[0] != 0);
    let mut accesses: Vec<_> = sites.map(decode).collect();
    accesses.sort_by_key(|access| access.address);
    accesses
}

fn decode([address, misalignment, count]: [usize; 3]) -> Access {
    // SAFETY: the instruction ran, and more code follows it.
    let code = unsafe { std::slice::from_raw_parts(address as *const u8, 15) };
    let instruction = Decoder::new(64, code, DecoderOptions::NONE).decode();
    let (mnemonic, width) = (instruction.mnemonic(), instruction.memory_size().size());
    Access { mnemonic, count: count as u64, address, width, misalignment }
}

/// Installs the handlers. The simulator replaces them when it loads an enclave.
pub fn catch_faults() {
    for (signal, handler) in [(Signal::SIGSEGV, on_fault as extern "C" fn(_, _, _)), (Signal::SIGTRAP, on_step)] {
        // SAFETY: the handlers neither allocate nor lock.
        unsafe {
            sigaction(signal, &SigAction::new(SigHandler::SigAction(handler), SaFlags::empty(), SigSet::empty()))
        }
        .unwrap();
    }
}

fn protect(start: usize, len: usize, access: c_int) {
    // SAFETY: the pages are the arena's, and the handlers deal with the faults.
    assert_eq!(unsafe { libc::mprotect(start as *mut c_void, len, access) }, 0);
}

fn note(instruction: usize, target: usize, times: usize) {
    let mut sites = SITES.iter().cycle().skip(instruction % SITES.len());
    let [at, misalignment, count] = sites.find(|[at, ..]| [0, instruction].contains(&at.load(Relaxed))).unwrap();
    at.store(instruction, Relaxed);
    misalignment.fetch_or(target % 8, Relaxed);
    count.fetch_add(times, Relaxed);
}

extern "C" fn on_fault(_: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler that was installed with SA_SIGINFO.
    let (target, registers) =
        unsafe { ((*info).si_addr() as usize, &mut (*context.cast::<ucontext_t>()).uc_mcontext.gregs) };
    let [start, end, other] = VIEWS.each_ref().map(|cell| cell.load(Relaxed));
    let [instruction, source, destination, words] =
        [REG_RIP, REG_RSI, REG_RDI, REG_RCX].map(|name| registers[name as usize] as usize);
    if !(start..end).contains(&target) {
        std::process::abort();
    }
    // SAFETY: an instruction that touches memory, with the one after it, has three bytes.
    if unsafe { (instruction as *const [u8; 3]).read() } == REP_MOVSQ {
        // It would trap after every word, so it is carried out here, through the other view.
        let redirect = |address| if (start..end).contains(&address) { address - start + other } else { address };
        note(instruction, if (start..end).contains(&source) { source } else { destination }, words);
        // SAFETY: this is the copy that the instruction asked for, and the other view has guards too.
        unsafe { std::ptr::copy(redirect(source) as *const u8, redirect(destination) as *mut u8, 8 * words) };
        for (name, step) in
            [(REG_RIP, 3), (REG_RSI, 8 * words as i64), (REG_RDI, 8 * words as i64), (REG_RCX, -(words as i64))]
        {
            registers[name as usize] += step;
        }
        return;
    }
    note(instruction, target, 1);
    // An access that crosses into a second page faults twice, and is on record as misaligned already.
    OPEN_PAGE.store(target / PAGE * PAGE, Relaxed);
    protect(target / PAGE * PAGE, PAGE, libc::PROT_READ | libc::PROT_WRITE);
    registers[REG_EFL as usize] |= TRAP_FLAG;
}

extern "C" fn on_step(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
    protect(OPEN_PAGE.load(Relaxed), PAGE, libc::PROT_NONE);
    // SAFETY: as in `on_fault`.
    unsafe { (*context.cast::<ucontext_t>()).uc_mcontext.gregs[REG_EFL as usize] &= !TRAP_FLAG };
}
