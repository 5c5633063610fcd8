//! The signing service, over real HTTP.

mod service;
mod state;

use std::collections::HashSet;
use std::net::TcpStream;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use backends::Kind;
use ed25519_dalek::{Signature, VerifyingKey};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use service::{Reply, Service, finish, wait_until};
use sha2::{Digest, Sha256};
use signer_enclave::STOCK;
use x25519_dalek::{X25519_BASEPOINT_BYTES, x25519};

fn verifies(key: [u8; 32], message: &[u8], reply: &Reply) -> bool {
    let signature = Signature::from_bytes(&reply.bytes("signature"));
    VerifyingKey::from_bytes(&key).unwrap().verify_strict(message, &signature).is_ok()
}

fn hello(client_key: [u8; 32]) -> Vec<u8> {
    format!(r#"{{"client_key": "{}"}}"#, hex::encode(client_key)).into()
}

fn on_each_backend(test: impl Fn(&Service)) {
    for kind in Kind::for_tests() {
        println!("on {kind}");
        test(&Service::start(&format!("--backend {kind}")));
    }
}

#[test]
fn signatures_verify_and_are_counted() {
    on_each_backend(|service| {
        let key = service.get("/keys").bytes("signing");
        for message in [&b""[..], b"hello", b"\xff\0\r\n", &vec![7; 1 << 20]] {
            let reply = service.post("/sign", message);
            assert_eq!(reply.bytes("public_key"), key);
            assert!(verifies(key, message, &reply));
            assert!(!verifies(key, b"another message", &reply));
        }
        assert_eq!(service.metric(r#"enclave_calls_total{method="sign""#), 4.0);
        assert_eq!(service.metric("enclave_up"), 1.0);
    });
}

#[test]
fn handshakes_use_key_pairs_made_ahead_and_each_only_once() {
    on_each_backend(|service| {
        let stock_is_full = || service.metric("signer_key_pairs_ready") == STOCK as f64;
        wait_until(stock_is_full);
        assert!(service.metric("enclave_tasks_preexecuted_total") > 0.0);

        let (key, secret) = (service.get("/keys").bytes("handshake"), [42; 32]);
        let client_key = x25519(secret, X25519_BASEPOINT_BYTES);
        let mut seen = HashSet::new();
        for _ in 0..STOCK + 8 {
            let reply = service.post("/handshake", &hello(client_key));
            let ephemeral = reply.bytes("ephemeral_key");
            assert!(seen.insert(ephemeral));
            let transcript = [&b"signer handshake 1"[..], &client_key, &ephemeral].concat();
            assert!(verifies(key, &transcript, &reply));
            let confirmation = Sha256::digest([&transcript[..], &x25519(secret, ephemeral)].concat());
            assert_eq!(reply.bytes::<32>("confirmation"), *confirmation);
        }
        wait_until(stock_is_full);
    });
}

#[test]
fn a_signed_message_cannot_pass_for_a_handshake() {
    let service = Service::start("");
    let transcript = [&b"signer handshake 1"[..], &[1; 64]].concat();
    assert!(!verifies(service.get("/keys").bytes("handshake"), &transcript, &service.post("/sign", &transcript)));
}

#[test]
fn bad_requests_get_a_client_error() {
    let service = Service::start("");
    service.post("/sign", &vec![0; (1 << 20) + 1]).assert_refused(413, "1048576 bytes");
    service.post("/handshake", b"{").assert_refused(400, "JSON");
    service.post("/handshake", b"{}").assert_refused(422, "client_key");
    service.post("/handshake", br#"{"client_key": "abc"}"#).assert_refused(422, "64 hexadecimal digits");
    service.post("/handshake", &hello([0; 32])).assert_refused(422, "low order");
    finish(service.begin("POST /handshake", "", 2), b"{}").assert_refused(415, "application/json");
    service.get("/sign").assert_refused(405, "");
    service.get("/secret").assert_refused(404, "");
    finish(service.connect(), b"not HTTP\r\n\r\n").assert_refused(400, "");
    assert_eq!(service.post("/sign", b"still there").status, 200);
}

#[test]
fn load_is_shed_while_health_answers() {
    let service = Service::start("--concurrency 2");
    let held = [service.hold(), service.hold()];
    service.get("/keys").assert_refused(503, "limit of 2 requests");
    assert_eq!(service.get("/health").status, 200);
    assert_eq!(held.map(|socket| finish(socket, b"x").status), [200; 2]);
    assert_eq!(service.get("/keys").status, 200);
}

#[test]
fn a_request_to_a_stuck_enclave_times_out() {
    let service = Service::start("--timeout-ms 300");
    let jail = service.jail.unwrap();
    kill(jail, Signal::SIGSTOP).unwrap();
    wait_until(|| service.post("/sign", b"late").status != 200);
    service.post("/sign", b"late").assert_refused(504, "300 ms");
    kill(jail, Signal::SIGCONT).unwrap();
    wait_until(|| {
        let reply = service.post("/sign", b"in time");
        assert!(reply.status == 504 || verifies(reply.bytes("public_key"), b"in time", &reply));
        reply.status == 200
    });
}

/// Kills the enclave under eight clients. Each goes on until `is_last` accepts a reply, and all replies are checked.
fn kill_under_load(service: &Service, is_last: impl Fn(&Reply) -> bool + Sync) {
    let signed = AtomicUsize::new(0);
    let client = |client| {
        let mut requests = 0..;
        wait_until(|| {
            let message = format!("{client} {:?}", requests.next());
            let reply = service.post("/sign", message.as_bytes());
            if reply.status == 200 {
                assert!(verifies(reply.bytes("public_key"), message.as_bytes(), &reply));
                signed.fetch_add(1, SeqCst);
            } else {
                reply.assert_refused(503, "killed by signal 9");
            }
            is_last(&reply)
        });
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|number| drop(scope.spawn(move || client(number))));
        wait_until(|| signed.load(SeqCst) >= 32);
        kill(service.jail.unwrap(), Signal::SIGKILL).unwrap();
    });
}

#[test]
fn a_killed_enclave_fails_requests_and_health_reports_it() {
    let service = Service::start("--relaunch-ms 3600000");
    kill_under_load(&service, |reply| reply.status == 503);
    service.get("/health").assert_refused(503, "killed by signal 9");
    assert!(service.get("/metrics").body.contains("\nenclave_up 0\n"));
}

#[test]
fn a_killed_enclave_is_replaced_by_one_with_new_keys() {
    let service = Service::start("");
    let old_key: [u8; 32] = service.get("/keys").bytes("signing");
    kill_under_load(&service, |reply| reply.status == 200 && reply.bytes("public_key") != old_key);
    assert_eq!(service.get("/health").json(), serde_json::json!({ "status": "up", "relaunches": 1 }));
    assert_eq!(service.metric("enclave_relaunches_total"), 1.0);
}

/// The signal goes to the whole process group, as a terminal's does.
#[test]
fn shutdown_finishes_requests_in_progress() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let mut service = Service::start("");
        let (key, held) = (service.get("/keys").bytes("signing"), service.hold());
        killpg(Pid::from_raw(service.child.id() as i32), signal).unwrap();
        wait_until(|| TcpStream::connect(&service.address).is_err());
        assert!(verifies(key, b"x", &finish(held, b"x")));
        wait_until(|| service.child.try_wait().unwrap().is_some());
        assert!(service.child.wait().unwrap().success());
        assert!(kill(service.jail.unwrap(), None).is_err(), "the jail outlived the service");
    }
}
