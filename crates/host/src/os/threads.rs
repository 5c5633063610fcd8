//! The library's own threads, and how the kernel schedules them.

use std::sync::Mutex;
use std::thread::{self, Builder, JoinHandle};

use enclave_calls_core::error::LaunchError;
use nix::libc::{self, SCHED_BATCH, SCHED_OTHER, c_int};

use crate::lock;

/// Threads that someone will wait for.
#[derive(Default)]
pub struct Threads(Mutex<Vec<JoinHandle<()>>>);

impl Threads {
    pub fn spawn(&self, builder: Builder, body: impl FnOnce() + Send + 'static) -> Result<(), LaunchError> {
        let mut threads = lock(&self.0);
        threads.push(builder.spawn(body).map_err(|error| LaunchError::system("start a thread", error))?);
        Ok(())
    }

    /// Whether all have ended, apart from the calling one.
    pub fn have_ended(&self) -> bool {
        let mut threads = lock(&self.0);
        threads.extract_if(.., |thread| thread.is_finished()).for_each(|thread| drop(thread.join()));
        threads.iter().all(|thread| thread.thread().id() == thread::current().id())
    }

    pub fn join(self) {
        lock(&self.0).drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// Tells the calling thread from all others that are running, and is never zero.
pub fn identity() -> usize {
    thread_local!(static PLACE: u8 = const { 0 });
    PLACE.with(|place| std::ptr::from_ref(place) as usize)
}

pub fn named(name: &str) -> Builder {
    Builder::new().name(name.into())
}

/// Stops this thread from pushing another off its core when it wakes, unless the user has chosen its policy.
pub fn wake_without_preempting() -> bool {
    policy_of(0) == SCHED_OTHER && set_policy(SCHED_BATCH)
}

/// As [`wake_without_preempting`] for the time of `sleep` alone, because a thread's children inherit its policy.
pub fn sleep_without_preempting(sleep: impl FnOnce()) {
    let has_changed = wake_without_preempting();
    sleep();
    // The user may have given the whole process a policy meanwhile.
    if has_changed && policy_of(0) == SCHED_BATCH && policy_of(std::process::id() as c_int) != SCHED_BATCH {
        set_policy(SCHED_OTHER);
    }
}

/// Has `thread` displace a running thread when it wakes, as one with a short time slice does since Linux 6.12.
/// It gets no more of the core than before. A policy that the user has chosen stays.
pub fn wake_promptly(thread: c_int) {
    const SHORTEST_SLICE: u64 = 100_000;
    // SAFETY: zeros are valid attributes, and the kernel is told their size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let size = size_of_val(&attributes);
        let is_known = libc::syscall(libc::SYS_sched_getattr, thread, &mut attributes, size, 0) == 0;
        if is_known && attributes.sched_policy == SCHED_OTHER as u32 {
            attributes.sched_runtime = SHORTEST_SLICE;
            libc::syscall(libc::SYS_sched_setattr, thread, &attributes, 0);
        }
    }
}

fn policy_of(thread: c_int) -> c_int {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sched_getscheduler(thread) }
}

fn set_policy(policy: c_int) -> bool {
    // SAFETY: the parameters outlive the call, and zero is the only priority that these policies take.
    unsafe { libc::sched_setscheduler(0, policy, &std::mem::zeroed()) == 0 }
}
