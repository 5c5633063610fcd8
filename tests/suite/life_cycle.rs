//! Starting, stopping and dying.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use conformance_enclave::SubjectProxy;
use enclave_calls::{Backend, CallError, Ending, Failure};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use crate::rig::isolation::this_test;
use crate::rig::{Case, Client, MIB, PATIENCE, Place, assert_mentions, eventually, interrupted, process};

fn ended<T>(cause: &Ending, may_have_run: bool) -> Result<T, CallError> {
    Err(CallError::Ended { cause: cause.clone(), may_have_run })
}

/// Has `strike` end an enclave while another call is in it. Checks that every caller hears the same cause and that
/// a new enclave starts afresh, and returns the cause.
fn cause_of(case: &Case, strike: impl FnOnce(&Client) -> CallError) -> Ending {
    let client = case.launch_with(|backend| backend.memory_limit(64 * MIB));
    let bystander = client.hold_at(1);
    let cause = strike(&client).ending().expect("the enclave has ended").clone();
    client.desk.open(1);
    assert_eq!(bystander.join().unwrap(), ended(&cause, true));
    assert_eq!(call!(client.bump()), ended(&cause, false));
    assert_eq!(client.ending().as_ref(), Some(&cause));
    let successor = case.launch();
    assert_eq!(call!(successor.count()), Ok(0));
    assert_eq!(client.desk.arrivals(), [1]);
    cause
}

/// Runs `host` in another process, in which it leaves an enclave running. Returns that process and its jail.
fn other_host(place: &Place, host: impl FnOnce(Client)) -> (std::process::Child, Option<u32>) {
    const ROLE: &str = "CONFORMANCE_OTHER_HOST";
    if std::env::var_os(ROLE).is_some() {
        let client = place.launch(|backend| backend.route(enclave_calls::Route::Switchless));
        (0..100).for_each(|value| assert_eq!(client.add(value, 1), Ok(value + 1)));
        eprintln!("{}", client.jail_id().unwrap_or(0));
        host(client);
        std::process::exit(0);
    }
    let mut child = this_test().env(ROLE, "1").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let jail: u32 = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
    assert_eq!(jail != 0, place.kind.is_jailed());
    (child, (jail != 0).then_some(jail))
}

fn assert_exits_cleanly(place: &Place, host: impl FnOnce(Client)) {
    let (mut host, jail) = other_host(place, host);
    assert_eq!(host.wait().unwrap().code(), Some(0));
    eventually("the jail is gone", || !jail.is_some_and(process::is_running));
}

on! { every_backend:
    fn a_shutdown_lets_running_calls_finish_and_drops_the_state(case: &Case) {
        let client = case.launch();
        call!(client.promise_farewell()).unwrap();
        let holder = client.hold_at(1);
        let closer = client.spawn(|client| call_shutdown(&client, PATIENCE));
        eventually("new calls are refused", || call!(client.add(1, 2)) == ended(&Ending::ShutDown, false));
        client.desk.open(1);
        assert_eq!(holder.join().unwrap(), Ok(Ok(vec![])));
        assert!(closer.join().unwrap());
        assert_eq!((client.ending(), client.desk.farewells()), (Some(Ending::ShutDown), 1));
    }

    fn a_shutdown_returns_although_a_call_is_stuck_and_every_caller_is_answered(case: &Case) {
        let client = case.launch_with(|backend| backend.slots(1));
        // With a timeout, the caller's own thread is not the one that sticks.
        let stuck = client.through(client.with_timeout(10 * PATIENCE)).hold_at(1);
        let waiter = client.spawn(|client| call!(client.bump()));
        eventually("a caller waits for the slot", || client.stats().waiting == 1);
        assert!(!call_shutdown(&client, Duration::from_millis(20)));
        assert_eq!(stuck.join().unwrap(), ended(&Ending::ShutDown, true));
        assert_eq!(waiter.join().unwrap(), ended(&Ending::ShutDown, false));
    }

    fn a_panic_ends_the_enclave_and_reaches_every_caller(case: &Case) {
        let cause = cause_of(case, |client| call!(client.panic()).unwrap_err());
        let Ending::Panicked { message } = cause else { panic!("{cause}") };
        // The image is a release build.
        assert_eq!(message.is_some(), case.place.kind.sgx().is_none());
        message.into_iter().for_each(|text| assert_mentions(text, &["the subject gives up"]));
    }

    fn a_handler_that_panics_fails_its_ocall_and_nothing_else(case: &Case) {
        let client = case.launch();
        for value in 0..20 {
            assert_eq!(call!(client.upset_outside()), Ok(interrupted(Failure::HandlerPanicked)));
            assert_eq!(call!(client.double_outside(value)), Ok(Ok(2 * value)));
        }
    }

    fn a_host_that_drops_its_handle_exits_cleanly(place: &Place) {
        assert_exits_cleanly(place, drop);
    }

    fn a_host_that_leaks_its_handle_exits_cleanly(place: &Place) {
        assert_exits_cleanly(place, std::mem::forget);
    }

    fn a_host_exits_cleanly_while_a_method_never_returns(place: &Place) {
        assert_exits_cleanly(place, |client| {
            client.spawn(|client| client.hang());
            eventually("the method has started", || client.count() == Ok(1));
        });
    }

    fn a_thousand_launches_leave_nothing_behind(place: &Place) {
        let place = place.resized(MIB, 1);
        let cycle = || assert_eq!(place.launch(|backend| backend.threads(1)).double_outside(4), Ok(Ok(8)));
        let threads = process::count("task");
        cycle();
        eventually("the first enclave's threads are gone", || process::count("task") == threads);
        let (descriptors, heap) = (process::count("fd"), conformance_enclave::heap::usage().live);
        let resident = process::memory(std::process::id(), "VmRSS");
        (0..1000).for_each(|_| cycle());
        eventually("the threads are gone", || process::count("task") == threads);
        assert_eq!(process::count("fd"), descriptors);
        assert!(!process::mappings().contains("memfd:enclave-calls"));
        assert_eq!(waitpid(None, None), Err(nix::errno::Errno::ECHILD));
        let growth = conformance_enclave::heap::usage().live.saturating_sub(heap);
        assert!(growth < 1000, "the heap has grown by {growth} bytes");
        let growth = process::memory(std::process::id(), "VmRSS").saturating_sub(resident);
        assert!(growth < 8 * MIB, "the process has grown by {growth} bytes");
    }

    fn the_enclave_outlives_the_thread_that_launched_it(case: &Case) {
        let launch = || (case.launch(), nix::unistd::gettid());
        let (client, launcher) = std::thread::scope(|scope| scope.spawn(launch).join().unwrap());
        eventually("the launcher is gone", || !process::is_running(launcher.as_raw() as u32));
        (0..100).for_each(|value| assert_eq!(call!(client.double_outside(value)), Ok(Ok(2 * value))));
    }

    #[allow(unsafe_code)]
    fn a_forked_child_gets_an_error_and_the_parent_is_unharmed(case: &Case) {
        let client = case.launch();
        assert_eq!(call!(client.bump()), Ok(1));
        // SAFETY: glibc's allocator works after a fork, and the child takes no other lock.
        match unsafe { fork() }.unwrap() {
            ForkResult::Parent { child } => assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0))),
            ForkResult::Child => {
                let is_refused = call!(client.bump()) == ended(&Ending::Forked, false);
                drop(client);
                // SAFETY: this runs none of the parent's exit handlers.
                unsafe { nix::libc::_exit((!is_refused).into()) }
            }
        }
        assert_eq!(call!(client.bump()), Ok(2));
    }

    fn several_enclaves_keep_their_own_state_and_fate(case: &Case) {
        let clients = [(); 3].map(|()| case.launch());
        for (bumps, client) in (1..).zip(&clients) {
            (1..=bumps).for_each(|count| assert_eq!(call!(client.bump()), Ok(count)));
        }
        let [first, second, third] = clients;
        assert!(call!(second.panic()).is_err());
        drop(first);
        assert_eq!((call!(third.count()), call!(third.descend(3))), (Ok(3), Ok(Ok(4))));
    }
}

