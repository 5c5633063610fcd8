//! Inputs and conditions that nothing was tuned to, with default settings.

use std::hint::black_box;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use app::digest::Digester;
use backends::Choice;
use enclave_calls::{Backend, Route};
use nix::sys::signal::{kill, Signal};
use nix::unistd::Pid;
use workloads::{Either, Packet, Record};

use super::awaited::spawned;
use super::host::{self, launch, size_name};
use super::wide::{NumberedProxy, Wide};
use crate::floors;
use crate::harness::{Bench, Contender, Pace};

const PACE: Pace = Pace { rounds: 20, ..Pace::BRISK };

pub fn run(bench: &mut Bench) -> Result<()> {
    digest(bench)?;
    shapes(bench)?;
    depths(bench)?;
    conditions(bench)
}

/// `app digest` beside the same code with no boundary, on the user's file or on 64 MiB in the page cache.
fn digest(bench: &mut Bench) -> Result<()> {
    const GROUP: &str = "app digest, one file";
    if !bench.wants(GROUP) {
        return Ok(());
    }
    let made = tempfile::NamedTempFile::new()?;
    std::fs::write(&made, vec![7; if bench.file.is_some() { 0 } else { 64 << 20 }])?;
    let path = bench.file.clone().unwrap_or(made.path().into());
    let open = || std::fs::File::open(&path).expect("the file is there");
    let native = || {
        let file = open();
        digest_enclave::sha256(|| app::digest::read_block(&file, digest_enclave::BLOCK_BYTES))
    };
    let (expected, mut digester) = (native(), Digester::launch(&Choice { backend: bench.backend, image: None })?);
    let contenders = vec![
        Contender::each(bench.backend.to_string(), |_| {
            assert_eq!(digester.sha256(open()).ok().as_ref(), Some(&expected))
        }),
        Contender::each("native", |_| assert_eq!(native(), expected)).floor(),
    ];
    bench.compare(GROUP, Pace { rounds: 10, turn: Duration::from_nanos(1), lead_in: Duration::ZERO }, contenders);
    Ok(())
}

/// Each value goes in and comes back. No call can cost less than making the two copies, which is the floor here;
/// every contender also clones its argument and compares the result.
fn shapes(bench: &mut Bench) -> Result<()> {
    let enclave = &launch(bench.backend, Route::Auto)?;
    let runtime = &tokio::runtime::Builder::new_current_thread().build()?;
    macro_rules! echo {
        ($what:expr, $method:ident, $value:expr) => {{
            let value = &$value;
            let in_graph = |_| {
                let mut graph = enclave.graph();
                let node = graph.$method(value.clone());
                assert!(graph.run().and_then(|results| results.get(node)).as_ref() == Ok(value));
            };
            let awaiting = |calls| {
                let (enclave, value) = (enclave.to_async(), value.clone());
                async move {
                    for _ in 0..calls {
                        assert!(enclave.$method(value.clone()).await.as_ref() == Ok(&value));
                    }
                }
            };
            let blocking =
                Contender::each("blocking", |_| assert!(enclave.$method(value.clone()).as_ref() == Ok(value)));
            let copies = |_| assert!(black_box(&black_box(&black_box(value.clone()).clone()).clone()).eq(value));
            let contenders = vec![
                blocking.counting(stringify!($method), || enclave.stats()),
                spawned("awaited", runtime, 1, awaiting),
                Contender::each("in a graph", in_graph),
                Contender::each("floor: two copies on this core", copies).floor(),
            ];
            bench.compare(&$what, PACE, contenders);
        }};
    }
    for count in [1_000, 10_000] {
        let text = |number| format!("field number {number}");
        echo!(
            format!("a struct of {count} strings"),
            echo_record,
            Record { id: 1, fields: (0..count).map(text).collect() }
        );
        let map: std::collections::BTreeMap<_, _> = (0..count).map(|key| (key, text(key))).collect();
        echo!(format!("a map of {count} strings"), echo_map, map);
    }
    for size in [100_000, 1_000_000, 10_000_000] {
        let name = size_name(size);
        echo!(format!("Vec<u64> of {name}"), echo_words, Vec::from_iter(0..size as u64 / 8));
        echo!(format!("Vec<f32> of {name}"), echo_floats, Vec::from_iter((0..size / 4).map(|number| number as f32)));
        echo!(format!("{name} in an Option in a struct"), echo_packet, Packet { id: 1, body: Some(vec![7; size]) });
        echo!(format!("{name} in a Result"), echo_result, Ok::<_, String>(vec![7u8; size]));
    }
    Ok(())
}

