//! AES-128 with a mask folded into its input, keyed for both the portable and the native path.

use aes::Aes128Enc;
use aes::cipher::{BlockEncrypt, KeyInit};

use super::{Detected, isa, native_code};

#[repr(C, align(16))]
pub(super) struct RoundKeys([[u32; 4]; 11]);

#[repr(C)]
pub(crate) struct Cipher {
    /// The first one includes the mask. All are zero on a CPU without AES instructions.
    pub(super) round_keys: RoundKeys,
    mask: u128,
    portable: Aes128Enc,
}

impl Cipher {
    pub(crate) fn new(cpu: Detected, key: [u8; 16]) -> Self {
        let round_keys = match cpu.native() {
            // SAFETY: the CPU has the instructions.
            Some(_) => unsafe { expand(key) },
            None => RoundKeys([[0; 4]; 11]),
        };
        Self { round_keys, mask: 0, portable: Aes128Enc::new(&key.into()) }
    }

    /// From now on, adds `mask` to every block before encrypting it.
    pub(crate) fn add_mask(&mut self, mask: [u8; 16]) {
        self.mask ^= u128::from_le_bytes(mask);
        for (word, mask) in self.round_keys.0[0].iter_mut().zip(words(mask)) {
            *word ^= mask;
        }
    }

    #[inline(never)]
    pub(super) fn encrypt_portably(&self, [low, high]: [u64; 2]) -> [u64; 2] {
        let mut block = ((u128::from(high) << 64 | u128::from(low)) ^ self.mask).to_le_bytes().into();
        self.portable.encrypt_block(&mut block);
        let result = u128::from_le_bytes(block.into());
        [result as u64, (result >> 64) as u64]
    }
}

fn words(bytes: [u8; 16]) -> [u32; 4] {
    [0, 32, 64, 96].map(|shift| (u128::from_le_bytes(bytes) >> shift) as u32)
}

native_code! {
    /// The key schedule of FIPS 197, on little-endian words.
    unsafe fn expand(key: [u8; 16]) -> RoundKeys {
        const ROUND_CONSTANTS: [u32; 10] = [1, 2, 4, 8, 16, 32, 64, 128, 0x1b, 0x36];
        let mut key = words(key);
        let mut keys = [key; 11];
        for (next, constant) in keys[1..].iter_mut().zip(ROUND_CONSTANTS) {
            // SAFETY: this function is compiled for, and called with, the AES instructions.
            let mut carry = unsafe { isa::substitute(key[3].rotate_right(8)) } ^ constant;
            for word in &mut key {
                *word ^= carry;
                carry = *word;
            }
            *next = key;
        }
        RoundKeys(keys)
    }
}
