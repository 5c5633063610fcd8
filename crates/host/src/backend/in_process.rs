//! Enclave code that is part of this executable.

use std::any::Any;
use std::cell::Cell;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::time::{Duration, Instant};

use enclave_calls_core::boundary::Region;
use enclave_calls_core::error::Ending;
use enclave_calls_core::trusted::{Platform, ServiceFactory, Trusted};
use enclave_calls_policy::settings::DEFAULT_THREADS;

use super::container::{on_exit, Container, Transition};
use super::driver::{Driver, Launch, Started};

thread_local! {
    /// The modelled cost of the enclave that this thread is in.
    static COST: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub struct InProcess(pub Box<dyn Fn() -> ServiceFactory + Send + Sync>);

impl Driver for InProcess {
    fn name(&self) -> &'static str {
        "in-process"
    }

    fn most_threads(&self) -> usize {
        DEFAULT_THREADS
    }

    fn start(&self, launch: Launch<'_>) -> Result<Started, String> {
        let (cost, memory_limit) = (launch.settings.transition_cost, launch.settings.memory_limit);
        Container::start_here(Native::new(launch.channel.another_view()?, self.0(), memory_limit, cost), launch)
    }
}

/// An enclave that is entered by a function call.
pub struct Native {
    trusted: Trusted,
    cost: Duration,
}

impl Native {
    /// Each crossing burns `cost`.
    pub fn new(region: Region, factory: ServiceFactory, memory_limit: usize, cost: Duration) -> Self {
        let modelled = |operation, word| burning(COST.get(), || on_exit(operation, word));
        let exit = if cost.is_zero() { on_exit } else { modelled };
        let platform = Platform { exit, has_crashed: None, paused_limit: memory_limit / 4 };
        Self { trusted: Trusted::new(region, platform, factory), cost }
    }
}

impl Transition for Native {
    fn enter(&self, operation: u64) -> Result<(), Ending> {
        let enter = || {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.trusted.enter(operation))) {
                self.trusted.end(panic_ending(&*panic, None));
            }
        };
        if self.cost.is_zero() {
            enter();
        } else {
            let outer = COST.replace(self.cost);
            burning(self.cost, enter);
            COST.set(outer);
        }
        Ok(())
    }
}

fn burning(cost: Duration, body: impl FnOnce()) {
    let burn = || {
        let start = Instant::now();
        while start.elapsed() < cost {}
    };
    burn();
    body();
    burn();
}

/// A panic's text may quote a secret, so it leaves the enclave in debug builds only.
pub fn panic_ending(payload: &dyn Any, place: Option<&std::panic::Location<'_>>) -> Ending {
    let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    let message = text.filter(|_| cfg!(debug_assertions)).map(|text| {
        let text: String = text.chars().take(160).collect();
        place.map_or(text.clone(), |place| format!("{text} at {place}"))
    });
    Ending::Panicked { message }
}
