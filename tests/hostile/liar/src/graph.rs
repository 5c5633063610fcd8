//! Any bytes as a graph, which has to give the same reply whether it runs in order or through the scheduler.

use std::rc::Rc;

use enclave_calls::Failure;
use enclave_calls_core::boundary::layout::WINDOW_WORDS;
use enclave_calls_core::interface::reserved;
use enclave_calls_core::protocol::Kind;

use crate::arena::Arena;
use crate::lying_host::{FIRST, LyingHost, in_process};
use crate::{Script, payload, places};

/// An odd first byte makes the rest a script for a graph; else the rest is the graph. Says whether it was answered.
pub fn play(input: &[u8]) -> bool {
    let Some((mode, rest)) = input.split_first() else { return false };
    let mut request = rest.to_vec();
    if mode % 2 == 1 {
        let script = &mut Script::new(rest);
        request = payload::graph(script);
        (0..script.below(2)).for_each(|_| payload::corrupt(script, &mut request));
    }
    let arena = Arena::reused();
    let host = LyingHost::new(&arena, in_process(&arena), &[]);
    host.greet();
    let [in_order, scheduled] = [0, 3].map(|helpers| {
        request.iter_mut().take(1).for_each(|first| *first = helpers);
        submit(&host, request.clone())
    });
    assert_eq!(host.exit_report(), None, "a graph ended the enclave");
    // Near the limit, the order of the calls decides which one is over it.
    if let (Some(in_order), Some(scheduled), true) = (&in_order, &scheduled, request.len() < 4096) {
        let mentions_limit = |reply: &[u8]| reply.windows(8).any(|text| text == b"TooLarge");
        assert!(in_order == scheduled || mentions_limit(in_order) || mentions_limit(scheduled), "the two runs differ");
    }
    in_order.is_some()
}

/// The reply, if there is one and it fits in the window. Every OCALL fails.
fn submit(host: &Rc<LyingHost>, request: Vec<u8>) -> Option<Vec<u8>> {
    let refuse = |host: &LyingHost| {
        let mut liar = host.liar();
        for place in places() {
            if liar.is_called(place) {
                liar.respond(place, Kind::Failure, payload::failure(Failure::Busy, false));
            } else {
                liar.stream(place);
            }
        }
    };
    host.reacting(refuse, || host.call(reserved::GRAPH, request));
    let header = host.liar().header(FIRST);
    assert!(matches!(header.kind(), Kind::Reply | Kind::Failure), "a graph got no answer");
    (header.kind() == Kind::Reply && header.size() <= WINDOW_WORDS * 8).then(|| host.liar().read(FIRST))
}
