//! Follows the client's key log. Trouble with it costs inspection, and never the tunnel.

use anyhow::Result;
use tls::Entry;

use crate::inspect::keylog::KeyLog;

/// With one batch. Any others go with the next.
const MOST_SECRETS: usize = 1 << 14;

pub struct Secrets {
    key_log: KeyLog,
    /// Whether it has failed since it last gave a secret.
    is_failing: bool,
    /// A line for the log, until it is taken.
    pub complaint: Option<String>,
}

impl Secrets {
    pub fn new(key_log: KeyLog) -> Self {
        Self { key_log, is_failing: false, complaint: None }
    }

    /// Those that have been logged since the last call.
    pub fn news(&mut self) -> Vec<Entry> {
        let mut secrets = Vec::new();
        match self.read(&mut secrets) {
            Ok(()) => self.is_failing &= secrets.is_empty(),
            Err(_) if self.is_failing => {}
            Err(error) => {
                self.is_failing = true;
                self.complaint = Some(format!("new TLS connections may pass uninspected: {error:#}"));
            }
        }
        secrets
    }

    /// A file is read to its end before its successor is.
    fn read(&mut self, secrets: &mut Vec<Entry>) -> Result<()> {
        while secrets.len() < MOST_SECRETS {
            match self.key_log.read() {
                Ok(Some(entries)) => secrets.extend(entries),
                // A file that fails can be replaced too.
                _ if self.key_log.follow_rotation()? => {}
                end => return end.map(drop),
            }
        }
        Ok(())
    }
}
