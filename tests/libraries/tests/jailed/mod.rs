//! The tests that run under each allocator.

mod programs;

use std::io::Cursor;
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use enclave_calls::{Backend, CallError, Ending};
use image::{ImageFormat, RgbImage};

const PATIENCE: Duration = Duration::from_secs(120);

#[enclave_calls::ecalls]
trait Programs {
    fn constructed_before(&self) -> (i32, u32, u32);
    fn decode(&self, file: &[u8]) -> Result<Vec<u8>, String>;
    fn sort_rows(&self, rows: u32, temp_store: &str) -> Result<u32, String>;
    fn sum_in_parallel(&self, count: u64) -> u64;
    fn qsort(&self, items: Vec<u32>) -> Vec<u32>;
    fn churn(&self, seed: u8) -> u64;
    fn look_around(&self) -> Vec<String>;
    fn catch_in_cpp(&self) -> bool;
    fn throw_in_cpp(&self);
    fn fail_an_assertion(&self);
    fn exhaust_the_heap(&self);
}

/// What the enclave's constructor saw.
struct Jailed((i32, u32, u32));

impl Programs for Jailed {
    fn constructed_before(&self) -> (i32, u32, u32) {
        self.0
    }

    fn decode(&self, file: &[u8]) -> Result<Vec<u8>, String> {
        programs::decode(file)
    }

    fn sort_rows(&self, rows: u32, temp_store: &str) -> Result<u32, String> {
        programs::sort_rows(rows, temp_store).map_err(|error| error.to_string())
    }

    fn sum_in_parallel(&self, count: u64) -> u64 {
        programs::sum_in_parallel(count)
    }

    fn qsort(&self, items: Vec<u32>) -> Vec<u32> {
        programs::qsort(items)
    }

    fn churn(&self, seed: u8) -> u64 {
        programs::churn(seed)
    }

    fn look_around(&self) -> Vec<String> {
        programs::look_around()
    }

    fn catch_in_cpp(&self) -> bool {
        libraries::statics_catch()
    }

    fn throw_in_cpp(&self) {
        libraries::statics_throw();
    }

    fn fail_an_assertion(&self) {
        libraries::statics_assert(0);
    }

    fn exhaust_the_heap(&self) {
        loop {
            std::hint::black_box(Vec::<u8>::with_capacity(64 << 20)).leak();
        }
    }
}

fn backend() -> Backend<ProgramsProxy> {
    Backend::jail(|_| Jailed(programs::constructed()))
}

fn launch() -> ProgramsProxy {
    ProgramsProxy::launch(backend()).unwrap().with_timeout(PATIENCE)
}

/// Has eight threads use one jail at once.
fn from_many_callers(caller: impl Fn(&ProgramsProxy, u8) + Sync) {
    let (jail, start, caller) = (&launch(), &Barrier::new(8), &caller);
    std::thread::scope(|scope| (0..8).for_each(|number| _ = scope.spawn(move || (start.wait(), caller(jail, number)))));
    assert!(jail.shutdown(PATIENCE));
    assert_eq!(jail.ending(), Some(Ending::ShutDown));
}

#[test]
fn every_constructor_has_run_once_before_the_enclaves() {
    assert_eq!((programs::constructed(), launch().constructed_before()), ((42, 1, 7), Ok((42, 1, 7))));
}

#[test]
fn the_allocator_serves_many_callers() {
    from_many_callers(|jail, seed| (0..20).for_each(|_| assert_eq!(jail.churn(seed), Ok(64))));
}

#[test]
fn images_decode_as_on_the_host() {
    let picture = RgbImage::from_fn(160, 120, |x, y| [x as u8, y as u8, (x * y) as u8].into());
    let files = [ImageFormat::Png, ImageFormat::Jpeg].map(|format| {
        let mut file = Cursor::new(Vec::new());
        picture.write_to(&mut file, format).map(|()| file.into_inner()).unwrap()
    });
    assert_eq!(programs::decode(&files[0]).as_ref(), Ok(picture.as_raw()));
    from_many_callers(|jail, _| {
        for file in files.iter().flat_map(|file| [&file[..], &file[..40]]) {
            assert_eq!(jail.decode(file), Ok(programs::decode(file)));
        }
    });
}

#[test]
fn sqlite_sorts_in_memory_and_finds_no_room_for_a_temporary_file() {
    from_many_callers(|jail, _| assert_eq!(jail.sort_rows(2000, "DEFAULT"), Ok(Ok(2000))));
    let jail = launch();
    assert_eq!(jail.sort_rows(50_000, "MEMORY"), Ok(Ok(50_000)));
    assert_eq!(jail.sort_rows(50_000, "DEFAULT"), Ok(Err("disk I/O error".into())));
}

#[test]
fn rayon_runs_on_each_callers_thread() {
    let sum = programs::sum_in_parallel(10_000);
    from_many_callers(|jail, _| (0..50).for_each(|_| assert_eq!(jail.sum_in_parallel(10_000), Ok(sum))));
}

#[test]
fn qsort_gives_the_same_order_as_on_the_host() {
    let items = Vec::from_iter((0..5000u32).map(|index| (index * 7919 % 100) << 16 | index));
    assert_eq!(launch().qsort(items.clone()), Ok(programs::qsort(items)));
}

#[test]
fn code_sees_a_machine_with_no_files_no_network_and_no_spare_threads() {
    let expected = [
        "year 2001",
        "zone +00:00",
        "cores Some(1)",
        "terminal false",
        "input Some(\"\")",
        "file Err(NotFound)",
        "thread Err(Unsupported)",
        "process false",
        "socket false",
    ];
    from_many_callers(|jail, _| assert_eq!(jail.look_around().unwrap(), expected));
    let jail = launch();
    jail.look_around().unwrap();
    let refused = jail.stats().refused_syscalls;
    assert!(["openat", "ioctl", "clone", "socket"].iter().all(|name| refused.contains_key(*name)), "{refused:?}");
}

/// What `call` returns, and all that the jail has written.
fn heard<T>(call: fn(&ProgramsProxy) -> Result<T, CallError>) -> (Result<T, Option<Ending>>, String) {
    let output = Arc::new(Mutex::new(String::new()));
    let kept = output.clone();
    let jail = ProgramsProxy::launch(backend().on_output(move |line| kept.lock().unwrap().push_str(line))).unwrap();
    let outcome = call(&jail).map_err(|error| error.ending().cloned());
    jail.shutdown(PATIENCE);
    let output = output.lock().unwrap();
    (outcome, output.clone())
}

#[test]
fn cpp_catches_its_exceptions_and_its_failures_are_told() {
    assert_eq!(heard(ProgramsProxy::catch_in_cpp), (Ok(true), "caught in C++".into()));
    let failures = [
        (heard(ProgramsProxy::throw_in_cpp), "what():  nobody catches this"),
        (heard(ProgramsProxy::fail_an_assertion), "Assertion `count > 0' failed"),
    ];
    for ((outcome, output), text) in failures {
        assert_eq!(outcome, Err(Some(Ending::Killed { signal: nix::libc::SIGABRT })));
        assert!(output.contains(text), "{output}");
    }
}

#[test]
fn an_exhausted_heap_is_named() {
    assert_eq!(heard(ProgramsProxy::exhaust_the_heap).0, Err(Some(Ending::OutOfMemory)));
}
