//! Particular lies of a host, and what the trusted side makes of each.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;

use enclave_calls::{CallError, Ending, Failure, Violation};
use enclave_calls_core::boundary::Region;
use enclave_calls_core::boundary::layout::{Direction, MAX_SLOTS, WINDOW_WORDS};
use enclave_calls_core::graph::{Piece, read_failure};
use enclave_calls_core::interface::reserved;
use enclave_calls_core::protocol::{Kind, NESTING_LIMIT};
use enclave_calls_core::trusted::entry;
use hostile_enclave::{PeerProxy, TargetProxy};
use liar::arena::{Arena, View};
use liar::lying_host::{FIRST, HAS_CRASHED, LyingHost, in_process};
use liar::payload::{encoded, number};
use liar::{Liar, MESSAGE_LIMIT};

fn method(name: &str) -> u16 {
    number::<TargetProxy>(name)
}

fn ungreeted() -> Rc<LyingHost> {
    let arena = Arena::new();
    LyingHost::new(&arena, in_process(&arena), &[])
}

fn greeted() -> Rc<LyingHost> {
    let host = ungreeted();
    host.greet();
    host
}

/// The enclave's answer in the first slot, if it has left one.
fn answer(host: &LyingHost) -> Option<Result<Vec<u8>, CallError>> {
    let liar = host.liar();
    match liar.header(FIRST).kind() {
        Kind::Reply => Some(Ok(liar.read(FIRST))),
        Kind::Failure => Some(Err(read_failure(&liar.read(FIRST)))),
        _ => None,
    }
}

fn add(host: &LyingHost) -> Option<Result<Vec<u8>, CallError>> {
    host.call(method("add"), [2u64, 3].map(u64::to_le_bytes).concat());
    answer(host)
}

#[track_caller]
fn assert_refused(host: &LyingHost, cause: &str) {
    let error = answer(host).expect("there is an answer").expect_err("it is a failure");
    assert!(!error.may_have_run() && error.to_string().contains(cause), "{error}");
    assert_eq!(add(host), Some(Ok(encoded(&5u64))), "the next call works");
}

#[track_caller]
fn assert_ended(host: &LyingHost, violation: Violation) {
    assert_eq!(host.exit_report(), Some(Ending::Protocol(violation)));
    assert_eq!(add(host), None, "an ended enclave refuses entry");
}

/// Calls `relay`, and does the first of `lies` at the enclave's first wait, the second at the next, and so on.
fn during_an_ocall(lies: &'static [fn(&LyingHost)]) -> Rc<LyingHost> {
    let (host, told) = (greeted(), Cell::new(0));
    let react =
        move |host: &LyingHost| lies.get(told.replace(told.get() + 1)).map_or_else(|| host.hang_up(), |lie| lie(host));
    host.reacting(react, || host.call(method("relay"), encoded(&vec![1u8; 9])));
    host
}

fn start_a_long_reply(host: &LyingHost) {
    host.liar().respond(FIRST, Kind::Reply, encoded(&vec![1u8; 400_000]));
}

fn set_written(liar: &Liar, bytes: usize) {
    liar.written(FIRST).store(bytes as u64, SeqCst);
}

#[test]
fn no_method_runs_before_the_greeting_and_there_is_no_second_one() {
    let host = ungreeted();
    assert_eq!(add(&host), Some(Err(*Failure::Unavailable.before_running())));
    host.greet();
    host.greet();
    assert_refused(&host, "no such method");
}

#[test]
fn unknown_methods_and_slots_are_refused() {
    let host = greeted();
    for unknown in [9, 4000, 0xffa, reserved::CONSTRUCT] {
        host.call(unknown, Vec::new());
        assert_refused(&host, "no such method");
    }
    host.liar().start((Direction::Ecall, 1), Kind::Call, reserved::PING, Vec::new());
    for slot in [2, MAX_SLOTS as u64, u64::MAX >> 8] {
        host.enter(entry::SERVE, slot);
        assert_eq!(host.liar().header((Direction::Ecall, 1)).kind(), Kind::Call, "slot {slot} stood for another");
    }
}

