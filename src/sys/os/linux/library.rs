//! What the C libraries need to read the configuration file, and to stand in front of libc. They may run inside
//! the loader, before libc's start-up, so nothing here goes through libc.

use core::ffi::CStr;

use super::call::Errno;
use super::descriptor::Descriptor;
pub use super::process::{Reason, trusted_variable};
pub use super::symbols::{Symbol, Symbols};
use super::{module, process};
use crate::sys::pages::{Access, Pages};

/// A multiple of every page size.
pub const LONGEST_FILE: usize = 256 << 10;

/// Why a file was not read.
pub enum Unread {
    Missing,
    Failed(Reason),
    NotRegular,
    TooLong,
    /// In a privileged process: someone other than root can change the file.
    Untrusted,
}

/// Gives `visit` the contents of a file. One that is missing costs one system call.
pub fn read_file(path: &CStr, visit: &mut dyn FnMut(&mut [u8])) -> Result<(), Unread> {
    let file = Descriptor::open(path, libc::O_RDONLY)?;
    let outcome = read_open(file, visit);
    file.close();
    outcome
}

fn read_open(file: Descriptor, visit: &mut dyn FnMut(&mut [u8])) -> Result<(), Unread> {
    let status = file.status()?;
    if process::is_privileged() && (status.owner != 0 || status.mode & (libc::S_IWGRP | libc::S_IWOTH) != 0) {
        return Err(Unread::Untrusted);
    } else if !status.is(libc::S_IFREG) {
        return Err(Unread::NotRegular);
    }
    // A mapping of the file itself would fault if an editor shortened it meanwhile.
    let pages = Pages::map(LONGEST_FILE, Access::ReadWrite).ok_or(Errno(libc::ENOMEM))?;
    // SAFETY: the pages are fresh, and the slice ends before they do.
    let buffer = unsafe { core::slice::from_raw_parts_mut(pages.start as *mut u8, pages.len()) };
    let outcome = file.read(buffer).map_err(Unread::from).and_then(|len| {
        buffer.get_mut(..len).filter(|_| len < LONGEST_FILE).map(visit).ok_or(Unread::TooLong)
    });
    // SAFETY: as above.
    let _ = unsafe { pages.unmap() };
    outcome
}

impl From<Errno> for Unread {
    fn from(Errno(number): Errno) -> Self {
        if number == libc::ENOENT { Self::Missing } else { Self::Failed(Reason(number)) }
    }
}

/// The paths of the program: its file, and the name that it was started by, which may be a link's or a script's.
///
/// Whoever starts a privileged program chooses that name, so there it does not count.
pub fn program_paths() -> [Option<&'static [u8]>; 2] {
    [module::executable(), (!process::is_privileged()).then(module::started_as)]
}

/// Whether this code is in a shared library, and not in the program itself.
pub fn is_shared() -> bool {
    !module::is_in_program(is_shared as *const () as usize)
}

pub type ForkHandler = Option<unsafe extern "C" fn()>;
#[cfg(target_env = "gnu")]
type RegisterAtfork =
    unsafe extern "C" fn(ForkHandler, ForkHandler, ForkHandler, *mut core::ffi::c_void) -> core::ffi::c_int;

/// glibc's `__register_atfork`. A static program has none.
#[cfg(target_env = "gnu")]
pub fn libcs_register_atfork() -> Option<RegisterAtfork> {
    use super::{glibc, link};
    const NAME: &CStr = c"__register_atfork";
    // `dlsym` may be the very caller, so it serves only a libc of another name, or in another namespace.
    let address = if glibc::symbol(b"gnu_get_libc_version") == Some(link::function_of_glibc()) {
        glibc::symbol(NAME.to_bytes())
    } else {
        link::next_function(NAME)
    };
    // SAFETY: the function of that name has this type.
    Some(unsafe { core::mem::transmute::<usize, RegisterAtfork>(address?) })
}
