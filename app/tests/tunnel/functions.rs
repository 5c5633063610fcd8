//! FW, LB and DDoS's rate limit, and fragments through them.

use std::collections::BTreeSet;

use crate::packets::{fragments, tcp, udp};
use crate::pair::{HERE, HERE_V6, Pair, THERE, counters};

const BALANCER: &str = "kind = 'lb'\nservice = '10.9.0.100'\ntargets = ['10.9.0.1', '10.9.0.2', '10.9.0.3']";
const BALANCER_V6: &str = "kind = 'lb'\nservice = 'fd09::100'\ntargets = ['fd09::1']";
const SERVICE: &str = "10.9.0.100:80";

#[test]
fn the_first_firewall_rule_that_fits_decides() {
    let firewall = "kind = 'fw'\nrules = [
        { action = 'drop', remote = '10.9.0.66' },
        { action = 'allow', protocol = 'tcp', remote = '10.9.0.0/24', remote_port = '80-89' },
        { action = 'allow', direction = 'out', remote_port = 53, local = 'fd08::2', local_port = 5000 },
    ]";
    let pair = Pair::connected(firewall, "");
    for (to, passes) in
        [(THERE, true), ("10.9.0.1:89", true), ("10.9.0.1:90", false), ("10.9.0.66:80", false), ("10.9.1.1:80", false)]
    {
        assert_eq!(pair.passes(tcp(HERE, to, 0, None, b"")), passes, "{to}");
        assert_eq!(pair.back(&[tcp(to, HERE, 0, Some(1), b"")]).len(), usize::from(passes), "{to}");
    }
    assert!(!pair.passes(udp(HERE, THERE, b"")));
    assert!(pair.passes(udp(HERE_V6, "[fd09::1]:53", b"")));
    assert!(!pair.passes(udp("[fd08::2]:5001", "[fd09::1]:53", b"")));
    assert!(pair.back(&[udp("[fd09::1]:53", HERE_V6, b"")]).is_empty());
    assert_eq!(counters(&pair.client).dropped.firewall, 9);
}

#[test]
fn flows_take_turns_and_keep_their_targets_through_a_swap() {
    let pair = Pair::connected(BALANCER, "");
    let flows = (0..7).map(|flow| (format!("10.8.0.2:{}", 6000 + flow), format!("10.9.0.{}:80", 1 + flow % 3)));
    for (here, target) in flows.clone() {
        assert_eq!(pair.out(&[tcp(&here, SERVICE, 0, None, b"")]), [tcp(&here, &target, 0, None, b"")]);
    }
    pair.load(2, "kind = 'lb'\nservice = '10.9.0.100'\ntargets = ['10.9.0.4']", "");
    for (here, target) in flows {
        assert_eq!(pair.back(&[tcp(&target, &here, 0, Some(1), b"odd")]), [tcp(SERVICE, &here, 0, Some(1), b"odd")]);
        assert_eq!(pair.out(&[tcp(&here, SERVICE, 1, Some(3), b"")]), [tcp(&here, &target, 1, Some(3), b"")]);
    }
    assert_eq!(pair.out(&[udp(HERE, SERVICE, b"new")]), [udp(HERE, "10.9.0.4:80", b"new")]);
    let direct = [udp("10.9.0.4:80", HERE, b"direct")];
    assert!(pair.passes(udp(HERE, "10.9.0.4:80", b"direct")));
    assert_eq!(pair.back(&direct), direct);
}

#[test]
fn functions_see_a_reply_as_they_saw_its_request() {
    let firewall = "kind = 'fw'\nrules = [{ action = 'allow', remote = '10.9.0.100' }]";
    let pair = Pair::connected(&format!("{firewall}\n[[function]]\n{BALANCER}"), "");
    assert_eq!(pair.out(&[udp(HERE, SERVICE, b"?")]), [udp(HERE, THERE, b"?")]);
    assert_eq!(pair.back(&[udp(THERE, HERE, b"!")]), [udp(SERVICE, HERE, b"!")]);
    assert!(!pair.passes(udp(HERE, THERE, b"?")));
}

