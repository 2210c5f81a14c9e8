//! Live memory by call stack.

use core::fmt;

use crate::global;

/// Writes an estimate of the live memory by call stack, as text that `go tool pprof` reads.
///
/// Returns `Ok(false)`, having written nothing, unless [`heap_sample`](crate::Options::heap_sample) or
/// [`heap_profile`](crate::Options::heap_profile) is set. Other threads go on meanwhile, and `out` may
/// allocate. The text shows where the program's code lies in memory, so keep it from untrusted readers.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
///
/// ravelin::configure!(ravelin::Options::new().heap_sample(512 << 10));
///
/// fn main() {
///     let mut profile = String::new();
///     if ravelin::write_heap_profile(&mut profile) == Ok(true) {
///         assert!(profile.starts_with("heap profile: "));
///     }
/// }
/// ```
///
/// # Errors
/// Only if `out` fails.
pub fn write_heap_profile(out: &mut impl fmt::Write) -> Result<bool, fmt::Error> {
    global::write_profile(out)
}
