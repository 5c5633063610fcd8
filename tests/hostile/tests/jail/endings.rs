//! A jail that dies gives the true cause.

use enclave_calls::{Backend, Ending};
use hostile::PATIENCE;
use nix::libc;

use crate::inmate::{Death, InmateProxy, backend, launch_heard};

/// The cause, and all that the jail wrote.
fn outcome(backend: Backend<InmateProxy>, death: Death) -> (Ending, String) {
    let (inmate, lines) = launch_heard(backend);
    let cause = inmate.die(death).unwrap_err().ending().unwrap().clone();
    inmate.shutdown(PATIENCE);
    let output = lines.lock().unwrap().join("\n");
    (cause, output)
}

#[test]
fn faults_and_exits_are_named_under_either_rule() {
    let killed = |signal| Ending::Killed { signal };
    let deaths = [
        (Death::DoubleFree, killed(libc::SIGABRT), "SIGABRT", "double free detected"),
        (Death::NullPointer, killed(libc::SIGSEGV), "SIGSEGV", ""),
        (Death::IllegalInstruction, killed(libc::SIGILL), "SIGILL", ""),
        (Death::Raise(libc::SIGFPE), killed(libc::SIGFPE), "SIGFPE", ""),
        (Death::Exit(0), Ending::Exited { status: 0 }, "status 0", ""),
        (Death::RawExit(127), Ending::Exited { status: 127 }, "status 127", ""),
    ];
    for (death, expected, name, said) in deaths {
        for is_strict in [false, true] {
            let (cause, output) = outcome(backend().strict_syscalls(is_strict), death);
            assert!(cause == expected && cause.to_string().contains(name), "{death:?}: {cause}");
            assert!(output.contains(said), "{output}");
        }
    }
}

#[test]
fn a_panic_gives_its_text_and_place_and_runs_no_destructor() {
    let (cause, output) = outcome(backend(), Death::Panic);
    assert!(cause.to_string().contains("the inmate gives up at tests/hostile/tests/jail/inmate.rs:"), "{cause}");
    assert!(output.starts_with("panicked at tests/") && output.ends_with(": the inmate gives up"), "{output}");

    let (cause, output) = outcome(backend(), Death::LongPanic);
    assert!(cause.to_string().contains("éé… at tests/") && output.len() > 10_000, "{cause}");
    let (cause, _) = outcome(backend(), Death::PanicInACallback);
    assert!(cause.to_string().contains("panicked: in a callback at tests/"), "{cause}");
    for (death, text) in [(Death::PanicPastAHook, "unheard"), (Death::ResumeAfterCatching, "resumed")] {
        let (cause, output) = outcome(backend(), death);
        assert_eq!(cause, Ending::Panicked { message: Some(text.into()) });
        assert!(!output.contains("a destructor ran"), "{output}");
    }
}

#[test]
fn a_signal_that_is_left_to_the_host_is_ignored_from_inside_too() {
    assert_eq!(InmateProxy::launch(backend()).unwrap().die(Death::Raise(libc::SIGTERM)), Ok(()));
}

#[test]
fn a_debuggable_jail_prints_a_backtrace() {
    for is_strict in [false, true] {
        let (cause, output) = outcome(backend().debuggable(true).strict_syscalls(is_strict), Death::Panic);
        assert!(matches!(cause, Ending::Panicked { .. }), "{cause}");
        assert!(output.contains("die") && output.matches("jail/inmate.rs:").count() > 1, "{output}");
    }
}
