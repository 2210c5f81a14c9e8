//! The loader's list of libraries, as far as it can be read without the loader's lock.
//!
//! `dlopen` appends to the list, so whatever precedes the loader's own entry came with the program, and is
//! never changed or freed. As a rule that takes in every library that the program names directly.

use core::ffi::{CStr, c_char};

use super::link;

/// The public start of `struct link_map`, which is the same in glibc and musl.
#[repr(C)]
pub(super) struct LinkMap {
    pub(super) bias: usize,
    pub(super) name: *const c_char,
    /// The address of the dynamic section.
    pub(super) dynamic: usize,
    next: *const LinkMap,
    pub(super) previous: *const LinkMap,
}

/// `struct r_debug`.
#[repr(C)]
struct List {
    version: i32,
    first: *const LinkMap,
    breakpoint: usize,
    state: i32,
    loaders_bias: usize,
}

/// The list's first entry, and the bias of the loader's own. A static program has neither.
fn head() -> Option<(&'static LinkMap, usize)> {
    let list = Some(link::loaders_list() as *const List).filter(|list| !list.is_null())?;
    // SAFETY: these two fields never change, and the first entry is the program's.
    unsafe { Some(((*list).first.as_ref()?, (*list).loaders_bias)) }.filter(|(_, bias)| *bias != 0)
}

/// The entries up to the first that `is_last`, which must have come with the program.
fn up_to(is_last: impl Fn(&LinkMap) -> bool) -> impl Iterator<Item = &'static LinkMap> {
    // SAFETY: the entry precedes one that came with the program, so the next is never changed or freed.
    let next = move |map: &&'static LinkMap| if is_last(map) { None } else { unsafe { map.next.as_ref() } };
    core::iter::successors(head().map(|(first, _)| first), next)
}

pub(super) fn with_the_program() -> impl Iterator<Item = &'static LinkMap> {
    let loaders_bias = head().map(|(_, bias)| bias);
    up_to(move |map| Some(map.bias) == loaders_bias)
}

pub(super) fn glibc() -> Option<&'static LinkMap> {
    // SAFETY: each entry has a name, which is a C string.
    let is_libc = |map: &LinkMap| unsafe { CStr::from_ptr(map.name) }.to_bytes().ends_with(b"/libc.so.6");
    cfg!(target_env = "gnu").then(|| up_to(is_libc).find(|map| is_libc(map)))?
}
