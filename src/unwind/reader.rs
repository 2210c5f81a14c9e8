//! A bounds-checked cursor over DWARF's encodings. Whatever is malformed reads as `None`.

use crate::sys::os::UnwindSegment;

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) rest: &'a [u8],
    /// Where `rest` lies in memory, for pointers that are relative to themselves.
    pub(super) address: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn at(segment: &UnwindSegment<'a>, offset: usize) -> Option<Self> {
        let rest = segment.bytes.get(offset..)?;
        Some(Self { rest, address: segment.address.wrapping_add(offset) })
    }

    /// Splits off the next `length` bytes.
    pub(super) fn take(&mut self, length: usize) -> Option<Self> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        let taken = Self { rest: taken, address: self.address };
        *self = Self { rest, address: self.address.wrapping_add(length) };
        Some(taken)
    }

    /// Splits off bytes that are preceded by their count.
    pub(super) fn block(&mut self) -> Option<Self> {
        let length = self.unsigned()?;
        self.take(length as usize)
    }

    /// Splits off a string, and skips its terminator.
    pub(super) fn string(&mut self) -> Option<&'a [u8]> {
        let text = self.take(self.rest.iter().position(|&byte| byte == 0)?)?;
        self.u8().map(|_| text.rest)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.rest.first_chunk().copied()
    }

    pub(super) fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_ne_bytes)
    }

    pub(super) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_ne_bytes)
    }

    pub(super) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_ne_bytes)
    }

    /// A LEB128 number, and how many bits it was given.
    fn leb128(&mut self) -> Option<(u64, u32)> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Some((value, shift + 7));
            }
        }
        None
    }

    pub(super) fn unsigned(&mut self) -> Option<u64> {
        self.leb128().map(|(value, _)| value)
    }

    pub(super) fn signed(&mut self) -> Option<i64> {
        let (value, bits) = self.leb128()?;
        let spare = u64::BITS.saturating_sub(bits);
        Some((value << spare) as i64 >> spare)
    }

    /// A number in the format named by the low half of a `DW_EH_PE` encoding.
    pub(super) fn number(&mut self, encoding: u8) -> Option<usize> {
        Some(match encoding & 0x0f {
            0x00 | 0x04 | 0x0c => self.array().map(usize::from_ne_bytes)?,
            0x01 => self.unsigned()? as usize,
            0x02 => self.u16()? as usize,
            0x03 => self.u32()? as usize,
            0x09 => self.signed()? as usize,
            0x0a => self.u16()? as i16 as usize,
            0x0b => self.u32()? as i32 as usize,
            _ => return None,
        })
    }

    /// An address in a `DW_EH_PE` encoding: absolute, or relative to where it is stored.
    pub(super) fn pointer(&mut self, encoding: u8) -> Option<usize> {
        let base = match encoding & 0xf0 {
            0x00 => 0,
            0x10 => self.address,
            _ => return None,
        };
        Some(base.wrapping_add(self.number(encoding)?))
    }
}
