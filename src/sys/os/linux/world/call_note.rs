//! A note in the stopping signal that names the system call in which its thread waits.
//!
//! The kernel does not tell a handler which call it has interrupted. In older glibc the number stands in the code.
//! musl, and glibc from 2.41 on, make all waits from one instruction, so there the sender looks in `/proc`.

use crate::sys::os::linux::link;
use crate::sys::os::linux::procfs::threads::Tasks;

/// The six arguments, the stack pointer, and the address after the instruction.
pub(super) type Registers = [usize; 8];

/// All zero bytes are no note.
#[derive(Clone, Copy, Default)]
pub(super) struct CallNote {
    pub(super) number: u32,
    pub(super) digest: usize,
}

impl CallNote {
    pub(super) fn of(thread: u32) -> Option<Self> {
        (cfg!(target_arch = "x86_64") && link::glibc_minor().is_none_or(|minor| minor >= 41)).then_some(())?;
        let (number, registers) = Tasks::open()?.call_of(thread)?;
        Some(Self { number, digest: digest(registers) })
    }

    /// Nothing if the thread has gone on to another call since.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn number_for(self, registers: Registers) -> Option<u32> {
        (self.digest == digest(registers)).then_some(self.number)
    }
}

fn digest(registers: Registers) -> usize {
    const ODD: usize = 0x9e37_79b9_7f4a_7c15;
    registers.into_iter().fold(1, |digest: usize, word| (digest ^ word).wrapping_mul(ODD).rotate_left(32))
}
