//! Whole calls with large values, beside what other serde codecs need for encoding and decoding alone.

mod codecs;

use std::hint::black_box;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use values_workloads::ValuesProxy;
use values_workloads::shapes::{Event, Index, LogLine, Point, Record, Shape, Triangle};

use crate::harness::{Bench, Contender, Pace, Rounds};

const PACE: Pace = Pace { rounds: 20, turn: Duration::from_millis(4), lead_in: Duration::from_millis(1) };
/// The bytes of the arguments that are compared with plain bytes.
const FLAT_BYTES: usize = 200_000;
/// The contenders of [`calls!`], and then the clone that a method makes of its result.
const OURS: usize = 7;

/// Each way to pass `$value` to the enclave, and to get one like it back.
macro_rules! calls {
    ($enclave:ident, $runtime:ident, $take:ident, $give:ident, $value:ident, $len:ident) => {{
        let (awaited, expected) = ($enclave.to_async(), $value.check());
        let (taking, giving) = (awaited.clone(), awaited);
        macro_rules! in_a_graph {
            ($method:ident, $argument:expr) => {{
                let mut graph = $enclave.graph();
                let node = graph.$method($argument);
                graph.run().and_then(|results| results.get(node))
            }};
        }
        let argument = move |check| assert_eq!(check, Ok(expected));
        let result = move |value: Result<_, _>| argument(value.map(|value| Shape::check(&value)));
        vec![
            Contender::each("argument", move |_| argument($enclave.$take($value))),
            Contender::each("argument, awaited", move |_| argument($runtime.block_on(taking.$take($value)))),
            Contender::each("argument, in a graph", move |_| argument(in_a_graph!($take, $value))),
            Contender::each("result", move |_| result($enclave.$give($len))),
            Contender::each("result, awaited", move |_| result($runtime.block_on(giving.$give($len)))),
            Contender::each("result, in a graph", move |_| result(in_a_graph!($give, $len))),
            Contender::each("a clone, which each result includes", move |_| result(Ok(black_box($value.clone())))),
        ]
    }};
}

/// The time of the fastest other codec, over that of a blocking call with the value as its argument.
fn speedup(rounds: &Rounds) -> f64 {
    rounds.median(|round| round[OURS..].iter().copied().fold(f64::NAN, f64::min) / round[0])
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let enclave = &ValuesProxy::launch(bench.backend.of("values-workloads", values_workloads::start)?)?;
    let runtime: &Runtime = &Builder::new_current_thread().build()?;
    arrays(bench, enclave);

    macro_rules! shapes {
        ($($name:literal: $len:literal of $shape:ty, $take:ident $give:ident, $codecs:ident $(, $ratio:literal)?;)*) => {$(
            for len in [$len, 10 * $len] {
                let group = format!("{len} {}", $name);
                let Some(value) = bench.wants(&group).then(|| <$shape as Shape>::make(len)) else { continue };
                let value = &value;
                let contenders = calls!(enclave, runtime, $take, $give, value, len).into_iter().chain(codecs::$codecs(value));
                if let Some(rounds) = bench.compare(&group, PACE, contenders.collect()) {
                    bench.figure(&group, "the fastest other codec over the argument", speedup(&rounds), "×");
                    $((len == $len).then(|| bench.ratio($ratio, speedup(&rounds)));)?
                }
            }
        )*};
    }
    shapes! {
        "structs of three f32": 20_000 of Vec<Point>, take_points give_points, binary, "flat_structs_speedup";
        "records": 2000 of Vec<Record>, take_records give_records, binary, "records_speedup";
        "items of a JSON value": 500 of Value, take_json give_json, json, "json_value_speedup";
        "hashes": 6250 of Vec<[u8; 32]>, take_hashes give_hashes, binary;
        "log lines": 2000 of Vec<LogLine>, take_log give_log, binary;
        "triangles": 5000 of Vec<Triangle>, take_mesh give_mesh, binary;
        "nested maps": 500 of Index, take_index give_index, binary;
        "tagged events": 2000 of Vec<Event>, take_events give_events, json;
    }
    Ok(())
}

/// Vectors whose memory is their encoding.
fn arrays(bench: &mut Bench, enclave: &ValuesProxy) {
    macro_rules! taking {
        ($name:literal, $take:ident, $element:ty) => {{
            let value = <Vec<$element> as Shape>::make(FLAT_BYTES / size_of::<$element>());
            let expected = value.check();
            Contender::each($name, move |_| assert_eq!(enclave.$take(&value), Ok(expected)))
        }};
    }
    let bytes = <Vec<u8> as Shape>::make(FLAT_BYTES);
    let contenders = vec![
        Contender::each("&[u8]", |_| assert_eq!(enclave.take_slice(&bytes), Ok(bytes.check()))),
        taking!("Vec<[u8; 32]>", take_hashes, [u8; 32]),
        taking!("Vec<[f32; 3]>", take_triples, [f32; 3]),
        taking!("Vec<bool>", take_flags, bool),
        taking!("Vec<u8>", take_bytes, u8),
    ];
    if let Some(rounds) = bench.compare("an argument of 200 KB", Pace::BRISK, contenders) {
        bench.ratio("arrays_vs_bytes", (1..4).map(|index| rounds.ratio(index, 0)).fold(0.0, f64::max));
    }
}
