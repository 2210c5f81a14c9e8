//! Numbers as people and Kubernetes write them: `64m`, `64 MiB`, `64Mi`, `1.5g`, `129e6`, `0x1000`.

/// Each is 1,024 times the one before.
pub(super) const UNITS: [&str; 7] = ["", "k", "m", "g", "t", "p", "e"];

/// Beyond every option's range. Greater numbers stop here.
const HUGE: u128 = 1 << 64;

/// The number that `text` means, rounded up. `scale_of` gives the factor for the text after the digits.
pub(super) fn read(mut text: &[u8], scale_of: fn(&[u8]) -> Option<u128>) -> Option<i128> {
    let is_negative = take_sign(&mut text);
    let is_hexadecimal = take_one_of(&mut text, &[b"0x", b"0X"]);
    let radix = if is_hexadecimal { 16 } else { 10 };
    let whole = take_digits(&mut text, radix);
    let has_point = !is_hexadecimal && take_one_of(&mut text, &[b"."]);
    let fraction = if has_point { take_digits(&mut text, 10) } else { b"" };
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let exponent = take_exponent(&mut text);
    let scale = scale_of(text.trim_ascii())?;
    // `1.000` is a thousand in many countries, and `guard_rate=0.5` may mean a half.
    if has_point && scale == 1 && exponent.is_none() {
        return None;
    }
    let scale =
        Some(times(scale, 10u128.saturating_pow(exponent.unwrap_or(0)))).filter(|&scale| scale < HUGE)?;
    // Long multiplication from the last digit on, so that any number of digits is exact.
    let part = digits(fraction, 10).rev().fold(0, |part, digit| (part + digit * scale).div_ceil(10));
    let number = (times(value_of(whole, radix), scale) + part) as i128;
    Some(if is_negative { -number } else { number })
}

/// What a unit such as `k`, `Mi`, `MB` or `GiB` multiplies by.
pub(super) fn scale_of_unit(unit: &[u8]) -> Option<u128> {
    let is_one_of =
        |text: &[u8], words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if is_one_of(unit, &["", "b", "bytes"]) {
        return Some(1);
    }
    let (letter, rest) = unit.split_at_checked(1)?;
    let power = UNITS.iter().position(|known| is_one_of(letter, &[known]))?;
    is_one_of(rest, &["", "i", "b", "ib"]).then_some(1 << (10 * power))
}

fn times(one: u128, other: u128) -> u128 {
    one.saturating_mul(other).min(HUGE)
}

fn digits(text: &[u8], radix: u32) -> impl DoubleEndedIterator<Item = u128> {
    text.iter().filter_map(move |&byte| char::from(byte).to_digit(radix)).map(u128::from)
}

fn value_of(text: &[u8], radix: u32) -> u128 {
    digits(text, radix).fold(0, |sum, digit| times(sum, radix.into()) + digit)
}

fn take_one_of(text: &mut &[u8], prefixes: &[&[u8]]) -> bool {
    prefixes.iter().find_map(|prefix| text.strip_prefix(*prefix)).map(|rest| *text = rest).is_some()
}

/// Returns whether it is a minus.
fn take_sign(text: &mut &[u8]) -> bool {
    !take_one_of(text, &[b"+"]) && take_one_of(text, &[b"-"])
}

/// Underscores may group the digits.
fn take_digits<'a>(text: &mut &'a [u8], radix: u32) -> &'a [u8] {
    let belongs = |&(at, &byte): &(usize, &u8)| char::from(byte).is_digit(radix) || byte == b'_' && at > 0;
    let count = text.iter().enumerate().take_while(belongs).count();
    text.split_off(..count).unwrap_or_default()
}

/// Without digits, the letter is a unit.
fn take_exponent(text: &mut &[u8]) -> Option<u32> {
    let mut ahead = *text;
    take_one_of(&mut ahead, &[b"e+", b"E+", b"e", b"E"]).then_some(())?;
    let exponent = Some(take_digits(&mut ahead, 10)).filter(|exponent| !exponent.is_empty())?;
    *text = ahead;
    Some(value_of(exponent, 10).min(u32::MAX.into()) as u32)
}
