//! glibc's own symbols, found without `dlsym`, which locks, may allocate, and may be wrapped.

use super::loaded;
use super::symbols::Symbols;

/// The address of what `libc.so.6` defines under `name`. There is none in a static program, or on musl.
pub(super) fn symbol(name: &[u8]) -> Option<usize> {
    let libc = loaded::glibc()?;
    // SAFETY: the entry is the loader's own, for a library that came with the program.
    unsafe { Symbols::of_library(libc.bias, libc.dynamic) }?.address_of(name)
}

#[cfg(all(test, target_env = "gnu", not(target_feature = "crt-static")))]
mod tests {
    #[test]
    fn finds_what_the_loader_finds() {
        for name in [c"getpid", c"mallopt", c"__abort_msg", c"no_such_function"] {
            // SAFETY: the name is a C string.
            let expected = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as usize;
            assert_eq!(super::symbol(name.to_bytes()).unwrap_or(0), expected, "{name:?}");
        }
    }
}
