//! The name of the program's call. What a call already passes down tells it, so naming costs nothing.

use crate::block::{Claim, Kind, Request};

pub(crate) fn allocating(request: Request) -> &'static str {
    match request.kind() {
        _ if request.is_moving() => "realloc()",
        Kind::Malloc if request.is_zeroed() => "calloc()",
        Kind::Malloc if request.is_over_aligned() => "an aligned allocation",
        Kind::Malloc => "malloc()",
        Kind::New => "operator new",
        Kind::NewArray => "operator new[]",
        Kind::Rust if request.is_zeroed() => "alloc_zeroed()",
        Kind::Rust => "alloc()",
    }
}

pub(crate) fn freeing(claim: Claim) -> &'static str {
    match claim.kind() {
        _ if claim.is_moving() => "realloc()",
        Kind::Malloc if claim.size().is_some() => "a sized free",
        Kind::Malloc => "free()",
        Kind::New => "operator delete",
        Kind::NewArray => "operator delete[]",
        Kind::Rust => "dealloc()",
    }
}
