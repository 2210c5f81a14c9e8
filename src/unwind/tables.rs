//! Finds the entry of `.eh_frame` (the FDE) that covers an instruction.
//!
//! The formats are those of the Linux Standard Base, "Exception Frames". A general DWARF reader
//! keeps rows for every register, which is more than a signal handler's stack can spare.

use super::program::{self, Common};
use super::reader::Reader;
use super::rule::Rule;
use crate::sys::os::UnwindSegment;

/// The rule at `pc`, or `None` if no FDE covers it.
pub(super) fn look_up(segment: &UnwindSegment, pc: usize) -> Option<(Rule, usize)> {
    let fde = search_index(segment, pc)?;
    Some((rule_from(segment, fde, pc)?, fde))
}

/// The offset of the last FDE that starts at or before `pc`, by the table in `.eh_frame_hdr`.
fn search_index(segment: &UnwindSegment, pc: usize) -> Option<usize> {
    /// Signed 32-bit offsets from the header: what every linker writes.
    const TABLE_ENCODING: u8 = 0x3b;

    let mut header = Reader::at(segment, segment.header)?;
    let origin = header.address;
    let &[1, section_encoding, count_encoding, TABLE_ENCODING] = header.take(4)?.rest else {
        return None;
    };
    header.number(section_encoding)?;
    let count = header.number(count_encoding)?;
    let table = header.rest.as_chunks::<4>().0.as_chunks::<2>().0.get(..count)?;
    let address = |offset| origin.wrapping_add(i32::from_ne_bytes(offset) as usize);
    let after = table.partition_point(|&[start, _]| address(start) <= pc);
    let &[_, fde] = table.get(after.checked_sub(1)?)?;
    Some(address(fde).wrapping_sub(segment.address))
}

/// The rule that the FDE at offset `fde` gives `pc`, or `None` if it does not cover it.
pub(super) fn rule_from(segment: &UnwindSegment, fde: usize, pc: usize) -> Option<Rule> {
    let mut body = entry(segment, fde)?;
    let cie = (fde + 4).checked_sub(body.u32()? as usize)?;
    let common = read_cie(entry(segment, cie)?)?;
    let start = body.pointer(common.pointer_encoding)?;
    let length = body.number(common.pointer_encoding)?;
    let offset = pc.checked_sub(start).filter(|&offset| offset < length)?;
    if common.has_augmentation {
        body.block()?;
    }
    Some(program::run(&common, body, offset as u64).unwrap_or(Rule::END))
}

/// The bytes of a CIE or FDE, after its length.
pub(super) fn entry<'a>(segment: &UnwindSegment<'a>, offset: usize) -> Option<Reader<'a>> {
    let mut reader = Reader::at(segment, offset)?;
    let length = reader.u32()?;
    reader.take(length as usize)
}

fn read_cie(mut body: Reader) -> Option<Common> {
    let (0, version @ (1 | 3)) = (body.u32()?, body.u8()?) else { return None };
    let augmentation = body.string()?;
    let (code_unit, data_unit) = (body.unsigned()?, body.signed()?);
    let return_register = if version == 1 { body.u8()?.into() } else { body.unsigned()? };
    let mut pointer_encoding = 0;
    if let Some((&first, letters)) = augmentation.split_first() {
        let mut data = body.block().filter(|_| first == b'z')?;
        for letter in letters {
            match letter {
                b'R' => pointer_encoding = data.u8()?,
                b'L' => _ = data.u8()?,
                b'P' => _ = data.u8().and_then(|encoding| data.number(encoding))?,
                // aarch64's second signing key and tagged stacks.
                b'B' | b'G' => {}
                // This includes `S`, a signal trampoline.
                _ => return None,
            }
        }
    }
    Some(Common {
        code_unit,
        data_unit,
        return_register,
        pointer_encoding,
        has_augmentation: !augmentation.is_empty(),
        instructions: body,
    })
}
