//! Picks out the words that could be addresses in a range, without a branch for each.

use super::Detected;
use super::load::load_word;

/// Pointers may carry tags above these bits.
pub(crate) const ADDRESS_MASK: usize = (1 << 48) - 1;

const WORD: usize = size_of::<usize>();

/// `len` addresses from `start` on. Both are within [`ADDRESS_MASK`].
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) start: usize,
    pub(crate) len: usize,
}

impl Detected {
    /// Reads as many words from `from` as `hits` is long, packs those within `bounds` at its start, and counts them.
    ///
    /// # Safety
    /// The words are readable.
    #[inline]
    pub(crate) unsafe fn sift(self, from: usize, bounds: Bounds, hits: &mut [usize]) -> usize {
        #[cfg(all(target_arch = "x86_64", not(ravelin_unoptimised)))]
        if self.native().is_some() {
            // SAFETY: the CPU has AVX2, and the caller vouches for the words.
            return unsafe { wide::sift(from, bounds, hits) };
        }
        // SAFETY: passed on to the caller.
        unsafe { sift_rest(from, bounds, hits, 0, 0) }
    }
}

/// Compares the low three bits of 64 numbers of 32 bits with each of `limits`, and gives the sets of those above.
///
/// # Safety
/// The numbers at `at` are readable.
#[inline(always)]
pub(crate) unsafe fn low_bits_above(at: usize, limits: [u8; 2]) -> [u64; 2] {
    let mut sets = [0; 2];
    #[cfg(target_arch = "x86_64")]
    for first in (0..64).step_by(16) {
        use core::arch::x86_64::*;
        // SAFETY: every x86-64 CPU has SSE2, and the caller vouches for the numbers. See `load` for the assembly.
        unsafe {
            let (a, b, c, d): (__m128i, __m128i, __m128i, __m128i);
            core::arch::asm!("movdqu {0}, [{at}]", "movdqu {1}, [{at} + 16]", "movdqu {2}, [{at} + 32]",
                "movdqu {3}, [{at} + 48]", out(xmm_reg) a, out(xmm_reg) b, out(xmm_reg) c, out(xmm_reg) d,
                at = in(reg) at + 4 * first, options(readonly, nostack, preserves_flags));
            let [a, b, c, d] = [a, b, c, d].map(|numbers| _mm_and_si128(numbers, _mm_set1_epi32(7)));
            let bytes = _mm_packs_epi16(_mm_packs_epi32(a, b), _mm_packs_epi32(c, d));
            for (set, limit) in sets.iter_mut().zip(limits) {
                *set |=
                    (_mm_movemask_epi8(_mm_cmpgt_epi8(bytes, _mm_set1_epi8(limit as i8))) as u64) << first;
            }
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    for index in 0..64 {
        // SAFETY: passed on to the caller.
        let bits = unsafe { super::load::load_byte(at + 4 * index) } & 7;
        for (set, limit) in sets.iter_mut().zip(limits) {
            *set |= u64::from(bits > limit) << index;
        }
    }
    sets
}

/// Goes on after `done` words, of which `count` were hits.
///
/// # Safety
/// As for [`Detected::sift`].
#[inline(always)]
unsafe fn sift_rest(from: usize, bounds: Bounds, hits: &mut [usize], done: usize, mut count: usize) -> usize {
    debug_assert!(count <= done);
    for index in done..hits.len() {
        // SAFETY: the caller vouches for the word, and `count` never passes `index`.
        unsafe {
            let word = load_word(from + index * WORD);
            *hits.get_unchecked_mut(count) = word;
            count += usize::from(word.wrapping_sub(bounds.start) & ADDRESS_MASK < bounds.len);
        }
    }
    count
}

#[cfg(all(target_arch = "x86_64", not(ravelin_unoptimised)))]
mod wide {
    use core::arch::asm;
    use core::arch::x86_64::*;

    use super::{ADDRESS_MASK, Bounds, WORD, sift_rest};

    const LANES: usize = 4;
    const VECTORS: usize = 4;

    /// For each set of lanes, the halves of words that move those to the front.
    static PACKINGS: [[u32; 2 * LANES]; 1 << LANES] = {
        let (mut table, mut set) = ([[0; 2 * LANES]; 1 << LANES], 0);
        while set < table.len() {
            let (mut rest, mut place) = (set, 0);
            while rest != 0 {
                table[set][place] = 2 * rest.trailing_zeros();
                table[set][place + 1] = table[set][place] + 1;
                (rest, place) = (rest & (rest - 1), place + 2);
            }
            set += 1;
        }
        table
    };

    /// # Safety
    /// The CPU has AVX2, and with it `popcnt`. As many words as `hits` has are readable at `from`.
    #[target_feature(enable = "avx2,popcnt")]
    pub(super) unsafe fn sift(from: usize, bounds: Bounds, hits: &mut [usize]) -> usize {
        let start = _mm256_set1_epi64x(bounds.start as i64);
        let (len, mask) = (_mm256_set1_epi64x(bounds.len as i64), _mm256_set1_epi64x(ADDRESS_MASK as i64));
        let (mut done, mut count) = (0, 0);
        while done + VECTORS * LANES <= hits.len() {
            let (mut words, mut within) = ([start; VECTORS], [start; VECTORS]);
            // SAFETY: the caller vouches for the words. See `load` for why this is assembly.
            unsafe {
                asm!("vmovdqu {0}, [{at}]", "vmovdqu {1}, [{at} + 32]", "vmovdqu {2}, [{at} + 64]",
                    "vmovdqu {3}, [{at} + 96]", "prefetcht0 [{at} + 2048]", "prefetcht0 [{at} + 2112]",
                    out(ymm_reg) words[0], out(ymm_reg) words[1], out(ymm_reg) words[2], out(ymm_reg) words[3],
                    at = in(reg) from + done * WORD, options(readonly, nostack, preserves_flags));
            }
            for index in 0..VECTORS {
                within[index] =
                    _mm256_cmpgt_epi64(len, _mm256_and_si256(_mm256_sub_epi64(words[index], start), mask));
            }
            let any =
                _mm256_or_si256(_mm256_or_si256(within[0], within[1]), _mm256_or_si256(within[2], within[3]));
            if _mm256_testz_si256(any, any) == 0 {
                for index in 0..VECTORS {
                    let set =
                        _mm256_movemask_pd(_mm256_castsi256_pd(within[index])) as usize % PACKINGS.len();
                    // SAFETY: there are no more hits than words before this vector, so the store stays in `hits`.
                    unsafe {
                        let packing = _mm256_loadu_si256(PACKINGS[set].as_ptr().cast());
                        let packed = _mm256_permutevar8x32_epi32(words[index], packing);
                        _mm256_storeu_si256(hits.as_mut_ptr().add(count).cast(), packed);
                    }
                    count += set.count_ones() as usize;
                }
            }
            done += VECTORS * LANES;
        }
        // SAFETY: passed on to the caller.
        unsafe { sift_rest(from, bounds, hits, done, count) }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn only_the_low_bits_of_each_number_are_compared() {
        let numbers: [u32; 64] = core::array::from_fn(|index| (index as u32).wrapping_mul(0x9e37_79b9) >> 1);
        let above =
            |limit| (0..64).filter(|&index| numbers[index] & 7 > limit).map(|index| 1 << index).sum::<u64>();
        // SAFETY: there are as many.
        assert_eq!(unsafe { low_bits_above(numbers.as_ptr() as usize, [0, 2]) }, [above(0), above(2)]);
    }

    #[test]
    fn both_routines_keep_the_words_within_bounds_whatever_their_tags() {
        let bounds = Bounds { start: 0x7000_0000_0000, len: 0x1000 };
        let inside = [bounds.start, bounds.start + 0xfff, bounds.start | 0xfff9 << 48];
        let outside = [0, bounds.start - 1, bounds.start + 0x1000, usize::MAX];
        for (len, pattern) in (0..64).flat_map(|len| (0..200usize).map(move |pattern| (len, pattern))) {
            let is_inside = |index: usize| pattern.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> index & 1 != 0;
            let word = |index| if is_inside(index) { inside[index % 3] } else { outside[index % 4] };
            let words: Vec<usize> = (0..len).map(word).collect();
            let expected: Vec<usize> = (0..len).filter(|&index| is_inside(index)).map(word).collect();
            for is_portable in [false, true] {
                let mut hits = std::vec![0; len];
                // SAFETY: both are as long.
                let count =
                    unsafe { Detected::new(is_portable).sift(words.as_ptr() as usize, bounds, &mut hits) };
                assert_eq!(hits[..count], expected);
            }
        }
    }
}
