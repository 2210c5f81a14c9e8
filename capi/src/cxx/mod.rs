//! C++'s `operator new` and `operator delete`, in a library that links no C++ runtime.
//!
//! They tell the heap each block's kind and size. If the program replaces any of them, or `malloc`, all that
//! is left here acts as the runtime's own do: each form calls the next simpler one, down to `malloc` and `free`.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
pub(crate) mod arch;
pub(crate) mod retry;
mod runtime;

use core::ptr::null_mut;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use arch::{address_of, jump};
use ravelin::raw::{self, Claim, Kind, Request};

// A form of `new` is a set of these flags.
pub(crate) const PLAIN: usize = 0;
pub(crate) const ARRAY: usize = 1;
/// The second argument is an alignment.
pub(crate) const ALIGNED: usize = 2;
pub(crate) const NOTHROW: usize = 4;
/// Not a standard operator, but what a compiler calls in place of one.
pub(crate) const STAND_IN: usize = 8;

const UNKNOWN: u8 = 0;
const ALL_OURS: u8 = 1;
const SOME_REPLACED: u8 = 2;
static OPERATORS: AtomicU8 = AtomicU8::new(UNKNOWN);

/// The quick test: it also fails until [`any_replaced`] has been asked once.
#[inline(always)]
fn known_all_ours() -> bool {
    OPERATORS.load(Relaxed) == ALL_OURS
}

fn any_replaced() -> bool {
    if OPERATORS.load(Relaxed) == UNKNOWN {
        let any = any_new_replaced() || any_delete_replaced() || raw::malloc::is_replaced();
        OPERATORS.store(if any { SOME_REPLACED } else { ALL_OURS }, Relaxed);
    }
    !known_all_ours()
}

/// What a `new` of this form asks of the heap. Nothing means that its attempt must return null.
#[inline(always)]
pub(crate) fn request(form: usize, size: usize, align: usize) -> Option<Request> {
    let kind = if form & ARRAY == 0 { Kind::New } else { Kind::NewArray };
    let align = if form & ALIGNED == 0 { 1 } else { align };
    (known_all_ours() && align.is_power_of_two()).then(|| Request::new(kind, size, align))
}

extern "C" fn attempt<const FORM: usize>(size: usize, align: usize) -> *mut u8 {
    request(FORM, size, align).map_or(null_mut(), raw::allocate)
}

/// Exports the assembly symbols of this module that match a pattern, which must not match itself.
///
/// Rust cannot define a weak symbol, and keeps those of `global_asm!` out of a shared library's exports.
/// But it copies exported names into the linker's version script, where a name is a pattern.
macro_rules! export_matching {
    ($pattern:literal) => {
        const _: () = {
            #[unsafe(export_name = $pattern)]
            static PATTERN: u8 = 0;
        };
    };
}
pub(crate) use export_matching;

export_matching!("_Z[nd][wal][mP]*");

/// Defines a weak function, so that a program that links `libravelin.a` can replace it.
macro_rules! operator {
    ($symbol:literal, $code:expr, $($operands:tt)*) => {
        core::arch::global_asm!(
            concat!(".pushsection .text.", $symbol, ",\"ax\",@progbits"),
            ".balign 16",
            concat!(".weak ", $symbol, "; .type ", $symbol, ",@function"),
            concat!(".globl ", $symbol, ".ravelin; .hidden ", $symbol, ".ravelin"),
            concat!($symbol, ": ", $symbol, ".ravelin:"),
            $code,
            concat!(".size ", $symbol, ", . - ", $symbol),
            ".popsection",
            $($operands)*
        );
    };
}
pub(crate) use operator;

/// Defines a `new` of `$form`, which takes `$words` arguments, at most four.
///
/// `$attempt` is an `extern "C"` function of the same arguments, built on [`request`]. If it returns null,
/// [`retry`] takes over. The module also needs [`export_matching!`].
macro_rules! operator_new {
    ($symbol:literal, $form:expr, $words:expr, $attempt:path) => {
        $crate::cxx::operator!(
            $symbol,
            $crate::cxx::arch::new_entry!(),
            form = const $form,
            words = const $words,
            attempt = sym $attempt,
            retry = sym $crate::cxx::arch::retry::<{ $form & $crate::cxx::NOTHROW }>,
        );
    };
}
#[allow(unused_imports, reason = "for stand-ins in other modules")]
pub(crate) use operator_new;

