//! Pools: objects that end together, each in a protected block of its own.
#![allow(clippy::mut_from_ref, reason = "each call returns a new object")]

#[allow(missing_docs, reason = "public through `raw` only")]
#[cfg_attr(ravelin_forwards, path = "forwarded.rs")]
mod handle;
#[cfg(not(ravelin_forwards))]
mod stack;
mod subpool;

use core::alloc::Layout;
use core::cell::Cell;
use core::ffi::c_void;
use core::fmt;
use core::ptr::NonNull;

#[cfg(ravelin_forwards)]
use handle::{Cleanup, Handle};
#[cfg(not(ravelin_forwards))]
pub use handle::{Cleanup, Handle, metadata};
pub use subpool::Subpool;

use crate::block::{Kind, Request};

/// An arena whose objects are protected from each other.
///
/// Each object is a block of Ravelin's heap, whatever the global allocator is: it has a canary and a random
/// place, and is checked and wiped when the pool is [reset](Self::reset) or dropped. The pool's own lists
/// are not in the heap. With the feature `allocator-api2`, `&Pool` is an allocator for collections.
///
/// ```
/// let mut pool = ravelin::Pool::new();
/// for request in ["GET /a", "GET /b"] {
///     let path = pool.alloc_str(&request[4..])?;
///     path.make_ascii_uppercase();
///     assert!(path == "/A" || path == "/B");
///     pool.reset();
/// }
/// # Ok::<(), ravelin::OutOfMemory>(())
/// ```
///
/// A pool can move to another thread, but not be shared with one:
///
/// ```compile_fail,E0277
/// let pool = ravelin::Pool::new();
/// std::thread::scope(|scope| drop(scope.spawn(|| pool.alloc(1).is_ok())));
/// ```
#[derive(Debug, Default)]
pub struct Pool {
    /// Made on first use.
    handle: Cell<Option<Handle>>,
}

/// A [`Pool`] could not get memory.
///
/// ```
/// let all = std::alloc::Layout::array::<u8>(1 << 60).unwrap();
/// assert_eq!(ravelin::Pool::new().alloc_layout(all).unwrap_err().to_string(), "out of memory");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutOfMemory;

impl fmt::Display for OutOfMemory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("out of memory")
    }
}

impl core::error::Error for OutOfMemory {}

impl Pool {
    /// An empty pool, which holds no memory yet.
    ///
    /// ```
    /// std::thread_local!(static SCRATCH: ravelin::Pool = const { ravelin::Pool::new() });
    /// SCRATCH.with(|pool| assert_eq!(pool.alloc(7), Ok(&mut 7)));
    /// ```
    #[must_use]
    pub const fn new() -> Self {
        Self { handle: Cell::new(None) }
    }

    fn handle(&self) -> Result<Handle, OutOfMemory> {
        self.handle.set(self.handle.get().or_else(Handle::create));
        self.handle.get().ok_or(OutOfMemory)
    }

