//! Cargo wants a target. This package exists for its lock file.
