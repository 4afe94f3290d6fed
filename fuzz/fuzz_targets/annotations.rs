#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    azlb::unstable::fuzz::annotations(bytes);
});
