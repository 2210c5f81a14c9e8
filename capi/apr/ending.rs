//! Frees objects when the thread's outermost clear or destroy returns.
//!
//! No earlier time is safe: after a pool's last cleanup APR still reads its list of subprocesses and locks
//! its allocator's mutex, and a parent's cleanups often read what its children held.

use core::ffi::c_void;
use core::num::NonZeroUsize;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use ravelin::raw::PoolHandle;

/// A thread's word is one of these, or else the shadow that has adopted all others that have ended.
const OUTSIDE: usize = 0;
const NOTHING_YET: usize = 1;

const NO_KEY: libc::pthread_key_t = libc::pthread_key_t::MAX;
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

fn key() -> Option<libc::pthread_key_t> {
    let mut key = KEY.load(Acquire);
    // SAFETY: `key` is a valid place for the result, and is deleted only if nothing has seen it.
    unsafe {
        if key == NO_KEY
            && libc::pthread_key_create(&mut key, None) == 0
            && let Err(winner) = KEY.compare_exchange(NO_KEY, key, AcqRel, Acquire)
        {
            libc::pthread_key_delete(core::mem::replace(&mut key, winner));
        }
    }
    (key != NO_KEY).then_some(key)
}

fn word() -> usize {
    // SAFETY: the key is this module's own.
    key().map_or(OUTSIDE, |key| unsafe { libc::pthread_getspecific(key) as usize })
}

fn set_word(word: usize) {
    // SAFETY: the key is this module's own, and libc does not look through the value.
    key().map(|key| unsafe { libc::pthread_setspecific(key, word as *const c_void) });
}

fn ended() -> Option<PoolHandle> {
    NonZeroUsize::new(word()).filter(|word| word.get() != NOTHING_YET).map(PoolHandle)
}

/// Runs one of APR's calls that end pools.
pub(crate) fn around(call: impl FnOnce()) {
    if word() != OUTSIDE {
        return call();
    }
    set_word(NOTHING_YET);
    call();
    let ended = ended();
    set_word(OUTSIDE);
    if let Some(shadows) = ended {
        // SAFETY: the shadows are this thread's alone, and APR has finished with their pools.
        unsafe { shadows.destroy() };
    }
}

/// Takes the shadow of a pool that is ending. Outside [`around`] no safe time is known, so it is left alone.
pub(crate) fn defer(shadow: PoolHandle) {
    match ended() {
        // SAFETY: both shadows are this thread's alone, and have no parent.
        Some(first) => unsafe { first.adopt(shadow) },
        None if word() == NOTHING_YET => set_word(shadow.0.get()),
        None => {}
    }
}
