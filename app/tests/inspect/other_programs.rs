//! OpenSSL, GnuTLS and curl talk on loopback, tcpdump captures them, and tshark says what they sent.

use std::collections::BTreeMap;
use std::fs;
use std::net::UdpSocket;
use std::thread;
use std::time::{Duration, Instant};

use crate::tool::{Folder, Running, sha256};

const MARKER: &[u8] = b"the capture has caught up";
const PROGRAMS: [&str; 6] = ["curl", "editcap", "gnutls-cli", "openssl", "tcpdump", "tshark"];

fn run(folder: &Folder, line: &str) -> String {
    let output = folder.command(line).env("SSLKEYLOGFILE", "keys").output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// A server, and its port.
fn serve(folder: &Folder, options: &str) -> (Running, String) {
    let mut server = folder.start(&format!("openssl s_server -accept 127.0.0.1:0 -cert cert -key key {options}"));
    let port = server.expect("ACCEPT ").rsplit(':').next().unwrap().into();
    (server, port)
}

/// Sends lines to a server that reverses them, with a command such as a key update before each but the first.
fn chat(folder: &Folder, port: &str, options: &str, commands: &[(&str, &str)]) -> String {
    let mut client = folder.start(&format!("openssl s_client -connect 127.0.0.1:{port} -keylogfile keys {options}"));
    client.write(b"hello\n");
    client.expect("olleh");
    for (command, echo) in commands {
        client.write(format!("{command}\n").as_bytes());
        client.expect(echo);
        client.write(b"once more\n");
        client.expect("erom ecno");
    }
    client.finish().errors
}

/// Returns how many connections carried data.
fn talk(folder: &Folder, web: &str, mirror: &str) -> usize {
    let page = format!("https://127.0.0.1:{web}/page");
    let choices = [
        "--tlsv1.3",
        "--tls13-ciphers TLS_CHACHA20_POLY1305_SHA256",
        "--tls-max 1.2 --ciphers ECDHE-RSA-AES128-GCM-SHA256",
        "--tls-max 1.2 --ciphers ECDHE-RSA-CHACHA20-POLY1305",
        "--tls-max 1.2 --ciphers AES256-GCM-SHA384",
    ];
    choices.iter().for_each(|choice| _ = run(folder, &format!("curl -sSk --noproxy * {choice} {page} {page}")));
    chat(folder, mirror, "-tls1_3 -record_padding 512 -sess_out 13", &[("K", "KEYUPDATE"), ("k", "KEYUPDATE")]);
    chat(folder, mirror, "-tls1_2 -sess_out 12", &[("R", "RENEGOTIATING")]);
    assert!(chat(folder, mirror, "-tls1_3 -sess_in 13", &[]).contains("Reused"));
    assert!(chat(folder, mirror, "-tls1_2 -sess_in 12", &[]).contains("Reused"));
    for priority in ["NORMAL", "NORMAL:-VERS-TLS1.3"] {
        let line = format!("env SSLKEYLOGFILE=keys gnutls-cli --insecure --priority {priority} -p {mirror} 127.0.0.1");
        let mut client = folder.start(&line);
        client.write(b"hello\n");
        client.expect("olleh");
        client.finish();
    }
    2 * choices.len() + 6
}

/// The length and hash of each direction that has data, by its ports.
fn by_tshark(folder: &Folder, ports: [&str; 2]) -> BTreeMap<String, (u64, String)> {
    let decode = ports.map(|port| format!("-d tcp.port=={port},tls -d tls.port=={port},data")).join(" ");
    let options = "-o tls.keylog_file:keys -o tcp.reassemble_out_of_order:TRUE --disable-protocol http";
    let fields = "-Y tls.app_data&&data -T fields -e tcp.srcport -e tcp.dstport -e data.data";
    let mut plain = BTreeMap::<String, Vec<u8>>::new();
    for row in run(folder, &format!("tshark -n -r lo {options} {decode} {fields}")).lines() {
        let (ports, records) = row.rsplit_once('\t').unwrap();
        plain.entry(ports.into()).or_default().extend(hex::decode(records.replace(',', "")).unwrap());
    }
    plain.into_iter().map(|(ports, bytes)| (ports, (bytes.len() as u64, sha256(&bytes)))).collect()
}

#[test]
fn the_plaintext_is_what_tshark_finds() {
    let folder = Folder::new().with("page", String::from_iter((0..20_000).map(|line| format!("{line}\n"))));
    let is_missing = |name: &&str| !folder.command(&format!("which {name}")).output().unwrap().status.success();
    if let Some(program) = PROGRAMS.into_iter().find(is_missing) {
        return skips::skip(format!("{program} is not installed"));
    }
    run(&folder, "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out cert");
    let ((_web, web), (_mirror, mirror)) = (serve(&folder, "-WWW"), serve(&folder, "-rev -client_renegotiation"));
    let marker = UdpSocket::bind("127.0.0.1:0").unwrap();
    let filter = format!(
        "host 127.0.0.1 and ( tcp port {web} or {mirror} or udp port {} )",
        marker.local_addr().unwrap().port()
    );
    let mut dumps =
        ["lo", "any"].map(|link| folder.start(&format!("tcpdump -i {link} -p -B 32768 -U -w {link} {filter}")));
    if let Some(dump) = dumps.iter_mut().find_map(|dump| dump.find("listening on").is_none().then_some(dump)) {
        return skips::skip(format!("tcpdump cannot capture: {}", dump.seen.trim()));
    }

    let connections = talk(&folder, &web, &mirror);
    marker.send_to(MARKER, marker.local_addr().unwrap()).unwrap();
    let start = Instant::now();
    let has_marker = |link| fs::read(folder.path(link)).unwrap().windows(MARKER.len()).any(|at| at == MARKER);
    while !(has_marker("lo") && has_marker("any")) {
        assert!(start.elapsed() < Duration::from_secs(300), "tcpdump does not catch up");
        thread::sleep(Duration::from_millis(100));
    }
    drop(dumps);

    let expected = by_tshark(&folder, [&web, &mirror]);
    assert_eq!(expected.len(), 2 * connections);
    run(&folder, "editcap -F pcapng lo converted");
    for file in ["lo", "any", "converted"] {
        fs::copy(folder.path(file), folder.path("capture")).unwrap();
        let report = folder.inspect("--digest");
        assert_eq!(report.statuses(), ["inspected"].repeat(2 * connections), "{file}: {report:#?}");
        let found = report.lines.iter().map(|flow| {
            let ports = ["source", "destination"].map(|end| flow[end].as_str().unwrap().rsplit(':').next().unwrap());
            (ports.join("\t"), (flow["bytes"].as_u64().unwrap(), flow["sha256"].as_str().unwrap().into()))
        });
        assert_eq!(BTreeMap::from_iter(found), expected, "{file}");
    }
}
