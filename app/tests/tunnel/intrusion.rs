//! IDPS on TCP streams, however they are cut and ordered.

use traffic::{Link, Tcp};

use crate::packets::{tcp, udp};
use crate::pair::{HERE, Pair, THERE, counters};

const IDPS: &str = "kind = 'idps'\nrules = 'rules'";
const RULES: &str = r#"
    drop tcp any any <> any 80 (content:"forbidden words"; sid:1;)
    alert ip any any -> any any (content:"notable"; nocase; sid:2;)
    drop tcp any any -> any 23 (sid:3;)
"#;

/// The stream's sequence numbers wrap after a few bytes.
fn data(here: &str, offset: usize, bytes: &[u8]) -> Vec<u8> {
    tcp(here, THERE, (offset as u32).wrapping_sub(9), Some(1), bytes)
}

fn open(pair: &Pair, here: &str) {
    assert!(pair.passes(tcp(here, THERE, 0u32.wrapping_sub(10), None, b"")));
}

#[test]
fn a_forbidden_stream_never_arrives_whole_and_a_clean_one_always_does() {
    let (pair, mut random) = (Pair::connected(IDPS, RULES), fastrand::Rng::with_seed(3));
    for port in 0..200 {
        let (here, is_clean) = (format!("10.8.0.2:{port}"), port % 2 == 0);
        let text: &[u8] = if is_clean { b"some forbidden wordplay" } else { b"some forbidden words" };
        let size = random.usize(1..=text.len());
        let mut segments =
            Vec::from_iter(text.chunks(size).enumerate().map(|(index, bytes)| data(&here, index * size, bytes)));
        random.shuffle(&mut segments);
        open(&pair, &here);
        // The sender repeats them all.
        let mut arrived = [pair.out(&segments), pair.out(&segments)].concat();
        arrived.sort();
        arrived.dedup();
        assert_eq!(arrived.len() == segments.len(), is_clean, "{port}");
    }
    assert_eq!(counters(&pair.client).alerts, 100);
}

#[test]
fn a_stopped_connection_is_stopped_both_ways_until_a_new_one_takes_its_ports() {
    let pair = Pair::connected(IDPS, RULES);
    open(&pair, HERE);
    assert!(pair.back(&[tcp(THERE, HERE, 1, Some(0u32.wrapping_sub(9)), b"forbidden words")]).is_empty());
    assert!(!pair.passes(data(HERE, 0, b"harmless")));
    assert!(pair.passes(tcp(HERE, THERE, 777, None, b"")));
    let is_answered = |acknowledged| {
        let mut tcp = Tcp::new([THERE, HERE].map(|end| end.parse().unwrap()), 0);
        let answer = tcp.segment(0, b"", |header| (header.syn, header.acknowledgment_number) = (true, acknowledged));
        !pair.back(&[Link::Raw.frame(&answer)]).is_empty()
    };
    assert!(!is_answered(999));
    assert!(!pair.passes(data(HERE, 0, b"harmless")), "a SYN alone lifts no stop");
    assert!(is_answered(778));
    assert!(pair.passes(tcp(HERE, THERE, 778, Some(1), b"harmless")));
}

#[test]
fn an_alert_drops_nothing_and_a_rule_without_content_stops_the_first_segment() {
    let pair = Pair::connected(IDPS, RULES);
    assert!(pair.passes(udp(HERE, THERE, b"NOTABLE")));
    assert!([(0, b"nota"), (4, b"ble."), (4, b"ble.")].iter().all(|(at, bytes)| pair.passes(data(HERE, *at, *bytes))));
    assert_eq!(counters(&pair.client).alerts, 2);
    assert!((0..2).all(|_| !pair.passes(tcp(HERE, "10.9.0.1:23", 0, None, b""))));
}

#[test]
fn bytes_that_the_receiver_ignores_hide_nothing() {
    let pair = Pair::connected(IDPS, RULES);
    open(&pair, HERE);
    let mut decoy = data(HERE, 10, b"fruit");
    *decoy.last_mut().unwrap() ^= 1;
    assert!(pair.passes(data(HERE, 0, b"forbidden ")));
    assert!(!pair.passes(decoy));
    assert!(!pair.passes(data(HERE, 10, b"words")));

    let here = "10.8.0.2:5001";
    open(&pair, here);
    assert!(pair.passes(data(here, 0, b"what was lost on the way")));
    assert!(!pair.passes(data(here, 0, b"forbidden words")));
}

