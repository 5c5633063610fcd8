//! Real programs through the tunnel, between two network namespaces.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::time::Duration;
use std::{fs, thread};

use anyhow::Result;
use backends::Kind;
use testbed::{Process, Transfer, wait_for};

use crate::pair::NOP;
use crate::site::Site;

const RULES: &str = r#"drop tcp any any <> any any (msg:"leak"; content:"top-secret-plans"; sid:4711;)"#;
const ALL_FIVE: &str = "kind = 'nop'
    [[function]]\nkind = 'fw'\ndefault = 'allow'\nrules = [{ action = 'drop', remote_port = 23 }]
    [[function]]\nkind = 'idps'\nrules = 'site.rules'
    [[function]]\nkind = 'ddos'\nidentical_per_second = 1000
    [[function]]\nkind = 'lb'\nservice = '10.8.0.100'\ntargets = ['10.8.0.1']";

fn ping(site: &Site, arguments: &str) -> Result<()> {
    // With a deadline, ping fails unless it gets as many replies as it is asked for.
    site.near.run(&format!("ping -q -n -c 3 -i 0.01 -w 100 {arguments}")).map(drop)
}

fn curl(site: &Site, arguments: &str) -> Result<Process> {
    let mut command = site.folder.command("curl", &format!("--disable --silent --show-error --insecure {arguments}"));
    site.near.spawn(command.env("SSLKEYLOGFILE", "keys.log"))
}

#[test]
fn ping_and_iperf3_pass_all_five_functions_on_every_backend() -> Result<()> {
    let Some(site) = Site::new(&["ping", "iperf3"])? else { return Ok(()) };
    site.folder.write("site.rules", RULES)?;
    site.folder.sign(1, ALL_FIVE)?;
    for backend in Kind::for_tests() {
        let client = site.client(backend, "--key client.key")?;
        client.expect("connected")?;
        ["10.8.0.1", "fd08::1", "10.8.0.100", "-s 5000 10.8.0.100", "-s 5000 fd08::1"]
            .into_iter()
            .try_for_each(|arguments| ping(&site, arguments))?;
        for target in ["10.8.0.100", "fd08::1 --reverse"] {
            let _server = site.far.iperf_server(5201)?;
            let transfer = Transfer::of(site.near.start(&format!("iperf3 --json --bytes 8M --client {target}"))?)?;
            assert!(transfer.bytes >= 1 << 20, "{backend}: {transfer:?}");
        }
        let status = site.status(&site.near)?;
        let [batches, sent] = [&status["batches"], &status["counters"]["sent"]].map(|count| count.as_u64().unwrap());
        assert!(batches < sent, "{backend}: {status}");
        drop(client);
        // A jail may outlive its host for a moment, but it never had the device.
        assert!(site.near.ip("link show enclave0").is_err());
    }
    Ok(())
}

#[test]
fn curl_reaches_each_target_in_turn_and_gets_its_whole_answer() -> Result<()> {
    let Some(site) = Site::new(&["curl"])? else { return Ok(()) };
    site.far.ip("address add 10.8.0.11/24 dev enclave0")?;
    let _client = site.connect("kind = 'lb'\nservice = '10.8.0.100'\ntargets = ['10.8.0.1', '10.8.0.11']", "")?;
    let listener = site.far.enter(|| Ok(TcpListener::bind("0.0.0.0:80")?))?;
    let answer = |target: &str| String::from_iter((0..100_000).map(|line| format!("{target} {line}\n")));
    let web = thread::spawn(move || {
        listener.incoming().take(4).try_for_each(|stream| {
            let mut stream = stream?;
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let body = answer(&stream.local_addr()?.ip().to_string());
            stream.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{body}").as_bytes())
        })
    });
    for target in ["10.8.0.1", "10.8.0.11", "10.8.0.1", "10.8.0.11"] {
        assert!(curl(&site, "http://10.8.0.100/")?.finish()? == (true, answer(target)), "{target}");
    }
    Ok(web.join().unwrap()?)
}

