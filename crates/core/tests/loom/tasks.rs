//! The scheduler runs each job once, after those that it needs, and no waiter is forgotten.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use enclave_calls_core::boundary::Word;
use enclave_calls_core::tasks::{JobId, Scheduler, TaskError, Threads};

use crate::checker::{Futex, Outcomes, check, spawn};

struct Enclave {
    scheduler: Scheduler,
    events: Word,
    futex: Futex,
    /// How often each job has run. Only the scheduler orders these.
    runs: [Word; 4],
}

impl Enclave {
    fn new(limit: usize) -> Arc<Self> {
        let (events, futex, runs) = Default::default();
        Arc::new(Self { scheduler: Scheduler::new(limit), events, futex, runs })
    }

    /// Adds job `number`, which checks that the numbered jobs that it needs have run.
    fn add(self: &Arc<Self>, number: usize, needs: &[(usize, JobId)]) -> Result<(usize, JobId), TaskError> {
        let (this, (numbers, ids)): (_, (Vec<_>, _)) = (self.clone(), needs.iter().copied().unzip());
        let body = Box::new(move || {
            assert!(numbers.iter().all(|&need| this.runs[need].load(Relaxed) == 1), "a job ran too early");
            this.runs[number].fetch_add(1, Relaxed);
        });
        self.scheduler.add(&**self, Some(body), ids, true).map(|id| (number, id))
    }

    fn runs(&self) -> [u64; 4] {
        std::array::from_fn(|job| self.runs[job].load(Relaxed))
    }
}

impl Threads for Enclave {
    fn may_start(&self) -> bool {
        true
    }

    fn run_job(&self, body: &mut dyn FnMut()) {
        body();
    }

    fn work_is_ready(&self) {}

    fn events(&self) -> u64 {
        self.events.load(SeqCst)
    }

    fn await_event(&self, seen: u64) -> bool {
        self.futex.sleep(&self.events, seen);
        true
    }

    fn announce_event(&self) {
        self.events.fetch_add(1, Release);
        self.futex.wake(self.events.address(), usize::MAX);
    }
}

fn work(enclave: &Enclave) {
    while enclave.scheduler.run_ready(enclave) {}
}

/// A worker helps, and `finish` sees to the last job.
fn diamond(finish: fn(&Enclave, JobId)) {
    let enclave = Enclave::new(8);
    let top = enclave.add(0, &[]).unwrap();
    let sides = [1, 2].map(|number| enclave.add(number, &[top]).unwrap());
    let (_, bottom) = enclave.add(3, &sides).unwrap();
    let worker = spawn(&enclave, work);
    finish(&enclave, bottom);
    assert_eq!(enclave.runs(), [1; 4]);
    worker.join().unwrap();
    assert!(enclave.runs() == [1; 4] && !enclave.scheduler.has_ready());
}

#[test]
fn a_worker_and_a_waiter_share_a_diamond_of_tasks() {
    check(3, || diamond(|enclave, last| assert_eq!(enclave.scheduler.complete(enclave, last), Ok(()))));
}

#[test]
fn a_helper_and_a_graphs_own_thread_share_a_diamond_of_calls() {
    check(3, || {
        diamond(|enclave, _| {
            while enclave.scheduler.pending() > 0 {
                assert_eq!(enclave.scheduler.advance(enclave), Ok(()));
            }
        });
    });
}

#[test]
fn every_waiter_for_a_running_task_is_woken() {
    check(2, || {
        let enclave = Enclave::new(8);
        let (_, task) = enclave.add(0, &[]).unwrap();
        let wait = move |enclave: &Enclave| {
            assert_eq!((enclave.scheduler.complete(enclave, task), enclave.runs[0].load(Relaxed)), (Ok(()), 1));
        };
        let others = [(); 2].map(|()| spawn(&enclave, wait));
        wait(&enclave);
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}

#[test]
fn a_task_at_the_limit_waits_for_room() {
    check(3, || {
        let enclave = Enclave::new(1);
        let first = enclave.add(0, &[]).unwrap();
        let worker = spawn(&enclave, work);
        let (_, second) = enclave.add(1, &[first]).unwrap();
        assert_eq!(enclave.scheduler.complete(&*enclave, second), Ok(()));
        worker.join().unwrap();
        assert_eq!(enclave.runs(), [1, 1, 0, 0]);
    });
}

#[test]
fn a_task_whose_input_is_supplied_meanwhile_runs_or_says_why_not() {
    static SUPPLIED: Outcomes = Outcomes::new();
    check(3, || {
        let enclave = Enclave::new(8);
        let input = enclave.scheduler.add(&*enclave, None, Vec::new(), true).unwrap();
        let (_, task) = enclave.add(1, &[(0, input)]).unwrap();
        let supplier = spawn(&enclave, move |enclave| {
            enclave.runs[0].store(1, Relaxed);
            enclave.scheduler.supply(enclave, input);
            work(enclave);
        });
        let outcome = enclave.scheduler.complete(&*enclave, task);
        assert!(SUPPLIED.note(outcome.is_ok()) || outcome == Err(TaskError::Unsupplied));
        supplier.join().unwrap();
        assert_eq!(enclave.runs(), [1, 1, 0, 0]);
    });
    SUPPLIED.assert_both();
}

#[test]
fn closing_strands_no_waiter() {
    static FINISHED: Outcomes = Outcomes::new();
    check(2, || {
        let enclave = Enclave::new(8);
        let first = enclave.add(0, &[]).unwrap();
        let (_, second) = enclave.add(1, &[first]).unwrap();
        let others = [spawn(&enclave, work), spawn(&enclave, |enclave| enclave.scheduler.close())];
        match enclave.scheduler.complete(&*enclave, second) {
            outcome if FINISHED.note(outcome.is_ok()) => assert_eq!(enclave.runs(), [1, 1, 0, 0]),
            outcome => assert_eq!(outcome, Err(TaskError::Ended)),
        }
        others.into_iter().for_each(|other| other.join().unwrap());
    });
    FINISHED.assert_both();
}
