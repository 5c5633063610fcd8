//! The threads that serve one direction: workers, which poll, and relief threads, which never do.
//! Both sleep out here, so a sleeping thread holds nothing of an SGX enclave.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{mpsc, Arc, OnceLock};
use std::thread::{self, JoinHandle};

use enclave_calls_core::boundary::Region;
use enclave_calls_core::protocol::layout::{Direction, Post, MAX_WORKERS};
use enclave_calls_core::protocol::{bell, Queue};

use crate::os::{futex, process};

/// What a pool's threads do when they are woken.
pub trait Crew: Send + Sync + 'static {
    const DIRECTION: Direction;

    fn region(&self) -> &Region;
    fn is_over(&self) -> bool;
    fn work(&self, thread: usize, reasons: u64);
    fn relieve(&self, thread: usize);
}

pub struct Pool(pub Vec<JoinHandle<()>>);

impl Pool {
    /// Every thread has made its last set-up system call by the time that `before_serving` runs.
    pub fn start<C: Crew>(
        crew: Arc<C>,
        workers: usize,
        relief: usize,
        stack_size: usize,
        before_serving: impl FnOnce() -> Result<(), String>,
    ) -> Result<Self, String> {
        let go = Arc::new(OnceLock::new());
        let (set_up, all_set_up) = mpsc::channel::<()>();
        let spawn = |number| {
            let (crew, go, set_up) = (crew.clone(), go.clone(), set_up.clone());
            let name = if C::DIRECTION == Direction::Ecall { "enclave-ecalls" } else { "enclave-ocalls" };
            thread::Builder::new().name(name.into()).stack_size(stack_size).spawn(move || {
                let post = crew.region().queue(C::DIRECTION).post(number);
                post.thread_id.store(nix::unistd::gettid().as_raw() as u64, Relaxed);
                process::ensure_signal_stack();
                if number < MAX_WORKERS {
                    // A method wakes a worker for a task, and must not then wait for that task.
                    process::wake_politely();
                }
                drop(set_up);
                if *go.wait() {
                    serve(&*crew, number);
                }
            })
        };
        let threads: Result<Vec<_>, _> = (0..workers).chain(MAX_WORKERS..MAX_WORKERS + relief).map(spawn).collect();
        drop(set_up);
        let _ = all_set_up.recv();
        let threads = threads.map_err(|error| format!("cannot start a thread: {error}"));
        let pool = threads.and_then(|threads| before_serving().map(|()| Self(threads)));
        go.get_or_init(|| pool.is_ok());
        pool
    }

    pub fn join(self) {
        self.0.into_iter().for_each(|thread| drop(thread.join()));
    }
}

fn serve<C: Crew>(crew: &C, number: usize) {
    let queue = crew.region().queue(C::DIRECTION);
    let post = queue.post(number);
    let turn = |job: &dyn Fn()| {
        if !crew.is_over() {
            post.state.store(Post::BUSY, Relaxed);
            job();
            post.state.store(Post::ASLEEP, Relaxed);
        }
        !crew.is_over()
    };
    if number < MAX_WORKERS {
        bell::attend(&post.bell, |reasons| turn(&|| crew.work(number, reasons)), futex::sleep);
    } else {
        bell::serve_events(&queue.head.relief, || turn(&|| crew.relieve(number)), futex::sleep);
    }
}

/// Wakes every thread, to see that it is over.
pub fn dismiss(queue: &Queue<'_>) {
    for post in &queue.head.posts.0[..MAX_WORKERS] {
        bell::summon(&post.bell, bell::FOR_TASKS);
        futex::wake_all(&post.bell);
    }
    for events in [&*queue.head.relief, &*queue.head.pauses] {
        events.fetch_add(1, Release);
        futex::wake_all(events);
    }
}
