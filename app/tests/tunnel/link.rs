//! Sessions, and what each end refuses.

use app::tunnel::Managed;
use backends::Kind;
use tunnel_enclave::Dropped;
use tunnel_enclave::link::MOST_PACKET_BYTES;

use crate::packets::udp;
use crate::pair::{HERE, Keys, NOP, Pair, THERE, counters, key, signed};

fn works(pair: &Pair) -> bool {
    let reply = [udp(THERE, HERE, b"pong")];
    pair.passes(udp(HERE, THERE, b"ping")) && pair.back(&reply) == reply
}

#[test]
fn packets_of_every_size_cross_encrypted_in_one_ecall_on_every_backend() {
    let sizes = [0, 1, 1, 1, 100, 1392, 1392, 7, MOST_PACKET_BYTES - 28];
    for backend in Kind::for_tests() {
        let mut pair = Pair::new(backend, NOP, "");
        pair.wait(0);
        let [sent, replies] =
            [(HERE, THERE), (THERE, HERE)].map(|(from, to)| sizes.map(|size| udp(from, to, &vec![b'x'; size])));
        let batches = || pair.client.status().unwrap()["batches"].as_u64().unwrap();
        let (before, datagrams) = (batches(), pair.seal(&pair.client, &sent));
        assert_eq!(batches(), before + 1, "{backend}");
        assert!(!datagrams.concat().windows(8).any(|window| window == [b'x'; 8]), "{backend}");
        assert_eq!(pair.give_server(&datagrams).packets, sent, "{backend}");
        assert_eq!(pair.back(&replies), replies, "{backend}");
    }
}

#[test]
fn changed_cut_and_repeated_datagrams_are_dropped_and_counted() {
    let pair = Pair::connected(NOP, "");
    for is_out in [true, false] {
        let packet = [if is_out { udp(HERE, THERE, b"hello") } else { udp(THERE, HERE, b"hello") }];
        let datagram = pair.seal(if is_out { &pair.client } else { &pair.server }, &packet).remove(0);
        let give =
            |datagrams: &[_]| if is_out { pair.give_server(datagrams) } else { pair.give_client(datagrams) }.packets;
        let length = datagram.len();
        let flip = |at: usize| [&datagram[..at], &[datagram[at] ^ 0x10], &datagram[at + 1..]].concat();
        let damaged = (0..length).map(flip).chain((1..length).map(|end| datagram[..end].to_vec()));
        assert!(give(&Vec::from_iter(damaged)).is_empty());
        assert_eq!(give(&[datagram.clone(), datagram]), packet);
        // Four flips are in the kind, and 31 cuts leave less than a header and a tag. Four flips name another session.
        let (malformed, no_session) = (4 + 31, if is_out { 4 } else { 0 });
        let forged = 2 * length as u64 - 1 - malformed - no_session;
        let dropped = counters(if is_out { &pair.server } else { &pair.client }).dropped;
        assert_eq!(dropped, Dropped { malformed, no_session, forged, replayed: 1, ..Dropped::default() });
    }
}

#[test]
fn datagrams_may_overtake_each_other() {
    let pair = Pair::connected(NOP, "");
    let mut packets = Vec::from_iter((0..2000u32).map(|number| udp(HERE, THERE, &number.to_le_bytes())));
    let mut datagrams = pair.seal(&pair.client, &packets);
    datagrams.reverse();
    packets.reverse();
    assert_eq!(pair.give_server(&datagrams).packets, packets);
}

#[test]
fn a_repeated_handshake_gets_no_answer() {
    let mut pair = Pair::new(Kind::Jail, NOP, "");
    let hello = pair.tick(0);
    assert_eq!(pair.give_server(&hello).datagrams.len(), 1);
    assert!(pair.give_server(&hello).datagrams.is_empty());
    assert_eq!(counters(&pair.server).dropped.replayed, 1);
}

