//! The generated dispatcher and the wire format.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    liar::dispatcher::play(input);
});
