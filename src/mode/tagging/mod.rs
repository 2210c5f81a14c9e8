//! `tagging`: Arm's memory tags, put on a block once its home has placed it, and taken off before it is freed.
//!
//! The homes see plain addresses, and run with the checks suspended. Only the large one has tags set itself: its
//! pages go at a free, so they may be touched only by the thread that has won the block.
//!
//! | memory | its tag | the tag of pointers to it |
//! | --- | --- | --- |
//! | a block in a slot | 1 to 14 | the same |
//! | padding and free slots | 0 | there are none |
//! | a large block, whose pages must stay untouched | 0 | 0 |
//! | the rest of its first and its last page | 15 | there are none |

use crate::block::{Block, Claim, Lookup, Request, Resize};
use crate::home::Caller;
use crate::home::slab::bag::Spot;
use crate::report::{Failure, Target, Violation};
use crate::secret::Dice;
use crate::space::{Owner, Space};
use crate::sys::arch::tags::{self, SPAN, Tag, Unchecked};
use crate::sys::os::tagging;
use crate::sys::pages::{align_down, align_up};

/// Even slots share this many tags and odd ones as many others, so that neighbours differ without a lock.
const CHOICES: usize = 7;

/// Every slot's count of uses has at least this period.
const USES: usize = 1 << 14;

/// A choice for one use of a slot that differs from those for the uses before and after, with nothing stored.
///
/// Even uses choose freely. Odd ones choose among what their two neighbours in time have left.
fn choose(uses: usize, dice: impl Fn(usize) -> Dice) -> usize {
    let among = |uses: usize, count| dice(uses % USES).below(count);
    if uses.is_multiple_of(2) {
        return among(uses, CHOICES);
    }
    let taken = [among(uses - 1, CHOICES), among(uses + 1, CHOICES)];
    let mut left = (0..CHOICES).filter(|choice| !taken.contains(choice));
    left.nth(among(uses, left.clone().count())).unwrap_or_default()
}

/// Makes the rest of a large block's first and last page fault, or no longer.
///
/// # Safety
/// The block is the caller's, and its pages are open.
pub(crate) unsafe fn fence_in(block: Block, page: usize, is_fenced: bool) {
    /// No pointer has this tag.
    const BESIDE_BLOCK: Tag = 15;
    if tagging::is_on() {
        let (end, tag) = (align_up(block.end(), SPAN), if is_fenced { BESIDE_BLOCK } else { 0 });
        // SAFETY: a page that holds a byte of a large block is that block's alone.
        unsafe {
            tags::set(align_down(block.start, page), block.start, tag);
            tags::set(end, align_up(end, page), tag);
        }
    }
}

/// A heap as it is without tags.
pub(crate) trait Untagged {
    fn allocate(&self, caller: &mut Caller, request: Request) -> Result<usize, Failure>;
    fn free(&self, caller: &mut Caller, address: usize, claim: Claim) -> Result<(), Violation>;
    fn try_resize(&self, address: usize, claim: Claim, request: Request) -> Result<Resize, Violation>;
    fn look_up(&self, address: usize) -> Lookup;
}

/// The same heap with tags. A value exists only once the kernel has turned them on.
pub(crate) struct Tagged<'a, H> {
    heap: &'a H,
    space: &'static Space,
}

impl<'a, H: Untagged> Tagged<'a, H> {
    #[inline(always)]
    pub(crate) fn if_on(heap: &'a H, space: &'static Space) -> Option<Self> {
        tagging::is_on().then_some(Self { heap, space })
    }

    /// Lets the allocator reach canaries, which share their tag with a block.
    #[inline(always)]
    pub(crate) fn open_all(&self) -> Unchecked {
        // SAFETY: the kernel has turned tags on, so the CPU has them.
        unsafe { Unchecked::begin() }
    }

    /// The tag of pointers to the block that lies at `address`, or that lay there last.
    fn tag_at(&self, address: usize) -> Tag {
        let Some(spot) = Spot::at(self.space, address) else { return 0 };
        let (Some(slot), config) = (spot.slot(), self.space.config) else { return 0 };
        // No block starts at an odd address, so no canary comes from the same input.
        let mac = |uses| config.mac.tag(config.cpu, [slot.start() as u64 | 1, uses as u64]);
        let choice = choose(spot.uses(), |uses| Dice::pair(mac(uses)[0]).0);
        (1 + slot.start() / spot.class().slot() % 2 + 2 * choice) as Tag
    }

    /// Gives a tag to a block in a slot.
    ///
    /// # Safety
    /// Tags are on, and the block is the caller's.
    unsafe fn set_tag(block: Block, tag: Tag) {
        // SAFETY: a slot consists of whole spans.
        unsafe { tags::set(block.start, align_up(block.end(), SPAN), tag) }
    }

