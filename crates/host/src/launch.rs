//! Starts an enclave.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::layout::{Direction, MAX_LOCAL_THREADS, MAX_WORKERS};
use enclave_calls_core::boundary::{Geometry, Inbox};
use enclave_calls_core::composition::matching::{self, Listing, Refusal};
use enclave_calls_core::composition::{Table, Target};
use enclave_calls_core::error::{CallError, Ending, Failure, Fallible, LaunchError, TryLaunchError};
use enclave_calls_core::interface::reserved;
use enclave_calls_core::objects::{Objects, Peer};
use enclave_calls_core::trusted::Ecalls;
use enclave_calls_core::wire::{self, Message};
use enclave_calls_policy::settings::Settings;
use enclave_calls_policy::workers::default_count;

use crate::backend::{Backend, Driver, Launch, ThreadCounts};
use crate::blocking;
use crate::call::Options;
use crate::channel::Channel;
use crate::connection::{Connection, Handler, Handlers, OcallThreads, Served};
use crate::lifecycle::{Exports, Instance, Owner};
use crate::os::clock::now;
use crate::os::threads::{Threads, named};
use crate::proxy::{Endpoint, Proxy, proxy_of};
use crate::reactor::Reactor;
use crate::routing::Router;
use crate::workers::{Workers, count_cores};

/// Starts the enclave. `handler` gets a proxy that does not keep it alive.
pub fn launch<I: Proxy, H: Handler<I::Ocalls, How>, How>(
    backend: Backend<I>,
    handler: impl FnOnce(I) -> H,
    arguments: I::Arguments,
) -> Result<I, TryLaunchError<I::Error>> {
    let add_handler = |endpoint, handlers: &mut _| handler(proxy_of(endpoint)).add_to(handlers);
    start(backend, add_handler, arguments).map(proxy_of)
}

/// [`launch`], without blocking the runtime.
#[cfg(feature = "tokio")]
pub async fn launch_async<I: Proxy<Arguments: Send, Error: Send>, H: Handler<I::Ocalls, How>, How>(
    backend: Backend<I>,
    handler: impl FnOnce(I::Async) -> H + Send + 'static,
    arguments: I::Arguments,
) -> Result<I::Async, TryLaunchError<I::Error>> {
    let handler = |proxy: I| handler(proxy.to_async());
    let launched =
        crate::runtime::off_thread(move || launch(backend, handler, arguments).map(|proxy| proxy.to_async()));
    launched.await.unwrap_or_else(|| Err(LaunchError::Setup("cannot start a thread".into()).into()))
}

/// As [`launch`], for any interface.
pub fn start<I: Ecalls>(
    Backend { driver, settings, .. }: Backend<I>,
    add_handlers: impl FnOnce(Endpoint, &mut Handlers),
    arguments: I::Arguments,
) -> Result<Endpoint, TryLaunchError<I::Error>> {
    let (mut table, mut handlers) = (I::table(), Handlers::default());
    #[cfg(feature = "log")]
    let log_level = crate::logging::serve(&mut table, &mut handlers.blocking);
    #[cfg(not(feature = "log"))]
    let log_level = (&mut table, 0).1;
    let listing = Listing::of(&table)?;
    let owner = Arc::new(Owner(start_enclave(&*driver, &settings, table)?));
    let (instance, channel) = (&owner.0, &owner.0.reactor.connection.channel);
    channel.region.control().settings.log_level.store(log_level, Relaxed);
    add_handlers(Endpoint::for_handler(instance), &mut handlers);
    let (endpoint, bounded) = (Endpoint::owning(owner.clone()), Some(settings.launch_timeout));
    let started = (|| -> Result<(), TryLaunchError<I::Error>> {
        start_serving(instance, handlers)?;
        let bounded = endpoint.with_options(|options| options.timeout = bounded);
        greet(&bounded, &instance.exports.table, &listing, &settings)?;
        let made = I::call_constructor(Target::new(&bounded, reserved::CONSTRUCT), arguments);
        made.map_err(|error| failed(error, &settings))?.map_err(TryLaunchError::Constructor)?;
        measure(&instance.reactor, &bounded.options).map_err(|error| failed(*error, &settings))?;
        Ok(driver.finish_launch(channel, &settings)?)
    })();
    started.inspect_err(|_| drop(channel.end(Ending::ShutDown)))?;
    event!(info, backend = driver.name(), interface = instance.exports.table.name, "the enclave has started");
    Ok(endpoint)
}

/// Whether a host that has the proxy `Host` could launch an enclave that serves `Image`. The error is the launch's.
pub fn check_compatible<Host: Ecalls, Image: Ecalls>() -> Result<(), LaunchError> {
    let host = Host::table();
    matching::bind(&Image::table(), &Listing::of(&host)?).map(drop).map_err(|refusal| refusal.explain(&host))
}

