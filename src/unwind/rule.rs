//! How to get from one frame to its caller's, in one word.

/// The register that the frame's top (DWARF's canonical frame address) is measured from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Base {
    StackPointer = 1,
    FramePointer = 2,
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Saved {
    InRegister,
    /// This many bytes below the frame's top.
    Below(usize),
    Lost,
}

/// Three counts of words, then the base: the top, the return address and the frame pointer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rule(pub(super) u64);

const FIELD_BITS: u32 = 20;
const LOST: u64 = (1 << FIELD_BITS) - 1;
const WORD: usize = size_of::<usize>();

impl Rule {
    /// There is no caller, or no way to find it.
    pub(super) const END: Self = Self(0);

    /// `None` for a frame of 8 MiB or more, or one that is not made of whole words.
    pub(super) fn new(base: Base, top: usize, return_address: Saved, fp: Saved) -> Option<Self> {
        let words = |bytes: usize| {
            Some((bytes / WORD) as u64).filter(|&words| bytes.is_multiple_of(WORD) && words < LOST)
        };
        let field = |saved| match saved {
            Saved::InRegister => Some(0),
            Saved::Below(bytes) => words(bytes).filter(|&words| words != 0),
            Saved::Lost => Some(LOST),
        };
        let fields = [base as u64, field(fp)?, field(return_address)?, words(top)?];
        Some(Self(fields.iter().fold(0, |packed, field| packed << FIELD_BITS | field)))
    }

    #[inline(always)]
    pub(super) fn base(self) -> Option<Base> {
        match self.field(3) {
            1 => Some(Base::StackPointer),
            2 => Some(Base::FramePointer),
            _ => None,
        }
    }

    /// Bytes from the base up to the frame's top.
    #[inline(always)]
    pub(super) fn top(self) -> usize {
        self.field(0) as usize * WORD
    }

    #[inline(always)]
    pub(super) fn return_address(self) -> Saved {
        self.saved(1)
    }

    #[inline(always)]
    pub(super) fn frame_pointer(self) -> Saved {
        self.saved(2)
    }

    #[inline(always)]
    fn saved(self, index: u32) -> Saved {
        match self.field(index) {
            0 => Saved::InRegister,
            LOST => Saved::Lost,
            words => Saved::Below(words as usize * WORD),
        }
    }

    #[inline(always)]
    fn field(self, index: u32) -> u64 {
        self.0 >> (index * FIELD_BITS) & LOST
    }
}
