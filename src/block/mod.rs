//! What every layer says about blocks: what is asked for, what a free claims, and what is there.

mod context;

pub use context::Context;

/// The alignment that C promises, and that every slot has.
pub(crate) const C_ALIGN: usize = 16;

/// No address space holds more, and sums of a few such sizes cannot wrap.
pub(crate) const MOST_BYTES: usize = (1_usize << 31).saturating_mul(1 << 16);

/// The family of functions that makes or releases a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    Malloc,
    New,
    NewArray,
    Rust,
}

impl Kind {
    #[inline(always)]
    pub(crate) const fn from_bits(bits: u32) -> Self {
        match bits & 3 {
            0 => Self::Malloc,
            1 => Self::New,
            2 => Self::NewArray,
            _ => Self::Rust,
        }
    }
}

/// An alignment, a kind and flags in one register.
#[derive(Clone, Copy, Debug)]
struct Form(u32);

impl Form {
    const ZEROED: u32 = 1 << 16;
    const GROWING: u32 = 1 << 17;
    const SIZED: u32 = 1 << 18;
    /// Part of a `realloc`, which only a report cares about.
    const MOVING: u32 = 1 << 19;
    const BUCKET_SHIFT: u32 = 24;

    #[inline(always)]
    const fn new(kind: Kind, align: usize) -> Self {
        Self(align.trailing_zeros() << 8 | kind as u32)
    }

    #[inline(always)]
    const fn align_log2(self) -> u32 {
        self.0 >> 8 & 63
    }

    #[inline(always)]
    const fn kind(self) -> Kind {
        Kind::from_bits(self.0)
    }
}

/// Names a request's or a claim's form in a type, so that a function can be compiled for that form alone.
pub(crate) mod form {
    use crate::block::{Claim, Kind, Request};

    pub(crate) const MALLOC: u32 = Request::malloc(0).form();
    pub(crate) const CALLOC: u32 = Request::malloc(0).zeroed().form();
    pub(crate) const NEW: u32 = Request::new(Kind::New, 0, 1).form();
    pub(crate) const RUST: u32 = Request::new(Kind::Rust, 0, 1).form();
    pub(crate) const FREE: u32 = Claim::unsized_of(Kind::Malloc).form();
    /// Not known until run time.
    pub(crate) const ANY: u32 = u32::MAX;
}

/// A block that the program wants.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub(crate) size: usize,
    form: Form,
}

impl Request {
    /// `align` is a power of two. Blocks start at random multiples of it, or of the kind's least.
    #[inline(always)]
    pub const fn new(kind: Kind, size: usize, align: usize) -> Self {
        // Many crates take a word's alignment for granted in a `Vec<u8>`.
        let least = if matches!(kind, Kind::Rust) { size_of::<usize>() } else { C_ALIGN };
        Self { size, form: Form::new(kind, if align > least { align } else { least }) }
    }

    #[inline(always)]
    pub const fn malloc(size: usize) -> Self {
        Self::new(Kind::Malloc, size, C_ALIGN)
    }

    #[inline(always)]
    #[must_use]
    pub const fn zeroed(self) -> Self {
        Self { size: self.size, form: Form(self.form.0 | Form::ZEROED) }
    }

    #[inline(always)]
    pub(crate) const fn form(self) -> u32 {
        self.form.0
    }

    /// The same request, if `FORM` is its [`form`] or `ANY`.
    #[inline(always)]
    pub(crate) const fn known_as<const FORM: u32>(self) -> Self {
        if FORM == form::ANY { self } else { Self { size: self.size, form: Form(FORM) } }
    }

    /// The same request, aligned to at least `align`.
    pub(crate) const fn aligned_to(self, align: usize) -> Self {
        let more = align.trailing_zeros().saturating_sub(self.align_log2());
        Self { size: self.size, form: Form(self.form.0 + (more << 8)) }
    }

    /// For a block that has outgrown its place, and may well do so again.
    pub(crate) const fn growing(self) -> Self {
        Self { size: self.size, form: Form(self.form.0 | Form::GROWING) }
    }