#[test]
fn an_unknown_key_gets_no_answer_and_a_removed_one_loses_its_session() {
    let mut pair = Pair::connected(NOP, "");
    let others = Keys { client: key(), server: key(), signer: pair.keys.signer.clone() };
    pair.server.load(others.roster(1).as_bytes()).unwrap();
    assert!(!works(&pair));
    let hello = pair.tick(6_000);
    assert!(pair.give_server(&hello).datagrams.is_empty());
    assert_eq!(counters(&pair.server).dropped.unknown_key, 1);
    pair.server.load(pair.keys.roster(1).as_bytes()).unwrap();
    pair.wait(1_000);
    assert!(works(&pair));
}

#[test]
fn a_client_carries_only_its_own_addresses() {
    let pair = Pair::connected(NOP, "");
    assert!(!pair.passes(udp("10.8.0.3:1", THERE, b"")));
    assert!(pair.back(&[udp(THERE, "10.8.0.3:1", b"")]).is_empty());
    assert_eq!(counters(&pair.server).dropped.wrong_address, 2);
}

#[test]
fn keys_are_renewed_and_no_packet_on_its_way_is_lost() {
    let mut pair = Pair::connected(NOP, "");
    for _ in 0..400 {
        let (packet, reply) = ([udp(HERE, THERE, b"ping")], [udp(THERE, HERE, b"pong")]);
        let (going, coming) = (pair.seal(&pair.client, &packet), pair.seal(&pair.server, &reply));
        pair.wait(1_000);
        assert_eq!(pair.give_server(&going).packets, packet);
        assert_eq!(pair.give_client(&coming).packets, reply);
    }
    assert_eq!(counters(&pair.server).handshakes, 1 + 400 / 120);
}

#[test]
fn a_client_finds_a_restarted_server() {
    let mut pair = Pair::connected(NOP, "");
    pair.server = pair.keys.server();
    assert!(!works(&pair));
    (0..6).for_each(|_| pair.wait(1_000));
    assert!(works(&pair));
}

#[test]
fn only_a_newer_configuration_of_the_signer_replaces_the_running_one() {
    let pair = Pair::connected(NOP, "");
    pair.load(5, NOP, "");
    let closed = |key: &_, version| signed(key, version, "kind = 'fw'", "");
    let mut changed = closed(&pair.keys.signer, 6);
    *changed.last_mut().unwrap() ^= 1;
    for (file, cause) in [
        (closed(&pair.keys.signer, 4), "its version is 4, but version 5 runs"),
        (closed(&pair.keys.signer, 5), "its version is 5, but version 5 runs"),
        (closed(&key(), 6), "but this client trusts"),
        (changed, "changed after it was signed"),
        (closed(&pair.keys.signer, 6)[..60].to_vec(), "changed after it was signed"),
        (b"version = 6\n[[function]]\nkind = 'fw'".to_vec(), "not signed"),
        (signed(&pair.keys.signer, 6, "kind = 'idps'\nrules = 'rules'", "nonsense"), "line 1"),
    ] {
        let error = pair.client.load(&file).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert!(works(&pair) && pair.client.state().unwrap().version == 5);
    }
    pair.client.load(&closed(&pair.keys.signer, 6)).unwrap();
    assert!(!works(&pair));
}

#[test]
fn a_restart_brings_back_no_old_configuration_and_no_other_signer() {
    let mut pair = Pair::connected(NOP, "");
    pair.load(5, NOP, "");
    pair.wait(200);
    let true_signer = pair.keys.signer.clone();
    for (signer, version, is_taken) in [(true_signer.clone(), 4, false), (key(), 9, false), (true_signer, 5, true)] {
        pair.keys.signer = signer;
        pair.client = pair.keys.client(Kind::Jail, version, NOP, "");
        pair.wait(200);
        assert_eq!(works(&pair), is_taken, "{version}");
    }
}

#[test]
fn a_higher_minimum_shuts_a_client_out_until_it_has_caught_up() {
    let mut pair = Pair::connected(NOP, "");
    pair.server.load(pair.keys.roster(2).as_bytes()).unwrap();
    pair.wait(6_000);
    assert!(!works(&pair) && !pair.client.state().unwrap().connected);
    pair.load(2, NOP, "");
    pair.wait(200);
    assert!(works(&pair));
    pair.wait(200);
    let refusal = "the server refuses this client: it runs version 1, but has to load version 2 or later";
    assert_eq!(pair.log, ["connected", refusal, "connected"]);
}
