//! A contender whose calls come from several threads, back to back.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Contender;

#[derive(Default)]
#[repr(align(128))]
struct Count(AtomicU64);

impl Contender<'_> {
    /// The time for each call when `count` threads all make them. Each thread gets its function from `prepare`.
    pub fn threads<F: FnMut(u64)>(
        name: impl Into<String>,
        count: usize,
        prepare: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        let (prepare, stop) = (Arc::new(prepare), Arc::new(AtomicBool::new(false)));
        let counts: Arc<[Count]> = (0..count).map(|_| Count::default()).collect();
        let running = Rc::new(RefCell::new(Vec::<JoinHandle<()>>::new()));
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
        let switch = move |on: bool| {
            stop.store(!on, Relaxed);
            running.borrow_mut().drain(..).for_each(|caller| caller.join().expect("right results"));
            for index in (0..count).filter(|_| on) {
                let (prepare, stop, counts) = (prepare.clone(), stop.clone(), counts.clone());
                running.borrow_mut().push(thread::spawn(move || {
                    let (mut call, Count(made)) = (prepare(), &counts[index]);
                    while !stop.load(Relaxed) {
                        call(made.load(Relaxed));
                        made.store(made.load(Relaxed) + 1, Relaxed);
                    }
                }));
            }
        };
        Self::batch(name, batch).around(switch)
    }
}
