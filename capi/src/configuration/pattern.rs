//! What stands between a section's brackets. libc's `fnmatch` needs a locale, and may allocate.

/// A name, or a whole path.
pub(super) fn is_valid(pattern: &[u8]) -> bool {
    match pattern {
        [] => false,
        _ if pattern.contains(&b'[') => false,
        [b'/' | b'*', ..] => true,
        _ => !pattern.contains(&b'/') && !pattern.contains(&b','),
    }
}

/// Whether `pattern` fits `path`, or just its last part if the pattern has no slash.
pub(super) fn names(pattern: &[u8], path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    fits(pattern, if pattern.contains(&b'/') { path } else { name })
}

/// `*` stands for any bytes, also slashes, and `?` for one. Case does not count.
fn fits(mut pattern: &[u8], mut text: &[u8]) -> bool {
    // Only the last star ever has to take more, so the time is at most the product of the lengths.
    let mut after_star: Option<(&[u8], &[u8])> = None;
    loop {
        match (pattern, text, after_star) {
            ([b'*', rest @ ..], ..) => (pattern, after_star) = (rest, Some((rest, text))),
            ([], [], _) => return true,
            ([wanted, rest @ ..], [byte, more @ ..], _)
                if *wanted == b'?' || wanted.eq_ignore_ascii_case(byte) =>
            {
                (pattern, text) = (rest, more);
            }
            (_, _, Some((rest, [_, more @ ..]))) => {
                (pattern, text, after_star) = (rest, more, Some((rest, more)))
            }
            _ => return false,
        }
    }
}
