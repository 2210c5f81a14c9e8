//! CMAC-AES-128 (RFC 4493) for messages of exactly one block, which costs one encryption.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::sys::arch::{Cipher, Cpu, Detected};
use crate::sys::os::process;

static LACKED_ENTROPY: AtomicBool = AtomicBool::new(false);

pub(crate) struct Mac(Cipher);

impl Mac {
    /// Whether a key had to be derived from bytes that libc also uses.
    pub(crate) fn lacked_entropy() -> bool {
        LACKED_ENTROPY.load(Relaxed)
    }

    pub(crate) fn new(cpu: Detected, key: [u8; 16]) -> Self {
        const REDUCTION: u128 = 0x87;
        let mut cipher = Cipher::new(cpu, key);
        let base = u128::from_be_bytes(bytes(cpu.encrypt(&cipher, [0, 0])));
        cipher.add_mask(((base << 1) ^ ((base >> 127) * REDUCTION)).to_be_bytes());
        Self(cipher)
    }

    /// A MAC keyed by `seed`, or by the kernel if that is zero.
    pub(crate) fn from_seed(cpu: Detected, seed: u64) -> Self {
        if seed != 0 {
            return Self::new(cpu, bytes([seed, 0]));
        }
        match process::entropy() {
            (key, true) => Self::new(cpu, key),
            // A leak of libc's stack protector must not give half the key away as it stands.
            (shared, false) => {
                LACKED_ENTROPY.store(true, Relaxed);
                let key = Self::new(cpu, shared)
                    .tag(cpu, [&raw const shared as u64, Self::new as *const () as u64]);
                Self::new(cpu, bytes(key))
            }
        }
    }

    #[inline(always)]
    pub(crate) fn tag(&self, cpu: impl Cpu, message: [u64; 2]) -> [u64; 2] {
        cpu.encrypt(&self.0, message)
    }
}

fn bytes([low, high]: [u64; 2]) -> [u8; 16] {
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use cmac::{Cmac, Mac as _};
    use rand_core::RngCore;

    use super::*;

    fn tags_on_every_path(key: [u8; 16], message: [u8; 16]) -> impl Iterator<Item = [u8; 16]> {
        let message = u128::from_le_bytes(message);
        let message = [message as u64, (message >> 64) as u64];
        [true, false].into_iter().flat_map(move |portable| {
            let cpu = Detected::new(portable);
            let mac = Mac::new(cpu, key);
            [Some(mac.tag(cpu, message)), cpu.native().map(|cpu| mac.tag(cpu, message))]
                .into_iter()
                .flatten()
                .map(bytes)
        })
    }

    const RFC_KEY: [u8; 16] = 0x2b7e1516_28aed2a6_abf71588_09cf4f3c_u128.to_be_bytes();
    const RFC_BLOCKS: [u128; 4] = [
        0x6bc1bee2_2e409f96_e93d7e11_7393172a,
        0xae2d8a57_1e03ac9c_9eb76fac_45af8e51,
        0x30c81c46_a35ce411_e5fbc119_1a0a52ef,
        0xf69f2445_df4f9b17_ad2b417b_e66c3710,
    ];
    const RFC_K1: u128 = 0xfbeed618_35713366_7c85e08f_7236a8de;
    const RFC_K2: u128 = 0xf7ddac30_6ae266cc_f90bc11e_e46d513b;

    /// The other lengths are chained by hand: a one-block tag of `x ^ K1` is the encryption of `x`.
    #[test]
    fn matches_rfc_4493() {
        let [a, b, c, d] = RFC_BLOCKS;
        let padded = |block: u128| block ^ RFC_K2 ^ RFC_K1;
        let examples: [(&[u128], u128); 4] = [
            (&[padded(1 << 127)], 0xbb1d6929_e9593728_7fa37d12_9b756746),
            (&[a], 0x070a16b4_6b4d4144_f79bdd9d_d04a287c),
            (
                &[a ^ RFC_K1, b ^ RFC_K1, padded(c >> 64 << 64 | 1 << 63)],
                0xdfa66747_de9ae630_30ca3261_1497c827,
            ),
            (&[a ^ RFC_K1, b ^ RFC_K1, c ^ RFC_K1, d], 0x51f0bebf_7e3b9d92_fc497417_79363cfe),
        ];
        for (blocks, expected) in examples {
            let tag = blocks.iter().fold(0, |chain, block| {
                let mut tags = tags_on_every_path(RFC_KEY, (chain ^ block).to_be_bytes());
                let first = tags.next().unwrap();
                assert!(tags.all(|tag| tag == first));
                u128::from_be_bytes(first)
            });
            assert_eq!(tag, expected);
        }
    }

    #[test]
    fn matches_the_cmac_crate() {
        let mut random = rand_pcg::Pcg64Mcg::new(1);
        for _ in 0..2000 {
            let (mut key, mut message) = ([0; 16], [0; 16]);
            random.fill_bytes(&mut key);
            random.fill_bytes(&mut message);
            let oracle = Cmac::<aes::Aes128>::new(&key.into()).chain_update(message).finalize().into_bytes();
            assert!(tags_on_every_path(key, message).all(|tag| tag == oracle[..]));
        }
    }
}
