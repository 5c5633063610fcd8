//! Good traffic is inspected in full.

use backends::Kind;
use traffic::{Peers, SUITES, Tcp, suites};

use crate::tool::{Folder, RULE, attack, capture, ends, packets, sample};

#[test]
fn every_suite_is_decrypted_fresh_and_resumed_on_every_backend() {
    let (mut sessions, mut keys) = (Vec::new(), String::new());
    // The server's certificate is not RSA.
    for &suite in SUITES.iter().filter(|suite| !format!("{suite:?}").contains("RSA")) {
        let peers = Peers::new(suite);
        sessions.extend([attack(&peers), attack(&peers)]);
        keys += &peers.keylog();
    }
    assert_eq!(Vec::from_iter(sessions.iter().map(|session| session.is_resumed())), [false, true].repeat(6));
    let packets = Vec::from_iter((0..).zip(&mut sessions).flat_map(|(flow, session)| packets(flow, session.close())));
    let folder = Folder::new().with("capture", capture(&packets)).with("keys", keys).with("rules", RULE);
    for backend in Kind::for_tests() {
        let report = folder.inspect(&format!("--rules rules --digest --backend {backend}"));
        (0..).zip(&sessions).for_each(|(flow, session)| report.assert_inspected(ends(flow), session));
        assert_eq!((report.code, report.sids(), report.lines.len()), (Some(0), vec![7; 12], 36), "{backend}");
    }
}

#[test]
fn key_updates_retries_and_early_data_are_followed() {
    for suite in [suites::TLS13_AES_256_GCM_SHA384, suites::TLS13_CHACHA20_POLY1305_SHA256] {
        let peers = Peers::retrying(suite);
        let mut retried = attack(&peers);
        assert!(retried.was_retried());
        for side in [0, 1, 1, 0] {
            retried.update_keys(side).say(0, b"to").say(1, b"fro");
        }
        let mut early = peers.connect_with(b"an early att");
        early.say(0, b"ack").say(1, b"noted");
        let packets = [packets(0, &retried), packets(1, &early)].concat();
        let folder = Folder::new().with("capture", capture(&packets)).with("keys", peers.keylog()).with("rules", RULE);
        let report = folder.inspect("--rules rules --digest");
        report.assert_inspected(ends(0), &retried);
        report.assert_inspected(ends(1), &early);
        assert_eq!(report.sids(), [7, 7]);

        let keys = String::from_iter(peers.keylog().split_inclusive('\n').filter(|line| !line.contains("EARLY")));
        let report = folder.with("keys", keys).inspect("");
        assert_eq!(report.statuses(), ["inspected", "inspected", "no-key", "inspected"]);
        assert_eq!(report.lines[2]["bytes"], 3);
    }
}

#[test]
fn reordering_repetition_and_wrapping_sequence_numbers_change_nothing() {
    let mut random = fastrand::Rng::with_seed(1);
    let all = [suites::TLS13_AES_128_GCM_SHA256, suites::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384].map(Peers::retrying);
    let sessions = Vec::from_iter(all.iter().cycle().take(40).map(attack));
    let (mut openings, mut rest) = (Vec::new(), Vec::new());
    for (flow, session) in (0..).zip(&sessions) {
        let connection = || Tcp::new(ends(flow), u32::MAX - 100 * flow);
        let mut tcp = connection();
        openings.extend(tcp.open());
        rest.extend([tcp.send(&session.wire, if flow < 2 { 3 } else { random.usize(50..3000) }), tcp.close()].concat());
        // Retransmissions, cut at other places.
        let again = connection().carry(&session.wire, 777);
        rest.extend(again.into_iter().filter(|packet| !packet.header.syn && random.bool()));
    }
    random.shuffle(&mut rest);
    let folder = Folder::new().with("capture", capture(&[openings, rest].concat())).with("rules", RULE);
    let report = folder.with("keys", all[0].keylog() + &all[1].keylog()).inspect("--rules rules --digest");
    (0..).zip(&sessions).for_each(|(flow, session)| report.assert_inspected(ends(flow), session));
    assert_eq!((report.sids().len(), report.statuses().len()), (40, 80));
}

#[test]
fn flows_are_told_apart_when_ports_are_reused_or_the_syn_is_missing() {
    let peers = Peers::new(suites::TLS13_AES_128_GCM_SHA256);
    let mut sessions = [(); 3].map(|()| peers.connect());
    let mut all = Vec::new();
    for (turn, session) in (0..).zip(&mut sessions) {
        let mut tcp = Tcp::new(ends(0), turn << 20);
        all.extend(tcp.open().into_iter().filter(|_| turn > 0));
        all.push(tcp.segment(0, b"", |_| {}));
        all.extend(tcp.send(&session.say(0, &[turn as u8; 9]).wire, 1400));
        // The server's last record crosses the client's reset.
        all.push(tcp.segment(0, b"", |header| header.rst = true));
        let sent = session.wire.len();
        all.extend(tcp.send(&session.say(1, b"too late").wire[sent..], 1400));
    }
    let report = Folder::new().with("capture", capture(&all)).with("keys", peers.keylog()).inspect("--digest");
    sessions.iter().for_each(|session| report.assert_inspected(ends(0), session));
    assert_eq!(report.lines.len(), 6);
}

#[test]
fn the_output_has_alerts_and_counts_and_no_more() {
    let folder = sample().0.with("rules", RULE.replace("An attack", "An \\\"attack\\\"\x1b[2J"));
    let print =
        |options| folder.command(&format!("app inspect capture --keylog keys --rules rules {options}")).output();
    assert_eq!(
        String::from_utf8(print("--json").unwrap().stdout).unwrap(),
        r#"{"type":"alert","source":"10.0.0.1:50000","destination":"192.0.2.1:443","sid":7,"action":"alert","msg":"An \"attack\"\u001b[2J"}
{"type":"flow","source":"10.0.0.1:50000","destination":"192.0.2.1:443","bytes":27,"status":"inspected"}
{"type":"flow","source":"192.0.2.1:443","destination":"10.0.0.1:50000","bytes":40000,"status":"inspected"}
"#
    );
    assert_eq!(
        String::from_utf8(print("").unwrap().stdout).unwrap(),
        r#"alert 10.0.0.1:50000 -> 192.0.2.1:443  sid 7  "An \"attack\"\u{1b}[2J"
flow  10.0.0.1:50000 -> 192.0.2.1:443  27 bytes  inspected
flow  192.0.2.1:443 -> 10.0.0.1:50000  40000 bytes  inspected
"#
    );
    let full = std::fs::File::create("/dev/full").unwrap();
    let report =
        crate::tool::Report::from(folder.command("app inspect capture --keylog keys").stdout(full).output().unwrap());
    report.assert_failed("cannot write the findings");
}