    pub(crate) fn allocate(&self, caller: &mut Caller, request: Request) -> Result<usize, Failure> {
        let _unchecked = self.open_all();
        let start = self.heap.allocate(caller, request.aligned_to(SPAN))?;
        let tag = self.tag_at(start);
        if tag != 0 {
            // SAFETY: the block is new.
            unsafe { Self::set_tag(Block { start, size: request.size }, tag) };
        }
        Ok(tags::join(start, tag))
    }

    /// Whether the home can judge `pointer` by itself, since neither it nor a block there has a tag.
    fn is_plain(&self, pointer: usize) -> bool {
        tags::split(pointer).1 == 0 && self.space.map.entry(pointer).owner() != Owner::Slab
    }

    /// The live block that `pointer` starts, if it has that block's tag.
    fn block_of(&self, pointer: usize) -> Result<Block, Violation> {
        let (address, tag) = tags::split(pointer);
        match self.heap.look_up(address) {
            Lookup::Live(_) if tag != self.tag_at(address) => Err(Violation::ForeignFree { pointer }),
            Lookup::Live(block) if block.start == address => Ok(block),
            there => Err(Violation::of_bad_pointer(address, there)),
        }
    }

    /// The tags go first: once the home has the slot, another thread may get it.
    pub(crate) fn free(&self, caller: &mut Caller, pointer: usize, claim: Claim) -> Result<(), Violation> {
        let _unchecked = self.open_all();
        if self.is_plain(pointer) {
            return self.heap.free(caller, pointer, claim);
        }
        let block = self.block_of(pointer)?;
        // SAFETY: the caller is freeing the block.
        unsafe { Self::set_tag(block, 0) };
        let outcome = self.heap.free(caller, block.start, claim);
        if outcome.is_err_and(|error| error.live_block().is_some())
            && let Lookup::Live(block) = self.heap.look_up(block.start)
        {
            // SAFETY: the block is still the caller's.
            unsafe { Self::set_tag(block, self.tag_at(block.start)) };
        }
        outcome
    }

    /// A block in a slot always moves, since a resize would count as a new use and change its tag.
    pub(crate) fn try_resize(
        &self,
        pointer: usize,
        claim: Claim,
        request: Request,
    ) -> Result<Resize, Violation> {
        if self.is_plain(pointer) {
            let _unchecked = self.open_all();
            return self.heap.try_resize(pointer, claim, request);
        }
        self.block_of(pointer).map(|block| Resize::MustMove { old_size: block.size })
    }

    /// A block's start has the tag of `pointer`. A live block with another tag is none of its business.
    pub(crate) fn look_up(&self, pointer: usize) -> Lookup {
        let (address, tag) = tags::split(pointer);
        let tagged = |block: Block| Block { start: tags::join(block.start, tag), ..block };
        match self.heap.look_up(address) {
            Lookup::Live(block) if tag == self.tag_at(address) => Lookup::Live(tagged(block)),
            Lookup::Live(_) => Lookup::Unused,
            Lookup::Freed(block) => Lookup::Freed(tagged(block)),
            other => other,
        }
    }

    /// What a pointer with the wrong tag was meant for. Nothing if it points outside the heap. Takes no lock.
    pub(crate) fn target_of_wrong_tag(&self, pointer: usize) -> Option<Target> {
        let (address, tag) = tags::split(pointer);
        let entry = self.space.map.entry(address);
        let step = match entry.owner() {
            Owner::Nobody => return None,
            Owner::Slab => self.space.config.classes.get(entry.class()).slot(),
            _ => 0,
        };
        let owner_at = |near| match self.heap.look_up(near) {
            _ if self.tag_at(near) != tag => None,
            Lookup::Live(block) => Some(Target::Beside(block)),
            Lookup::Freed(block) => Some(Target::Freed(block)),
            _ => None,
        };
        // The two neighbours may have the same tag, and then the nearer block is the likelier.
        let distance = |target: &Target| match *target {
            Target::Beside(block) => address.abs_diff(block.start).min(address.abs_diff(block.end())),
            _ => usize::MAX,
        };
        let neighbour =
            || [address - step, address + step].into_iter().filter_map(owner_at).min_by_key(distance);
        Some(owner_at(address).or_else(neighbour).unwrap_or(Target::Another))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::{CHOICES, Dice, USES, choose};

    #[test]
    fn no_use_repeats_the_last_choice_and_all_choices_occur() {
        let dice =
            |uses: usize| Dice::pair((uses as u64 + 1).pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32).0;
        for uses in 0..2 * USES {
            assert_ne!(choose(uses, dice), choose((uses + 1) % USES, dice), "{uses}");
        }
        for parity in 0..2 {
            let seen: BTreeSet<_> = (0..200).map(|half| choose(2 * half + parity, dice)).collect();
            assert_eq!(seen, (0..CHOICES).collect());
        }
    }
}
