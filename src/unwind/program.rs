//! Runs DWARF call frame instructions, tracking only what a [`Rule`] holds.

use super::reader::Reader;
use super::rule::{Base, Rule, Saved};
use crate::sys::arch::frame::{DWARF_FP, DWARF_SP};

/// What a CIE says about all of its functions.
pub(super) struct Common<'a> {
    pub(super) code_unit: u64,
    pub(super) data_unit: i64,
    pub(super) return_register: u64,
    pub(super) pointer_encoding: u8,
    pub(super) has_augmentation: bool,
    pub(super) instructions: Reader<'a>,
}

#[derive(Clone, Copy)]
struct Row {
    /// `None` for another register, or an expression.
    base: Option<Base>,
    top: i64,
    return_address: Saved,
    frame_pointer: Saved,
}

const BLANK: Row =
    Row { base: None, top: 0, return_address: Saved::InRegister, frame_pointer: Saved::InRegister };

struct Machine<'a> {
    common: &'a Common<'a>,
    row: Row,
    /// The row after the CIE's instructions.
    initial: Row,
    /// Compilers nest `remember_state` one deep.
    remembered: [Row; 4],
    depth: usize,
}

/// The rule `offset` bytes into a function, or `None` if a rule cannot express it.
pub(super) fn run(common: &Common, instructions: Reader, offset: u64) -> Option<Rule> {
    let mut machine = Machine { common, row: BLANK, initial: BLANK, remembered: [BLANK; 4], depth: 0 };
    machine.run(common.instructions, u64::MAX)?;
    machine.initial = machine.row;
    machine.run(instructions, offset)?;
    let Row { base, top, return_address, frame_pointer } = machine.row;
    Rule::new(base?, top.try_into().ok()?, return_address, frame_pointer)
}

impl Machine<'_> {
    fn run(&mut self, mut code: Reader, mut distance: u64) -> Option<()> {
        while let Some(opcode) = code.u8() {
            let units = match opcode {
                // The forms of `advance_loc`.
                0x40..=0x7f => u64::from(opcode & 0x3f),
                0x02 => code.u8()?.into(),
                0x03 => code.u16()?.into(),
                0x04 => code.u32()?.into(),
                _ => self.execute(opcode, &mut code).map(|()| 0)?,
            };
            match distance.checked_sub(units.checked_mul(self.common.code_unit)?) {
                Some(left) => distance = left,
                None => break,
            }
        }
        Some(())
    }

    /// The comments give each opcode's name, less `DW_CFA_`.
    fn execute(&mut self, opcode: u8, code: &mut Reader) -> Option<()> {
        let unit = self.common.data_unit;
        let below = |units: i64| {
            let bytes = units.checked_mul(unit).and_then(i64::checked_neg);
            bytes.and_then(|bytes| bytes.try_into().ok()).map_or(Saved::Lost, Saved::Below)
        };
        match opcode {
            // nop; AARCH64_negate_ra_state, needless as return addresses are always stripped
            0x00 | 0x2d => {}
            // GNU_args_size
            0x2e => _ = code.unsigned()?,
            // offset, offset_extended, offset_extended_sf
            0x80..=0xbf => self.set((opcode & 0x3f).into(), below(code.unsigned()? as i64)),
            0x05 => self.set(code.unsigned()?, below(code.unsigned()? as i64)),
            0x11 => self.set(code.unsigned()?, below(code.signed()?)),
            // restore, restore_extended
            0xc0..=0xff => self.restore((opcode & 0x3f).into()),
            0x06 => self.restore(code.unsigned()?),
            // undefined, same_value
            0x07 => self.set(code.unsigned()?, Saved::Lost),
            0x08 => self.set(code.unsigned()?, Saved::InRegister),
            // register, val_offset, val_offset_sf
            0x09 | 0x14 | 0x15 => self.set(code.unsigned()?, code.unsigned().map(|_| Saved::Lost)?),
            // expression, val_expression
            0x10 | 0x16 => self.set(code.unsigned()?, code.block().map(|_| Saved::Lost)?),
            // remember_state
            0x0a => {
                *self.remembered.get_mut(self.depth)? = self.row;
                self.depth += 1;
            }
            // restore_state
            0x0b => {
                self.depth = self.depth.checked_sub(1)?;
                self.row = *self.remembered.get(self.depth)?;
            }
            // def_cfa, def_cfa_sf
            0x0c => (self.row.base, self.row.top) = (base(code)?, code.unsigned()? as i64),
            0x12 => (self.row.base, self.row.top) = (base(code)?, code.signed()?.checked_mul(unit)?),
            // def_cfa_register, def_cfa_offset, def_cfa_offset_sf, def_cfa_expression
            0x0d => self.row.base = base(code)?,
            0x0e => self.row.top = code.unsigned()? as i64,
            0x13 => self.row.top = code.signed()?.checked_mul(unit)?,
            0x0f => self.row.base = code.block().map(|_| None)?,
            _ => return None,
        }
        Some(())
    }

    fn set(&mut self, register: u64, saved: Saved) {
        if register == self.common.return_register {
            self.row.return_address = saved;
        } else if register == DWARF_FP {
            self.row.frame_pointer = saved;
        } else if register == DWARF_SP && saved != Saved::InRegister {
            // The caller's stack is not at this frame's top: the function switches stacks.
            self.row.base = None;
        }
    }

    fn restore(&mut self, register: u64) {
        if register == self.common.return_register {
            self.row.return_address = self.initial.return_address;
        } else if register == DWARF_FP {
            self.row.frame_pointer = self.initial.frame_pointer;
        }
    }
}

/// Reads a register number. The inner `None` is a register that is not tracked.
fn base(code: &mut Reader) -> Option<Option<Base>> {
    code.unsigned().map(|register| match register {
        DWARF_SP => Some(Base::StackPointer),
        DWARF_FP => Some(Base::FramePointer),
        _ => None,
    })
}
