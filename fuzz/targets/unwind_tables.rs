//! Any bytes as a module's unwind tables, after two that give the instruction to look up.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((pc, tables)) = input.split_first_chunk() {
        // Negative numbers reach the top of the address space, where sums wrap.
        ravelin::fuzz_tables(tables, i16::from_le_bytes(*pc) as usize);
    }
});
