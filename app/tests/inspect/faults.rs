//! A flow that was not fully inspected says why, and the others go on.

use traffic::{Link, Order, Packet, Peers, Session, Tcp, pcap, suites};

use crate::tool::{Folder, RULE, Report, attack, capture, ends, packets, sample};

/// Inspects a flow that `spoil` has changed and then a good one, and checks the statuses of the first.
#[track_caller]
fn check(statuses: [&str; 2], spoil: impl Fn(Session, &mut String) -> Vec<Packet>) -> Report {
    let suites = [suites::TLS13_AES_128_GCM_SHA256, suites::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256];
    let [_, last] = suites.map(|suite| {
        let [peers, others] = [suite; 2].map(Peers::new);
        let (session, good) = (attack(&peers), attack(&others));
        let mut keys = peers.keylog();
        let all = [spoil(session, &mut keys), packets(1, &good)].concat();
        let folder = Folder::new().with("capture", capture(&all)).with("keys", keys + &others.keylog());
        let mut report = folder.with("rules", RULE).inspect("--rules rules --digest");
        report.assert_inspected(ends(1), &good);
        report.lines.retain(|line| !line.to_string().contains(&ends(1)[0].to_string()));
        report.lines.sort_by_key(|line| line["source"].to_string());
        assert_eq!((report.statuses(), report.code), (statuses.into(), Some(0)), "{suite:?} {report:#?}");
        assert!(report.of_type("flow").all(|flow| flow["reason"].is_string() == (flow["status"] != "inspected")));
        report
    });
    last
}

/// Where the ServerHello's cipher suite is in the server's first write.
fn suite_offset(hello: &[u8]) -> usize {
    44 + usize::from(hello[43])
}

#[test]
fn a_missing_key() {
    let report = check(["no-key"; 2], |session, keys| {
        keys.clear();
        packets(0, &session)
    });
    assert!(report.sids().is_empty());
}

#[test]
fn a_wrong_key() {
    check(["bad-tag"; 2], |session, keys| {
        let flip = |line: &str| format!("{}{}\n", &line[..line.len() - 1], u8::from(line.ends_with('0')));
        *keys = keys.lines().map(flip).collect();
        packets(0, &session)
    });
}

#[test]
fn an_altered_record_stops_its_direction_there() {
    let report = check(["inspected", "bad-tag"], |mut session, _| {
        session.wire.last_mut().unwrap().1[100] ^= 1;
        packets(0, &session)
    });
    assert_eq!((report.sids(), &report.lines[2]["bytes"]), (vec![7], &32_768.into()));
}

#[test]
fn another_suite_is_named() {
    let report = check(["unsupported"; 2], |mut session, _| {
        let at = suite_offset(&session.wire[1].1);
        session.wire[1].1[at..at + 2].copy_from_slice(&[0, 0x2f]);
        packets(0, &session)
    });
    assert_eq!(report.lines[0]["reason"], "the cipher suite TLS_RSA_WITH_AES_128_CBC_SHA is not supported");
}

#[test]
fn a_lost_packet() {
    check(["inspected", "gap"], |session, _| {
        let mut packets = packets(0, &session);
        packets.remove(packets.len() - 10);
        packets
    });
}

#[test]
fn whole_records_lost_at_the_end_show_in_a_fin_or_an_ack() {
    for (side, fin) in [(1, true), (0, false)] {
        check(["inspected", "gap"], |session, _| {
            let (mut tcp, (kept, lost)) = (Tcp::new(ends(0), 5), session.wire.split_at(session.wire.len() - 1));
            let packets = [tcp.open(), tcp.send(kept, 1400)].concat();
            tcp.send(lost, 1400);
            [packets, vec![tcp.segment(side, b"", |header| header.fin = fin)]].concat()
        });
    }
}

#[test]
fn a_stream_that_ends_within_a_record() {
    check(["inspected", "cut-off"], |mut session, _| {
        session.wire.last_mut().unwrap().1.pop();
        packets(0, &session)
    });
}

#[test]
fn a_capture_that_starts_late_or_has_one_direction() {
    check(["no-handshake"; 2], |session, _| Tcp::new(ends(0), 5).send(&session.wire[session.wire.len() - 4..], 1400));
    check(["no-handshake"; 2], |mut session, _| {
        Tcp::new(ends(0), 5).send(session.close().wire.last_chunk::<1>().unwrap(), 1400)
    });
    check(["no-handshake", "gap"], |session, _| {
        packets(0, &session).into_iter().filter(|packet| packet.ends == ends(0) || packet.header.syn).collect()
    });
}

#[test]
fn other_protocols() {
    check(["not-tls"; 2], |_, _| Tcp::new(ends(0), 5).carry(&[(0, b"GET /attack".into())], 1400));
    check(["malformed", "inspected"], |mut session, _| {
        session.wire.push((0, b"plain text after TLS".into()));
        packets(0, &session)
    });
}

#[test]
fn a_file_that_is_cut_off_or_damaged_fails_after_reporting_its_flows() {
    let (folder, session) = sample();
    let whole = capture(&[packets(0, &session), packets(1, &session)].concat());
    let folder = folder.with("capture", &whole[..whole.len() - 5000]);
    let report = folder.inspect("--rules rules");
    report.assert_failed("cut off within the packet or block at byte");
    assert_eq!((report.statuses(), report.sids()), (vec!["inspected", "inspected", "cut-off", "cut-off"], vec![7, 7]));

    let report = folder.with("capture", [whole, vec![0x7f; 17 << 20]].concat()).inspect("");
    report.assert_failed("a block is damaged");
    assert_eq!(report.statuses(), ["inspected"; 4]);
}

#[test]
fn packets_that_were_captured_in_part_or_are_fragments() {
    let (folder, session) = sample();
    let changed = |change: &dyn Fn(&mut Vec<u8>)| {
        let mut frames = Vec::from_iter(packets(0, &session).iter().map(|packet| Link::Raw.frame(packet)));
        frames.iter_mut().filter(|frame| frame.len() > 1000).for_each(change);
        pcap(Order::Little, Link::Raw, frames)
    };
    let folder = folder.with("capture", changed(&|frame| frame.truncate(1000)));
    assert_eq!(folder.inspect("").statuses(), ["inspected", "gap"]);
    let folder = folder.with("capture", changed(&|frame| frame.truncate(30)));
    folder.inspect("").assert_failed("packets were not inspected: their headers");
    let report = folder.with("capture", changed(&|frame| frame[6] = 0x20)).inspect("");
    report.assert_failed("packets were not inspected: they are IP fragments");
    assert_eq!(report.statuses(), ["inspected", "gap"]);
}
