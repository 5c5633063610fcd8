//! The jail's own process, from before `main` to its exit.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use enclave_calls_core::boundary::layout::Phase;
use enclave_calls_core::boundary::Region;
use enclave_calls_core::error::Ending;
use nix::libc;
use nix::sys::resource::{getrlimit, setrlimit, Resource};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

use super::{faults, filter, Arguments, Jail, MARKER};
use crate::backend::container::{Container, Transition};
use crate::backend::in_process::Native;
use crate::os::memory::Mapping;
use crate::os::{futex, process};

/// Runs before `main` in every program that links this crate, which is why a jail needs no line in `main` and
/// works under a test harness.
#[used]
#[link_section = ".init_array"]
static BEFORE_MAIN: extern "C" fn() = become_jail;

extern "C" fn become_jail() {
    let mut arguments = std::env::args_os();
    if arguments.next().is_none_or(|name| name != MARKER) {
        return;
    }
    // The arguments name code to run. That gives their author nothing new, unless this program is set-user-ID.
    if !is_privileged() {
        if let Some(((given, sdk), mapping)) = Arguments::parse(arguments).zip(Mapping::of(io::stdin()).ok()) {
            if let Ok(region) = mapping.region() {
                faults::report_in(region);
                let served = serve(given, sdk.as_deref().map(Path::new), &mapping);
                faults::exit(served.err().map(Ending::Setup));
            }
        }
    }
    faults::exit(Some(Ending::ShutDown));
}

fn is_privileged() -> bool {
    // SAFETY: this only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Fails if running this executable again would not lead to [`become_jail`].
pub fn check_executable() -> Result<(), String> {
    let object_at = |address: *const c_void| {
        // SAFETY: `Dl_info` is plain data, and `dladdr` does not dereference the address.
        unsafe {
            let mut info = std::mem::zeroed::<libc::Dl_info>();
            libc::dladdr(address, &mut info);
            info.dli_fbase
        }
    };
    // SAFETY: as in `is_privileged`.
    let program = unsafe { libc::getauxval(libc::AT_PHDR) } as *const c_void;
    if object_at(program) != object_at(std::hint::black_box(&raw const BEFORE_MAIN).cast()) {
        return Err("a jail runs the executable again, so enclave-calls cannot be in a shared library".into());
    }
    if is_privileged() {
        return Err("a set-user-ID program, or one with file capabilities, cannot start a jail".into());
    }
    if !cfg!(target_env = "gnu") {
        return Err("a jail needs glibc".into());
    }
    Ok(())
}

fn serve(given: Arguments, sdk: Option<&Path>, mapping: &Arc<Mapping>) -> Result<(), String> {
    let failed = |step: &'static str| move |error| format!("the jail cannot {step}: {error}");
    let region = || mapping.region().map_err(failed("map its shared memory"));
    follow_parent(&given).map_err(failed("tie its life to the host's"))?;
    close_descriptors().map_err(failed("close its descriptors"))?;
    faults::catch().map_err(failed("install its signal handlers"))?;
    process::tame_allocator();
    let transition: Box<dyn Transition> = match &given.jail {
        Jail::Native(offsets) => {
            // SAFETY: the host worked the offsets out, and started this process from its own executable.
            Box::new(Native::new(region()?, unsafe { offsets.resolve() }, given.memory_limit, Duration::ZERO))
        }
        Jail::Sgx(image) => Box::new(image.load(sdk.unwrap_or(Path::new("")), given.debuggable, mapping)?),
    };
    let container = Container::new(transition, region()?, given.counts, |cause| faults::exit(Some(cause)))?;
    let region = region()?;
    let pool = container.start_threads(Some(&|| {
        cap_memory(given.memory_limit).map_err(failed("cap its memory"))?;
        close_descriptors().map_err(failed("close its descriptors"))?;
        filter::install().map_err(|error| format!("the jail cannot be confined by seccomp: {error}"))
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
            faults::exit(None);
        }
        let count = pauses.get();
        if std::mem::replace(&mut seen, count) != count {
            process::trim_heap();
        }
    }
}

fn follow_parent(given: &Arguments) -> io::Result<()> {
    nix::sys::prctl::set_name(c"enclave-jail")?;
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    if nix::unistd::getppid() != given.parent {
        return Err(io::Error::other("the host has ended"));
    }
    // A core file would hold the enclave's state. A dump into a pipe ignores the limit, but then has no memory.
    // The filter's file is missing or closed only where there are no dumps.
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    let _ = std::fs::write("/proc/self/coredump_filter", "0");
    Ok(SigSet::empty().thread_set_mask()?)
}

fn close_descriptors() -> io::Result<()> {
    let entries = std::fs::read_dir("/proc/self/fd")?.collect::<io::Result<Vec<_>>>()?;
    let numbers: Vec<i32> = entries.into_iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for number in numbers {
        // SAFETY: nothing that runs from here on uses a descriptor. The listing's own is closed already.
        unsafe { libc::close(number) };
    }
    Ok(())
}

fn cap_memory(limit: usize) -> io::Result<()> {
    let statm = std::fs::read_to_string("/proc/self/statm")?;
    let pages: u64 = statm.split(' ').next().unwrap_or_default().parse().map_err(io::Error::other)?;
    let cap = (pages * 4096).saturating_add(limit as u64).min(getrlimit(Resource::RLIMIT_AS)?.0);
    Ok(setrlimit(Resource::RLIMIT_AS, cap, cap)?)
}
