//! A program that is watched, and that does not outlive its handle.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// Only a hang takes this long, however busy the machine.
const WATCHDOG: Duration = Duration::from_secs(120);

/// A child process, whose output and errors go to one file.
pub struct Process {
    child: Child,
    output: NamedTempFile,
}

/// Asks until `probe` has an answer.
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(answer) = probe()? {
            return Ok(answer);
        }
        ensure!(start.elapsed() < WATCHDOG, "waited {WATCHDOG:?} for {what}");
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}

impl Process {
    /// Starts `command` in the namespace of this thread.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let output = NamedTempFile::new()?;
        command.stdin(Stdio::null()).stdout(output.as_file().try_clone()?).stderr(output.as_file().try_clone()?);
        // The programs' own words are read, and no proxy is within reach.
        command.env("LC_ALL", "C").env("no_proxy", "*");
        Ok(Self { child: command.spawn().with_context(|| format!("cannot start {command:?}"))?, output })
    }

    /// What it has written so far.
    pub fn output(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.output)?).into())
    }

    /// Waits until it has written `text`, and returns all that it has written.
    pub fn expect(&self, text: &str) -> Result<String> {
        wait_for(&format!("{text:?}"), || Ok(Some(self.output()?).filter(|output| output.contains(text))))
            .with_context(|| format!("the program wrote: {}", self.output().unwrap_or_default()))
    }

    /// Waits for its end. Returns whether it succeeded, and what it wrote.
    pub fn finish(mut self) -> Result<(bool, String)> {
        let status = wait_for("a program to end", || Ok(self.child.try_wait()?));
        let output = self.output()?;
        Ok((status.with_context(|| format!("it wrote: {output}"))?.success(), output))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
