//! What the kernel says about this process and its jails.

use std::fs;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub fn signal(process: u32, signal: Signal) {
    kill(Pid::from_raw(process as i32), signal).unwrap();
}

/// A zombie has ended, whenever its new parent gets round to reaping it.
pub fn is_running(process: u32) -> bool {
    fs::read_to_string(format!("/proc/{process}/status")).is_ok_and(|status| !status.contains("State:\tZ"))
}

/// How many entries a folder of /proc/self has: `task` or `fd`.
pub fn count(folder: &str) -> usize {
    fs::read_dir(format!("/proc/self/{folder}")).unwrap().count()
}

pub fn mappings() -> String {
    fs::read_to_string("/proc/self/maps").unwrap()
}

/// A figure of /proc/PID/status in bytes, such as `RssAnon` or `RssShmem`.
pub fn memory(process: u32, field: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    1024 * line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
}

/// The time that the threads of `process` have spent on a core, apart from the calling one.
pub fn cpu_time(process: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap().map(|thread| thread.unwrap());
    let others = threads.filter(|thread| thread.file_name() != *nix::unistd::gettid().to_string());
    let figures = others.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    Duration::from_nanos(figures.map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
}

/// For this process, and the jail if there is one.
pub fn assert_uses_no_cpu(jail: Option<u32>) {
    let used = || cpu_time(std::process::id()) + jail.map_or(Duration::ZERO, cpu_time);
    super::eventually("no thread uses any CPU", || {
        let before = used();
        std::thread::sleep(Duration::from_millis(100));
        used() == before
    });
}
