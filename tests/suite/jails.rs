//! What both kinds of jail do, and what panics do where they unwind. `hostile` tests the filter call by call.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use enclave_calls::{Backend, Ending};
use nix::sys::signal::Signal;

use crate::rig::{Case, MIB, PATIENCE, Place, assert_mentions, process};

#[enclave_calls::ocalls]
trait Around {
    fn call_back(&self);
}

#[enclave_calls::ecalls(ocalls = Around)]
trait Catcher {
    fn panic(&self);
    fn catch_its_own(&self) -> bool;
    fn catch_a_nested_calls(&self) -> bool;
    fn catch_a_tasks(&self) -> bool;
    fn look_for_a_file(&self) -> bool;
}

impl Catcher for AroundProxy {
    fn panic(&self) {
        panic!("deep inside");
    }

    fn catch_its_own(&self) -> bool {
        catch_unwind(AssertUnwindSafe(|| Catcher::panic(self))).is_err()
    }

    fn catch_a_nested_calls(&self) -> bool {
        catch_unwind(AssertUnwindSafe(|| self.call_back())).is_err()
    }

    fn catch_a_tasks(&self) -> bool {
        let task = self.tasks().spawn(|| -> u8 { panic!("deep inside") }).unwrap();
        catch_unwind(AssertUnwindSafe(|| task.get().is_ok())).is_err()
    }

    fn look_for_a_file(&self) -> bool {
        std::fs::File::open("/proc/self/exe").is_ok()
    }
}

impl Around for CatcherProxy {
    fn call_back(&self) {
        let _ = self.panic();
    }
}

fn launch_catcher(case: &Case) -> CatcherProxy {
    let backend =
        if case.place.kind.is_jailed() { Backend::jail(|host| host) } else { Backend::in_process(|host| host) };
    CatcherProxy::launch_with(backend.route(case.route), |proxy| proxy).unwrap()
}

on! { native_backends:
    fn a_method_catches_its_own_panic_but_not_that_of_a_nested_call_or_a_task(case: &Case) {
        let catcher = launch_catcher(case);
        assert_eq!((catcher.catch_its_own(), catcher.catch_its_own()), (Ok(true), Ok(true)));
        for call in [CatcherProxy::catch_a_nested_calls, CatcherProxy::catch_a_tasks] {
            assert_mentions(call(&launch_catcher(case)).unwrap_err(), &["panicked: deep inside"]);
        }
    }
}

on! { [jail Jail]
    fn tracing_hears_of_the_first_refusal_of_each_system_call(place: &Place) {
        let log = tempfile::NamedTempFile::new().unwrap();
        tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).init();
        let catcher = CatcherProxy::launch_with(Backend::jail(|host| host), |proxy| proxy).unwrap();
        (0..50).for_each(|_| assert_eq!(catcher.look_for_a_file(), Ok(false), "{}", place.kind));
        assert_mentions(catcher.stats(), &["system calls refused: openat 50"]);
        assert!(catcher.shutdown(PATIENCE));
        let text = std::fs::read_to_string(&log).unwrap();
        assert_eq!(text.matches("openat").count(), 1, "{text}");
    }
}

on! { jails:
    fn the_library_itself_makes_no_call_that_the_strict_rule_forbids(case: &Case) {
        let client = case.launch_with(|backend| backend.strict_syscalls(true));
        assert_eq!((call!(client.double_outside(4)), call!(client.promise_farewell())), (Ok(Ok(8)), Ok(())));
        assert!(client.shutdown(PATIENCE));
        assert_eq!((client.ending(), client.desk.farewells()), (Some(Ending::ShutDown), 1));
    }

    fn a_jail_leaves_a_service_managers_signals_to_the_host(place: &Place) {
        let client = place.launch(|backend| backend);
        client.promise_farewell().unwrap();
        for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP] {
            process::signal(client.jail_id().unwrap(), signal);
        }
        std::thread::sleep(Duration::from_millis(20));
        assert_eq!(client.add(1, 2), Ok(3));
        assert!(client.shutdown(PATIENCE) && client.desk.farewells() == 1);
    }

    fn what_a_jail_may_map_is_counted_from_its_launch(place: &Place) {
        let client = place.launch(|backend| backend.memory_limit(8 * MIB));
        let jail = client.jail_id().unwrap();
        let limits = std::fs::read_to_string(format!("/proc/{jail}/limits")).unwrap();
        let cap = limits.lines().find_map(|line| line.strip_prefix("Max address space")).unwrap();
        let cap: usize = cap.split_whitespace().nth(1).unwrap().parse().unwrap();
        assert!((0..=9 * MIB).contains(&(cap - process::memory(jail, "VmSize"))), "{limits}");
    }
}
