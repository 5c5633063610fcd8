//! Starts an enclave.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::Arc;

use enclave_calls_core::boundary::layout::{MAX_LOCAL_THREADS, MAX_WORKERS};
use enclave_calls_core::boundary::{Geometry, Inbox};
use enclave_calls_core::error::{CallError, Ending, Failure, LaunchError};
use enclave_calls_core::interface::Interface;
use enclave_calls_core::trusted::reserved;
use enclave_calls_core::wire::{self, Message};
use enclave_calls_policy::methods::Trait;
use enclave_calls_policy::settings::Settings;
use enclave_calls_policy::workers::default_count;

use crate::backend::{Backend, Driver, Launch, ThreadCounts};
use crate::blocking;
use crate::call::Options;
use crate::channel::Channel;
use crate::connection::{Connection, Handler, OcallThreads, Served};
use crate::lifecycle::{Instance, Owner};
use crate::os::clock::now;
use crate::os::threads::{named, Threads};
use crate::proxy::{Enclave, Proxy};
use crate::reactor::Reactor;
use crate::routing::Router;
use crate::workers::{count_cores, Workers};

/// Starts the enclave. `handler` gets a proxy that does not keep it alive.
pub fn launch<I: Proxy, H: Handler<I::Ocalls, How>, How>(
    Backend { driver, settings, .. }: Backend<I>,
    handler: impl FnOnce(I) -> H,
) -> Result<I, LaunchError> {
    let traits = [Trait(I::NAME, I::METHODS), Trait(I::Ocalls::NAME, I::Ocalls::METHODS)];
    let owner = Arc::new(Owner(start_enclave(&*driver, &settings, traits).map_err(LaunchError::Setup)?));
    let handler = handler(I::from_enclave(Enclave::for_handler(&owner.0))).erase();
    let serving = handler.and_then(|handler| start_serving(&owner.0, handler)).map_err(LaunchError::Setup);
    let greeted = serving.and_then(|()| greet(&owner.0.reactor, &settings, I::NAME, I::fingerprint()));
    let channel = &owner.0.reactor.connection.channel;
    if let Err(error) = greeted.and_then(|()| driver.finish_launch(channel, &settings).map_err(LaunchError::Setup)) {
        channel.end(Ending::ShutDown);
        return Err(error);
    }
    event!(info, backend = driver.name(), interface = I::NAME, "the enclave has started");
    Ok(I::from_enclave(Enclave::owning(owner)))
}

/// [`launch`], without blocking the runtime.
#[cfg(feature = "tokio")]
pub async fn launch_async<I: Proxy, H: Handler<I::Ocalls, How>, How>(
    backend: Backend<I>,
    handler: impl FnOnce(I::Async) -> H + Send + 'static,
) -> Result<I::Async, LaunchError> {
    let launch = move || launch(backend, |proxy: I| handler(proxy.to_async())).map(|proxy| proxy.to_async());
    let launched = crate::runtime::off_thread(launch).await;
    launched.unwrap_or_else(|| Err(LaunchError::Setup("cannot start a thread".into())))
}

/// Starts an enclave that has run none of the user's code yet.
fn start_enclave(driver: &dyn Driver, settings: &Settings, traits: [Trait; 2]) -> Result<Arc<Instance>, String> {
    settings.check_ranges()?;
    // Each enclave thread can have an OCALL out, and another from a task that it runs meanwhile.
    let ocall_slots = 2 * settings.threads.unwrap_or(driver.most_threads()) + MAX_WORKERS;
    let geometry = Geometry([settings.slots, if traits[1].1.is_empty() { 1 } else { ocall_slots }]);
    let (channel, memory) = Channel::create(driver.name(), geometry, settings)?;
    let router = Router::new(&channel, traits, settings)?;

    let cores = count_cores(settings.affinity);
    let workers = [settings.workers, settings.host_workers].map(|set| set.unwrap_or(default_count(cores)));
    let (workers_are_explicit, stack_size) = (settings.workers.is_some(), settings.stack_size);
    let local = if driver.can_spawn() { 0 } else { cores.min(MAX_LOCAL_THREADS) };
    let counts =
        ThreadCounts { threads: settings.threads, workers: workers[0], workers_are_explicit, local, stack_size };
    let (threads, tied_method) = (Arc::<Threads>::default(), router.methods.tied());
    let started = driver.start(Launch { channel: &channel, memory, settings, counts, tied_method, threads: &threads });
    let started = started.inspect_err(|_| drop(channel.end(Ending::ShutDown)))?;

    let workers = Workers::new(&channel, settings, started.process, cores, workers, local);
    Ok(Arc::new(Instance {
        reactor: Reactor::new(Connection::new(channel, router, workers, started.entry)),
        threads,
        #[cfg(feature = "tokio")]
        staging: crate::staging::Staging::new(),
    }))
}

fn start_serving(instance: &Arc<Instance>, handler: Served) -> Result<(), String> {
    let (connection, own) = (&instance.reactor.connection, instance.clone());
    instance.threads.spawn(named("enclave-reactor"), move || own.reactor.run())?;
    connection.handler.get_or_init(|| handler);
    if !connection.router.methods.ocalls().is_empty() {
        OcallThreads::start(connection.clone(), instance.threads.clone())?;
    }
    Ok(())
}

/// Compares the halves, and times the transitions.
fn greet(reactor: &Reactor, settings: &Settings, name: &'static str, fingerprint: u64) -> Result<(), LaunchError> {
    let failed = |error: Box<CallError>| match *error {
        CallError::Ended { cause: Ending::Setup(cause), .. } => LaunchError::Setup(cause),
        CallError::Ended { cause, .. } => LaunchError::Ended(cause),
        CallError::Failed { reason: Failure::TimedOut, .. } => LaunchError::TimedOut(settings.launch_timeout),
        CallError::Failed { reason, .. } => LaunchError::Setup(reason.to_string()),
    };
    let bounded = Options { timeout: Some(settings.launch_timeout), ..Options::default() };
    let (hello, mut inbox) = (Message::own(8, &fingerprint), Inbox::default());
    blocking::call(reactor, &bounded, reserved::HELLO, &hello, &mut inbox).map_err(failed)?;
    let (enclave, theirs): (String, u64) =
        wire::decode(inbox.bytes()).map_err(|error| failed(error.after_starting()))?;
    if theirs != fingerprint {
        return Err(LaunchError::Mismatch { host: name, enclave });
    }

    let mut typical_ping = |options: &Options| {
        let mut times = [0; 7];
        for time in &mut times {
            let start = now();
            blocking::call(reactor, options, reserved::PING, &Message::new(0), &mut inbox).map_err(failed)?;
            *time = now() - start;
        }
        times.sort_unstable();
        Ok(times[2])
    };
    let Connection { channel, router, workers, occupancy, entry, .. } = &*reactor.connection;
    let handing_over = typical_ping(&bounded)?;
    let entering = if entry.is_some() { typical_ping(&Options::default())? } else { handing_over };
    workers.start();
    router.set_transitions([entering, handing_over]);
    reactor.connection.fit_to_cores();
    occupancy.set_threads(channel.region.control().settings.threads.load(Relaxed) as usize);
    Ok(())
}
