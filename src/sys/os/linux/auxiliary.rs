//! What the kernel tells a program when it starts it.

/// An entry of the auxiliary vector, which exists before any code runs. A missing one is zero.
pub(super) fn auxiliary(key: libc::c_ulong) -> usize {
    // SAFETY: the call only reads the vector.
    unsafe { libc::getauxval(key) as usize }
}

/// Whether the program has gained rights over whoever started it, as a setuid one does.
pub(super) fn is_privileged() -> bool {
    auxiliary(libc::AT_SECURE) != 0
}
