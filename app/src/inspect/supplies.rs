//! Turns a rule file and a key log into parcels, for the enclave next door or for one far away.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use inspect_enclave::{MOST_RULE_BYTES, Parcel};

use super::keylog::KeyLog;

/// This much fits in one Noise message.
const PIECE_BYTES: usize = 60_000;
/// How often a key log is looked at for more.
pub const FOLLOW_INTERVAL: Duration = Duration::from_millis(10);

/// What to look for. Whoever supplies the keys decides it.
#[derive(Default, clap::Args)]
pub struct Policy {
    /// Rules in Snort's syntax.
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Go on without the rules that cannot be matched as they are written. They are still listed.
    #[arg(long, requires = "rules")]
    skip_unsupported_rules: bool,
    /// Report the SHA-256 of each direction's application data.
    #[arg(long)]
    digest: bool,
}

/// Rules that have been checked, and an open key log.
pub struct Supplies {
    rules: String,
    digest: bool,
    log: KeyLog,
}

/// UTF-8, from a file that may have a byte order mark.
pub fn decoded(file: File) -> impl Read + Send {
    DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(file)
}

impl Supplies {
    pub fn open(keylog: &Path, policy: &Policy) -> Result<Self> {
        let rules = policy.rules.as_deref().map(|path| checked_rules(path, policy.skip_unsupported_rules));
        Ok(Self { rules: rules.transpose()?.unwrap_or_default(), digest: policy.digest, log: KeyLog::open(keylog)? })
    }

    /// Sends the rules, and the keys that the log has now.
    pub fn send_backlog(&mut self, mut send: impl FnMut(Parcel) -> Result<()>) -> Result<()> {
        let rules = std::mem::take(&mut self.rules);
        let mut rest = &rules[..];
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            send(Parcel::Rules(piece.into()))?;
        }
        send(Parcel::Start { digest: self.digest })?;
        while let Some(entries) = self.log.read()? {
            send(Parcel::Keys(entries))?;
        }
        send(Parcel::Keys(Vec::from_iter(self.log.conclude()?)))?;
        send(Parcel::CaughtUp)
    }

    /// Keys that have been logged since, if there are any.
    pub fn news(&mut self) -> Result<Option<Parcel>> {
        let entries = self.log.read()?;
        if entries.is_none() {
            self.log.follow_rotation()?;
        }
        Ok(entries.map(Parcel::Keys))
    }
}

/// The text of a rule file. Its problems are listed here, as the enclave tells the host nothing about rules.
fn checked_rules(path: &Path, skip: bool) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| decoded(file).take(MOST_RULE_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read the rules {path:?}"))?;
    let text = String::from_utf8_lossy(&bytes).into_owned();
    ensure!(text.len() <= MOST_RULE_BYTES, "{path:?} is longer than the limit of {MOST_RULE_BYTES} bytes");
    let rules::Parsed { rules, problems } = rules::parse(&text);
    problems.iter().for_each(|problem| eprintln!("app: {path:?}: {problem}"));
    ensure!(
        skip || problems.is_empty(),
        "{path:?}: {} of {} rules cannot be matched as they are written; change them, or go on without them with \
         --skip-unsupported-rules",
        problems.len(),
        problems.len() + rules.len(),
    );
    if rules.is_empty() {
        eprintln!("app: {path:?} has no rule to match, so there will be no alert");
    }
    Ok(text)
}
