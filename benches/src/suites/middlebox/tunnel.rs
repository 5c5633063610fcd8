//! EndBox's experiments, with iperf3 and ping between network namespaces.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use app::tunnel::Managed;
use testbed::{Namespace, Transfer};
use tunnel_enclave::Bundle;

use super::tunnel_ends::{Role, SERVER, Vpn};
use super::tunnel_load;
use super::tunnel_peer::OpenVpn;
use crate::harness::{Bench, Contender, Pace, Rounds};
use crate::suites::host::size_name;

const MTU: u16 = 1500;
const FUNCTIONS: [&str; 5] = ["NOP", "LB", "FW", "IDPS", "DDoS"];
/// The address that LB serves.
const SERVICE: &str = "10.8.0.100";
/// A turn is one run of a program.
const ONE_RUN: Pace = Pace { rounds: 20, turn: Duration::from_nanos(1), lead_in: Duration::ZERO };
const RUN_SECONDS: f64 = 0.2;
/// Several times what the sockets hold.
const LEAST_RUN_BYTES: f64 = 32e6;

pub fn run(bench: &mut Bench) -> Result<()> {
    if let Some(obstacle) = testbed::obstacle(&["iperf3", "ping"]) {
        bench.skip("the tunnel", obstacle);
        return Ok(());
    }
    let openvpn = match testbed::obstacle(&OpenVpn::PROGRAMS) {
        None => Some(OpenVpn::start(MTU)?),
        Some(obstacle) => {
            bench.skip("OpenVPN", obstacle);
            None
        }
    };
    let mut shares = Vec::new();
    for function in FUNCTIONS {
        let peer = openvpn.as_ref().filter(|_| function == "NOP");
        let group = format!("tunnel, {function} at MTU {MTU}");
        let Some(rounds) = throughput(bench, &group, function, MTU, peer)? else { continue };
        shares.push(rounds.ratio(1, 0));
        if peer.is_some() {
            bench.ratio("tunnel_vs_openvpn", rounds.ratio(2, 0));
        }
    }
    if shares.len() == FUNCTIONS.len() {
        bench.ratio("tunnel_vs_native", shares.into_iter().fold(f64::INFINITY, f64::min));
    }
    for size in [256, 1 << 10, 4 << 10, 16 << 10, 64_000] {
        throughput(bench, &format!("tunnel, packets of {}", size_name(size.into())), "NOP", size, None)?;
    }
    ping(bench, openvpn.as_ref())?;
    swap(bench)?;
    tunnel_load::run(bench, &chain("IDPS", 1), MTU)
}

/// The paper's five configurations. No rule fits the traffic, so each packet meets them all.
fn chain(function: &str, version: u64) -> Bundle {
    let settings = match function {
        "LB" => format!("service = '{SERVICE}'\ntargets = ['{SERVER}']"),
        "FW" => {
            let rule = |number| format!("{{ action = 'drop', remote = '10.{number}.1.0/24', remote_port = 5201 }},");
            format!("default = 'allow'\nrules = [{}]", String::from_iter((0..16).map(rule)))
        }
        "IDPS" => "rules = 'rules'".into(),
        "DDoS" => "rules = 'rules'\nidentical_per_second = 1000".into(),
        _ => String::new(),
    };
    let mut random = fastrand::Rng::with_seed(377);
    let rule = |sid| {
        let content = String::from_iter((0..random.usize(8..32)).map(|_| random.alphanumeric()));
        format!("drop tcp any any -> any any (content:\"{content}\"; sid:{sid};)\n")
    };
    let toml = format!("version = {version}\n[[function]]\nkind = '{function}'\n{settings}");
    Bundle { toml, files: [("rules".into(), (1..=377).map(rule).collect())].into() }
}

/// The enclave, and then the same code with no boundary.
fn both(bench: &Bench, function: &str, mtu: u16) -> Result<[Vpn; 2]> {
    let start = |backend| Vpn::start(backend, &chain(function, 1), mtu, 1);
    Ok([start(Some(bench.backend))?, start(None)?])
}

