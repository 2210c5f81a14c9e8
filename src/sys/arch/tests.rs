//! Every vector routine, on every path, against what a loop over bytes would say.

use std::vec;

use super::*;

const MARGIN: usize = 64;

/// Calls `check` with a region of each length and skew, and the whole buffer around it.
fn each_region(lengths: impl Iterator<Item = usize>, check: impl Fn(Region, *mut u8)) {
    for len in lengths {
        for skew in [0, 1, 16, 31] {
            let mut buffer = vec![0xa5u8; len + 3 * MARGIN];
            let start = (buffer.as_mut_ptr() as usize + MARGIN).next_multiple_of(32) + skew;
            // SAFETY: the region lies in the buffer, with at least one byte on either side.
            let region = unsafe {
                (start as *mut u8).write_bytes(0, len);
                Region::new(start, len)
            };
            check(region, start as *mut u8);
            assert_eq!(buffer.iter().filter(|&&byte| byte == 0xa5).count(), 3 * MARGIN, "length {len}");
            assert_eq!(region.first_nonzero(), None, "length {len}");
        }
    }
}

fn scans_and_wipes_exactly(cpu: impl Cpu) {
    each_region((0..420).chain([1000, 1024, 1025, 1100, 1215, 1280, 4097]), |region, bytes| {
        assert!(cpu.is_zero(region));
        for at in 0..region.len() {
            // SAFETY: inside the region.
            let set = |value| unsafe { bytes.add(at).write(value) };
            set(0x80);
            assert!(!cpu.is_zero(region), "byte {at} of {}", region.len());
            set(0);
        }
        // SAFETY: inside the region.
        unsafe { bytes.write_bytes(1, region.len()) };
        cpu.wipe(region);
    });
    // SAFETY: the lengths are short, and all offsets are inside the region.
    each_region((SHORTEST..=LONGEST_SHORT).step_by(16), |region, bytes| unsafe {
        let (start, len) = (region.start(), region.len());
        assert!(cpu.short_are_zero([start], len));
        for at in 0..len {
            bytes.add(at).write(1);
            assert!(!cpu.short_are_zero([start], len));
            for (from, to) in [(0, 8), (0, len), (at, at + 1), (at + 1, len), (0, at), (7, len - 9)] {
                assert_eq!(cpu.short_is_zero_outside(start, len, from, to), (from..to).contains(&at));
            }
            bytes.add(at).write(0);
        }
        bytes.write_bytes(1, len);
        cpu.short_wipe(start, len);
    });
}

#[test]
fn portable_routines_are_exact() {
    scans_and_wipes_exactly(Detected::new(true));
}

#[test]
fn native_routines_are_exact() {
    let cpu = Detected::new(false);
    scans_and_wipes_exactly(cpu);
    if let Some(native) = cpu.native() {
        scans_and_wipes_exactly(native);
    }
}

#[test]
#[cfg(not(ravelin_unoptimised))]
fn unoptimised_routines_equal_the_native_ones() {
    let cpu = Detected::new(false);
    let Some(native) = cpu.native() else { return };
    let twin = unoptimised::Unoptimised(native);
    scans_and_wipes_exactly(twin);
    let cipher = Cipher::new(cpu, [7; 16]);
    for block in [[0, 0], [1, u64::MAX], [0x0123_4567_89ab_cdef, 42]] {
        assert_eq!(twin.encrypt(&cipher, block), cpu.encrypt(&cipher, block));
    }
}
