//! Every access of the trusted side to shared memory is aligned and 8 bytes wide, as the processor sees it.

// Signal handlers, and Intel's runtime by hand.
#![allow(unsafe_code)]

mod recorder;
mod simulator;

use std::collections::BTreeSet;
use std::sync::Arc;

use iced_x86::Mnemonic;
use liar::arena::{Arena, View};
use liar::lying_host::{LyingHost, in_process};
use recorder::{Access, record};

const SEEDS: u64 = 60;

/// Plays scripts, a third of them with lies, against enclaves that `open` makes.
fn assert_aligned_words(open: impl Fn(&Arc<Arena>) -> Box<dyn Fn(u64)>) {
    let (mut accesses, mut replies) = (Vec::new(), 0);
    for seed in 0..SEEDS {
        let arena = Arena::new();
        let mut host = None;
        accesses.extend(record(&arena, || {
            let host = host.insert(LyingHost::new(&arena, open(&arena), &hostile::script(seed, 400)));
            host.liar().lies = seed % 3 == 0;
            host.play();
        }));
        let host = host.expect("the script was played");
        assert!(!matches!(host.exit_report(), Some(enclave_calls::Ending::Panicked { .. })), "with seed {seed}");
        replies += host.replies.get();
    }
    let wrong: Vec<_> = accesses.iter().filter(|access| !access.is_aligned_word()).collect();
    assert!(wrong.is_empty(), "{wrong:#x?}");
    let kinds: BTreeSet<_> = accesses.iter().map(|access| access.mnemonic).collect();
    println!(
        "{} accesses, by {kinds:?}, and {replies} replies",
        accesses.iter().map(|access| access.count).sum::<u64>()
    );
    assert!(replies > 2 * SEEDS as u32 && kinds.contains(&Mnemonic::Mov) && kinds.contains(&Mnemonic::Cmpxchg));
}

#[test]
fn in_this_process() {
    assert_aligned_words(in_process);
}

#[test]
fn in_an_sgx_image() {
    if !backends::Kind::at_hand().contains(&backends::Kind::SgxSim) {
        return skips::skip("the accesses of an SGX image: Intel's SDK is not installed");
    }
    let image = backends::development_image("hostile-enclave", enclave_calls::Sgx::Simulation).unwrap();
    assert_aligned_words(|arena| simulator::open(&image, arena));
}

#[test]
fn a_narrow_wide_or_misaligned_access_is_noticed() {
    let arena = Arena::new();
    let start = arena.range(View::Honest).start;
    // SAFETY: all four are reads within the view.
    let accesses = record(&arena, || unsafe {
        std::arch::asm!(
            "mov {word}, qword ptr [{start}]",
            "mov {word}, qword ptr [{start} + 4]",
            "mov {word:e}, dword ptr [{start}]",
            "movaps {wide}, xmmword ptr [{start}]",
            start = in(reg) start, word = out(reg) _, wide = out(xmm_reg) _,
        );
    });
    assert_eq!(accesses.iter().map(Access::is_aligned_word).collect::<Vec<_>>(), [true, false, false, false]);
}