#[test]
fn a_hole_does_not_blind_it_however_much_follows() {
    let pair = Pair::connected(IDPS, RULES);
    open(&pair, HERE);
    let filler = vec![b'.'; 60_000];
    let taken = (0..200).take_while(|index| pair.passes(data(HERE, 1 + index * filler.len(), &filler))).count();
    assert_eq!((taken, counters(&pair.client).dropped.unordered), (140, 1));
    assert!(pair.passes(data(HERE, 0, b".")));
    assert!(pair.passes(data(HERE, 1 + taken * filler.len(), b"forbidden ")));
    assert!(!pair.passes(data(HERE, 11 + taken * filler.len(), b"words")));
}

#[test]
fn a_match_goes_on_through_a_swap_and_new_rules_apply_to_open_connections() {
    let pair = Pair::connected(IDPS, RULES);
    let other = "10.8.0.2:5001";
    assert!(pair.passes(data(HERE, 0, b"forbidden ")) && pair.passes(data(other, 0, b"forbidden ")));
    pair.load(2, IDPS, RULES);
    assert!(!pair.passes(data(HERE, 10, b"words")));
    pair.load(3, IDPS, r#"drop tcp any any -> any any (content:"fruit"; sid:1;)"#);
    assert!(!pair.passes(data(HERE, 10, b"words")));
    assert!(pair.passes(data(other, 10, b"words, fr")));
    assert!(!pair.passes(data(other, 19, b"uit")));
}

#[test]
fn idps_keeps_its_connections_when_a_function_before_it_is_removed() {
    let both = format!("kind = 'ddos'\nidentical_per_second = 99\nrules = 'rules'\n[[function]]\n{IDPS}");
    let pair = Pair::connected(&both, RULES);
    open(&pair, HERE);
    // On the way in, IDPS comes first.
    assert!(pair.back(&[tcp(THERE, HERE, 1, Some(0u32.wrapping_sub(9)), b"forbidden words")]).is_empty());
    pair.load(2, IDPS, RULES);
    assert!(!pair.passes(data(HERE, 0, b"harmless")));
}

#[test]
fn finished_connections_make_room_before_an_idle_one_does() {
    let pair = Pair::connected(IDPS, RULES);
    assert!(pair.passes(data(HERE, 0, b"forbidden ")));
    for is_reset in [false, true] {
        for hundred in 0..83 {
            let ports = (0..100).map(|index| 10_000 * (1 + u16::from(is_reset)) + 100 * hundred + index);
            let mut sides = [Vec::new(), Vec::new()];
            for port in ports {
                let mut tcp = Tcp::new([([10, 8, 0, 2], port).into(), THERE.parse().unwrap()], 1000);
                for (side, packets) in sides.iter_mut().enumerate() {
                    let last = tcp.segment(side, b".", |header| (header.fin, header.rst) = (!is_reset, is_reset));
                    packets.push(Link::Raw.frame(&last));
                }
            }
            assert_eq!((pair.out(&sides[0]).len(), pair.back(&sides[1]).len()), (100, 100));
        }
    }
    assert!(!pair.passes(data(HERE, 10, b"words")));
}

#[test]
fn a_storm_of_alerts_is_counted_in_full_and_logged_in_part_as_plain_text() {
    let mut pair = Pair::connected(IDPS, "alert udp any any -> any any (msg:\"a\x1b[2Jb\"; sid:9;)");
    pair.wait(0);
    pair.log.clear();
    assert_eq!(pair.out(&vec![udp(HERE, THERE, b""); 1000]).len(), 1000);
    pair.wait(0);
    let counters = counters(&pair.client);
    assert_eq!((counters.alerts, counters.unlogged + pair.log.len() as u64), (1000, 1000));
    assert_eq!(pair.log, vec![format!(r#"alert sid 9 {HERE} -> {THERE} "a\u{{1b}}[2Jb""#); 256]);
}
