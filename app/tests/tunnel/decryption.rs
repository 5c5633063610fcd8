//! IDPS inside TLS, and the key log that lets it in.

use std::fs;
use std::path::PathBuf;

use backends::Kind;
use tempfile::TempDir;
use traffic::{Link, Packet, Peers, Tcp, suites};

use crate::pair::{HERE, Pair, THERE};

const RULES: &str = r#"drop tcp any any <> any any (content:"forbidden"; sid:1;)"#;

/// A tunnel with IDPS, whose client follows a key log.
struct Watched {
    pair: Pair,
    key_log: PathBuf,
    _folder: TempDir,
}

impl Watched {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let key_log = folder.path().join("keys");
        let mut pair = Pair::following(Some(&key_log), Kind::Jail, "kind = 'idps'\nrules = 'rules'", RULES);
        pair.wait(0);
        Self { pair, key_log, _folder: folder }
    }

    fn with_keys(keys: &str) -> Self {
        let watched = Self::new();
        fs::write(&watched.key_log, keys).unwrap();
        watched
    }

    /// Whether all of them arrive. None is sent after one that does not.
    fn passes(&self, packets: &[Packet]) -> bool {
        packets.iter().all(|packet| match packet.ends[0].to_string() == HERE {
            true => self.pair.passes(Link::Raw.frame(packet)),
            false => !self.pair.back(&[Link::Raw.frame(packet)]).is_empty(),
        })
    }

    /// A new connection that has carried `wire`.
    fn open(&self, first: u32, wire: &[(usize, Vec<u8>)]) -> Tcp {
        let mut tcp = Tcp::new([HERE, THERE].map(|end| end.parse().unwrap()), first);
        assert!(self.passes(&[tcp.open(), tcp.send(wire, 1400)].concat()));
        tcp
    }

    fn assert_one_complaint(&mut self, words: &str) {
        self.pair.wait(0);
        let complaints = Vec::from_iter(self.pair.log.iter().filter(|line| line.contains("TLS not inspected")));
        assert!(matches!(complaints[..], [line] if line.contains(words)), "{complaints:?}");
    }
}

#[test]
fn forbidden_early_data_is_dropped_before_the_server_answers() {
    for suite in
        [suites::TLS13_AES_128_GCM_SHA256, suites::TLS13_AES_256_GCM_SHA384, suites::TLS13_CHACHA20_POLY1305_SHA256]
    {
        let peers = Peers::new(suite);
        peers.connect();
        let [clean, forbidden] = [&b"harmless"[..], b"forbidden"].map(|early| peers.connect_with(early).wire);
        let watched = Watched::with_keys(&peers.keylog());
        watched.open(1000, &clean);
        let first_flight = Vec::from_iter(forbidden.into_iter().take_while(|(side, _)| *side == 0));
        assert!(!watched.passes(&watched.open(1 << 20, &[]).send(&first_flight, 1400)), "{suite:?}");
    }
}

#[test]
fn early_data_without_its_key_is_logged_and_the_rest_is_matched() {
    let peers = Peers::new(suites::TLS13_AES_128_GCM_SHA256);
    peers.connect();
    let mut session = peers.connect_with(b"unseen");
    let keys = String::from_iter(peers.keylog().split_inclusive('\n').filter(|line| !line.contains("EARLY")));
    let mut watched = Watched::with_keys(&keys);
    let (mut tcp, sent) = (watched.open(1000, &session.wire), session.wire.len());
    watched.assert_one_complaint("early data");
    assert!(!watched.passes(&tcp.send(&session.say(0, b"forbidden").wire[sent..], 1400)));
}

#[test]
fn an_acknowledgement_of_unseen_bytes_is_logged() {
    let peers = Peers::new(suites::TLS13_AES_128_GCM_SHA256);
    let mut session = peers.connect();
    let mut watched = Watched::with_keys(&peers.keylog());
    let mut tcp = watched.open(1000, &session.say(0, b"a request").wire);
    assert!(watched.passes(&[tcp.segment(1, b"", |header| header.acknowledgment_number += 99)]));
    watched.assert_one_complaint("were not seen");
}

#[test]
fn a_stray_syn_does_not_end_decryption() {
    let peers = Peers::new(suites::TLS13_AES_128_GCM_SHA256);
    let mut session = peers.connect();
    let watched = Watched::with_keys(&peers.keylog());
    let (mut tcp, sent) = (watched.open(1000, &session.wire), session.wire.len());
    assert!(watched.pair.passes(crate::packets::tcp(HERE, THERE, 1 << 30, None, b"")));
    assert!(!watched.passes(&tcp.send(&session.say(0, b"forbidden").wire[sent..], 1400)));
}

#[test]
fn the_last_keys_of_a_rotated_log_are_used() {
    let peers = Peers::new(suites::TLS13_AES_128_GCM_SHA256);
    let mut session = peers.connect();
    let watched = Watched::with_keys(&peers.keylog());
    fs::rename(&watched.key_log, watched.key_log.with_extension("old")).unwrap();
    fs::write(&watched.key_log, "").unwrap();
    assert!(!watched.passes(&watched.open(1000, &[]).send(&session.say(0, b"forbidden").wire, 1400)));
}

#[test]
fn trouble_with_the_key_log_is_logged_once_and_the_tunnel_goes_on() {
    let mut watched = Watched::new();
    fs::remove_file(&watched.key_log).unwrap();
    fs::create_dir(&watched.key_log).unwrap();
    for first in [1000, 2000] {
        watched.open(first, &[]);
        watched.pair.wait(0);
    }
    assert_eq!(watched.pair.log.iter().filter(|line| line.contains("no longer a regular file")).count(), 1);

    let peers = Peers::new(suites::TLS13_AES_128_GCM_SHA256);
    let mut session = peers.connect();
    fs::remove_dir(&watched.key_log).unwrap();
    fs::write(&watched.key_log, peers.keylog()).unwrap();
    assert!(!watched.passes(&watched.open(3000, &[]).send(&session.say(0, b"forbidden").wire, 1400)));
}
