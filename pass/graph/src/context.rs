//! The two words that a running program carries, and all that it computes from them.

/// `path` holds, from its low end: a tag, the loop mark and the nID. The tag is zero unless the callee
/// has a [`Gate`].
const TAG_BITS: u32 = 16;
const TAG_MASK: u64 = (1 << TAG_BITS) - 1;
const LOOP_MARK: u64 = 1 << TAG_BITS;
const NID_SHIFT: u32 = TAG_BITS + 1;
pub(crate) const NID_BITS: u32 = u64::BITS - NID_SHIFT;

/// How many of the latest recursive calls the rID depends on. Older ones are shifted out, which is
/// what bounds the number of contexts.
pub const RECURSION_WINDOW: u32 = 8;
const RECURSION_SHIFT: u32 = u64::BITS / RECURSION_WINDOW;

/// Odd, so that multiplying by them loses nothing.
const MULTIPLIERS: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xd6e8_feb8_6659_fd93];

/// A bijection that spreads neighbouring numbers over all 64 bits.
pub(crate) fn scramble(number: u64) -> u64 {
    let round = |word: u64, multiplier: u64| (word ^ (word >> 32)).wrapping_mul(multiplier);
    let word = round(round(number.wrapping_mul(MULTIPLIERS[0]), MULTIPLIERS[1]), MULTIPLIERS[1]);
    word ^ (word >> 32)
}

/// Wrapping 64-bit operations. The plug-in emits them as instructions and the tests evaluate them, so
/// both follow the same formulas.
pub trait Arithmetic {
    type Word: Copy;
    fn constant(&self, value: u64) -> Self::Word;
    fn add(&self, a: Self::Word, b: Self::Word) -> Self::Word;
    fn multiply(&self, a: Self::Word, b: Self::Word) -> Self::Word;
    fn and(&self, a: Self::Word, b: Self::Word) -> Self::Word;
    fn or(&self, a: Self::Word, b: Self::Word) -> Self::Word;
    fn shift_left(&self, a: Self::Word, bits: u32) -> Self::Word;
    fn shift_right(&self, a: Self::Word, bits: u32) -> Self::Word;
    /// `a` usually equals `b`.
    fn if_equal(
        &self,
        a: Self::Word,
        b: Self::Word,
        then: Context<Self::Word>,
        otherwise: Context<Self::Word>,
    ) -> Context<Self::Word>;
}

/// Where a thread is in the call graph. A new thread starts with zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Context<Word> {
    pub path: Word,
    pub rid: Word,
}

impl<Word: Copy> Context<Word> {
    pub fn nid<A: Arithmetic<Word = Word>>(self, a: &A) -> Word {
        a.shift_right(self.path, NID_SHIFT)
    }

    /// The token of an allocation made in this context. Bit 0 is the loop mark.
    pub fn token<A: Arithmetic<Word = Word>>(self, a: &A, module_seed: u64) -> Word {
        let path = a.multiply(a.add(self.nid(a), a.constant(module_seed)), a.constant(MULTIPLIERS[0]));
        let identity = a.and(a.add(path, self.rid), a.constant(!1));
        a.or(identity, a.and(a.shift_right(self.path, TAG_BITS), a.constant(1)))
    }

    fn rid_after<A: Arithmetic<Word = Word>>(self, a: &A, label: Word) -> Word {
        a.add(a.shift_left(self.rid, RECURSION_SHIFT), label)
    }
}

/// Which calls a function with a [`Gate`] accepts as edges of its own call graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tag(u64);

impl Tag {
    /// Carried by calls that no gate should accept.
    pub const NONE: Self = Self(0);

    /// The seed keeps two modules from using the same tags.
    pub fn new(module_seed: u64, index: usize) -> Self {
        Self(1 + (module_seed % TAG_MASK + index as u64) % TAG_MASK)
    }
}

/// Turns a function's context into that of one of its calls.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Added to the nID, modulo its width.
    pub(crate) weight: u64,
    pub(crate) tag: Tag,
    pub(crate) sets_loop_mark: bool,
    /// Pushed into the rID. It is short so that it fits in an instruction.
    pub(crate) label: Option<i32>,
}

impl Step {
    pub fn changes_path(&self) -> bool {
        self.weight != 0 || self.tag != Tag::NONE || self.sets_loop_mark
    }

    pub fn changes_rid(&self) -> bool {
        self.label.is_some()
    }

    pub fn apply<A: Arithmetic>(&self, a: &A, from: Context<A::Word>) -> Context<A::Word> {
        let path = a.add(from.path, a.constant((self.weight << NID_SHIFT) | self.tag.0));
        Context {
            path: if self.sets_loop_mark { a.or(path, a.constant(LOOP_MARK)) } else { path },
            rid: self.label.map_or(from.rid, |label| from.rid_after(a, a.constant(label as u64))),
        }
    }
}

/// Turns the context that a function finds into its own, if code outside the call graph may call it.
///
/// Such a call may close a cycle that the graph lacks, and adding weights around it would make
/// contexts without end. So the nID starts afresh, and the old one moves into the rID's window,
/// together with the return address, which tells uninstrumented callers apart.
#[derive(Clone, Copy, Debug)]
pub struct Gate {
    pub(crate) tag: Tag,
    /// Added to the nID of a call that carries the tag.
    pub(crate) weight: u64,
    /// The nID and loop mark of any other call.
    pub(crate) first_nid: u64,
    pub(crate) repeats: bool,
}

impl Gate {
    pub fn apply<A: Arithmetic>(
        &self,
        a: &A,
        found: Context<A::Word>,
        return_address: A::Word,
    ) -> Context<A::Word> {
        let mark = if self.repeats { LOOP_MARK } else { 0 };
        let fresh_path = a.constant((self.first_nid << NID_SHIFT) | mark);
        let known_path = a.add(found.path, a.constant((self.weight << NID_SHIFT).wrapping_sub(self.tag.0)));

        let caller = a.add(a.multiply(found.path, a.constant(MULTIPLIERS[0])), return_address);
        let caller = a.multiply(caller, a.constant(MULTIPLIERS[1]));
        // The label's low bits stay longest in the window, and a product's low bits are its worst.
        let fresh_rid = found.rid_after(a, a.add(caller, a.shift_right(caller, 32)));

        let tag = a.and(found.path, a.constant(TAG_MASK));
        let known = Context { path: known_path, rid: found.rid };
        a.if_equal(tag, a.constant(self.tag.0), known, Context { path: fresh_path, rid: fresh_rid })
    }
}
