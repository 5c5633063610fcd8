//! Starts an enclave.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use enclave_calls_core::boundary::{Geometry, Inbox};
use enclave_calls_core::error::{CallError, Ending, Failure, Inert};
use enclave_calls_core::interface::{Interface, Serves};
use enclave_calls_core::protocol::layout::{Direction, MAX_SLOTS, MAX_THREADS, MAX_WORKERS, MESSAGE_LIMITS, VERSION};
use enclave_calls_core::trusted::reserved;
use enclave_calls_core::wire::{self, Message};

use crate::backend::{Affinity, Backend, Place, Settings};
use crate::calls::{HostCrew, Options, Served, Slots};
use crate::handle::{Enclave, Proxy};
use crate::inside::pool::Pool;
use crate::inside::{Door, InProcess, Inside, Staffing, DEFAULT_THREADS};
use crate::jail::{Jail, Occupant};
use crate::keeper::Keeper;
use crate::life::Owner;
use crate::lock;
use crate::os::memory::Mapping;
use crate::os::process;
use crate::routing::{default_workers, GraphTimes, Router, Trait, Workers};
use crate::shared::Shared;

/// Why an enclave did not start.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LaunchError {
    /// A setting is out of range, or the backend cannot run here. The text says which, and what to do.
    Setup(String),
    /// The two halves were built from different versions of a trait, or of a type that it carries.
    Mismatch {
        /// The host's ECALL trait.
        host: &'static str,
        /// The enclave's.
        enclave: String,
    },
    /// The enclave ended while it was making its state.
    Ended(Ending),
    /// It did not answer within the launch timeout.
    TimedOut(Duration),
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot launch the enclave: ")?;
        match self {
            Self::Setup(cause) => Inert(cause).fmt(f),
            Self::Mismatch { host, enclave } => write!(
                f,
                "its interface `{}` is not the host's `{host}`; a method, an OCALL or a type that they carry differs, \
                 so build both halves from the same source",
                Inert(enclave)
            ),
            Self::Ended(cause) => cause.fmt(f),
            Self::TimedOut(timeout) => write!(f, "it did not start within {timeout:?}; raise `launch_timeout`"),
        }
    }
}

impl std::error::Error for LaunchError {}

/// Serves the OCALLs of the proxy `O`: any type that implements its trait, or with the `tokio` feature its
/// `Async` twin. `How` tells the two apart, and is inferred.
pub trait Handler<O, How>: Send + Sync + 'static {
    #[doc(hidden)]
    const IS_AWAITED: bool;

    #[doc(hidden)]
    fn erase(self) -> Result<Served, LaunchError>;
}

/// Marks a [`Handler`] with plain methods.
pub struct Blocking;

impl<O: Serves<T>, T: Send + Sync + 'static> Handler<O, Blocking> for T {
    const IS_AWAITED: bool = false;

    fn erase(self) -> Result<Served, LaunchError> {
        Ok(Served::Blocking(Box::new(move |call| O::dispatch(&self, call.masked::<O>()))))
    }
}

/// Starts the enclave. `handler` gets a proxy that does not keep it alive.
pub fn launch<I: Proxy, H: Handler<I::Ocalls, How>, How>(
    backend: Backend<I>,
    handler: impl FnOnce(I) -> H,
) -> Result<I, LaunchError> {
    let traits = [Trait(I::NAME, I::METHODS), Trait(I::Ocalls::NAME, I::Ocalls::METHODS)];
    let (Backend { place, settings, .. }, fingerprint) = (backend, I::fingerprint());
    let (shared, memory) = prepare(&place, &settings, traits, H::IS_AWAITED).map_err(LaunchError::Setup)?;
    let owner = Arc::new(Owner(shared.clone()));
    let started = handler(I::from_enclave(Enclave::cyclic(&shared))).erase().and_then(|handler| {
        shared.handler.get_or_init(|| handler);
        start(&shared, place, &settings, memory).map_err(LaunchError::Setup)?;
        greet(&shared, &settings, I::NAME, fingerprint)
    });
    if let Err(error) = started {
        shared.end_with(Ending::ShutDown);
        return Err(error);
    }
    event!(info, backend = shared.backend, interface = I::NAME, "the enclave has started");
    Ok(I::from_enclave(Enclave::owning(owner)))
}

