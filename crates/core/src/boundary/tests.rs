//! The unsafe code of this module, in steps small enough for Miri.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use super::layout::{Direction, WINDOW_WORDS};
use super::*;
use crate::error::Failure;

fn words(count: usize) -> Vec<Word> {
    (0..count).map(|_| Word::default()).collect()
}

fn bytes(len: usize) -> Vec<u8> {
    (1..=251).cycle().take(len).collect()
}

#[test]
fn bytes_written_in_any_runs_come_back_whole_with_zeros_after_them() {
    for len in [0usize, 1, 7, 8, 9, 63, 64, 65, 383, 384, 385, 1500] {
        for run in [1, 3, 8, 13, 2000] {
            let (shared, sent) = (words(len.div_ceil(8)), bytes(len));
            shared.iter().for_each(|word| word.store(u64::MAX, Relaxed));
            let mut writer = Writer::new(&shared);
            sent.chunks(run).for_each(|part| writer.write(part));
            writer.finish();
            let padding = shared.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).skip(len);
            assert!(padding.into_iter().all(|byte| byte == 0));

            let mut inbox = Inbox::<8>::default();
            inbox.open(len).unwrap();
            shared.chunks(run).for_each(|part| inbox.append(part));
            assert_eq!(inbox.bytes(), sent);
            let (buffer, start) = inbox.take().unwrap();
            assert_eq!(buffer[start..], sent);
        }
    }
}

#[test]
fn a_short_message_passes_from_an_outbox_to_an_inbox() {
    for len in 0..=56 {
        let (shared, mut outbox, mut inbox) = (<[Word; 7]>::default(), Outbox::default(), Inbox::<8>::default());
        bytes(len).chunks(5).for_each(|part| outbox.push(part));
        outbox.copy_to(&shared);
        assert!(inbox.take_short(&shared, len));
        assert_eq!(inbox.bytes(), bytes(len));
        assert!(!inbox.take_short(&shared, 57));
    }
}

#[test]
fn an_inbox_refuses_a_length_that_would_wrap_around() {
    for len in [usize::MAX, usize::MAX - 100, usize::MAX - 127, usize::MAX / 2] {
        let mut inbox = Inbox::<8>::default();
        assert_eq!(inbox.open(len), Err(Failure::NoMemory { size: len as u64 }));
        assert!(inbox.bytes().is_empty());
    }
}

#[test]
fn a_buffer_refuses_to_grow_by_a_length_that_would_wrap_around() {
    let mut buffer = PooledBuffer::default();
    buffer.append(&bytes(2000)).unwrap();
    assert!(matches!(buffer.reserve(usize::MAX - 1000), Err(Failure::NoMemory { .. })));
    assert_eq!(buffer[..], bytes(2000));
}

#[test]
#[should_panic = "stays within its message"]
fn an_inbox_takes_no_more_than_it_was_opened_for() {
    let mut inbox = Inbox::<8>::default();
    inbox.open(9).unwrap();
    inbox.append(&words(3));
}

#[test]
fn the_last_word_of_a_region_lies_within_its_size() {
    let geometry = Geometry([2, 1]);
    let memory = Box::into_raw(alloc::vec![0u8; geometry.size() + 4096].into_boxed_slice());
    let start = (memory.cast::<u8>() as usize).next_multiple_of(4096);
    // SAFETY: the allocation is reached through this address alone, and is freed after the region.
    let open = |size: usize| unsafe { Region::open(start, |_, len| len <= size, Box::new(())) };
    assert!(open(geometry.size()).is_none(), "it has no slots yet");
    // SAFETY: as above.
    unsafe { Region::format(start, geometry) };
    assert!(open(geometry.size() - 1).is_none());
    let region = open(geometry.size()).unwrap();
    let last = &region.queue(Direction::Ocall).window(0)[WINDOW_WORDS - 1];
    last.store(7, Relaxed);
    assert_eq!((last.address() + 8, last.load(Relaxed)), (start + geometry.size(), 7));
    drop(region);
    // SAFETY: this is the allocation from above.
    drop(unsafe { Box::from_raw(memory) });
}
