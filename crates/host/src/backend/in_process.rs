//! Enclave code that is part of this executable.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use enclave_calls_core::boundary::Region;
use enclave_calls_core::error::{Ending, LaunchError};
use enclave_calls_core::trusted::{Contain, Platform, ServiceFactory, Trusted};
use enclave_calls_policy::settings::DEFAULT_THREADS;

use super::container::{Container, Transition, on_exit};
use super::driver::{Driver, Launch, Started};
use crate::os::unwinding;

thread_local! {
    /// The modelled cost of the enclave that this thread is in.
    static COST: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub struct InProcess(Box<dyn Fn() -> ServiceFactory + Send + Sync>);

impl InProcess {
    /// Each launch has `make` wrap the one constructor.
    pub fn new<F: Send + Sync + 'static>(construct: F, make: fn(Arc<F>) -> ServiceFactory) -> Self {
        let shared = Arc::new(construct);
        Self(Box::new(move || make(shared.clone())))
    }
}

impl Driver for InProcess {
    fn name(&self) -> &'static str {
        "in-process"
    }

    fn most_threads(&self) -> usize {
        DEFAULT_THREADS
    }

    fn can_spawn(&self) -> bool {
        true
    }

    fn start(&self, launch: Launch<'_>) -> Result<Started, LaunchError> {
        let (cost, memory_limit) = (launch.settings.transition_cost, launch.settings.memory_limit);
        let native = Native::new(launch.channel.another_view()?, self.0(), memory_limit, cost, contain);
        Container::start_here(native, launch)
    }
}

/// An enclave that is entered by a function call.
pub struct Native {
    trusted: Trusted,
    cost: Duration,
    contain: Contain,
}

impl Native {
    /// Each crossing burns `cost`.
    pub fn new(region: Region, factory: ServiceFactory, memory_limit: usize, cost: Duration, contain: Contain) -> Self {
        let modelled = |operation, word| burning(COST.get(), || on_exit(operation, word));
        let exit = if cost.is_zero() { on_exit } else { modelled };
        let platform = Platform { exit, has_crashed: None, paused_limit: memory_limit / 4, contain: Some(contain) };
        Self { trusted: Trusted::new(region, platform, factory), cost, contain }
    }
}

impl Transition for Native {
    fn enter(&self, operation: u64) -> Result<(), Ending> {
        let enter = || {
            let contained = || (self.contain)(&mut || self.trusted.enter(operation), &|cause| self.trusted.end(cause));
            let _ = catch_unwind(AssertUnwindSafe(contained));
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

fn contain(body: &mut dyn FnMut(), end: &dyn Fn(Ending)) {
    unwinding::observe(body, &|payload| end(panic_ending(panic_text(payload), None)));
}

pub fn panic_text(payload: &dyn Any) -> &str {
    let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("(a value that is not text)")
}

/// Code of the host's own executable has no secrets from it. The text is cut to what an exit report holds.
pub fn panic_ending(text: &str, place: Option<&str>) -> Ending {
    let place = place.map(|place| format!(" at {place}")).unwrap_or_default();
    let kept = text.floor_char_boundary(700);
    let place = &place[place.ceil_char_boundary(place.len().saturating_sub(250))..];
    Ending::Panicked {
        message: Some(format!("{}{}{place}", &text[..kept], if kept < text.len() { "…" } else { "" }))
    }
}
