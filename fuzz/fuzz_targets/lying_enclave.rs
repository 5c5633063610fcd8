//! The slot protocol, as the host meets it.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    liar::lying_enclave::play(input);
});
