//! Pipes, growing key logs, and keys from a sender.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use backends::Kind;
use nix::sys::signal::Signal;
use traffic::{Peers, Tcp, suites};

use crate::tool::{Folder, RULE, Report, Running, attack, capture, ends, packets, sample};

/// The command that an inspector asks for, with the key log `keys`.
fn sender_command(inspector: &mut Running) -> String {
    inspector.expect("share-keys").split_once("waiting for: ").unwrap().1.replace("FILE", "keys")
}

/// Gives `inspector` two flows, each wholly before its keys are logged. The log is replaced in between.
fn check_late_keys(folder: &Folder, inspector: &mut Running) {
    inspector.write(&capture(&[]));
    let suites = [suites::TLS13_AES_256_GCM_SHA384, suites::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256];
    let sessions = (0..).zip(suites.map(Peers::new)).map(|(flow, peers)| {
        let mut session = peers.connect();
        session.say(0, b"an attack").say(1, b"a short reply");
        // A flow that needs no key is reported at once, and so shows that the enclave has had the one before it.
        let marker = Tcp::new(ends(9), flow).carry(&[(0, b"hello".into())], 9);
        let both = &capture(&[packets(flow, &session), marker].concat())[capture(&[]).len()..];
        assert!(both.len() <= 4096, "only an atomic write is sure to make one batch");
        inspector.write(both);
        inspector.expect("not-tls");
        if flow == 0 {
            let mut log = OpenOptions::new().append(true).open(folder.path("keys")).unwrap();
            log.write_all(peers.keylog().as_bytes()).unwrap();
        } else {
            fs::write(folder.path("new"), peers.keylog()).unwrap();
            fs::rename(folder.path("new"), folder.path("keys")).unwrap();
        }
        inspector.expect("\"sid\":7");
        inspector.expect("\"bytes\":13");
        session
    });
    let sessions = Vec::from_iter(sessions);
    let report = inspector.finish();
    (0..).zip(&sessions).for_each(|(flow, session)| report.assert_inspected(ends(flow), session));
    assert_eq!(report.code, Some(0), "{report:#?}");
}

#[test]
fn a_pipe_is_inspected_as_it_comes_and_waits_for_keys() {
    let folder = Folder::new().with("keys", "").with("rules", RULE);
    let mut inspector = folder.start("app inspect - --keylog keys --rules rules --digest --json --key-wait 600");
    check_late_keys(&folder, &mut inspector);
}

#[test]
fn a_sender_supplies_a_pipe_on_every_backend() {
    for backend in Kind::for_tests() {
        let folder = Folder::new().with("keys", "").with("rules", RULE);
        let mut inspector =
            folder.start(&format!("app inspect - --listen 127.0.0.1:0 --json --key-wait 600 --backend {backend}"));
        let mut sender = folder.start(&(sender_command(&mut inspector) + " --rules rules --digest"));
        check_late_keys(&folder, &mut inspector);
        assert_eq!(sender.finish().code, Some(0), "{backend}: {}", sender.seen);
    }
}

#[test]
fn strangers_and_wrong_pins_are_turned_away_and_the_true_sender_is_served() {
    let folder = sample().0;
    let mut inspector = folder.start("app inspect capture --listen 127.0.0.1:0 --json");
    let command = sender_command(&mut inspector);
    let [_, _, address, _, key, ..] = Vec::from_iter(command.split(' '))[..] else { panic!("{command}") };
    TcpStream::connect(address).unwrap().write_all(b"\0\x05hello").unwrap();
    inspector.expect("turned away");
    let wrong = folder.command(&command.replace(key, &"09".repeat(32))).output().unwrap();
    Report::from(wrong).assert_failed("did not prove that it has the enclave key");

    assert!(folder.command(&(command + " --rules rules")).output().unwrap().status.success());
    let report = inspector.finish();
    assert_eq!((report.code, report.sids(), report.statuses()), (Some(0), vec![7], vec!["inspected"; 2]));
    assert!(!inspector.seen.contains("sha256"));
}

#[test]
fn a_listening_host_has_no_option_for_keys_rules_or_digests() {
    let folder = sample().0;
    for option in ["--keylog keys", "--rules rules", "--digest"] {
        let output = folder.command(&format!("app inspect capture --listen 127.0.0.1:0 {option}")).output().unwrap();
        assert!(Report::from(output).errors.contains("cannot be used with"));
    }
}

