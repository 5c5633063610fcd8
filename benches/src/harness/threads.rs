//! A contender whose calls come from several threads.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Contender;

#[derive(Default)]
#[repr(align(128))]
struct Count(AtomicU64);

/// What the threads do. Reading the clock slows a small call, so throughput is measured without it.
const CALLING: u8 = 0;
const TIMING: u8 = 1;
const STOPPED: u8 = 2;

impl Contender<'_> {
    /// The time for each call when `count` threads all make them. Each thread gets its function from `prepare`.
    pub fn threads<F: FnMut(u64)>(
        name: impl Into<String>,
        count: usize,
        prepare: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        Self::working_threads(name, count, |_| (), prepare)
    }

    /// The same for threads that `work` before each call. That counts in their throughput, but not in a call's time.
    pub fn working_threads<F: FnMut(u64)>(
        name: impl Into<String>,
        count: usize,
        work: impl Fn(u64) + Copy + Send + 'static,
        prepare: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        let (prepare, stage) = (Arc::new(prepare), Arc::new(AtomicU8::new(STOPPED)));
        let counts: Arc<[Count]> = (0..count).map(|_| Count::default()).collect();
        let running = Rc::new(RefCell::new(Vec::<JoinHandle<Vec<f64>>>::new()));
        let (totals, watched, mut each) = (counts.clone(), running.clone(), Duration::from_micros(10));
        let batch = move |calls: u64| {
            let total = || totals.iter().map(|count| count.0.load(Relaxed)).sum::<u64>();
            let (before, start) = (total(), Instant::now());
            // This thread sleeps, so as not to take a core.
            loop {
                thread::sleep(each.mul_f64(calls as f64).clamp(Duration::from_micros(200), Duration::from_millis(50)));
                assert!(!watched.borrow().iter().any(JoinHandle::is_finished), "a caller got a wrong result");
                if let made @ 1.. = total() - before {
                    let elapsed = start.elapsed();
                    each = elapsed.div_f64(made as f64);
                    return elapsed.mul_f64(calls as f64 / made as f64);
                }
            }
        };
        let (own_stage, own_running) = (stage.clone(), running.clone());
        let stop = move || {
            own_stage.store(STOPPED, Relaxed);
            own_running.borrow_mut().drain(..).flat_map(|caller| caller.join().expect("right results")).collect()
        };
        let (timed_stage, stop_timing) = (stage.clone(), stop.clone());
        let time_each = move |time| {
            timed_stage.store(TIMING, Relaxed);
            thread::sleep(time);
            stop_timing()
        };
        let switch = move |on: bool| {
            if !on {
                return drop(stop());
            }
            stage.store(CALLING, Relaxed);
            for index in 0..count {
                let (prepare, stage, counts) = (prepare.clone(), stage.clone(), counts.clone());
                running.borrow_mut().push(thread::spawn(move || {
                    let (mut call, Count(made), mut times) = (prepare(), &counts[index], Vec::new());
                    while let now @ (CALLING | TIMING) = stage.load(Relaxed) {
                        let number = made.load(Relaxed);
                        work(number);
                        let start = (now == TIMING).then(Instant::now);
                        call(number);
                        times.extend(start.map(|start| start.elapsed().as_nanos() as f64));
                        made.store(number + 1, Relaxed);
                    }
                    times
                }));
            }
        };
        Self::batch(name, batch).around(switch).of_several(time_each)
    }
}