#[test]
fn forwarded_keys_let_idps_stop_what_is_inside_tls() -> Result<()> {
    let Some(site) = Site::new(&["curl", "openssl"])? else { return Ok(()) };
    let openssl = |arguments: &str| site.far.spawn(&mut site.folder.command("openssl", arguments));
    let certificate = "req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout web.key -out web.crt";
    assert!(openssl(certificate)?.finish()?.0);
    let filler = "filler\n".repeat(30_000);
    site.folder.write("site.rules", RULES)?;
    site.folder.write("clean", &filler)?;
    site.folder.write("leak", format!("{filler}top-secret-plans"))?;
    let client = site.connect("kind = 'idps'\nrules = 'site.rules'", "--keylog keys.log")?;
    let cases = ["1.2", "1.3"].into_iter().flat_map(|version| ["leak", "top-secret-plans"].map(|file| (version, file)));
    for (alerts, (version, file)) in (1..).zip(cases) {
        // It serves one connection at a time, and a stopped one never ends.
        let port = 4430 + alerts;
        let web = openssl(&format!("s_server -WWW -accept 10.8.0.1:{port} -key web.key -cert web.crt"))?;
        web.expect("ACCEPT")?;
        let fetch = |file| curl(&site, &format!("--no-buffer --tls-max {version} https://10.8.0.1:{port}/{file}"));
        assert!(fetch("clean")?.finish()? == (true, filler.clone()), "{version}");
        let stopped = fetch(file)?;
        wait_for("the alert", || Ok((client.output()?.matches("drop sid 4711").count() == alerts).then_some(())))?;
        ping(&site, "10.8.0.1")?;
        assert!(!stopped.output()?.contains("top-secret-plans"));
    }
    assert_eq!(site.status(&site.near)?["counters"]["uninspected"], 0);

    let web = openssl("s_server -WWW -accept 10.8.0.1:443 -key web.key -cert web.crt")?;
    web.expect("ACCEPT")?;
    assert!(site.near.run("curl --disable --silent --insecure https://10.8.0.1/leak")?.ends_with("top-secret-plans"));
    client.expect("TLS not inspected")?;
    assert!(!fs::read(site.folder.0.path().join("keys.log"))?.is_empty());
    Ok(())
}

#[test]
fn no_packet_is_lost_while_configurations_are_swapped_and_refused() -> Result<()> {
    let Some(site) = Site::new(&[])? else { return Ok(()) };
    site.folder.write("site.rules", RULES)?;
    let _client = site.connect(NOP, "")?;
    let [near, far] = [(&site.near, "10.8.0.2:7", "10.8.0.1:7"), (&site.far, "10.8.0.1:7", "10.8.0.2:7")].map(
        |(place, here, there)| {
            let socket = place.enter(|| Ok(UdpSocket::bind(here)?)).unwrap();
            socket.connect(there).and(socket.set_read_timeout(Some(Duration::from_secs(100)))).unwrap();
            socket
        },
    );
    let swap = || {
        for version in 2..=9 {
            site.folder.sign(version, [NOP, ALL_FIVE][version as usize % 2])?;
            assert_eq!(site.ask(&site.near, "load chain.signed")?, (true, format!("version {version} runs\n")));
            for refused in ["chain.signed", "chain.toml"] {
                let (succeeded, output) = site.ask(&site.near, &format!("load {refused}"))?;
                assert!(!succeeded && output.contains("the running one stays"), "{output}");
            }
        }
        wait_for("the server to learn the version", || {
            Ok((site.status(&site.far)?["clients"][0]["version"] == 9).then_some(()))
        })
    };
    thread::scope(|scope| {
        let (swapper, mut number) = (scope.spawn(swap), 0u64);
        while !swapper.is_finished() {
            // Few enough at a time that no queue can overflow.
            for (from, to) in [(&near, &far), (&far, &near)] {
                (number..number + 32).try_for_each(|number| from.send(&number.to_le_bytes()).map(drop))?;
                let mut received = [[0; 8]; 32];
                received.iter_mut().try_for_each(|bytes| to.recv(bytes).map(drop))?;
                assert_eq!(received.map(u64::from_le_bytes).iter().sum::<u64>(), (number..number + 32).sum::<u64>());
            }
            number += 32;
        }
        swapper.join().unwrap()
    })
}

#[test]
fn a_key_that_the_enclave_made_works_once_the_server_lists_it() -> Result<()> {
    let Some(site) = Site::new(&["ping"])? else { return Ok(()) };
    site.folder.sign(1, NOP)?;
    let client = site.client(Kind::Jail, "")?;
    client.expect("runs version 1")?;
    wait_for("a refusal", || Ok((site.status(&site.far)?["counters"]["dropped"]["unknown_key"] != 0).then_some(())))?;
    let status = site.status(&site.near)?;
    assert_eq!(status["connected"], false);
    site.admit(status["key"].as_str().unwrap())?;
    client.expect("connected")?;
    site.server.expect("runs version 1")?;
    ping(&site, "10.8.0.1")
}

#[test]
fn an_mtu_that_the_link_cannot_carry_and_a_deleted_device_are_reported() -> Result<()> {
    let Some(site) = Site::new(&["ping"])? else { return Ok(()) };
    let client = site.connect(NOP, "--mtu 1500")?;
    let _ping = site.near.start("ping -c 1 -s 1472 10.8.0.1")?;
    client.expect("lower --mtu")?;
    ping(&site, "10.8.0.1")?;
    site.near.ip("link delete enclave0")?;
    let (succeeded, output) = client.finish()?;
    assert!(!succeeded && output.contains("the device was deleted"), "{output}");
    Ok(())
}
