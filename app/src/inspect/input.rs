//! A capture file or a live pipe.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::reassembly::Source;
use crate::operand;

/// After Ctrl-C, a pipe that is silent for this long has ended. Its writer has that long to flush.
const SILENCE: Duration = Duration::from_millis(250);
/// And one that does not fall silent is read for this long.
const GRACE: Duration = Duration::from_secs(1);

pub struct Input {
    file: File,
    /// Whether it is anything but a regular file, so that its keys may be still to come.
    pub is_live: bool,
    /// It is drawn only on a terminal.
    pub progress: ProgressBar,
    is_interrupted: Arc<AtomicBool>,
    /// Set by the first read after a signal.
    deadline: Option<Instant>,
}

impl Input {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = operand::open(path)?;
        let metadata = file.metadata()?;
        let (progress, template) = match metadata.is_file() {
            true => (ProgressBar::new(metadata.len()), "{wide_bar} {bytes} of {total_bytes}, {eta} left"),
            false => (ProgressBar::no_length(), "{spinner} {bytes} read"),
        };
        progress.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
        Ok(Self { file, is_live: !metadata.is_file(), progress, is_interrupted: Arc::default(), deadline: None })
    }

    /// Lets a first Ctrl-C or SIGTERM end a live capture, so that its open flows are reported. A second one kills.
    pub fn end_on_signal(&self) -> io::Result<()> {
        for signal in [SIGINT, SIGTERM].into_iter().filter(|_| self.is_live) {
            signal_hook::flag::register_conditional_default(signal, self.is_interrupted.clone())?;
            signal_hook::flag::register(signal, self.is_interrupted.clone())?;
        }
        Ok(())
    }

    fn is_readable_within(&self, time: Duration) -> bool {
        let timeout = PollTimeout::try_from(time).unwrap_or(PollTimeout::MAX);
        !self.is_live || poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)], timeout).is_ok_and(|n| n > 0)
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.is_stopped() {
            if self.is_interrupted.load(Ordering::Relaxed) {
                self.deadline.get_or_insert_with(|| Instant::now() + GRACE);
            }
            if self.is_readable_within(SILENCE) {
                return self.file.read(buffer).inspect(|&length| self.progress.inc(length as u64));
            } else if self.deadline.is_some() {
                break;
            }
        }
        Ok(0)
    }
}

impl Source for Input {
    fn is_ready_by(&mut self, deadline: Instant) -> bool {
        !self.is_live
            || deadline.checked_duration_since(Instant::now()).is_some_and(|left| self.is_readable_within(left))
    }

    fn is_stopped(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}
