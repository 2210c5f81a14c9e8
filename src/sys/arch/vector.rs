//! The zero scan and the wipe, written once over 32-byte vectors.
//!
//! Short ranges are covered by overlapping vectors, so that their length decides few branches.

use crate::sys::region::Region;

const WIDTH: usize = 32;
const STRIDE: usize = 4 * WIDTH;

/// The bounds on the length of a range for the `short_` routines.
pub(crate) const SHORTEST: usize = WIDTH;
pub(crate) const LONGEST_SHORT: usize = 12 * WIDTH;

/// # Safety
/// For every method, the CPU has the vector's instructions, and an address is valid for 32 bytes.
pub(crate) trait Vector: Copy {
    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: a vector is plain bytes.
        unsafe { core::mem::zeroed() }
    }

    #[inline(always)]
    unsafe fn load(at: usize) -> Self {
        // SAFETY: the caller vouches for the address.
        unsafe { (at as *const Self).read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, at: usize) {
        // SAFETY: the caller vouches for the address.
        unsafe { (at as *mut Self).write_unaligned(self) }
    }

    unsafe fn or(self, other: Self) -> Self;
    unsafe fn and(self, other: Self) -> Self;
    unsafe fn is_zero(self) -> bool;
}

/// Ones, zeroes, ones. A window that slides over it masks the bytes before or after any offset.
static EDGES: [[u8; LONGEST_SHORT]; 3] = [[!0; LONGEST_SHORT], [0; LONGEST_SHORT], [!0; LONGEST_SHORT]];

/// The offsets of four vectors that cover `len` bytes, from 32 to 128.
#[inline(always)]
fn cover(len: usize) -> [usize; 4] {
    debug_assert!((WIDTH..=STRIDE).contains(&len));
    let last = len - WIDTH;
    let second = last.min(WIDTH);
    [0, second, last - second, last]
}

#[inline(always)]
unsafe fn gather<V: Vector>(at: usize, len: usize) -> V {
    let [a, b, c, d] = cover(len);
    // SAFETY: each vector lies within the caller's `len` bytes.
    unsafe { V::load(at + a).or(V::load(at + b)).or(V::load(at + c).or(V::load(at + d))) }
}

#[inline(always)]
unsafe fn scatter<V: Vector>(value: V, at: usize, len: usize) {
    for offset in cover(len) {
        // SAFETY: each vector lies within the caller's `len` bytes.
        unsafe { value.store(at + offset) };
    }
}

/// Runs `$body` with the `$offset` of each vector that covers a short range. It is a macro because a
/// closure would not be compiled for the caller's instructions.
macro_rules! for_short_cover {
    ($offset:ident in $len:expr => $body:expr) => {
        debug_assert!((SHORTEST..=LONGEST_SHORT).contains(&$len));
        let last = $len - WIDTH;
        if $len <= 3 * WIDTH {
            for $offset in [0, last / 2, last] {
                $body
            }
        } else {
            for $offset in [0, WIDTH, 2 * WIDTH, last - 2 * WIDTH, last - WIDTH, last] {
                $body
            }
            if $len > 6 * WIDTH {
                for $offset in [3 * WIDTH, last - 3 * WIDTH] {
                    $body
                }
                if $len > 8 * WIDTH {
                    for $offset in [4 * WIDTH, 5 * WIDTH, last - 5 * WIDTH, last - 4 * WIDTH] {
                        $body
                    }
                }
            }
        }
    };
}

#[inline(always)]
pub(super) unsafe fn short_are_zero<V: Vector, const N: usize>(starts: [usize; N], len: usize) -> bool {
    // SAFETY: every read lies within `len` bytes of a start, which the caller vouches for.
    unsafe {
        let mut seen = V::zero();
        for_short_cover!(offset in len => for at in starts {
            seen = seen.or(V::load(at + offset));
        });
        seen.is_zero()
    }
}

#[inline(always)]
pub(super) unsafe fn short_is_zero_outside<V: Vector>(at: usize, len: usize, from: usize, to: usize) -> bool {
    debug_assert!(from.max(to) <= LONGEST_SHORT);
    let edges = EDGES.as_ptr() as usize;
    let (before, after) = (edges + LONGEST_SHORT - from, edges + 2 * LONGEST_SHORT - to);
    // SAFETY: offsets stay below `len`, and with `from` and `to` at most `LONGEST_SHORT` the masks stay in `EDGES`.
    unsafe {
        let mut seen = V::zero();
        for_short_cover!(offset in len => {
            seen = seen.or(V::load(at + offset).and(V::load(before + offset).or(V::load(after + offset))));
        });
        seen.is_zero()
    }
}

