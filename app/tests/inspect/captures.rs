//! Capture formats and link layers.

use std::fs;
use std::path::Path;

use app::inspect::{BATCH_BYTES, reassemble};
use inspect_enclave::{Engine, Finding, Status};
use serde_json::json;
use traffic::{Link, Order, Tcp, pcap, pcapng};

use crate::tool::{Folder, capture, ends, packets, sample, sha256};

#[test]
fn every_format_byte_order_link_and_ip_version_gives_the_same() {
    let (mut folder, session) = sample();
    let both = [ends(0), ["[2001:db8::1]:50000", "[2001:db8::2]:443"].map(|end| end.parse().unwrap())];
    let packets = both.map(|ends| Tcp::new(ends, 9).carry(&session.wire, 1400)).concat();
    for (link, order) in Link::ALL.into_iter().zip([Order::Little, Order::Big].into_iter().cycle()) {
        let frames = Vec::from_iter(packets.iter().map(|packet| link.frame(packet)));
        let (first, second) = frames.split_at(frames.len() / 3);
        let sections = [pcapng(order, link, first.to_vec()), pcapng(Order::Little, link, second.to_vec())].concat();
        for file in [pcap(order, link, frames), sections] {
            folder = folder.with("capture", file);
            let report = folder.inspect("--digest");
            both.into_iter().for_each(|ends| report.assert_inspected(ends, &session));
            assert_eq!(report.code, Some(0), "{link:?} {order:?}");
        }
    }
}

#[test]
fn what_is_no_capture_is_refused_with_its_cause() {
    let (mut folder, session) = sample();
    let mut wireless = capture(&packets(0, &session));
    wireless[20] = 105;
    for (file, cause) in
        [(&b""[..], "it is empty"), (b"\x1f\x8b\x08\0\0\0", "neither pcap nor"), (&wireless, "type 105")]
    {
        folder = folder.with("capture", file);
        folder.inspect("").assert_failed(cause);
    }
    fs::remove_file(folder.path("capture")).unwrap();
    folder.inspect("").assert_failed("cannot open the capture \"capture\"");
}

#[test]
fn random_damage_causes_no_panic_and_no_wrong_plaintext() {
    let (folder, session) = sample();
    let frames = Vec::from_iter(packets(0, &session).iter().map(|packet| Link::Vlan.frame(packet)));
    let files = [pcap(Order::Little, Link::Vlan, frames.clone()), pcapng(Order::Big, Link::Vlan, frames)];
    let keys = fs::read_to_string(folder.path("keys")).unwrap();
    let (mut random, mut spoilt) = (fastrand::Rng::with_seed(2), 0);
    for mut file in files.into_iter().cycle().take(1500) {
        // The headers and the handshake are at the front.
        (0..3).for_each(|_| file[random.usize(..3000)] = random.u8(..));
        let mut engine = Engine::new(rules::Matcher::new(Vec::new()).unwrap(), true);
        keys.lines().flat_map(|line| tls::Entry::parse(line).unwrap()).for_each(|entry| engine.keys().insert(entry));
        let mut check = |finding| {
            let Finding::Flow { bytes, status, sha256: Some(hash), .. } = finding else { panic!("{finding:?}") };
            let mut starts = session.plain.iter().flat_map(|plain| plain.get(..bytes as usize));
            assert!(starts.any(|start| sha256(start) == hex::encode(hash)));
            spoilt += usize::from(status != Status::Inspected);
        };
        reassemble(&mut &file[..], BATCH_BYTES, &mut |batch| {
            engine.inspect(&batch.events, &batch.bytes, &mut check).unwrap();
            !engine.retry(true, &mut check)
        });
    }
    assert!(spoilt > 500, "{spoilt}");
}

#[test]
fn public_captures_agree_with_tshark() {
    let public = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/captures"));
    let Ok(table) = fs::read_to_string(public.join("expected.tsv")) else {
        return skips::skip("../shared/captures is not beside the checkout");
    };
    assert!(table.lines().count() > 1);
    for row in table.lines().skip(1) {
        let [name, source, destination, bytes, hash] = Vec::from_iter(row.split('\t'))[..] else { panic!("{row}") };
        let [file, keys] =
            [public.join(name), public.join(name).with_extension("keylog")].map(|path| fs::read(path).unwrap());
        let report = Folder::new().with("capture", file).with("keys", keys).inspect("--digest");
        let expected = json!({"type": "flow", "source": source, "destination": destination,
            "bytes": bytes.parse::<u64>().unwrap(), "status": "inspected", "sha256": hash});
        match name.contains("cbc") {
            true => assert!(report.lines[0]["reason"].as_str().unwrap().contains("_CBC_"), "{report:#?}"),
            false => assert!(report.lines.contains(&expected), "{row}: {report:#?}"),
        }
    }
}