macro_rules! is_replaced {
    ($symbol:literal) => {
        address_of!($symbol) != address_of!(concat!($symbol, ".ravelin"))
    };
}

macro_rules! standard_news {
    ($($symbol:literal: $form:expr;)+) => {
        $(operator_new!($symbol, $form, if $form & ALIGNED == 0 { 1 } else { 2 }, attempt::<{ $form }>);)+

        fn any_new_replaced() -> bool {
            $(is_replaced!($symbol))||+
        }

        /// The operator of a standard form that the program's own calls reach.
        fn new_in_force(form: usize) -> usize {
            $(if form == $form { address_of!($symbol) } else)+ { 0 }
        }
    };
}

standard_news! {
    "_Znwm": PLAIN;
    "_Znam": ARRAY;
    "_ZnwmSt11align_val_t": ALIGNED;
    "_ZnamSt11align_val_t": ARRAY | ALIGNED;
    "_ZnwmRKSt9nothrow_t": NOTHROW;
    "_ZnamRKSt9nothrow_t": ARRAY | NOTHROW;
    "_ZnwmSt11align_val_tRKSt9nothrow_t": ALIGNED | NOTHROW;
    "_ZnamSt11align_val_tRKSt9nothrow_t": ARRAY | ALIGNED | NOTHROW;
}

/// Each row: a name, the symbol and its arguments after the pointer, what they claim, and the standard's default.
macro_rules! standard_deletes {
    ($($name:ident $symbol:literal($($argument:ident),*): $claim:expr => $simpler:literal($($passed:ident)?);)+) => {
        $(mod $name {
            use super::*;

            pub(super) unsafe extern "C" fn delete(pointer: *mut u8 $(, $argument: usize)*) {
                // SAFETY: the C++ caller gives the block up.
                unsafe {
                    if !known_all_ours() {
                        forward(pointer $(, $argument)*);
                    } else if !pointer.is_null() {
                        raw::free(pointer, $claim);
                    }
                }
            }

            #[cold]
            #[inline(never)]
            unsafe extern "C" fn forward(pointer: *mut u8 $(, $argument: usize)*) {
                // SAFETY: as above. The simpler form takes the pointer, and an alignment if one is passed.
                unsafe {
                    if !any_replaced() {
                        return delete(pointer $(, $argument)*);
                    }
                    let simpler: unsafe extern "C" fn(*mut u8, usize) = core::mem::transmute(address_of!($simpler));
                    simpler(pointer, 0 $(| $passed)?);
                }
            }
        }

        operator!($symbol, jump!(), target = sym $name::delete);)+

        fn any_delete_replaced() -> bool {
            $(is_replaced!($symbol))||+
        }
    };
}

const ONE: Claim = Claim::unsized_of(Kind::New);
const MANY: Claim = Claim::unsized_of(Kind::NewArray);

standard_deletes! {
    one "_ZdlPv"(): ONE => "free"();
    one_sized "_ZdlPvm"(size): Claim::sized(Kind::New, size, 1) => "_ZdlPv"();
    one_nothrow "_ZdlPvRKSt9nothrow_t"(): ONE => "_ZdlPv"();
    many "_ZdaPv"(): MANY => "_ZdlPv"();
    many_sized "_ZdaPvm"(size): Claim::sized(Kind::NewArray, size, 1) => "_ZdaPv"();
    many_nothrow "_ZdaPvRKSt9nothrow_t"(): MANY => "_ZdaPv"();
    aligned "_ZdlPvSt11align_val_t"(): ONE => "free"();
    aligned_sized "_ZdlPvmSt11align_val_t"(size, align): Claim::sized(Kind::New, size, align)
        => "_ZdlPvSt11align_val_t"(align);
    aligned_nothrow "_ZdlPvSt11align_val_tRKSt9nothrow_t"(align): ONE => "_ZdlPvSt11align_val_t"(align);
    many_aligned "_ZdaPvSt11align_val_t"(align): MANY => "_ZdlPvSt11align_val_t"(align);
    many_aligned_sized "_ZdaPvmSt11align_val_t"(size, align): Claim::sized(Kind::NewArray, size, align)
        => "_ZdaPvSt11align_val_t"(align);
    many_aligned_nothrow "_ZdaPvSt11align_val_tRKSt9nothrow_t"(align): MANY => "_ZdaPvSt11align_val_t"(align);
}
