//! The little of Protocol Buffers' wire format that a profile needs: numbers, and runs of bytes.

const NUMBER: u64 = 0;
const BYTES: u64 = 2;

#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn number(self, field: u64, value: u64) -> Self {
        self.varint(field << 3 | NUMBER).varint(value)
    }

    pub fn bytes(self, field: u64, bytes: &[u8]) -> Self {
        let mut longer = self.varint(field << 3 | BYTES).varint(bytes.len() as u64);
        longer.0.extend(bytes);
        longer
    }

    pub fn message(self, field: u64, inner: Self) -> Self {
        self.bytes(field, &inner.0)
    }
}

/// A message that has been read: the values of each kind, with their fields.
#[derive(Default)]
pub struct Fields<'a> {
    numbers: Vec<(u64, u64)>,
    bytes: Vec<(u64, &'a [u8])>,
}

impl<'a> Fields<'a> {
    pub fn of(mut rest: &'a [u8]) -> Option<Self> {
        let mut fields = Self::default();
        while !rest.is_empty() {
            let (key, value) = (varint(&mut rest)?, varint(&mut rest)?);
            match key & 7 {
                NUMBER => fields.numbers.push((key >> 3, value)),
                BYTES => fields.bytes.push((key >> 3, rest.split_off(..usize::try_from(value).ok()?)?)),
                _ => return None,
            }
        }
        Some(fields)
    }

    pub fn numbers(&self, field: u64) -> impl Iterator<Item = u64> {
        self.numbers.iter().filter(move |(own, _)| *own == field).map(|(_, value)| *value)
    }

    /// One that is left out is zero.
    pub fn number(&self, field: u64) -> u64 {
        self.numbers(field).last().unwrap_or(0)
    }

    pub fn bytes(&self, field: u64) -> impl Iterator<Item = &'a [u8]> {
        self.bytes.iter().filter(move |(own, _)| *own == field).map(|(_, bytes)| *bytes)
    }

    pub fn messages(&self, field: u64) -> Option<Vec<Self>> {
        self.bytes(field).map(Self::of).collect()
    }
}

fn varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
