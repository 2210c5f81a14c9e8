//! A call stack as a value.

use super::walk;
use crate::sys::arch::frame::Frame;

/// Return addresses, innermost first, and then zeroes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Trace(pub(crate) [usize; Trace::DEPTH]);

impl Trace {
    pub(crate) const DEPTH: usize = 16;

    /// Hold no lock: see [`walk`].
    #[inline(always)]
    pub(crate) fn above(frame: Frame) -> Self {
        let mut trace = Self::default();
        let mut places = trace.0.iter_mut();
        walk(frame, |address| {
            if let Some(place) = places.next() {
                *place = address;
            }
            places.len() != 0
        });
        trace
    }

    pub(crate) fn frames(&self) -> impl Iterator<Item = usize> {
        self.0.iter().copied().take_while(|&address| address != 0)
    }

    pub(crate) fn hash(&self) -> u32 {
        const ODD: usize = 0x9e37_79b9_7f4a_7c15;
        let folded =
            self.0.iter().fold(0, |hash: usize, &address| hash.rotate_left(11).wrapping_add(address));
        ((folded ^ folded >> 32).wrapping_mul(ODD) >> 32) as u32
    }
}