#[test]
fn the_loss_of_the_sender_is_reported_and_known_flows_go_on() {
    let (folder, session) = sample();
    let mut inspector = folder.start("app inspect - --listen 127.0.0.1:0 --json --key-wait 600");
    folder.start(&sender_command(&mut inspector)).expect("following");
    inspector.expect("the sender of keys is gone");
    let unknown = attack(&Peers::new(suites::TLS13_AES_128_GCM_SHA256));
    inspector.write(&capture(&[packets(0, &session), packets(1, &unknown)].concat()));
    let report = inspector.finish();
    assert_eq!((report.code, report.statuses()), (Some(1), vec!["inspected", "inspected", "no-key", "no-key"]));
}

#[test]
fn a_key_that_never_comes_is_given_up_and_a_signal_reports_the_open_flows() {
    let (folder, session) = sample();
    let mut inspector = folder.start("app inspect - --keylog keys --json --key-wait 1");
    let (mut open, unknown) = (Tcp::new(ends(0), 1), attack(&Peers::new(suites::TLS13_AES_128_GCM_SHA256)));
    let file = capture(&[open.open(), open.send(&session.wire, 1400), packets(1, &unknown)].concat());
    file.chunks(7).for_each(|piece| inspector.write(piece));
    inspector.expect("no-key");
    inspector.signal(Signal::SIGTERM);
    inspector.expect("\"bytes\":40000,\"status\":\"inspected\"");
    assert_eq!(inspector.finish().code, Some(0));
}

#[test]
fn a_signal_ends_a_capture_that_never_falls_silent() {
    let (folder, session) = sample();
    let mut inspector = folder.start("app inspect - --keylog keys --json");
    let (mut open, marker) = (Tcp::new(ends(0), 1), Tcp::new(ends(9), 1).carry(&[(0, b"hello".into())], 9));
    inspector.write(&capture(&[open.open(), open.send(&session.wire, 1400), marker].concat()));
    inspector.expect("not-tls");
    inspector.signal(Signal::SIGTERM);
    // Each write ends within a packet.
    let mut packet = capture(&[open.segment(0, b"", |_| {})]).split_off(capture(&[]).len());
    let mut pipe = inspector.child.stdin.take().unwrap();
    pipe.write_all(&packet[..9]).unwrap();
    packet.rotate_left(9);
    let is_closed = (0..6000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        pipe.write_all(&packet).is_err()
    });
    assert!(is_closed);
    let report = inspector.finish();
    assert_eq!((report.code, &report.statuses()[2..]), (Some(0), &["inspected"; 2][..]), "{report:#?}");
}

#[test]
fn a_sender_checks_the_evidence_before_it_sends_anything() {
    for backend in Kind::for_tests() {
        let folder = sample().0;
        let mut inspector = folder.start(&format!(
            "app inspect capture --listen 127.0.0.1:0 --json --backend {backend} --development-stand-in"
        ));
        let pinning = sender_command(&mut inspector);
        let address = pinning.split(' ').nth(2).unwrap();
        let send = |options: &str| {
            let line = format!("app share-keys {address} --keylog keys --rules rules {options}");
            Report::from(folder.command(&line).output().unwrap())
        };
        let other = "09".repeat(32);
        let refusal = send(&format!("--mrenclave {other} --accept simulated"));
        refusal.assert_failed("nothing was sent");
        let code = &refusal.errors.split_once("its MRENCLAVE is ").unwrap().1[..64];
        send(&format!("--mrenclave {code}")).assert_failed("only by name: Simulated");
        send(&format!("--mrenclave {code} --accept simulated --enclave-key {other}"))
            .assert_failed("not for --enclave-key");
        assert_eq!(send(&format!("--mrenclave {code} --accept simulated")).code, Some(0), "{backend}");
        assert_eq!(inspector.finish().sids(), [7]);
    }
}

#[test]
fn an_inspector_without_evidence_gets_no_key_from_a_sender_that_asks_for_some() {
    let folder = sample().0;
    let mut inspector = folder.start("app inspect capture --listen 127.0.0.1:0");
    let asking = format!("{} --mrenclave {} --accept simulated", sender_command(&mut inspector), "00".repeat(32));
    Report::from(folder.command(&asking).output().unwrap()).assert_failed("this backend has no SGX");
    inspector.expect("did not go on");
}
