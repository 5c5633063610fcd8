//! The `SSLKEYLOGFILE` format, and a bounded store for its secrets.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::fmt;
use core::ops::Deref;

use serde::{Deserialize, Serialize};

/// The random value of a hello message. The client's names a session.
pub(crate) type Random = [u8; 32];

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Label {
    Master,
    Early,
    ClientHandshake,
    ServerHandshake,
    ClientTraffic,
    ServerTraffic,
}

/// As long as the output of SHA-256 or SHA-384.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Secret {
    blocks: [[u8; 16]; 3],
    is_long: bool,
}

impl Secret {
    pub(crate) fn filled<E>(is_long: bool, fill: impl FnOnce(&mut [u8]) -> Result<(), E>) -> Result<Self, E> {
        let mut blocks = [[0; 16]; 3];
        fill(blocks[..2 + usize::from(is_long)].as_flattened_mut()).map(|()| Self { blocks, is_long })
    }
}

impl Deref for Secret {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.blocks[..2 + usize::from(self.is_long)].as_flattened()
    }
}

/// One secret of one session. It has no `Debug`, so that it stays out of logs.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    label: Label,
    session: Random,
    secret: Secret,
}

/// What is wrong with a line of a key log. It never quotes the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadLine(&'static str);

impl fmt::Display for BadLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl core::error::Error for BadLine {}

impl Entry {
    /// Reads a line. Blank lines, comments and secrets that protect no record give `None`.
    pub fn parse(line: &str) -> Result<Option<Self>, BadLine> {
        // Files that were joined have byte order marks in the middle.
        let line = line.trim_start_matches('\u{feff}').split('#').next().unwrap_or_default();
        let (label, random, secret) = match Vec::from_iter(line.split_whitespace().take(4))[..] {
            [] => return Ok(None),
            [label, random, secret] => (label.to_ascii_uppercase(), random, secret),
            _ => return Err(BadLine("expected a label, a client random and a secret, with spaces between them")),
        };
        let label = match &label[..] {
            "CLIENT_RANDOM" => Label::Master,
            "CLIENT_EARLY_TRAFFIC_SECRET" => Label::Early,
            "CLIENT_HANDSHAKE_TRAFFIC_SECRET" => Label::ClientHandshake,
            "SERVER_HANDSHAKE_TRAFFIC_SECRET" => Label::ServerHandshake,
            "CLIENT_TRAFFIC_SECRET_0" => Label::ClientTraffic,
            "SERVER_TRAFFIC_SECRET_0" => Label::ServerTraffic,
            "RSA" | "ECH_CONFIG" => return Ok(None),
            other if other.contains("_SECRET") => return Ok(None),
            _ => return Err(BadLine("the label is not CLIENT_RANDOM or that of a TLS 1.3 secret")),
        };
        let mut session = Random::default();
        hex::decode_to_slice(random, &mut session).map_err(|_| BadLine("the client random is not 64 hex digits"))?;
        let is_long = label == Label::Master || secret.len() > 64;
        let secret = Secret::filled(is_long, |bytes| hex::decode_to_slice(secret, bytes))
            .map_err(|_| BadLine("the secret is not 96 hex digits, or 64 for TLS 1.3 with SHA-256"))?;
        Ok(Some(Self { label, session, secret }))
    }
}

/// The secrets of the latest sessions. Each session takes about 350 bytes.
pub struct Keys {
    sessions: BTreeMap<Random, Vec<(Label, Secret)>>,
    oldest_first: VecDeque<Random>,
    most_sessions: usize,
    forgotten: u64,
}

impl Keys {
    /// An empty store, which forgets the oldest session when it would have more than `most_sessions`.
    pub fn new(most_sessions: usize) -> Self {
        Self { sessions: BTreeMap::new(), oldest_first: VecDeque::new(), most_sessions, forgotten: 0 }
    }

    /// Adds a secret, or replaces it.
    pub fn insert(&mut self, Entry { label, session, secret }: Entry) {
        let secrets = self.sessions.entry(session).or_insert_with(|| {
            self.oldest_first.push_back(session);
            Vec::new()
        });
        secrets.retain(|(known, _)| *known != label);
        secrets.push((label, secret));
        if self.sessions.len() > self.most_sessions {
            self.oldest_first.pop_front().map(|oldest| self.sessions.remove(&oldest));
            self.forgotten += 1;
        }
    }

    /// How many sessions have had to make room for newer ones.
    pub fn forgotten(&self) -> u64 {
        self.forgotten
    }

    pub(crate) fn get(&self, session: &Random, label: Label) -> Option<Secret> {
        self.sessions.get(session)?.iter().find(|(known, _)| *known == label).map(|(_, secret)| *secret)
    }
}
