//! What a jail writes, as its host gets it.

use std::sync::{Mutex, mpsc};

use enclave_calls::Ending;
use hostile::PATIENCE;

use crate::inmate::{Death, InmateProxy, backend, launch_heard};

/// All the lines of a jail that does this and is shut down.
fn lines_of(body: impl FnOnce(&InmateProxy)) -> Vec<String> {
    let (inmate, lines) = launch_heard(backend().strict_syscalls(true));
    body(&inmate);
    assert!(inmate.shutdown(PATIENCE));
    let lines = lines.lock().unwrap();
    lines.clone()
}

#[test]
fn both_streams_arrive_in_order_from_rust_and_from_c() {
    let lines = lines_of(|inmate| inmate.say(b"first\r\n", 1).and_then(|()| inmate.print()).unwrap());
    assert_eq!(lines, ["first", "from Rust", "from C", "unfinished"]);
}

#[test]
fn control_characters_are_escaped() {
    let text = [&b"\x1b[2J\0\xff\rover"[..], "\u{9b}\u{202e}é\n".as_bytes()].concat();
    assert_eq!(lines_of(|inmate| inmate.say(&text, 1).unwrap()), [r"\u{1b}[2J\0�\rover\u{9b}\u{202e}é"]);
}

#[test]
fn a_long_line_is_split() {
    let lines = lines_of(|inmate| inmate.say(b"x", 10_000).unwrap());
    assert_eq!(Vec::from_iter(lines.iter().map(String::len)), [4096, 4096, 1808]);
    let text = format!("x{}", "é".repeat(5000));
    assert_eq!(lines_of(|inmate| inmate.say(text.as_bytes(), 1).unwrap()).concat(), text);
}

#[test]
fn a_flood_is_cut_down_but_the_last_words_arrive() {
    for flood in [&[b'\n'; 1000], &[0x1b; 1000]] {
        let start = std::time::Instant::now();
        let lines = lines_of(|inmate| inmate.say(flood, 1000).and_then(|()| inmate.say(b"\nlast\n", 1)).unwrap());
        let allowed = (start.elapsed().as_secs() as usize + 1) * (257 << 10) + 32 * 6 * 4096;
        assert!(lines.iter().map(|line| line.len() + 32).sum::<usize>() <= allowed);
        assert!(lines.iter().any(|line| line.contains("lines are dropped")));
        assert_eq!(lines.last().unwrap(), "last");
    }
}

#[test]
fn a_handler_that_panics_or_blocks_neither_stops_the_jail_nor_hides_its_end() {
    let inmate = InmateProxy::launch(backend().on_output(|_| std::panic::resume_unwind(Box::new(())))).unwrap();
    assert_eq!(inmate.say(&[b'x'; 4096], 100), Ok(()));

    let (_release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let inmate = InmateProxy::launch(backend().on_output(move |_| _ = released.lock().unwrap().recv())).unwrap();
    assert_eq!(inmate.say(&[b'x'; 4096], 1000), Ok(()));
    assert!(matches!(inmate.die(Death::LongPanic).unwrap_err().ending(), Some(Ending::Panicked { .. })));
}
