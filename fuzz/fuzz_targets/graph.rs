//! The submission of a graph.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    liar::graph::play(input);
});
