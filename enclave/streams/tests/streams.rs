//! Reassembly agrees with an array in which each byte is written once, and keeps to its limits.

use std::net::SocketAddr;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use streams::{Limits, Loss, Segment, Sink, Streams};

const LIMITS: Limits = Limits { flows: 3, held_per_side: 5000, held: 8000 };

/// The client's port, bytes and loss, for each flow that has closed.
#[derive(Default)]
struct Closed(Vec<(u16, Vec<u8>, Option<Loss>)>);

impl Sink for Closed {
    type Flow = (u16, Vec<u8>);

    fn open(&mut self, ends: [SocketAddr; 2]) -> Self::Flow {
        (ends[0].port(), Vec::new())
    }

    fn data(&mut self, flow: &mut Self::Flow, side: usize, bytes: &[u8]) {
        assert!(side == 0 && !bytes.is_empty());
        flow.1.extend(bytes);
    }

    fn close(&mut self, (port, bytes): Self::Flow, losses: [Option<Loss>; 2]) {
        self.0.push((port, bytes, losses[0]));
    }
}

/// The stream's sequence numbers wrap at its byte 20.
fn data(port: u16, offset: u32, payload: &[u8]) -> Segment<'_> {
    let [source, destination] = [port, 443].map(|port| ([10, 0, 0, 1], port).into());
    let (sequence, acknowledged) = (offset.wrapping_sub(20), None);
    Segment {
        source,
        destination,
        sequence,
        acknowledged,
        syn: false,
        fin: false,
        rst: false,
        payload,
        is_truncated: false,
    }
}

fn syn(port: u16) -> Segment<'static> {
    Segment { syn: true, ..data(port, u32::MAX, b"") }
}

fn reassemble<'a>(segments: impl IntoIterator<Item = Segment<'a>>) -> Vec<(u16, Vec<u8>, Option<Loss>)> {
    let (mut streams, mut closed) = (Streams::new(LIMITS), Closed::default());
    segments.into_iter().for_each(|segment| streams.push(&segment, 0, &mut closed));
    streams.finish(&mut closed);
    closed.0
}

#[test]
fn the_flow_that_was_idle_longest_makes_room() {
    let closed = reassemble([syn(1), syn(2), syn(3), data(1, 0, b"a"), syn(4)]);
    let losses = Vec::from_iter(closed.iter().map(|(port, _, loss)| (*port, *loss)));
    assert_eq!(losses, [(2, Some(Loss::Evicted)), (3, None), (1, None), (4, None)]);
}

#[test]
fn a_hole_that_outlasts_either_limit_is_a_gap() {
    let held = [(1, 5001), (2, 4500), (3, 4500)].map(|(port, length)| [syn(port), data(port, 1, &[0; 5001][..length])]);
    let closed = reassemble(held.concat().into_iter().chain([1, 2, 3].map(|port| data(port, 0, b"a"))));
    let lengths = Vec::from_iter(closed.iter().map(|(_, bytes, loss)| (bytes.len(), *loss)));
    assert_eq!(lengths, [(0, Some(Loss::Gap(0))), (4501, None), (0, Some(Loss::Gap(0)))]);
}

#[test]
fn a_reset_closes_its_flow_a_little_later() {
    let (mut streams, mut closed) = (Streams::new(LIMITS), Closed::default());
    let reset = Segment { rst: true, ..data(1, 0, b"") };
    for (segment, now) in
        [(syn(1), 100), (reset, 100), (data(1, 0, b"late"), 101), (syn(2), 110), (data(1, 0, b"late"), 111)]
    {
        streams.push(&segment, now, &mut closed);
    }
    assert_eq!(closed.0, [(1, b"late".into(), None)]);
    streams.finish(&mut closed);
    assert_eq!(closed.0.len(), 2);
}

#[test]
fn a_reset_that_acknowledges_unseen_bytes_shows_a_gap() {
    for (received, loss) in [(4, None), (9, Some(Loss::Gap(4)))] {
        let Segment { source, destination, sequence, .. } = data(1, received, b"");
        let reset = Segment {
            source: destination,
            destination: source,
            acknowledged: Some(sequence),
            rst: true,
            ..data(1, 0, b"")
        };
        assert_eq!(reassemble([syn(1), data(1, 0, b"seen"), reset]), [(1, b"seen".into(), loss)]);
    }
}

#[test]
fn a_reset_that_is_numbered_past_unseen_bytes_shows_a_gap() {
    for (sent, loss) in [(4, None), (5, None), (9, Some(Loss::Gap(4)))] {
        let reset = Segment { rst: true, ..data(1, sent, b"") };
        assert_eq!(reassemble([syn(1), data(1, 0, b"seen"), reset]), [(1, b"seen".into(), loss)]);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_first_copy_of_each_byte_wins(
        pieces in prop::collection::vec((0..12u32, prop::collection::vec(any::<u8>(), 1..25)), 0..25),
    ) {
        let mut model = [None; 80];
        for (place, bytes) in &pieces {
            model[5 * *place as usize..].iter_mut().zip(bytes).for_each(|(slot, &byte)| _ = slot.get_or_insert(byte));
        }
        let expected = Vec::from_iter(model.iter().map_while(|byte| *byte));
        let loss = (model.iter().flatten().count() > expected.len()).then_some(Loss::Gap(expected.len() as u64));
        let segments = pieces.iter().map(|(place, bytes)| data(1, 5 * place, bytes));
        prop_assert_eq!(reassemble([syn(1)].into_iter().chain(segments)), [(1, expected, loss)]);
    }
}
