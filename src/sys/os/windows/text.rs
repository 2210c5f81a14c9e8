//! Between the system's UTF-16 and the core's UTF-8.

/// The longest path that is passed either way, in bytes or in units of UTF-16.
pub(super) const LONGEST_PATH: usize = 512;

/// Writes as much as fits, and returns its length. A lone surrogate becomes the replacement character.
pub(super) fn narrow(wide: &[u16], out: &mut [u8]) -> usize {
    let mut len = 0;
    for character in char::decode_utf16(wide.iter().copied()) {
        let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
        let Some(place) = out.get_mut(len..len + character.len_utf8()) else { break };
        len += character.encode_utf8(place).len();
    }
    len
}

/// With a terminator. Nothing if the text is too long, or not UTF-8.
pub(super) fn widen(text: &[u8]) -> Option<[u16; LONGEST_PATH]> {
    let mut units = core::str::from_utf8(text).ok()?.encode_utf16();
    let wide = core::array::from_fn(|_| units.next().unwrap_or(0));
    (wide[LONGEST_PATH - 1] == 0).then_some(wide)
}
