//! Programs of tasks, and a value for stocks.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use enclave_calls::{Task, TaskError, Tasks};
use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

/// One node of a graph of tasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// The [`mix`] of these earlier steps.
    Mix(Vec<usize>),
    /// An input that gets this value once all steps are declared, or whose supplier is dropped then.
    Input(Option<u64>),
}

/// A step's value, and how often its body ran.
pub type Outcome = (Result<u64, TaskError>, u64);

/// A value that depends on the step's number and on each input, in order.
pub fn mix(step: usize, inputs: impl IntoIterator<Item = u64>) -> u64 {
    inputs.into_iter().fold(step as u64, |hash, input| hash.wrapping_mul(0x100_0000_01b3) ^ input)
}

pub(crate) fn run_plan(tasks: &Tasks, steps: Vec<Step>, asks: Vec<usize>) -> Result<Vec<Outcome>, TaskError> {
    let runs: Arc<[AtomicU64]> = steps.iter().map(|_| AtomicU64::new(0)).collect();
    let (mut declared, mut suppliers) = (Vec::<Task<u64>>::new(), Vec::new());
    for (number, step) in steps.into_iter().enumerate() {
        declared.push(match step {
            Step::Mix(needs) => {
                let (needs, runs): (Vec<_>, _) =
                    (needs.iter().map(|&need| declared[need].clone()).collect(), runs.clone());
                tasks.after(needs, move |values| {
                    runs[number].fetch_add(1, SeqCst);
                    mix(number, values.into_iter().copied())
                })?
            }
            Step::Input(value) => {
                let (supplier, input) = tasks.input()?;
                suppliers.push(value.map(|value| (supplier, value)));
                input
            }
        });
    }
    suppliers.into_iter().flatten().for_each(|(supplier, value)| supplier.supply(value));
    Ok(asks.into_iter().map(|ask| (declared[ask].get().copied(), runs[ask].load(SeqCst))).collect())
}

pub(crate) fn chain(tasks: &Tasks, len: u64) -> Result<(u64, u64), TaskError> {
    let (finished, mut last, mut most_pending) = (Arc::new(AtomicU64::new(0)), tasks.spawn(|| 0)?, 0);
    for declared in 1..=len {
        let counter = finished.clone();
        last = tasks.after(last, move |before| {
            counter.fetch_add(1, SeqCst);
            before + 1
        })?;
        most_pending = most_pending.max(declared - finished.load(SeqCst));
    }
    Ok((*last.get()?, most_pending))
}

/// What has happened to the serial numbers of one enclave.
#[derive(Default)]
pub(crate) struct History {
    pub made: AtomicU64,
    pub wiped: AtomicU64,
}

/// A number that is made once, and that notes being wiped.
pub(crate) struct Serial(pub u64, Arc<History>);

impl Serial {
    pub fn next(history: &Arc<History>) -> Self {
        Self(history.made.fetch_add(1, SeqCst) + 1, history.clone())
    }
}

impl Zeroize for Serial {
    fn zeroize(&mut self) {
        self.0.zeroize();
        self.1.wiped.fetch_add(1, SeqCst);
    }
}
