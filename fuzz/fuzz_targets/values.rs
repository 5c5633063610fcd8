//! Values of many types, in both forms.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    liar::values::play(input);
});