    /// Uninitialised memory that lasts until the next reset.
    ///
    /// ```
    /// let pool = ravelin::Pool::new();
    /// let page = pool.alloc_layout(std::alloc::Layout::from_size_align(100, 4096)?)?;
    /// assert_eq!((page.addr().get() % 4096, ravelin::usable_size(page.as_ptr())), (0, Some(100)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn alloc_layout(&self, layout: Layout) -> Result<NonNull<u8>, OutOfMemory> {
        let request = Request::new(Kind::Malloc, layout.size(), layout.align());
        // SAFETY: a pool is not `Sync`.
        NonNull::new(unsafe { self.handle()?.allocate(request) }).ok_or(OutOfMemory)
    }

    /// Moves `value` into the pool. It may borrow from other objects, and so is never dropped.
    ///
    /// ```
    /// struct Link<'pool>(u32, Option<&'pool Link<'pool>>);
    ///
    /// let pool = ravelin::Pool::new();
    /// let tail = pool.alloc(Link(2, None))?;
    /// let head = pool.alloc(Link(1, Some(tail)))?;
    /// assert_eq!(head.1.unwrap().0, 2);
    /// # Ok::<(), ravelin::OutOfMemory>(())
    /// ```
    #[inline]
    pub fn alloc<T>(&self, value: T) -> Result<&mut T, OutOfMemory> {
        let mut place = self.alloc_layout(Layout::new::<T>())?.cast();
        // SAFETY: the block is new and fits, and lasts while the pool is borrowed.
        unsafe {
            place.write(value);
            Ok(place.as_mut())
        }
    }

    /// Moves `value` into the pool, which drops it in its turn among the [cleanups](Self::on_reset).
    ///
    /// ```
    /// let shared = std::sync::Arc::new(());
    /// let mut pool = ravelin::Pool::new();
    /// pool.alloc_owned(shared.clone())?;
    /// pool.reset();
    /// assert_eq!(std::sync::Arc::strong_count(&shared), 1);
    /// # Ok::<(), ravelin::OutOfMemory>(())
    /// ```
    pub fn alloc_owned<T: Send + 'static>(&self, value: T) -> Result<&mut T, OutOfMemory> {
        unsafe extern "C" fn drop_object<T>(object: *mut c_void) {
            // SAFETY: the object is a `T`, and no borrow of it outlasts a reset.
            unsafe { object.cast::<T>().drop_in_place() }
        }
        let mut place = self.alloc_layout(Layout::new::<T>())?.cast::<T>();
        // SAFETY: as in `alloc`. The value is in place before the cleanup can run, on any thread at any time.
        unsafe {
            self.handle()?
                .add_cleanup(Cleanup(drop_object::<T>, place.as_ptr().cast()))
                .ok_or(OutOfMemory)?;
            place.write(value);
            Ok(place.as_mut())
        }
    }

    /// Copies a slice into the pool.
    ///
    /// ```
    /// let pool = ravelin::Pool::new();
    /// let numbers = pool.alloc_slice(&[3, 1, 2])?;
    /// numbers.sort();
    /// assert_eq!(numbers, [1, 2, 3]);
    /// # Ok::<(), ravelin::OutOfMemory>(())
    /// ```
    #[inline]
    pub fn alloc_slice<T: Copy>(&self, items: &[T]) -> Result<&mut [T], OutOfMemory> {
        let place = self.alloc_layout(Layout::for_value(items))?.cast::<T>().as_ptr();
        // SAFETY: as in `alloc`.
        unsafe {
            place.copy_from_nonoverlapping(items.as_ptr(), items.len());
            Ok(core::slice::from_raw_parts_mut(place, items.len()))
        }
    }

    /// Copies a string into the pool.
    ///
    /// ```
    /// assert_eq!(ravelin::Pool::new().alloc_str("naïve")?, "naïve");
    /// # Ok::<(), ravelin::OutOfMemory>(())
    /// ```
    #[inline]
    pub fn alloc_str(&self, text: &str) -> Result<&mut str, OutOfMemory> {
        // SAFETY: the bytes are those of a string.
        self.alloc_slice(text.as_bytes()).map(|bytes| unsafe { core::str::from_utf8_unchecked_mut(bytes) })
    }

    /// Calls `cleanup` at the next reset, before older cleanups. A panic in a cleanup aborts the process.
    ///
    /// ```
    /// let (sender, log) = std::sync::mpsc::channel();
    /// let pool = ravelin::Pool::new();
    /// for step in ["close", "flush"] {
    ///     let sender = sender.clone();
    ///     pool.on_reset(move || sender.send(step).unwrap())?;
    /// }
    /// drop(pool);
    /// assert!(log.try_iter().eq(["flush", "close"]));
    /// # Ok::<(), ravelin::OutOfMemory>(())
    /// ```
    pub fn on_reset(&self, cleanup: impl FnOnce() + Send + 'static) -> Result<(), OutOfMemory> {
        struct CallOnDrop<F: FnOnce()>(Option<F>);
        impl<F: FnOnce()> Drop for CallOnDrop<F> {
            fn drop(&mut self) {
                if let Some(cleanup) = self.0.take() {
                    cleanup();
                }
            }
        }
        self.alloc_owned(CallOnDrop(None))?.0 = Some(cleanup);
        Ok(())
    }

    /// Runs the cleanups, and then checks, wipes and frees every object.
    ///
    /// ```
    /// let mut pool = ravelin::Pool::new();
    /// let secret = pool.alloc_str("hunter2")?.as_ptr();
    /// pool.reset();
    /// assert_eq!(ravelin::usable_size(secret), None);
    /// # Ok::<(), ravelin::OutOfMemory>(())
    /// ```
    ///
    /// No reference outlasts that:
    ///
    /// ```compile_fail,E0502
    /// let mut pool = ravelin::Pool::new();
    /// let secret = pool.alloc_str("hunter2").unwrap();
    /// pool.reset();
    /// println!("{secret}");
    /// ```
    ///
    /// Nor can a cleanup borrow what may be gone by then:
    ///
    /// ```compile_fail,E0373
    /// let pool = ravelin::Pool::new();
    /// let name = String::from("short-lived");
    /// pool.on_reset(|| println!("{name}")).unwrap();
    /// ```
    pub fn reset(&mut self) {
        if let Some(handle) = self.handle.get() {
            // SAFETY: every object and subpool borrowed the pool.
            unsafe { handle.clear() };
        }
    }

    /// # Safety
    /// `block` is an object of this pool, and nothing uses it again.
    #[cfg(any(feature = "allocator-api2", feature = "allocator-api2-04"))]
    pub(crate) unsafe fn release(&self, block: NonNull<u8>) {
        if let Some(handle) = self.handle.get() {
            // SAFETY: passed on to the caller.
            unsafe { handle.release(block) };
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if let Some(handle) = self.handle.get() {
            // SAFETY: as in `reset`.
            unsafe { handle.destroy() };
        }
    }
}
