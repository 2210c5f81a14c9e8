//! Which of the allocator's mechanisms this machine and these options allow.

use crate::sys::machine;

/// The mechanism in use: the preferred one, or as an error its fallback.
type State = Result<&'static str, &'static str>;

/// `option` gives the value in force of the named option.
pub fn survey<'a>(option: impl Fn(&str) -> &'a str) -> [(&'static str, State); 5] {
    let traps = option("profile") == "trap" || option("trap_sample") != "0";
    let guards = match (option("guard_markers"), machine::has_guard_markers(false)) {
        ("off", _) => Err("mprotect, and none past its budget of mappings (guard_markers=off)"),
        (_, false) => Err("mprotect, and none past its budget of mappings (markers need Linux 6.13)"),
        _ if traps && !machine::has_guard_markers(true) => {
            Err("mprotect for trapped blocks (markers there need Linux 6.15)")
        }
        _ => Ok("mprotect, and page-table markers past its budget of mappings"),
    };
    let instructions = match (option("portable"), machine::has_fast_instructions()) {
        ("on", _) => Err("portable code, which is slower (portable=on)"),
        (_, false) => Err("portable code, which is slower (the CPU lacks AES or wide vectors)"),
        _ => Ok("AES and vector instructions"),
    };
    let key = match (option("seed"), machine::has_getrandom()) {
        ("0", true) => Ok("from getrandom"),
        ("0", false) => Err("from the bytes that libc also uses (getrandom is refused)"),
        _ => Err("from a fixed seed, so canaries and addresses are predictable"),
    };
    let huge_pages = match (option("huge_pages"), machine::has_huge_pages()) {
        ("off", _) => Ok("not asked for"),
        (_, false) => Err("small pages, which are slower (huge pages are off, or /sys is not mounted)"),
        _ => Ok("available"),
    };
    let regions = match (option("seed"), machine::region_entropy()) {
        (_, None) => Err("where the system puts them, perhaps next to libc (it ignores hints)"),
        ("0", Some(bits)) => Ok(&*format!("at random addresses, with {bits} bits of entropy each").leak()),
        _ => Ok("at addresses that follow from the seed"),
    };
    [
        ("regions", regions),
        ("guard pages", guards),
        ("canaries and wipes", instructions),
        ("secret key", key),
        ("huge pages", huge_pages),
    ]
}
