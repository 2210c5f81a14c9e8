//! Another process's mappings and memory.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::logs::report::printable;

pub struct Mapping {
    pub range: Range<u64>,
    pub is_data: bool,
    /// Where in the file it starts.
    pub offset: u64,
    pub inode: u64,
    /// Empty where there is no file.
    pub path: String,
}

impl Mapping {
    pub fn all_of(pid: u32) -> io::Result<Vec<Self>> {
        let maps = fs::read(format!("/proc/{pid}/maps"))?;
        Ok(String::from_utf8_lossy(&maps).lines().filter_map(Self::of_line).collect())
    }

    pub fn of_line(line: &str) -> Option<Self> {
        let (mut fields, hex) = (line.splitn(6, ' '), |digits| u64::from_str_radix(digits, 16).ok());
        let (start, end) = fields.next()?.split_once('-')?;
        let (is_data, offset) = (fields.next()? == "rw-p", hex(fields.next()?)?);
        let inode = fields.nth(1)?.parse().ok()?;
        let path = fields.next().map(str::trim_start).filter(|path| path.starts_with('/'));
        Some(Self {
            range: hex(start)?..hex(end)?,
            is_data,
            offset,
            inode,
            path: printable(path.unwrap_or_default()),
        })
    }
}

pub struct Memory(File);

impl Memory {
    pub fn of(pid: u32) -> io::Result<Self> {
        File::open(format!("/proc/{pid}/mem")).map(Self)
    }

    /// As much of it as can be read.
    pub fn read(&self, address: u64, len: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        let read = self.0.read_at(&mut bytes, address).ok()?;
        bytes.truncate(read);
        Some(bytes)
    }

    pub fn words(&self, address: u64, count: u64) -> Option<Vec<u64>> {
        let bytes = self.read(address, 8 * count).filter(|bytes| bytes.len() as u64 == 8 * count)?;
        Some(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.words(address, 1)?.pop()
    }
}