/// Starts an enclave that has run none of the user's code yet.
fn start_enclave(driver: &dyn Driver, settings: &Settings, table: Table) -> Result<Arc<Instance>, LaunchError> {
    settings.check_ranges()?;
    // Each enclave thread can have an OCALL out, and another from a task that it runs meanwhile.
    let ocall_slots = 2 * settings.threads.unwrap_or(driver.most_threads()) + MAX_WORKERS;
    let geometry = Geometry([settings.slots, table.methods(Direction::Ocall).next().map_or(1, |_| ocall_slots)]);
    let (channel, memory) = Channel::create(driver.name(), geometry, settings)?;
    let router = Router::new(&channel, &table, settings)?;

    let cores = count_cores(settings.affinity);
    let workers = [settings.workers, settings.host_workers].map(|set| set.unwrap_or(default_count(cores)));
    let (workers_are_explicit, stack_size) = (settings.workers.is_some(), settings.stack_size);
    let local = if driver.can_spawn() { 0 } else { usize::min(cores, MAX_LOCAL_THREADS) };
    let counts =
        ThreadCounts { threads: settings.threads, workers: workers[0], workers_are_explicit, local, stack_size };
    let (threads, tied_method) = (Arc::<Threads>::default(), router.methods.tied());
    let started = driver.start(Launch { channel: &channel, memory, settings, counts, tied_method, threads: &threads });
    let started = started.inspect_err(|_| drop(channel.end(Ending::ShutDown)))?;

    let workers = Workers::new(&channel, settings, started.process, cores, workers, local);
    Ok(Arc::new(Instance {
        reactor: Reactor::new(Connection::new(channel, router, workers, started.entry)),
        exports: Arc::new(Exports { table, objects: Objects::new(settings.object_limit) }),
        threads,
        #[cfg(feature = "tokio")]
        staging: crate::staging::Staging::new(),
    }))
}

fn start_serving(instance: &Arc<Instance>, handlers: Handlers) -> Result<(), LaunchError> {
    let served = Served::new(handlers, &instance.exports.table, Arc::new(Endpoint::for_handler(instance)))?;
    let (connection, own) = (&instance.reactor.connection, instance.clone());
    instance.threads.spawn(named("enclave-reactor"), move || {
        own.reactor.run();
        own.exports.objects.close();
    })?;
    connection.handler.get_or_init(|| served);
    if !connection.router.methods.ocalls().is_empty() {
        OcallThreads::start(connection.clone(), instance.threads.clone())?;
    }
    Ok(())
}

fn failed(error: CallError, settings: &Settings) -> LaunchError {
    match error {
        CallError::Ended { cause: Ending::Setup(cause), .. } => LaunchError::Setup(cause),
        CallError::Ended { cause, .. } => LaunchError::Ended(cause),
        CallError::Failed { reason: Failure::TimedOut, .. } => LaunchError::TimedOut(settings.launch_timeout),
        CallError::Failed { reason, .. } => LaunchError::Setup(reason.to_string()),
    }
}

/// Has the enclave match its methods with the host's.
fn greet(enclave: &Endpoint, table: &Table, listing: &Listing, settings: &Settings) -> Result<(), LaunchError> {
    let (hello, mut inbox) = (Message::own(reserved::HELLO_LIMIT, listing), Inbox::default());
    let answer = enclave.call(reserved::HELLO, &hello, &mut inbox, None).and_then(|()| {
        wire::decode_within::<Result<(), Refusal>>(inbox.bytes(), reserved::HELLO_LIMIT)
            .map_err(Failure::after_starting)
    });
    answer.map_err(|error| failed(*error, settings))?.map_err(|refusal| refusal.explain(table))
}

/// Times the transitions, and starts routing by them.
fn measure(reactor: &Reactor, bounded: &Options) -> Fallible {
    let mut inbox = Inbox::default();
    let mut typical_ping = |options: &Options| {
        let mut times = [0; 7];
        for time in &mut times {
            let start = now();
            blocking::call(reactor, options, reserved::PING, &Message::new(0), &mut inbox)?;
            *time = now() - start;
        }
        times.sort_unstable();
        Fallible::Ok(times[2])
    };
    let Connection { channel, router, workers, occupancy, entry, .. } = &*reactor.connection;
    let handing_over = typical_ping(bounded)?;
    let entering = if entry.is_some() { typical_ping(&Options::default())? } else { handing_over };
    workers.start();
    router.set_transitions([entering, handing_over]);
    reactor.connection.fit_to_cores();
    occupancy.set_threads(channel.region.control().settings.threads.load(Relaxed) as usize);
    Ok(())
}