/// The time for a gigabyte, from one short run of iperf3.
fn iperf<'a>(name: &str, near: &'a Namespace, far: &'a Namespace, target: &'a str) -> Contender<'a> {
    let mut bytes = LEAST_RUN_BYTES;
    let mut run = move || -> Result<Duration> {
        let _server = far.iperf_server(5201)?;
        let transfer = Transfer::of(near.start(&format!("iperf3 --json --client {target} --bytes {bytes:.0}"))?)?;
        bytes = (transfer.bits_per_second / 8.0 * RUN_SECONDS).max(LEAST_RUN_BYTES);
        Ok(Duration::from_secs_f64(8e9 / transfer.bits_per_second))
    };
    Contender::batch(name, move |count| (0..count).map(|_| run().expect("iperf3 runs")).sum())
}

fn throughput(
    bench: &mut Bench,
    group: &str,
    function: &str,
    mtu: u16,
    peer: Option<&OpenVpn>,
) -> Result<Option<Rounds>> {
    if !bench.wants(group) {
        return Ok(None);
    }
    let (vpns, names) = (both(bench, function, mtu)?, ["in the enclave", "no boundary", "OpenVPN"]);
    let target = if function == "LB" { SERVICE } else { SERVER };
    let places = vpns.iter().map(|vpn| (&vpn.clients[0].0, &vpn.far)).chain(peer.map(|peer| (&peer.near, &peer.far)));
    let contenders = places.zip(names).map(|((near, far), name)| iperf(&format!("1 GB, {name}"), near, far, target));
    let contenders = Vec::from_iter(contenders);
    let count = contenders.len();
    let rounds = bench.compare(group, ONE_RUN, contenders).context("the group is wanted")?;
    vpns.iter().try_for_each(Vpn::check)?;
    for (index, name) in names.iter().enumerate().take(count) {
        bench.figure(group, *name, rounds.median(|round| 8e9 / round[index]), "Gbit/s");
    }
    bench.figure(group, "enclave over no boundary", 100.0 * rounds.ratio(1, 0), "%");
    Ok(Some(rounds))
}

fn ping(bench: &mut Bench, peer: Option<&OpenVpn>) -> Result<()> {
    let group = "tunnel, ping";
    if !bench.wants(group) {
        return Ok(());
    }
    let vpns = both(bench, "NOP", MTU)?;
    let [enclave, native] = vpns.each_ref().map(|vpn| &vpn.clients[0].0);
    let places =
        [("in the enclave", enclave, SERVER), ("no boundary", native, SERVER), ("the bare link", native, "198.18.0.1")];
    let contenders =
        places.into_iter().chain(peer.map(|peer| ("OpenVPN", &peer.near, SERVER))).map(|(name, place, target)| {
            let run = move || -> Result<Duration> {
                let report = place.run(&format!("ping -q -n -c 20 -i 0.002 -w 60 {target}"))?;
                let mean = report.split_once("mdev = ").and_then(|(_, times)| times.split('/').nth(1));
                Ok(Duration::from_secs_f64(mean.context("ping gives no times")?.parse::<f64>()? / 1e3))
            };
            Contender::batch(name, move |count| (0..count).map(|_| run().expect("ping runs")).sum())
        });
    bench.compare(group, ONE_RUN, contenders.collect());
    vpns.iter().try_for_each(Vpn::check)
}

/// From a signed file to its running: the signature, the TOML and the rules.
fn swap(bench: &mut Bench) -> Result<()> {
    let group = "tunnel, swapping a configuration";
    if !bench.wants(group) {
        return Ok(());
    }
    let functions = ["FW", "IDPS"];
    let vpns = functions.iter().map(|function| Vpn::start(Some(bench.backend), &chain(function, 1), MTU, 1));
    let vpns = vpns.collect::<Result<Vec<_>>>()?;
    let contenders = functions.into_iter().zip(&vpns).map(|(function, vpn)| {
        let Role::Enclave(client) = &vpn.clients[0].1.end.role else { unreachable!("it has a backend") };
        let mut versions = 2..;
        let load = move |version| {
            let (file, start) = (chain(function, version).sign(&vpn.signer).expect("it is small"), Instant::now());
            assert_eq!(client.load(&file).expect("it is newer"), format!("version {version} runs"));
            start.elapsed()
        };
        Contender::batch(function, move |count| versions.by_ref().take(count as usize).map(load).sum())
    });
    bench.compare(group, Pace::SLOW, contenders.collect());
    Ok(())
}