    #[inline(always)]
    pub(crate) const fn moving(self) -> Self {
        Self { size: self.size, form: Form(self.form.0 | Form::MOVING) }
    }

    /// `bucket` is below the option `buckets`.
    #[inline(always)]
    pub(crate) const fn in_bucket(self, bucket: usize) -> Self {
        Self { size: self.size, form: Form(self.form.0 | (bucket as u32) << Form::BUCKET_SHIFT) }
    }

    #[inline(always)]
    pub(crate) const fn bucket(self) -> usize {
        (self.form.0 >> Form::BUCKET_SHIFT) as usize
    }

    pub(crate) const fn is_moving(self) -> bool {
        self.form.0 & Form::MOVING != 0
    }

    pub(crate) const fn is_growing(self) -> bool {
        self.form.0 & Form::GROWING != 0
    }

    #[inline(always)]
    pub(crate) const fn is_zeroed(self) -> bool {
        self.form.0 & Form::ZEROED != 0
    }

    #[inline(always)]
    pub(crate) const fn kind(self) -> Kind {
        self.form.kind()
    }

    #[inline(always)]
    pub(crate) const fn align_log2(self) -> u32 {
        self.form.align_log2()
    }

    #[inline(always)]
    pub(crate) const fn align(self) -> usize {
        1 << self.align_log2()
    }

    #[inline(always)]
    pub(crate) const fn is_over_aligned(self) -> bool {
        self.align_log2() > C_ALIGN.ilog2()
    }

    pub(crate) const fn is_possible(self) -> bool {
        self.size <= MOST_BYTES && self.align() <= MOST_BYTES
    }
}

/// What the program says about a block that it frees or resizes.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    size: usize,
    form: Form,
}

impl Claim {
    #[inline(always)]
    pub const fn unsized_of(kind: Kind) -> Self {
        Self { size: 0, form: Form::new(kind, 1) }
    }

    /// `align` is a power of two.
    #[inline(always)]
    pub const fn sized(kind: Kind, size: usize, align: usize) -> Self {
        Self { size, form: Form(Form::new(kind, align).0 | Form::SIZED) }
    }

    #[inline(always)]
    pub(crate) const fn kind(self) -> Kind {
        self.form.kind()
    }

    #[inline(always)]
    pub(crate) const fn form(self) -> u32 {
        self.form.0
    }

    /// The same claim, if `FORM` is `ANY`, or its [`form`] and one without a size.
    #[inline(always)]
    pub(crate) const fn known_as<const FORM: u32>(self) -> Self {
        if FORM == form::ANY { self } else { Self { size: 0, form: Form(FORM) } }
    }

    #[inline(always)]
    pub(crate) const fn size(self) -> Option<usize> {
        if self.form.0 & Form::SIZED != 0 { Some(self.size) } else { None }
    }

    #[inline(always)]
    pub(crate) const fn align(self) -> usize {
        1 << self.form.align_log2()
    }

    #[inline(always)]
    pub(crate) const fn moving(self) -> Self {
        Self { size: self.size, form: Form(self.form.0 | Form::MOVING) }
    }

    pub(crate) const fn is_moving(self) -> bool {
        self.form.0 & Form::MOVING != 0
    }

    /// Whether the size and the alignment, where stated, are true of `block`.
    #[inline(always)]
    pub(crate) fn fits(self, block: Block) -> bool {
        self.size().is_none_or(|size| size == block.size && block.start & (self.align() - 1) == 0)
    }
}

/// The bytes that a program asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: usize,
    pub size: usize,
}

impl Block {
    #[inline(always)]
    pub const fn end(self) -> usize {
        self.start + self.size
    }
}

/// What lies at an address. It may be in the padding or the guard of the block that is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Live(Block),
    Freed(Block),
    /// Heap memory that holds no block, or whose block is changing right now.
    Unused,
    Foreign,
}

/// What became of an attempt to resize a block where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resize {
    Done,
    MustMove { old_size: usize },
}
