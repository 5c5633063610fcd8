//! What `no_std` Rust needs beside Intel's C runtime: a heap, and a way out of a panic.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::Cell;
use core::ffi::c_void;
use core::fmt::{self, Write};
use core::panic::PanicInfo;

use enclave_calls_core::error::Ending;
use enclave_calls_core::memory::heap;
use enclave_calls_core::protocol::frame::{self, Activity};

use crate::instance::TRUSTED;

extern "C" {
    fn memalign(alignment: usize, size: usize) -> *mut c_void;
    fn realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn free(block: *mut c_void);
    fn abort() -> !;
    fn enclave_calls_guard(body: *mut c_void, run: unsafe extern "C" fn(*mut c_void, usize));
    fn enclave_calls_escape(stack: usize) -> !;
}

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

/// What the SDK's dlmalloc takes for a block: a header of 8 bytes, rounded up to 16, and at least 32.
fn footprint(size: usize) -> isize {
    (size.wrapping_add(8 + 15) & !15).max(32) as isize
}

/// Notes the change in the heap's use, if `block` was allocated.
fn counted(block: *mut u8, change: isize) -> *mut u8 {
    if !block.is_null() {
        heap::note_use(change);
    }
    block
}

// SAFETY: the SDK's allocator is thread-safe, and `realloc` is used only for the alignment that it keeps.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the alignment is a power of two.
        counted(unsafe { memalign(layout.align(), layout.size()).cast() }, footprint(layout.size()))
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        heap::note_use(-footprint(layout.size()));
        // SAFETY: the block came from this allocator.
        unsafe { free(block.cast()) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let change = footprint(size) - footprint(layout.size());
        // SAFETY: the block came from this allocator, with this layout.
        unsafe {
            if layout.align() <= 8 {
                return counted(realloc(block.cast(), size).cast(), change);
            }
            let moved: *mut u8 = memalign(layout.align(), size).cast();
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                free(block.cast());
            }
            counted(moved, change)
        }
    }
}

// The SDK's `abort` is an illegal instruction, which kills a host that runs the simulator. So a panic jumps back
// to where its thread entered, as `longjmp` would, and returns from the ECALL.
core::arch::global_asm!(
    ".globl enclave_calls_guard, enclave_calls_escape",
    ".hidden enclave_calls_guard, enclave_calls_escape",
    "enclave_calls_guard:",
    "push rbx; push rbp; push r12; push r13; push r14; push r15; push rax",
    "mov rax, rsi",
    "mov rsi, rsp",
    "call rax",
    "mov rdi, rsp",
    "enclave_calls_escape:",
    "mov rsp, rdi",
    "pop rax; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx",
    "ret",
    // The precompiled `core` and `alloc` name these two even when nothing unwinds.
    ".weak rust_eh_personality, _Unwind_Resume",
    "rust_eh_personality:",
    "_Unwind_Resume:",
    "ud2",
);

/// The owner of the frames that a panic looks for. No side has this address.
const ESCAPE: usize = 1;

/// Runs `body`, and returns early if it panics. What it had on its stack is then leaked, in an enclave that
/// refuses all further entries.
pub fn until_panic(body: &mut dyn FnMut()) {
    unsafe extern "C" fn run(body: *mut c_void, stack: usize) {
        // SAFETY: this is the pointer to `note_and_run` below.
        unsafe { (*body.cast::<&mut dyn FnMut(usize)>())(stack) }
    }
    let saved = Cell::new(0);
    // SAFETY: a panic finds this only while `body` runs, when `saved` is the stack of the guard below.
    let escape = || unsafe { enclave_calls_escape(saved.get()) };
    let mut note_and_run: &mut dyn FnMut(usize) = &mut |stack| {
        saved.set(stack);
        body();
    };
    // SAFETY: the guard calls `run` with the pointer, and keeps the registers that a C function has to.
    let guarded = || unsafe { enclave_calls_guard((&mut note_and_run as *mut &mut dyn FnMut(usize)).cast(), run) };
    frame::within(ESCAPE, Activity::Entering(&escape), guarded);
}

/// The start of a panic's text, kept off the heap, which may be what ran out.
struct Excerpt([u8; 256], usize);

impl Write for Excerpt {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            let room = self.0.get_mut(self.1..self.1 + character.len_utf8()).ok_or(fmt::Error)?;
            self.1 += character.encode_utf8(room).len();
        }
        Ok(())
    }
}

#[panic_handler]
fn panic(panic: &PanicInfo<'_>) -> ! {
    let mut excerpt = Excerpt([0; 256], 0);
    let _ = write!(excerpt, "{panic}");
    let text = core::str::from_utf8(&excerpt.0[..excerpt.1]).unwrap_or_default();
    // Stable Rust reports a failed allocation in no other way.
    let cause = if text.contains("\nmemory allocation of ") {
        Ending::OutOfMemory
    } else {
        Ending::Panicked { message: cfg!(debug_assertions).then(|| text.into()) }
    };
    if let Some(trusted) = TRUSTED.get() {
        trusted.end(cause);
    }
    frame::find(ESCAPE, |activity| {
        if let Activity::Entering(escape) = activity {
            escape();
        }
        None::<()>
    });
    // SAFETY: this thread came in by an ECALL of the application's own, and can only crash the enclave.
    unsafe { abort() }
}
