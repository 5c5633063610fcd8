//! The slot protocol and the entry point, as the trusted side meets them.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    liar::lying_host::play(input);
});