#[inline(always)]
pub(super) unsafe fn short_wipe<V: Vector>(at: usize, len: usize) {
    // SAFETY: every write lies within the caller's `len` bytes.
    unsafe {
        for_short_cover!(offset in len => V::zero().store(at + offset));
    }
}

/// Runs `$body` with the `$address` of each stride in the middle of a range of more than one, in address order for
/// the processor's prefetcher. The range's first vector and last stride are left to the caller.
macro_rules! for_long_cover {
    ($address:ident in $start:expr, $len:expr => $body:expr) => {
        debug_assert!($len > STRIDE);
        // Counted from the start, so that the number of rounds depends on the length alone.
        let (mut next, skew, last) = ($start + WIDTH, $start % WIDTH, $start + $len - STRIDE);
        while next < last + WIDTH {
            // The clamp also keeps the compiler from calling `memset`, which may be a checked one.
            let $address = (next - skew).min(last);
            $body;
            next += STRIDE;
        }
    };
}

/// The offsets of four words that cover `len` bytes, from 8 to 32.
#[inline(always)]
fn cover_with_words(len: usize) -> [usize; 4] {
    debug_assert!((8..=WIDTH).contains(&len));
    let last = len - 8;
    [0, last.min(8), last - last.min(8), last]
}

#[inline(always)]
pub(super) unsafe fn is_zero<V: Vector>(region: Region) -> bool {
    let (start, len) = (region.start(), region.len());
    // SAFETY: every read lies within the region.
    unsafe {
        match len {
            0 => true,
            1..4 => {
                *(start as *const u8) | *((start + len / 2) as *const u8) | *((start + len - 1) as *const u8)
                    == 0
            }
            4..8 => {
                (start as *const u32).read_unaligned() | ((start + len - 4) as *const u32).read_unaligned()
                    == 0
            }
            8..WIDTH => {
                let words = cover_with_words(len).map(|at| ((start + at) as *const u64).read_unaligned());
                words[0] | words[1] | words[2] | words[3] == 0
            }
            WIDTH..=STRIDE => gather::<V>(start, len).is_zero(),
            _ => {
                // With one sum, each load would wait for the one before.
                let mut seen = [V::load(start), gather(start + len - STRIDE, STRIDE), V::zero(), V::zero()];
                for_long_cover!(at in start, len => for (index, seen) in seen.iter_mut().enumerate() {
                    *seen = seen.or(V::load(at + index * WIDTH));
                });
                seen[0].or(seen[1]).or(seen[2].or(seen[3])).is_zero()
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn wipe<V: Vector>(region: Region) {
    let (start, len) = (region.start(), region.len());
    // SAFETY: every write lies within the region.
    unsafe {
        match len {
            0..8 => {
                for at in start..start + len {
                    (at as *mut u8).write_volatile(0);
                }
            }
            8..WIDTH => {
                for at in cover_with_words(len) {
                    ((start + at) as *mut u64).write_unaligned(0);
                }
            }
            WIDTH..=STRIDE => scatter(V::zero(), start, len),
            _ => {
                V::zero().store(start);
                for_long_cover!(at in start, len => scatter(V::zero(), at, STRIDE));
                scatter(V::zero(), start + len - STRIDE, STRIDE);
            }
        }
    }
}

/// Plain words, which the compiler maps to whatever the baseline CPU has.
impl Vector for [u64; 4] {
    #[inline(always)]
    unsafe fn or(self, other: Self) -> Self {
        [self[0] | other[0], self[1] | other[1], self[2] | other[2], self[3] | other[3]]
    }

    #[inline(always)]
    unsafe fn and(self, other: Self) -> Self {
        [self[0] & other[0], self[1] & other[1], self[2] & other[2], self[3] & other[3]]
    }

    #[inline(always)]
    unsafe fn is_zero(self) -> bool {
        self[0] | self[1] | self[2] | self[3] == 0
    }
}
