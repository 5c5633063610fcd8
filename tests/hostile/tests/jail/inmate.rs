//! Jailed code that does whatever a test asks of it.

use std::ffi::CString;
use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use enclave_calls::{Backend, Ending};
use hostile::PATIENCE;
use nix::libc::{self, c_long};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Argument {
    Number(i64),
    Text(String),
    /// A page of the jail's own.
    Page,
}
use Argument::{Number, Page, Text};

/// A way to die.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Death {
    Panic,
    LongPanic,
    PanicInACallback,
    PanicPastAHook,
    ResumeAfterCatching,
    DoubleFree,
    NullPointer,
    IllegalInstruction,
    Raise(i32),
    Exit(i32),
    RawExit(i32),
}

/// Set by the host before it launches.
pub static HOSTS_DATA: AtomicU64 = AtomicU64::new(0);

#[enclave_calls::ecalls]
pub trait Inmate {
    /// The result, or the errno with a minus.
    fn system_call(&self, number: c_long, arguments: Vec<Argument>) -> c_long;
    /// Calls `getpid` through the 32-bit gate, where the numbers differ.
    fn legacy_call(&self);
    fn block_signals(&self);
    fn environment(&self) -> usize;
    fn hosts_data(&self) -> u64;
    fn can_reserve(&self, bytes: usize) -> bool;
    /// Writes `bytes` so many times to standard error.
    fn say(&self, bytes: &[u8], times: usize);
    /// Writes a line to standard output from Rust and from C, and starts another.
    fn print(&self);
    fn die(&self, how: Death);
}

struct Restless;

impl Inmate for Restless {
    fn system_call(&self, number: c_long, arguments: Vec<Argument>) -> c_long {
        let word = |index| match arguments.get(index) {
            None => 0,
            Some(Number(number)) => *number,
            Some(Text(text)) => CString::new(text.as_str()).unwrap().into_raw() as i64,
            Some(Page) => (vec![0u8; 8192].leak().as_ptr() as usize).next_multiple_of(4096) as i64,
        };
        let [a, b, c, d, e, f] = std::array::from_fn(word);
        // SAFETY: the tests pass calls that the filter refuses, or that touch no memory in use.
        let result = unsafe { libc::syscall(number, a, b, c, d, e, f) };
        if result == -1 { -c_long::from(nix::errno::Errno::last_raw()) } else { result }
    }

    fn legacy_call(&self) {
        // SAFETY: the call takes no arguments, and changes only registers that a C function may.
        unsafe { std::arch::asm!("int 0x80", inout("eax") 20 => _, clobber_abi("C")) }
    }

    fn block_signals(&self) {
        nix::sys::signal::SigSet::all().thread_block().unwrap();
    }

    fn environment(&self) -> usize {
        std::env::vars_os().count()
    }

    fn hosts_data(&self) -> u64 {
        HOSTS_DATA.load(SeqCst)
    }

    fn can_reserve(&self, bytes: usize) -> bool {
        let mut heap = Vec::<u8>::new();
        heap.try_reserve_exact(bytes).is_ok() && std::hint::black_box(&heap).capacity() >= bytes
    }

    fn say(&self, bytes: &[u8], times: usize) {
        (0..times).for_each(|_| std::io::stderr().write_all(bytes).unwrap());
    }

    fn print(&self) {
        println!("from Rust");
        // SAFETY: the format has no placeholder.
        unsafe { libc::printf(c"from C\n".as_ptr()) };
        print!("unfinished");
    }

    fn die(&self, how: Death) {
        struct Talkative;
        impl Drop for Talkative {
            fn drop(&mut self) {
                eprintln!("a destructor ran");
            }
        }
        extern "C" fn callback() {
            panic!("in a callback");
        }
        let _talkative = Talkative;
        // SAFETY: none of these is safe, and each ends the process.
        unsafe {
            match how {
                Death::Panic => panic!("the inmate gives up"),
                Death::LongPanic => panic!("{}", "é".repeat(5000)),
                Death::PanicInACallback => callback(),
                Death::PanicPastAHook => {
                    std::panic::set_hook(Box::new(|_| ()));
                    panic!("unheard");
                }
                Death::ResumeAfterCatching => {
                    assert!(std::panic::catch_unwind(|| panic!("harmless")).is_err());
                    std::panic::resume_unwind(Box::new("resumed"));
                }
                Death::DoubleFree => {
                    [libc::malloc(32); 2].into_iter().for_each(|block| libc::free(std::hint::black_box(block)))
                }
                Death::NullPointer => std::arch::asm!("mov rax, [0]", out("rax") _),
                Death::IllegalInstruction => std::arch::asm!("ud2"),
                Death::Raise(signal) => _ = libc::raise(signal),
                Death::Exit(status) => std::process::exit(status),
                Death::RawExit(status) => libc::_exit(status),
            }
        }
    }
}

pub fn backend() -> Backend<InmateProxy> {
    Backend::jail(|_| Restless).launch_timeout(PATIENCE)
}

pub fn launch() -> InmateProxy {
    InmateProxy::launch(backend()).unwrap()
}

pub type Lines = Arc<Mutex<Vec<String>>>;

/// A jail, and the lines that it writes.
pub fn launch_heard(backend: Backend<InmateProxy>) -> (InmateProxy, Lines) {
    let lines = Lines::default();
    let heard = lines.clone();
    (InmateProxy::launch(backend.on_output(move |line| heard.lock().unwrap().push(line.into()))).unwrap(), lines)
}

/// Each call ends the jail that makes it, and no other.
#[track_caller]
pub fn assert_forbidden(calls: &[(c_long, &[Argument])]) {
    let neighbour = launch();
    for &(number, arguments) in calls {
        let error = launch().system_call(number, arguments.to_vec()).expect_err(&format!("{number} {arguments:?}"));
        assert_eq!(error.ending(), Some(&Ending::ForbiddenSyscall { number: number as u32 }));
    }
    assert_eq!(neighbour.system_call(libc::SYS_getpid, vec![]), Ok(neighbour.jail_id().unwrap().into()));
}