fn within(name: &str, value: Option<usize>, range: RangeInclusive<usize>) -> Result<(), String> {
    match value {
        Some(value) if !range.contains(&value) => {
            Err(format!("`{name}` is {value}, but has to be from {} to {}", range.start(), range.end()))
        }
        _ => Ok(()),
    }
}

fn prepare(
    place: &Place,
    settings: &Settings,
    traits: [Trait; 2],
    always_detached: bool,
) -> Result<(Arc<Shared>, std::os::fd::OwnedFd), String> {
    within("threads", settings.threads, 1..=MAX_THREADS)?;
    within("workers", settings.workers, 0..=MAX_WORKERS)?;
    within("host_workers", settings.host_workers, 0..=MAX_WORKERS)?;
    within("slots", Some(settings.slots), 1..=MAX_SLOTS)?;
    within("message_limit", Some(settings.message_limit), MESSAGE_LIMITS)?;
    within("task_limit", Some(settings.task_limit), 1..=1 << 24)?;
    if !settings.transition_cost.is_zero() && !matches!(place, Place::InProcess(_)) {
        return Err("`transition_cost` is for the in-process backend; this one has a real transition".into());
    }
    // Each enclave thread can have an OCALL out, and another from a task that it runs meanwhile. The number of
    // an image's threads is not known yet.
    let threads =
        settings.threads.unwrap_or(if matches!(place, Place::Jail(_)) { DEFAULT_THREADS } else { MAX_THREADS / 2 });
    let has_ocalls = !traits[1].1.is_empty();
    let geometry = Geometry([settings.slots, if has_ocalls { 2 * threads + MAX_WORKERS } else { 1 }]);
    let no_memory = |error| format!("cannot map {} bytes of shared memory: {error}", geometry.size());
    let (mapping, memory) = Mapping::create(geometry).map_err(no_memory)?;
    let region = mapping.region().map_err(no_memory)?;
    let words = &region.control().settings;
    words.version.store(VERSION, Relaxed);
    words.message_limit.store(settings.message_limit as u64, Relaxed);
    words.task_limit.store(settings.task_limit as u64, Relaxed);

    let cores = std::thread::available_parallelism().ok().filter(|_| settings.affinity != Affinity::Sharing);
    let cores = cores.map_or(1, usize::from);
    let counts = [settings.workers, settings.host_workers].map(|count| count.unwrap_or(default_workers(cores)));
    let router = Router::new(traits, settings, geometry, [cores > 1 && counts[0] > 0, cores > 1])?;
    if let Some(method) = router.tied_method().filter(|_| place.is_jailed()) {
        return Err(format!(
            "`{method}` is tied to its caller's thread, which cannot enter a jail; use the ordinary route"
        ));
    }
    let shared = Shared {
        backend: place.name(),
        message_limit: settings.message_limit,
        slots: Slots::new(region.queue(Direction::Ecall)),
        workers: Workers::new(settings, &region, cores, counts),
        graph_times: GraphTimes::new(traits[0].1.len()),
        keeper: Keeper::new(geometry),
        handler: OnceLock::new(),
        inside: OnceLock::new(),
        is_jailed: place.is_jailed(),
        jail: Jail::default(),
        closed: false.into(),
        ending: OnceLock::new(),
        fork_generation: process::watch_forks(),
        threads: Default::default(),
        awaited_nested: 0.into(),
        always_detached,
        router,
        mapping,
        geometry,
        region,
    };
    Ok((Arc::new(shared), memory))
}

