//! The jail's own process, from before `main` to its exit.

#![allow(unsafe_code)]

mod answers;
mod exit;
mod faults;
mod filter;
mod init_array;
mod loading;
mod panics;

use std::ffi::{c_char, c_int};
use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use answers::LEFT_TO_THE_HOST;
use enclave_calls_core::boundary::Region;
use enclave_calls_core::boundary::layout::Phase;
use enclave_calls_core::error::{Ending, LaunchError};
use enclave_calls_core::memory::stack;
use exit::exit;
use filter::Stage;
use init_array::{Constructor, MainArguments};
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::arguments::{Arguments, Jail, MARKER};
use super::{executable, limits};
use crate::backend::container::{Container, Transition};
use crate::backend::in_process::Native;
use crate::os::memory::Mapping;
use crate::os::{futex, heap, process};

/// Runs before `main` in every program that links this crate, which is why a jail needs no line in `main` and
/// works under a test harness.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: Constructor = become_jail;

extern "C" fn become_jail(count: c_int, values: *const *const c_char, environment: *const *const c_char) {
    let mut arguments = std::env::args_os();
    if arguments.next().is_none_or(|name| name != MARKER) {
        return;
    }
    // The arguments name code to run. That gives their author nothing new, unless this program is set-user-ID.
    if !executable::is_privileged() {
        if let Some((given, mapping)) = Arguments::parse(arguments).zip(Mapping::of(io::stdin()).ok()) {
            if let Ok(region) = mapping.region() {
                exit::report_in(region);
                let served = serve(&given, &mapping, (count, values, environment));
                exit::flush();
                exit(served.err().map(|error| Ending::Setup(error.cause())));
            }
        }
    }
    exit(Some(Ending::ShutDown));
}

/// Fails if running this executable again would not lead to a jail.
pub fn check_executable() -> Result<(), &'static str> {
    // A constructor that launches a jail runs in that jail too, where it would launch another, without end.
    if std::env::args_os().next().is_some_and(|name| name == MARKER) {
        return Err("a jail cannot start a jail; launch from `main`, and not from a constructor that runs before it");
    }
    executable::check(std::hint::black_box(&raw const BEFORE_MAIN).cast())
}

fn failed<E: std::fmt::Display>(step: &'static str) -> impl Fn(E) -> LaunchError {
    move |error| format!("the jail cannot {step}: {error}").into()
}

fn serve(given: &Arguments, mapping: &Arc<Mapping>, main_arguments: MainArguments) -> Result<(), LaunchError> {
    let region = || mapping.region().map_err(failed("map its shared memory"));
    let install = |stage| filter::install(stage).map_err(failed("be confined by seccomp"));
    follow_parent(given.parent).map_err(failed("tie its life to the host's"))?;
    // An image has its own heap.
    let running_at_once = given.counts.workers + given.counts.local;
    heap::configure(if matches!(given.jail, Jail::Native(_)) { running_at_once } else { 0 }, given.memory_limit);
    exit::buffer_lines();
    init_array::run_those_after(&BEFORE_MAIN, main_arguments);
    close_descriptors(given.output).map_err(failed("close its descriptors"))?;
    faults::catch().map_err(failed("install its signal handlers"))?;
    answers::prepare(given.memory_limit, given.is_strict);
    exit::catch();
    panics::catch(given.debuggable && matches!(given.jail, Jail::Native(_)));
    if given.debuggable {
        // SAFETY: this only lifts Yama's rule that a debugger has to be an ancestor, where there is that rule.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY) };
    }
    // This thread runs the destructors of the enclave's state, which may decode the result of an OCALL.
    stack::end();
    process::run_rayon_here();

    let cap_memory = |more| limits::cap_memory(None, more).map_err(failed("cap its memory"));
    let transition: Box<dyn Transition> = match &given.jail {
        Jail::Native(offsets) => {
            // SAFETY: the host worked the offsets out, and started this process from its own executable.
            let factory = unsafe { offsets.resolve() };
            Box::new(Native::new(region()?, factory, given.memory_limit, Duration::ZERO, panics::contain))
        }
        Jail::Sgx(image) => {
            let prepared = image.prepare(&given.sdk)?;
            loading::open_files(&prepared.path, image.mode).map_err(failed("open the image"))?;
            cap_memory(given.memory_limit.saturating_add(limits::ROOM_FOR_AN_IMAGE))?;
            install(Stage::Loading)?;
            Box::new(prepared.load(given.debuggable, mapping)?)
        }
    };
    let container = Container::new(transition, region()?, given.counts, |cause| exit(Some(cause)))?;
    let region = region()?;
    let pool = container.start_threads(Some(&|| {
        match given.jail {
            Jail::Native(_) => {
                heap::trim();
                cap_memory(given.memory_limit)?;
            }
            Jail::Sgx(_) => loading::close_files(),
        }
        install(Stage::Serving)
    }))?;
    wait_until_closing(&region, given.parent);
    container.finish(pool);
    // The process is about to exit, and unloading an SGX enclave needs calls that the filter forbids.
    std::mem::forget(container);
    Ok(())
}

/// The main thread's job until the enclave closes. It gives free memory back when the host says that calls have
/// paused. And it looks for the host, whose death signal the kernel withholds if the host has changed its user.
fn wait_until_closing(region: &Region, host: Pid) {
    let (pauses, mut seen) = (&*region.control().pauses, 0);
    while !region.control().reached(Phase::Closing) {
        futex::wait(pauses.0.address(), seen, Some(Duration::from_secs(1)));
        if nix::unistd::getppid() != host {
            exit(None);
        }
        let count = pauses.get();
        if std::mem::replace(&mut seen, count) != count {
            heap::trim();
        }
    }
}

fn follow_parent(parent: Pid) -> io::Result<()> {
    nix::sys::prctl::set_name(c"enclave-jail")?;
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    if nix::unistd::getppid() != parent {
        return Err(io::Error::other("the host has ended"));
    }
    // A core file would hold the enclave's state. A dump into a pipe ignores the limit, but then has no memory.
    // The filter's file is missing or closed only where there are no dumps.
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    let _ = std::fs::write("/proc/self/coredump_filter", "0");
    Ok(())
}

/// Leaves only the pipe with the inode `output`. The filter lets the jail write to descriptors 1 and 2, so those go
/// too if a constructor has pointed them at a file.
fn close_descriptors(output: u64) -> io::Result<()> {
    let pipe = format!("pipe:[{output}]");
    let names: io::Result<Vec<_>> = std::fs::read_dir("/proc/self/fd")?.map(|entry| Ok(entry?.file_name())).collect();
    for number in names?.iter().filter_map(|name| name.to_str()?.parse::<i32>().ok()) {
        if !matches!(number, 1 | 2) || std::fs::read_link(format!("/proc/self/fd/{number}"))?.as_os_str() != &*pipe {
            // SAFETY: a library that still holds the number gets EBADF. The listing's own is closed already.
            unsafe { libc::close(number) };
        }
    }
    Ok(())
}
