#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tfmill_fuzz::mlir(data));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
    let text = str::from_utf8(&data[..size]).ok().filter(|_| !seed.is_multiple_of(8));
    match text.and_then(|text| tfmill_fuzz::mutate::with_another_word(text, seed.into())) {
        Some(text) if text.len() <= room.min(data.len()) => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(data, size, room),
    }
});
