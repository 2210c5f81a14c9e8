//! The C++ runtime that the caller of `new` uses, whichever it is and however it was loaded.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::{MaybeUninit, transmute};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::arch::address_of;

// The unwinder reads the personality routine of the nothrow forms from here, by a relative address.
// That takes a hidden symbol, which Rust cannot declare.
core::arch::global_asm!(
    ".pushsection .bss.ravelin_cxx_personality,\"aw\",@nobits",
    ".balign 8",
    ".globl ravelin_cxx_personality",
    ".hidden ravelin_cxx_personality",
    "ravelin_cxx_personality: .zero 8",
    ".popsection",
);

unsafe extern "C" {
    #[link_name = "ravelin_cxx_personality"]
    safe static PERSONALITY: AtomicUsize;
}

macro_rules! weak {
    ($symbol:literal) => {
        address_of!(concat!(".weak ", $symbol), $symbol)
    };
}

macro_rules! c_string {
    ($text:literal) => {
        const {
            let Ok(text) = CStr::from_bytes_with_nul(concat!($text, "\0").as_bytes()) else { panic!() };
            text
        }
    };
}

/// A symbol's address as bound at start-up, or else as the loader finds it now, or zero.
macro_rules! find {
    ($runtime:expr, $symbol:literal) => {
        match weak!($symbol) {
            0 => $runtime.look_up(c_string!($symbol)),
            address => address,
        }
    };
}

#[derive(Clone, Copy)]
pub(super) struct Runtime {
    caller: usize,
}

impl Runtime {
    pub(super) fn seen_from(caller: usize) -> Self {
        Self { caller }
    }

    /// The installed new-handler, or zero.
    pub(super) fn new_handler(self) -> usize {
        match find!(self, "_ZSt15get_new_handlerv") {
            0 => 0,
            // SAFETY: this is `std::get_new_handler`.
            get => unsafe { transmute::<usize, extern "C" fn() -> usize>(get)() },
        }
    }

    /// The function and the arguments that throw a new `std::bad_alloc`.
    pub(super) fn bad_alloc(self) -> (usize, [usize; 3]) {
        let parts @ [allocate, throw, type_info, vtable] = [
            find!(self, "__cxa_allocate_exception"),
            find!(self, "__cxa_throw"),
            find!(self, "_ZTISt9bad_alloc"),
            find!(self, "_ZTVSt9bad_alloc"),
        ];
        if parts.contains(&0) {
            ravelin::raw::write_stderr(
                b"ravelin: out of memory in new, and no std::bad_alloc is linked to throw\n",
            );
            ravelin::raw::abort();
        }
        // SAFETY: `__cxa_allocate_exception` returns room or terminates. In the Itanium ABI the object is
        // one pointer, to the third word of its virtual table, and it needs no destructor.
        let exception = unsafe {
            let exception =
                transmute::<usize, extern "C" fn(usize) -> *mut usize>(allocate)(size_of::<usize>());
            exception.write(vtable + 2 * size_of::<usize>());
            exception
        };
        (throw, [exception as usize, type_info, 0])
    }

    pub(super) fn prepare_to_catch(self) {
        let personality = find!(self, "__gxx_personality_v0");
        if PERSONALITY.load(Relaxed) != personality {
            PERSONALITY.store(personality, Relaxed);
        }
    }

    pub(super) fn catch_functions(self) -> Option<(usize, usize)> {
        let (begin, end) = (find!(self, "__cxa_begin_catch"), find!(self, "__cxa_end_catch"));
        (begin != 0 && end != 0).then_some((begin, end))
    }

    /// Searches as the loader did for the caller: the global scope, then the caller's own libraries.
    /// The usual runtimes come last, for a caller that left no return address of its own.
    fn look_up(self, name: &CStr) -> usize {
        let Some(loader) = Loader::get() else { return 0 };
        // SAFETY: this handle is always open.
        let found = unsafe { loader.symbol(libc::RTLD_DEFAULT, name) }.or_else(|| {
            let files = [loader.file_of(self.caller), Some(c"libstdc++.so.6"), Some(c"libc++.so.1")];
            files.into_iter().flatten().find_map(|file| loader.symbol_near(file, name))
        });
        found.unwrap_or(0)
    }
}

/// The dynamic loader's functions. A static program must not be made to link them.
#[repr(C)]
struct Loader {
    dlsym: unsafe extern "C" fn(*mut c_void, *const c_char) -> usize,
    dladdr: unsafe extern "C" fn(usize, *mut libc::Dl_info) -> c_int,
    dlopen: unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void,
    dlclose: unsafe extern "C" fn(*mut c_void) -> c_int,
}

impl Loader {
    fn get() -> Option<Self> {
        let dlsym = Some(weak!("dlsym")).filter(|&address| address != 0)?;
        // SAFETY: each address is that of the function with its name and type, and none is zero.
        unsafe {
            let dlsym = transmute::<usize, unsafe extern "C" fn(*mut c_void, *const c_char) -> usize>(dlsym);
            let [dladdr, dlopen, dlclose] =
                [c"dladdr", c"dlopen", c"dlclose"].map(|name| dlsym(libc::RTLD_DEFAULT, name.as_ptr()));
            let table = [dlsym as usize, dladdr, dlopen, dlclose];
            (!table.contains(&0)).then(|| transmute::<[usize; 4], Self>(table))
        }
    }

    /// # Safety
    /// The handle is open.
    unsafe fn symbol(&self, handle: *mut c_void, name: &CStr) -> Option<usize> {
        // SAFETY: passed on to the caller.
        Some(unsafe { (self.dlsym)(handle, name.as_ptr()) }).filter(|&address| address != 0)
    }

    fn file_of(&self, address: usize) -> Option<&CStr> {
        let mut info = MaybeUninit::uninit();
        // SAFETY: on success `info` is filled in. The file stays loaded, since it is calling us.
        unsafe {
            let name =
                ((self.dladdr)(address, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fname)?;
            (!name.is_null()).then(|| CStr::from_ptr(name))
        }
    }

    /// A symbol of `file` or of what it depends on, if `file` is loaded.
    fn symbol_near(&self, file: &CStr, name: &CStr) -> Option<usize> {
        // SAFETY: nothing is loaded, and whoever loaded the file keeps it so after the handle is closed.
        unsafe {
            let handle = (self.dlopen)(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if handle.is_null() {
                return None;
            }
            let found = self.symbol(handle, name);
            (self.dlclose)(handle);
            found
        }
    }
}
