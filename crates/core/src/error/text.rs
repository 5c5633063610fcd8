//! Parts of error messages.

use core::fmt;

/// Prints text that the other side may have chosen, with its control characters escaped.
pub struct Inert<'a>(pub &'a str);

impl fmt::Display for Inert<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // These break a line, or turn the text around.
        let is_layout = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        self.0.chars().try_for_each(|c| if c.is_control() || is_layout(c) { c.escape_debug().fmt(f) } else { c.fmt(f) })
    }
}

/// The name of a system call of x86-64 Linux. Only a host has the table.
pub fn syscall_name(_number: u32) -> Option<&'static str> {
    #[cfg(feature = "std")]
    return syscalls::Sysno::new(_number as usize).map(|call| call.name());
    #[cfg(not(feature = "std"))]
    None
}

/// The same for a signal.
pub fn signal_name(_number: i32) -> Option<&'static str> {
    #[cfg(feature = "std")]
    return nix::sys::signal::Signal::try_from(_number).ok().map(|signal| signal.as_str());
    #[cfg(not(feature = "std"))]
    None
}