/// A value goes in and back, then also out to an OCALL, and then also in again. Each level is two more crossings.
fn depths(bench: &mut Bench) -> Result<()> {
    let enclave = &launch(bench.backend, Route::Auto)?;
    let bytes = |size| (format!("{} in a struct", size_name(size)), Ok(Packet { id: 1, body: Some(vec![7; size]) }));
    let strings = |count| (format!("{count} strings"), Err(Record { id: 1, fields: vec!["a field".into(); count] }));
    for (name, value) in [bytes(100), bytes(100_000), bytes(1_000_000), strings(1_000), strings(10_000)] {
        let check = |result: Result<Either, _>| assert!(result.as_ref() == Ok(&value));
        let contenders = vec![
            Contender::each("ECALL", |_| check(enclave.echo_either(value.clone()))),
            Contender::each("and an OCALL", |_| check(enclave.relay(value.clone(), false))),
            Contender::each("and a nested ECALL", |_| check(enclave.relay(value.clone(), true))),
        ];
        bench.compare(&format!("by depth, {name}"), PACE, contenders);
    }
    Ok(())
}

fn conditions(bench: &mut Bench) -> Result<()> {
    let enclaves = (0..8).map(|_| launch(bench.backend, Route::Auto)).collect::<Result<Vec<_>>>()?;
    let (first, ordinary) = (&enclaves[0], &launch(bench.backend, Route::Ordinary)?);
    let wide = NumberedProxy::launch(Backend::jail(|_| Wide))?;
    let in_turn = |number: u64| assert_eq!(enclaves[number as usize % 8].add(number, 7), Ok(number + 7));
    let mut contenders = vec![
        host::add("one enclave", first),
        Contender::each("each of 200 methods in turn, in a jail", |number| {
            assert_eq!(wide.any(number), Ok(number + number % 200))
        }),
        Contender::each("each of eight enclaves in turn", in_turn).counting("add", || first.stats()),
        host::add("one enclave, ordinary", ordinary),
    ];
    contenders.extend(floors::cache_line());
    bench.compare("small calls, spread out", Pace::SLOW, contenders);

    for length in [1, 10, 100, 1_000] {
        let burst = |name, enclave| {
            let enclave: &workloads::WorkloadsProxy = enclave;
            let batch = move |calls: u64| {
                std::thread::sleep(Duration::from_millis(2));
                let start = Instant::now();
                (0..length).for_each(|number| assert_eq!(enclave.add(number, 7), Ok(number + 7)));
                start.elapsed().mul_f64(calls as f64 / length as f64)
            };
            Contender::batch(name, batch).counting("add", || enclave.stats())
        };
        bench.compare(
            &format!("bursts of {length} after idleness"),
            PACE,
            vec![burst("default", first), burst("ordinary", ordinary)],
        );
    }

    let mut neighbour = Command::new("sh").args(["-c", "while :; do :; done"]).spawn()?;
    let id = Pid::from_raw(neighbour.id() as i32);
    let switch =
        move |on| kill(id, if on { Signal::SIGCONT } else { Signal::SIGSTOP }).expect("the neighbour is not reaped");
    switch(false);
    let contenders = vec![
        host::add("default", first).around(switch),
        host::add("ordinary", ordinary).around(switch),
        host::add("default, with no neighbour", &enclaves[1]),
    ];
    bench.compare("small calls beside a busy process", Pace::SLOW, contenders);
    neighbour.kill()?;
    neighbour.wait()?;
    Ok(())
}