#[test]
fn a_length_over_the_limit_is_refused_without_being_allocated() {
    for size in [MESSAGE_LIMIT as u64 + 1, u32::MAX.into()] {
        let host = greeted();
        host.liar().start(FIRST, Kind::Call, method("echo"), Vec::new());
        host.liar().slot(FIRST).header.fetch_or(size, SeqCst);
        set_written(&host.liar(), size as usize);
        host.enter(entry::SERVE, 0);
        assert_refused(&host, &format!("{size} bytes is over the limit of {MESSAGE_LIMIT}"));
    }
    crate::watch::assert_no_large_allocation();
}

#[test]
fn deep_values_and_huge_counts_are_refused() {
    let host = greeted();
    // The form, and then the variants `Boxed` and `List` in that form.
    let forms: [(u8, &[u8], &[u8]); 2] =
        [(0, b"\x04", b"\x05"), (1, b"\x15\x01\0\0\0\x85Boxed", b"\x15\x01\0\0\0\x84List\x13")];
    for (form, boxed, list) in forms {
        host.call(method("inspect"), [vec![form], boxed.repeat(20_000)].concat());
        assert_refused(&host, "128 levels");
        host.call(method("inspect"), [&[form], list, &[0xff; 4]].concat());
        assert_refused(&host, "longer than its message");
    }
    host.call(method("reverse"), [encoded(&Vec::<u8>::new()), encoded(&u32::MAX)].concat());
    assert_refused(&host, "over the limit");
    crate::watch::assert_no_large_allocation();
}

#[test]
fn a_graph_cannot_need_itself_or_a_later_call() {
    let host = greeted();
    for (helpers, need) in [0, 1, Piece::MOST].into_iter().flat_map(|need| [(0, need), (1, need)]) {
        host.call(
            reserved::GRAPH,
            [&[helpers, method("echo") as u8, 0, 1][..], &Piece::Result(need).encode()].concat(),
        );
        assert_refused(&host, "needs a later one");
    }
}

/// When `relay` runs, it leaves an OCALL in its slot.
#[test]
fn no_method_or_node_starts_once_another_thread_has_crashed() {
    let bytes = encoded(&vec![1u8; 9]);
    let graph =
        |helpers| [&[helpers, method("relay") as u8, 0, 1][..], &Piece::Bytes(bytes.len()).encode(), &bytes].concat();
    for (method, arguments) in
        [(method("relay"), bytes.clone()), (reserved::GRAPH, graph(0)), (reserved::GRAPH, graph(1))]
    {
        let has_run = [false, true].map(|has_crashed| {
            let host = greeted();
            HAS_CRASHED.set(has_crashed);
            host.reacting(LyingHost::hang_up, || host.call(method, arguments.clone()));
            HAS_CRASHED.set(false);
            let header = host.liar().header(FIRST);
            header.kind() == Kind::Call && header.method() == number::<PeerProxy>("mirror")
        });
        assert_eq!(has_run, [true, false], "method {method}");
    }
}

#[test]
fn a_position_outside_the_message_or_the_window_ends_the_enclave() {
    for (size, written) in [(100, 112), (100, 12), (400_000, WINDOW_WORDS * 8 + 8), (100, usize::MAX - 7)] {
        let host = greeted();
        host.liar().start(FIRST, Kind::Call, method("echo"), vec![0; size]);
        set_written(&host.liar(), written);
        host.reacting(LyingHost::hang_up, || host.enter(entry::SERVE, 0));
        assert_ended(&host, Violation::BadCursor);
    }
    assert_ended(&during_an_ocall(&[start_a_long_reply, |host| set_written(&host.liar(), 0)]), Violation::BadCursor);
}

