//! One word of storage for each thread, and a call when the thread exits.

use core::arch::asm;
use core::ffi::c_void;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::call::call;

const NO_KEY: u32 = u32::MAX;
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

/// The kernel's number for this thread.
pub(crate) fn id() -> usize {
    // SAFETY: the call has no arguments.
    unsafe { call(libc::SYS_gettid, []) }.unwrap_or(0)
}

/// The thread pointer: never zero, distinct among live threads, and unchanged by `fork`.
#[inline(always)]
pub(crate) fn identity() -> usize {
    let pointer;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the ABI keeps the thread pointer in the first word that it points to.
    unsafe {
        asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: reads a register.
    unsafe {
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, preserves_flags));
    }
    pointer
}

/// Names the function that [`watch_exit`] arranges to call. It gets the value given there.
pub(crate) fn on_exit(handler: extern "C" fn(*mut c_void)) {
    let mut key = 0;
    // SAFETY: `key` is a valid place for the result.
    if unsafe { libc::pthread_key_create(&mut key, Some(handler)) } == 0 {
        KEY.store(key, Release);
    }
}

/// Undoes [`on_exit`], so that no thread calls into a library that has been unloaded.
pub(crate) fn stop_watching_exits() {
    let key = KEY.swap(NO_KEY, Release);
    if key != NO_KEY {
        // SAFETY: the key is this module's own.
        unsafe { libc::pthread_key_delete(key) };
    }
}

/// Arranges the call for this thread, and returns whether that worked. This may call `calloc`.
pub(crate) fn watch_exit(nonzero: usize) -> bool {
    let key = KEY.load(Acquire);
    // SAFETY: the key is this module's own, and libc does not look through the value.
    key != NO_KEY && unsafe { libc::pthread_setspecific(key, nonzero as *const c_void) } == 0
}

pub(crate) use word::{get, set};

/// The word of an exiting thread, given the value that its exit handler got.
pub(crate) fn word_at_exit(value: *mut c_void) -> usize {
    if cfg!(feature = "pthread-tls") { value as usize } else { get() }
}

#[cfg(feature = "pthread-tls")]
mod word {
    use super::{Acquire, KEY, NO_KEY, watch_exit};

    #[inline(always)]
    pub(crate) fn get() -> usize {
        match KEY.load(Acquire) {
            NO_KEY => 0,
            // SAFETY: the key is this module's own.
            key => unsafe { libc::pthread_getspecific(key) as usize },
        }
    }

    pub(crate) fn set(value: usize) {
        watch_exit(value);
    }
}

/// The word's symbol is named after `KEY`'s, so that two versions of the crate link.
#[cfg(not(feature = "pthread-tls"))]
mod word {
    use core::arch::{asm, global_asm};

    use super::{KEY, identity};

    global_asm!(
        ".pushsection .tbss.ravelin,\"awT\",@nobits",
        ".balign 8",
        ".globl {key}.word",
        ".hidden {key}.word",
        ".type {key}.word,@tls_object",
        "{key}.word:",
        ".zero 8",
        ".size {key}.word,8",
        ".popsection",
        key = sym KEY,
    );

    /// From the thread pointer to the word, by a TLS descriptor. That works after `dlopen` too, and in an
    /// executable the linker replaces the call by a constant.
    #[cfg(not(feature = "static-tls"))]
    #[inline(always)]
    fn offset() -> usize {
        let offset;
        #[cfg(target_arch = "x86_64")]
        // SAFETY: this is the ABI's sequence. Before 2.40, glibc's function may change the vector registers.
        unsafe {
            asm!("lea rax, [rip + {key}.word@TLSDESC]", "call qword ptr [rax + {key}.word@TLSCALL]",
                key = sym KEY, out("rax") offset,
                out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _, out("xmm4") _, out("xmm5") _,
                out("xmm6") _, out("xmm7") _, out("xmm8") _, out("xmm9") _, out("xmm10") _, out("xmm11") _,
                out("xmm12") _, out("xmm13") _, out("xmm14") _, out("xmm15") _,
                out("zmm16") _, out("zmm17") _, out("zmm18") _, out("zmm19") _, out("zmm20") _, out("zmm21") _,
                out("zmm22") _, out("zmm23") _, out("zmm24") _, out("zmm25") _, out("zmm26") _, out("zmm27") _,
                out("zmm28") _, out("zmm29") _, out("zmm30") _, out("zmm31") _, out("k1") _, out("k2") _,
                out("k3") _, out("k4") _, out("k5") _, out("k6") _, out("k7") _);
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: this is the ABI's sequence, whose function keeps every other register.
        unsafe {
            asm!("adrp x0, :tlsdesc:{key}.word", "ldr x1, [x0, :tlsdesc_lo12:{key}.word]",
                "add x0, x0, :tlsdesc_lo12:{key}.word", ".tlsdesccall {key}.word", "blr x1",
                key = sym KEY, out("x0") offset, out("x1") _, out("lr") _);
        }
        offset
    }

    /// The same without a call, for a library that is loaded at start-up.
    #[cfg(feature = "static-tls")]
    #[inline(always)]
    fn offset() -> usize {
        let offset;
        #[cfg(target_arch = "x86_64")]
        // SAFETY: reads the entry that the loader made for the symbol above.
        unsafe {
            asm!("mov {}, qword ptr [rip + {key}.word@GOTTPOFF]", out(reg) offset, key = sym KEY,
                options(nostack, pure, nomem, preserves_flags));
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: reads the entry that the loader made for the symbol above.
        unsafe {
            asm!("adrp {0}, :gottprel:{key}.word", "ldr {0}, [{0}, #:gottprel_lo12:{key}.word]",
                out(reg) offset, key = sym KEY, options(nostack, pure, nomem, preserves_flags));
        }
        offset
    }

    fn place() -> *mut usize {
        let place = identity().wrapping_add(offset()) as *mut usize;
        debug_assert!(place.is_aligned());
        place
    }

    /// This thread's word, which starts as zero.
    #[inline(always)]
    pub(crate) fn get() -> usize {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the word is this thread's own.
        unsafe {
            let value;
            asm!("mov {}, fs:[{}]", lateout(reg) value, in(reg) offset(), options(nostack, readonly, preserves_flags));
            value
        }
        #[cfg(not(target_arch = "x86_64"))]
        // SAFETY: the word is this thread's own.
        unsafe {
            *place()
        }
    }

    pub(crate) fn set(value: usize) {
        // SAFETY: the word is this thread's own.
        unsafe { *place() = value };
    }
}
