//! Makes the names of functions and files short enough for a terminal.

use std::path::{Component, Path, PathBuf};

/// A longer name loses its start, which says least.
const LONGEST: usize = 60;

/// The operators that look like brackets, each before those that it starts with.
const OPERATORS: [&str; 12] = ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">", "()"];
const QUALIFIERS: [&str; 4] = [" const", " volatile", " &&", " &"];
const NOISE: [&str; 4] = ["(anonymous namespace)::", "[abi:cxx11]", "__cxx11::", "__1::"];

/// A function's name without its mangling, return type, parameters and generic arguments.
pub fn bare_function(symbol: &str) -> String {
    let name = NOISE.iter().fold(demangle(symbol), |name, noise| name.replace(noise, ""));
    let mut rest = name.split(" [clone ").next().unwrap_or_default();
    // Rust's `<Type as Trait>` is kept, and a space in it ends no return type.
    let (mut bare, mut open_paths) = (String::new(), 0);
    while let Some(letter) = rest.chars().next() {
        let mut len = letter.len_utf8();
        let is_operator = bare.rsplit(':').next() == Some("operator");
        if is_operator && let Some(sign) = operator_at(rest) {
            bare += sign;
            rest = &rest[sign.len()..];
            continue;
        }
        match letter {
            '<' if bare.is_empty() || rest.starts_with("<impl ") && bare.ends_with("::") => {
                bare.push(letter);
                open_paths += 1;
            }
            '>' if open_paths > 0 => {
                bare.push(letter);
                open_paths -= 1;
            }
            '<' | '(' => {
                bare.truncate(bare.trim_end_matches("::").len());
                len = group_len(rest);
                while let Some(word) = QUALIFIERS.iter().find(|word| rest[len..].starts_with(**word)) {
                    len += word.len();
                }
            }
            ' ' if rest.starts_with(" <") => {}
            ' ' if open_paths == 0 && !bare.contains("operator") => bare.clear(),
            _ => bare.push(letter),
        }
        rest = &rest[len..];
    }
    if bare.is_empty() { name } else { bare }
}

/// LLVM puts no space between `operator<` and its generic arguments.
fn operator_at(text: &str) -> Option<&'static str> {
    let is_name = |rest: &str| rest.starts_with(|letter: char| letter.is_alphanumeric() || letter == '_');
    OPERATORS.into_iter().find(|sign| text.strip_prefix(sign).is_some_and(|rest| !is_name(rest)))
}

/// LLVM reads Rust's older symbols as C++, which leaves their hash and their escapes. This undoes that.
fn mangled_as_rust(name: &str) -> Option<String> {
    let (_, hash) = name.rsplit_once("::h")?;
    (hash.len() == 16 && hash.bytes().all(|digit| digit.is_ascii_hexdigit())).then(|| {
        let parts = name.split("::").map(|part| [part.len().to_string(), part.into()].concat());
        format!("_ZN{}E", parts.collect::<String>())
    })
}

fn demangle(symbol: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(mangled_as_rust(symbol).as_deref().unwrap_or(symbol)) {
        return format!("{rust:#}");
    }
    // Without the prefix, a C function such as `f` would be read as the name of a type.
    let cpp = symbol
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle(&Default::default()).ok());
    cpp.flatten().unwrap_or_else(|| symbol.into())
}

/// The length of the brackets that open `text`, with all that they hold. In round ones, `<` may be an operator.
fn group_len(text: &str) -> usize {
    let (mut round, mut angled, mut last) = (0, 0, ' ');
    for (at, letter) in text.char_indices() {
        match letter {
            '(' => round += 1,
            ')' => round -= 1,
            '<' if round == 0 => angled += 1,
            '>' if round == 0 && last != '-' => angled -= 1,
            _ => {}
        }
        if round <= 0 && angled <= 0 {
            return at + letter.len_utf8();
        }
        last = letter;
    }
    text.len()
}

pub fn clipped(name: &str) -> String {
    match name.chars().count() {
        ..=LONGEST => name.into(),
        count => "...".chars().chain(name.chars().skip(count + 3 - LONGEST)).collect(),
    }
}

/// `FILE:LINE`, without the detours that compilers take to their own libraries.
pub fn short_place(place: &str) -> String {
    if let Some((_commit, rest)) = place.strip_prefix("/rustc/").and_then(|rest| rest.split_once('/')) {
        return format!("/rustc/{rest}");
    }
    if let Some((_, rest)) = place.split_once("/../include/c++/")
        && place.starts_with("/usr/")
    {
        return format!("/usr/include/c++/{rest}");
    }
    let parts = Path::new(place).components().filter(|part| *part != Component::CurDir);
    parts.collect::<PathBuf>().display().to_string()
}