#[test]
fn a_claim_to_have_read_what_was_not_sent_ends_the_enclave() {
    let host = greeted();
    let overtake = |host: &LyingHost| {
        let mut liar = host.liar();
        match liar.header(FIRST).kind() {
            Kind::Reply => liar.slot(FIRST).waits.read.store(WINDOW_WORDS as u64 * 8 + 8, SeqCst),
            _ => liar.stream(FIRST),
        }
    };
    host.reacting(overtake, || host.call(method("echo"), encoded(&vec![0u8; 400_000])));
    assert_ended(&host, Violation::BadCursor);
}

#[test]
fn a_reply_that_does_not_fit_its_request_ends_the_enclave() {
    let replayed = during_an_ocall(&[|host| {
        let liar = host.liar();
        liar.slot(FIRST).header.store(enclave_calls_core::protocol::Header(0).next(Kind::Reply, 0, 4, 0).0, SeqCst);
    }]);
    assert_ended(&replayed, Violation::OutOfTurn);
    assert_ended(
        &during_an_ocall(&[|host| host.liar().start(FIRST, Kind::Reply, 1, vec![0; 4])]),
        Violation::WrongMethod,
    );
    assert_ended(
        &during_an_ocall(&[|host| host.liar().respond(FIRST, Kind::Offer, vec![])]),
        Violation::UnexpectedKind,
    );
    assert_ended(&during_an_ocall(&[|host| host.liar().respond(FIRST, Kind::Failure, vec![9])]), Violation::BadReport);
}

#[test]
fn a_reply_of_the_wrong_type_fails_that_ocall_alone() {
    let host = during_an_ocall(&[|host| host.liar().respond(FIRST, Kind::Reply, vec![0xff; 4])]);
    let relayed: Result<Vec<u8>, CallError> =
        liar::payload::codec::<Result<Vec<u8>, CallError>>().decode(&answer(&host).unwrap().unwrap(), 1024).unwrap();
    assert!(matches!(relayed.unwrap_err().failure(), Some(Failure::Encoding(_))) && host.exit_report().is_none());
}

#[test]
fn a_call_nested_in_the_middle_of_a_reply_ends_the_enclave() {
    let host = during_an_ocall(&[start_a_long_reply, |host| {
        host.liar().start(FIRST, Kind::Call, method("add"), [2u64, 3].map(u64::to_le_bytes).concat());
        host.enter(entry::RESUME, 0);
    }]);
    assert_ended(&host, Violation::OutOfTurn);
}

#[test]
fn entering_again_at_every_exit_cannot_exhaust_the_stack() {
    let (host, deepest) = (greeted(), Rc::new(Cell::new(0)));
    let depth = deepest.clone();
    let enter_again = move |host: &LyingHost| {
        if host.depth.get() > depth.get() && host.depth.get() < 100 {
            depth.set(host.depth.get());
            host.enter(entry::SERVE, 0);
        }
        host.hang_up();
    };
    // The enclave comes out to wait for the rest of this request, before any method has started.
    host.liar().start(FIRST, Kind::Call, method("echo"), vec![0; 400_000]);
    host.reacting(enter_again, || host.enter(entry::SERVE, 0));
    assert!((NESTING_LIMIT..=3 * NESTING_LIMIT).contains(&deepest.get()), "{} entries", deepest.get());
}

#[test]
fn a_region_that_is_null_misaligned_wrapping_or_too_large_is_refused() {
    let arena = Arena::new();
    for address in [0, arena.range(View::Honest).start + 8, usize::MAX - 4095] {
        #[allow(unsafe_code)]
        // SAFETY: these are refused before they are read, or else this test fails by a fault.
        let region = unsafe { Region::open(address, |_, _| true, Box::new(())) };
        assert!(region.is_none(), "{address:#x}");
    }
    let lying = arena.region(View::Lying).unwrap();
    for count in [0, 3, MAX_SLOTS as u64 + 1, 1 << 46, u64::MAX] {
        lying.control().queues[1].slot_count.store(count, SeqCst);
        assert!(arena.region(View::Honest).is_none(), "{count} slots");
    }
}
