#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    stillup_fuzz::read(input);
});
