//! Memory stays bounded. Both halves run in one process here, so that its peak counts all of it.

use std::collections::BTreeMap;
use std::fs;
use std::thread;

use inspect_enclave::{MOST_FLOWS, MOST_SESSIONS};
use traffic::{Packet, Peers, Tcp, suites};

use crate::tool::{Folder, Report, capture, ends, sample};

const MOST_KIB: u64 = 256 * 1024;

/// Pipes `flows` in, each as one lot of packets. Returns how many directions had each status, and the peak in KiB.
fn measure(folder: &Folder, flows: impl Iterator<Item = Vec<Packet>> + Send) -> (BTreeMap<String, usize>, u64) {
    let mut inspector = folder.start("app inspect - --keylog keys --rules rules --digest --json --backend in-process");
    let (mut pipe, watchdog) = (inspector.child.stdin.take().unwrap(), inspector.child.id());
    // It ends only once the enclave has had all that came before it.
    let marker = Tcp::new([ends(1 << 20)[0], "192.0.2.1:9".parse().unwrap()], 0).carry(&[], 1);
    let peak = thread::scope(|scope| {
        scope.spawn(|| {
            for (index, packets) in flows.chain([marker]).enumerate() {
                let header = if index == 0 { 0 } else { capture(&[]).len() };
                std::io::Write::write_all(&mut pipe, &capture(&packets)[header..]).unwrap();
            }
        });
        inspector.expect("\"source\":\"192.0.2.1:9\"");
        let process = fs::read_to_string(format!("/proc/{watchdog}/task/{watchdog}/children")).unwrap();
        let status = fs::read_to_string(format!("/proc/{}/status", process.trim())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    });
    drop(pipe);
    let (report, mut counts): (Report, _) = (inspector.finish(), BTreeMap::new());
    assert_eq!(report.code, Some(0), "{}", report.errors);
    for flow in
        report.of_type("flow").filter(|flow| flow["source"] != "192.0.2.1:9" && flow["destination"] != "192.0.2.1:9")
    {
        *counts.entry(flow["status"].as_str().unwrap().into()).or_default() += 1;
    }
    println!("peak: {peak} KiB; {counts:?}");
    (counts, peak)
}

fn other_sessions(count: usize, labels: &[&str]) -> String {
    let session = |number| labels.iter().map(move |label| format!("{label} {number:064x} {number:096x}\n"));
    (0..count).flat_map(session).collect()
}

#[test]
fn a_hundred_thousand_open_flows_fit_with_their_keys() {
    let peers = Peers::new(suites::TLS13_AES_128_GCM_SHA256);
    let mut session = peers.connect();
    session.say(0, b"an attack").say(1, b"a reply");
    let labels = ["CLIENT_HANDSHAKE_TRAFFIC_SECRET", "SERVER_HANDSHAKE_TRAFFIC_SECRET", "CLIENT_TRAFFIC_SECRET_0"];
    let folder = sample().0.with("keys", other_sessions(MOST_FLOWS, &labels) + &peers.keylog());
    // With the marker, there are ten too many.
    let flows = (0..MOST_FLOWS as u32 + 9).map(|flow| Tcp::new(ends(flow), flow).send(&session.wire, 1400));
    let (counts, peak) = measure(&folder, flows);
    assert_eq!(counts, [("inspected".into(), 2 * MOST_FLOWS - 2), ("over-limit".into(), 20)].into());
    assert!(peak < MOST_KIB, "{peak} KiB");
}

#[test]
fn holes_and_unfinished_records_cannot_fill_the_memory() {
    let flows = (0..20_000).map(|flow| {
        let mut tcp = Tcp::new(ends(flow), 0);
        let mut packets = tcp.open();
        // The client never finishes a record of 16 KiB, and the server's first byte never comes.
        packets.extend(tcp.send(&[(0, b"\x16\x03\x03\x40\0".into()), (0, vec![0; 9000])], 9000));
        packets.extend(tcp.send(&[(1, vec![0]), (1, vec![0; 15_000])], 15_000).pop());
        packets
    });
    let (counts, peak) = measure(&sample().0, flows);
    assert_eq!(counts.values().sum::<usize>(), 40_000);
    assert_eq!(Vec::from_iter(counts.keys()), ["cut-off", "gap", "over-limit"]);
    assert!(peak < MOST_KIB, "{peak} KiB");
}

#[test]
fn a_key_log_with_too_many_sessions_is_refused() {
    let folder = sample().0.with("keys", other_sessions(MOST_SESSIONS + 1, &["CLIENT_RANDOM"]));
    folder.inspect("").assert_failed("more than 150000 sessions");
}
