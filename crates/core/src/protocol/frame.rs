//! What the current thread is in the middle of, as a chain of frames on its stack.
//!
//! A proxy learns here that it is called from inside a call, and so continues on that call's slot.

#![allow(unsafe_code)]

use core::any::Any;

use super::Link;
use crate::boundary::Word;

/// One thing that a thread is doing.
#[derive(Clone, Copy)]
pub enum Activity<'a> {
    /// Running a method. `depth` counts this side's methods on the stack, this one included.
    Serving {
        /// The slot of the call.
        link: &'a Link<'a>,
        /// One for the outermost call.
        depth: u32,
    },
    /// Polling an `async` OCALL handler, whose slot is no thread's.
    Handling,
    /// Running the body of a task.
    Task,
    /// Willing to run tasks while an OCALL is out.
    Helping,
    /// Inside an ordinary ECALL. The function does the host's part of the call.
    Entering(&'a dyn Fn()),
    /// Inside an ECALL whose two arguments the host passed in these words.
    Given(&'a [Word; 2]),
    /// Running code that cannot be passed this value: a lock's, or serde's.
    Context(&'a dyn Any),
}

struct Frame<'a> {
    owner: usize,
    activity: Activity<'a>,
    parent: *const (),
}

/// Runs `body` with `activity` on top of the chain. `owner` tells the sides and enclaves apart.
#[inline(always)]
pub fn within<R>(owner: usize, activity: Activity<'_>, body: impl FnOnce() -> R) -> R {
    within_any(owner, Some(activity), body)
}

/// The same, if there is an activity.
#[inline(always)]
pub fn within_any<R>(owner: usize, activity: Option<Activity<'_>>, body: impl FnOnce() -> R) -> R {
    struct Restore(*const ());
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            top::set(self.0);
        }
    }
    let frame = activity.map(|activity| Frame { owner, activity, parent: top::get() });
    let _restore = frame.as_ref().map(|frame| {
        top::set((frame as *const Frame<'_>).cast());
        Restore(frame.parent)
    });
    body()
}

/// Runs `body` with the owner and the value of the innermost frame, if that is the context of a `T`.
pub fn with_context<T: Any, R>(mut body: impl FnMut(usize, &T) -> R) -> Option<R> {
    find_any(|owner, activity| match activity {
        Activity::Context(value) => Some(value.downcast_ref().map(|value| body(owner, value))),
        _ => Some(None),
    })?
}

/// Whether this thread is in the middle of nothing.
#[inline(always)]
pub fn is_empty() -> bool {
    top::get().is_null()
}

/// Shows `visit` each activity and its owner, innermost first, until it gives an answer.
#[inline(always)]
pub fn find_any<R>(mut visit: impl FnMut(usize, Activity<'_>) -> Option<R>) -> Option<R> {
    let mut next = top::get();
    // SAFETY: the chain holds only frames of `within` calls that are still running on this thread, and
    // `visit` cannot keep what it borrows.
    while let Some(frame) = unsafe { next.cast::<Frame<'_>>().as_ref() } {
        if let Some(answer) = visit(frame.owner, frame.activity) {
            return Some(answer);
        }
        next = frame.parent;
    }
    None
}

/// As [`find_any`], for the activities of `owner`.
#[inline(always)]
pub fn find<R>(owner: usize, mut visit: impl FnMut(Activity<'_>) -> Option<R>) -> Option<R> {
    find_any(
        #[inline(always)]
        |each, activity| if each == owner { visit(activity) } else { None },
    )
}

/// Runs `body` with the slot and depth of the innermost call that `owner` serves on this thread.
#[inline(always)]
pub fn serving<R>(owner: usize, mut body: impl FnMut(&Link<'_>, u32) -> R) -> Option<R> {
    find(owner, |activity| match activity {
        Activity::Serving { link, depth } => Some(body(link, depth)),
        _ => None,
    })
}

#[cfg(any(feature = "std", loom, test))]
mod top {
    use core::cell::Cell;

    #[cfg(not(loom))]
    std::thread_local!(static TOP: Cell<*const ()> = const { Cell::new(core::ptr::null()) });
    #[cfg(loom)]
    loom::thread_local!(static TOP: Cell<*const ()> = Cell::new(core::ptr::null()));

    #[inline]
    pub fn get() -> *const () {
        TOP.with(Cell::get)
    }

    #[inline]
    pub fn set(frame: *const ()) {
        TOP.with(|top| top.set(frame));
    }
}

/// Stable Rust has no thread-local without `std`, so this is the ELF one by hand. It is null between
/// outermost ECALLs, which makes it harmless that an SGX runtime may wipe it there.
#[cfg(not(any(feature = "std", loom, test)))]
mod top {
    use core::arch::{asm, global_asm};

    global_asm!(
        ".pushsection .tbss.enclave_calls_top_frame,\"awT\",@nobits",
        ".balign 8",
        ".globl enclave_calls_top_frame",
        ".hidden enclave_calls_top_frame",
        "enclave_calls_top_frame: .zero 8",
        ".popsection",
    );

    /// Goes through the thread pointer at `fs:0`, which is all that Intel's simulator switches.
    #[inline]
    fn word() -> *mut *const () {
        let address;
        // SAFETY: computes the address of this thread's copy of the word declared above.
        unsafe {
            asm!(
                "mov {0}, qword ptr fs:[0]",
                "add {0}, qword ptr [rip + enclave_calls_top_frame@GOTTPOFF]",
                out(reg) address,
                options(nostack, readonly, pure),
            );
        }
        address
    }

    #[inline]
    pub fn get() -> *const () {
        // SAFETY: only this thread uses the word.
        unsafe { word().read() }
    }

    #[inline]
    pub fn set(frame: *const ()) {
        // SAFETY: only this thread uses the word.
        unsafe { word().write(frame) }
    }
}