fn start(shared: &Arc<Shared>, place: Place, settings: &Settings, memory: std::os::fd::OwnedFd) -> Result<(), String> {
    let no_thread = |error| format!("cannot start a thread: {error}");
    let staffing = Staffing {
        threads: settings.threads,
        workers: shared.workers.count(Direction::Ecall),
        workers_are_explicit: settings.workers.is_some(),
        stack_size: settings.stack_size,
    };
    let region = || shared.mapping.region().map_err(|error| error.to_string());
    let jail = |occupant| Jail::start(shared, occupant, staffing, settings.memory_limit, memory).map(|()| None);
    let door: Option<Box<dyn Door>> = match place {
        Place::Jail(recipe) => jail(Occupant::Native(recipe))?,
        Place::SgxJail(image) => jail(Occupant::Sgx(image, settings.debuggable))?,
        Place::InProcess(blueprint) => Some(Box::new(InProcess::new(region()?, blueprint(), settings.transition_cost))),
        Place::Sgx(image) => Some(Box::new(image.load(settings.debuggable, &shared.mapping)?)),
        Place::Attached(enclave) => Some(Box::new(enclave.open(settings.threads, &shared.mapping)?)),
    };
    if let Some(door) = door {
        let host = Arc::downgrade(shared);
        let inside =
            Inside::new(door, region()?, staffing, move |cause| drop(host.upgrade().map(|host| host.end_with(cause))))?;
        let pool = shared.inside.get_or_init(|| inside.clone()).start(|| Ok(()))?;
        let close = move |shared: &Arc<Shared>| {
            inside.finish(pool);
            shared.end_with(Ending::ShutDown);
        };
        shared.spawn("enclave-monitor", close).map_err(no_thread)?;
    }
    shared.spawn("enclave-keeper", |shared| shared.keep()).map_err(no_thread)?;
    if shared.router.method_count(Direction::Ocall) > 0 {
        let (workers, relief) = (shared.workers.count(Direction::Ocall), settings.threads.unwrap_or(DEFAULT_THREADS));
        let pool = Pool::start(Arc::new(HostCrew(shared.clone())), workers, relief, 2 << 20, || Ok(()))?;
        lock(&shared.threads).extend(pool.0);
    }
    Ok(())
}

/// Compares the halves, and times the transitions.
fn greet(shared: &Shared, settings: &Settings, name: &'static str, fingerprint: u64) -> Result<(), LaunchError> {
    let failed = |error: Box<CallError>| match *error {
        CallError::Ended { cause: Ending::Setup(cause), .. } => LaunchError::Setup(cause),
        CallError::Ended { cause, .. } => LaunchError::Ended(cause),
        CallError::Failed { reason: Failure::TimedOut, .. } => LaunchError::TimedOut(settings.launch_timeout),
        CallError::Failed { reason, .. } => LaunchError::Setup(reason.to_string()),
    };
    let bounded = Options { timeout: Some(settings.launch_timeout), refuse_when_busy: false };
    let (mut hello, mut inbox) = (Message::new(8), Inbox::default());
    hello.put_copy(&fingerprint);
    shared.call(&bounded, reserved::HELLO, &hello, &mut inbox).map_err(failed)?;
    let (enclave, theirs): (String, u64) =
        wire::decode(inbox.bytes(), 0).map_err(|error| failed(error.after_starting()))?;
    if theirs != fingerprint {
        return Err(LaunchError::Mismatch { host: name, enclave });
    }

    let mut median_ping = |options: &Options| {
        let mut times = [Duration::ZERO; 7];
        for time in &mut times {
            let start = Instant::now();
            shared.call(options, reserved::PING, &Message::new(0), &mut inbox).map_err(failed)?;
            *time = start.elapsed();
        }
        times.sort_unstable();
        Ok(times[2])
    };
    let handing_over = median_ping(&bounded)?;
    let entering = if shared.inside.get().is_some() { median_ping(&Options::default())? } else { handing_over };
    shared.router.set_transitions(&shared.region, [entering, handing_over]);
    shared.workers.set_transition(&shared.region, entering);

    // A small enclave may have started fewer workers than the default.
    let started = shared.region.control().settings.workers.load(Relaxed) as usize;
    shared.workers.counts[Direction::Ecall as usize].fetch_min(started, Relaxed);
    for direction in [Direction::Ecall, Direction::Ocall] {
        shared.workers.placement.pin_workers(&shared.region, direction, shared.workers.count(direction));
    }
    Ok(())
}
