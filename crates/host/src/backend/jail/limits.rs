//! A jail's resource limits.

#![allow(unsafe_code)]

use std::io;

use nix::errno::Errno;
use nix::libc::{self, rlimit};
use nix::unistd::Pid;

/// What an SGX image and its threads may take while they are loaded, on top of the memory limit.
pub const ROOM_FOR_AN_IMAGE: usize = 4 << 30;

/// Lets `jail`, or else this process, map only `more` bytes than it has now.
pub fn cap_memory(jail: Option<Pid>, more: usize) -> io::Result<()> {
    let statm = std::fs::read_to_string(jail.map_or("/proc/self/statm".into(), |id| format!("/proc/{id}/statm")))?;
    let pages: u64 = statm.split(' ').next().unwrap_or_default().parse().map_err(io::Error::other)?;
    lower(jail, libc::RLIMIT_AS as _, (pages * 4096).saturating_add(more as u64))
}

/// Takes back what `jail` had for loading its image. The host does that, because the image's code has run by then.
pub fn end_loading(jail: Pid, memory_limit: usize) -> io::Result<()> {
    lower(Some(jail), libc::RLIMIT_NPROC as _, 0)?;
    cap_memory(Some(jail), memory_limit)
}

fn lower(jail: Option<Pid>, resource: u32, most: u64) -> io::Result<()> {
    let (id, mut old) = (jail.map_or(0, Pid::as_raw), rlimit { rlim_cur: 0, rlim_max: 0 });
    // SAFETY: each pointer is null, or to a local of the right type.
    unsafe {
        Errno::result(libc::prlimit(id, resource as _, std::ptr::null(), &mut old))?;
        let new = rlimit { rlim_cur: most.min(old.rlim_cur), rlim_max: most.min(old.rlim_cur) };
        Errno::result(libc::prlimit(id, resource as _, &new, std::ptr::null_mut()))?;
    }
    Ok(())
}
