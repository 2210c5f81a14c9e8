//! A pool inside another.

use core::cell::Cell;
use core::marker::PhantomData;
use core::ops::Deref;

use super::{OutOfMemory, Pool};

/// A [`Pool`] that ends when it is dropped, and at the latest with its parent's next reset.
///
/// ```
/// let connection = ravelin::Pool::new();
/// let peer = connection.alloc_str("192.0.2.1")?;
/// for _ in 0..3 {
///     let request = connection.subpool()?;
///     assert_eq!(request.alloc((&*peer, 200))?.0, "192.0.2.1");
/// }
/// # Ok::<(), ravelin::OutOfMemory>(())
/// ```
///
/// ```compile_fail,E0502
/// let mut connection = ravelin::Pool::new();
/// let request = connection.subpool().unwrap();
/// connection.reset();
/// ```
#[derive(Debug)]
pub struct Subpool<'parent> {
    /// Never lent mutably, or it could be swapped out and outlive the parent.
    pool: Pool,
    parent: PhantomData<&'parent ()>,
}

impl Pool {
    /// A pool inside this one, which may move to another thread.
    ///
    /// ```
    /// let pool = ravelin::Pool::new();
    /// let part = pool.subpool()?;
    /// std::thread::scope(|scope| drop(scope.spawn(move || assert_eq!(part.alloc(1), Ok(&mut 1)))));
    /// # Ok::<(), ravelin::OutOfMemory>(())
    /// ```
    pub fn subpool(&self) -> Result<Subpool<'_>, OutOfMemory> {
        // SAFETY: a pool is not `Sync`.
        let child = unsafe { self.handle()?.create_child() }.ok_or(OutOfMemory)?;
        Ok(Subpool { pool: Self { handle: Cell::new(Some(child)) }, parent: PhantomData })
    }
}

impl Subpool<'_> {
    /// Does what [`Pool::reset`] does, and leaves the parent alone.
    ///
    /// ```
    /// let pool = ravelin::Pool::new();
    /// let (kept, mut scratch) = (pool.alloc(1)?, pool.subpool()?);
    /// *kept += *scratch.alloc(2)?;
    /// scratch.reset();
    /// assert_eq!(*kept, 3);
    /// # Ok::<(), ravelin::OutOfMemory>(())
    /// ```
    pub fn reset(&mut self) {
        self.pool.reset();
    }
}

/// Makes the borrow of the parent last until the drop, which uses the parent's list of children.
impl Drop for Subpool<'_> {
    fn drop(&mut self) {}
}

impl Deref for Subpool<'_> {
    type Target = Pool;

    fn deref(&self) -> &Pool {
        &self.pool
    }
}