fn call_shutdown(client: &Client, timeout: Duration) -> bool {
    let proxy: &SubjectProxy = client;
    client
        .runtime()
        .map_or_else(|| proxy.shutdown(timeout), |runtime| runtime.block_on(proxy.to_async().shutdown(timeout)))
}

// In process, these two abort the program, as they do in any Rust code.
on! { isolating_backends:
    fn an_exhausted_heap_ends_the_enclave_and_reaches_every_caller(case: &Case) {
        assert_eq!(cause_of(case, |client| call!(client.exhaust_heap()).unwrap_err()), Ending::OutOfMemory);
    }

    fn an_exhausted_stack_ends_the_enclave_and_reaches_every_caller(case: &Case) {
        assert_eq!(cause_of(case, |client| call!(client.exhaust_stack()).unwrap_err()), Ending::StackOverflow);
    }
}

on! { jails:
    fn a_killed_jail_reaches_every_caller(case: &Case) {
        let cause = cause_of(case, |client| {
            process::signal(client.jail_id().unwrap(), Signal::SIGKILL);
            call!(client.hang()).unwrap_err()
        });
        assert_eq!(cause, Ending::Killed { signal: 9 });
    }

    fn a_shutdown_stops_a_method_that_never_returns(case: &Case) {
        let client = case.launch();
        let (jail, stuck) = (client.jail_id().unwrap(), client.spawn(|client| call!(client.hang())));
        eventually("the method has started", || client.count() == Ok(1));
        assert!(!call_shutdown(&client, Duration::from_millis(20)));
        assert_eq!(stuck.join().unwrap(), ended(&Ending::ShutDown, true));
        eventually("the jail is gone", || !process::is_running(jail));
    }

    fn a_killed_host_leaves_no_process(place: &Place) {
        let (mut host, jail) = other_host(place, |client| drop(client.hang()));
        assert!(process::is_running(jail.unwrap()));
        host.kill().unwrap();
        host.wait().unwrap();
        eventually("the jail is gone", || !process::is_running(jail.unwrap()));
    }
}

#[enclave_calls::ecalls]
trait Reader {
    fn read_own_executable(&self) -> bool;
}

impl Reader for () {
    fn read_own_executable(&self) -> bool {
        std::fs::File::open("/proc/self/exe").is_ok()
    }
}

// An SGX image cannot hold a system call: the builder refuses it.
on! { [jail Jail]
    fn a_forbidden_system_call_ends_only_the_jail_and_is_named(case: &Case) {
        let (bystander, reader) =
            (case.launch(), ReaderProxy::launch(Backend::jail(|_| ()).strict_syscalls(true).route(case.route)).unwrap());
        let outcome = match bystander.runtime() {
            None => reader.read_own_executable(),
            Some(runtime) => runtime.block_on(reader.to_async().read_own_executable()),
        };
        assert_eq!(outcome, ended(&Ending::ForbiddenSyscall { number: nix::libc::SYS_openat as u32 }, true));
        assert_mentions(outcome.unwrap_err(), &["forbidden system call 257 (openat)", "OCALL"]);
        assert_eq!(call!(bystander.add(1, 2)), Ok(3));
    }
}