#[test]
fn fragments_in_any_order_are_judged_and_rewritten_as_one_packet() {
    let chain = format!("kind = 'idps'\nrules = 'rules'\n[[function]]\n{BALANCER}\n[[function]]\n{BALANCER_V6}");
    let pair = Pair::connected(&chain, r#"drop udp any any -> any any (content:"0123456789abcdef"; sid:1;)"#);
    for (here, service, target) in [(HERE, SERVICE, THERE), (HERE_V6, "[fd09::100]:80", "[fd09::1]:80")] {
        let mut pieces = fragments(&udp(here, service, &[7; 99]), 8);
        fastrand::Rng::with_seed(1).shuffle(&mut pieces);
        pieces.insert(3, pieces[0].clone());
        assert_eq!(pair.out(&pieces), fragments(&udp(here, target, &[7; 99]), 8));
        assert_eq!(
            pair.back(&fragments(&udp(target, here, &[8; 50]), 24)),
            fragments(&udp(service, here, &[8; 50]), 24)
        );
        assert!(pair.out(&fragments(&udp(here, service, b"0123456789abcdef"), 8)).is_empty());
    }
    let dropped = counters(&pair.client).dropped;
    assert_eq!((dropped.fragment, dropped.intrusion), (2, 6));
}

#[test]
fn fragments_that_never_become_whole_are_bounded_and_counted() {
    let mut pair = Pair::connected(BALANCER, "");
    let first = |host| fragments(&udp(HERE, &format!("10.9.1.{host}:80"), &[0; 16]), 16).remove(0);
    assert!(pair.out(&Vec::from_iter((0..100).map(first))).is_empty());
    assert_eq!(counters(&pair.client).dropped.fragment, 100 - 64);
    pair.wait(31_000);
    assert_eq!(counters(&pair.client).dropped.fragment, 100);
}

#[test]
fn identical_packets_are_limited_and_others_are_not() {
    let mut pair = Pair::connected("kind = 'ddos'\nidentical_per_second = 10", "");
    let flood = Vec::from_iter((0..50).map(|port| udp(&format!("10.8.0.2:{port}"), THERE, b"the same")));
    let zeros = Vec::from_iter((0..500).map(|index| tcp(HERE, THERE, index * 100, Some(1), &[0; 100])));
    let various = Vec::from_iter((0..500u32).map(|index| udp(HERE, THERE, &index.to_le_bytes())));
    for _ in 0..2 {
        assert_eq!(pair.out(&flood), flood[..10]);
        assert_eq!(pair.out(&zeros), zeros);
        assert_eq!(pair.out(&various), various);
        pair.wait(1_000);
    }
    assert_eq!(counters(&pair.client).dropped.flood, 80);
}

#[test]
fn damaged_packets_never_stop_the_enclave() {
    let chain = format!(
        "kind = 'ddos'\nidentical_per_second = 9\nrules = 'rules'\n[[function]]\n{BALANCER}\n[[function]]\n{BALANCER_V6}"
    );
    let pair = Pair::connected(&chain, r#"drop ip any any -> any any (content:"evil"; sid:1;)"#);
    let mut samples = vec![tcp(HERE, SERVICE, 5, Some(1), b"some data"), tcp(HERE_V6, "[fd09::100]:80", 0, None, b"")];
    samples.extend(fragments(&udp(HERE, SERVICE, &[1; 20]), 16));
    samples.extend(fragments(&udp(HERE_V6, "[fd09::100]:80", &[1; 20]), 16));
    let mut random = fastrand::Rng::with_seed(7);
    let damaged = (0..20_000).map(|_| {
        let mut packet = samples[random.usize(..samples.len())].clone();
        for _ in 0..random.usize(..3) {
            let at = random.usize(..packet.len());
            packet[at] = [0, 6, 17, 44, 51, 58, random.u8(..)][random.usize(..7)];
        }
        packet.truncate(random.usize(1..10 * packet.len()));
        packet
    });
    let arrived = BTreeSet::from_iter(pair.out(&Vec::from_iter(damaged)));
    assert!(arrived.len() > 100 && counters(&pair.client).dropped.malformed > 100);
    assert!(pair.passes(udp(HERE, "10.9.7.7:7", b"still there")));
}
