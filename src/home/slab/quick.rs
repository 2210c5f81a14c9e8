//! The quick way to a slot and back: no lock, no system call, no report.
//!
//! Whatever is unusual makes it give up with no slot changed, and the heap then starts over.

use super::bag::SlotOps;
use crate::block::{Claim, Context, Request, Resize};
use crate::config::{Class, Config};
use crate::space::{Entry, Map};
use crate::sys::arch::Cpu;

/// The code that serves a class. Plain classes have the default defences, so theirs tests no switch.
pub(crate) mod shape {
    /// Plain, and short enough for straight-line code.
    pub(crate) const NARROW: u8 = 0;
    /// Plain, and longer.
    pub(crate) const WIDE: u8 = 1;
    pub(crate) const ANY: u8 = 2;
}

/// What an attempt in one shape of code came to.
pub(crate) enum Attempt<T> {
    Done(T),
    /// The class needs a later shape.
    OtherShape,
    GaveUp,
}

/// A thread's way to the magazine of each class. Closures would not be compiled for the caller's
/// instructions, so implementations use none around a slot.
pub(crate) trait Quick: Copy {
    fn config(self) -> &'static Config;
    fn map(self) -> Map;

    /// What the heap is told, if it must start over.
    #[inline(always)]
    fn context(self) -> Context {
        Context::UNKNOWN
    }

    /// # Safety
    /// The class of `ops` was chosen for the request.
    unsafe fn allocate_in<C: Cpu>(self, ops: SlotOps<C>, request: Request) -> Option<usize>;

    /// # Safety
    /// `entry` is what the map has for `address`, and has the class of `ops`.
    unsafe fn free_in<C: Cpu>(
        self,
        ops: SlotOps<C>,
        entry: Entry,
        address: usize,
        claim: Claim,
    ) -> Option<()>;

    #[inline(always)]
    fn allocate<const SHAPE: u8>(self, cpu: impl Cpu, request: Request) -> Attempt<usize> {
        let config = self.config();
        let class = match SHAPE {
            shape::NARROW => config.classes.narrow_for(request),
            shape::WIDE => config.classes.wide_for(request),
            _ => config.classes.choose(request, &config.settings),
        };
        let Some(class) = class else { return Attempt::OtherShape };
        // SAFETY: the class was chosen for this request, and has this shape.
        let outcome = unsafe { self.allocate_in(ops::<SHAPE, _>(cpu, config, class), request) };
        outcome.map_or(Attempt::GaveUp, Attempt::Done)
    }

    #[inline(always)]
    fn free<const SHAPE: u8>(self, cpu: impl Cpu, address: usize, claim: Claim) -> Attempt<()> {
        let (config, entry) = (self.config(), self.map().entry(address));
        let class = config.classes.get(entry.class());
        if !has_shape::<SHAPE>(class) {
            return Attempt::OtherShape;
        }
        // SAFETY: the entry is the map's, and the class is the entry's and has this shape.
        let outcome = unsafe { self.free_in(ops::<SHAPE, _>(cpu, config, class), entry, address, claim) };
        outcome.map_or(Attempt::GaveUp, Attempt::Done)
    }
}

/// Resizes a block where it is, or says that it must move. That needs no magazine.
#[inline(always)]
pub(crate) fn resize(
    cpu: impl Cpu,
    (config, map): (&'static Config, Map),
    address: usize,
    claim: Claim,
    request: Request,
) -> Option<Resize> {
    let entry = map.entry(address);
    let class = config.classes.get(entry.class());
    // SAFETY: as in `Quick::free`. A block that stays is not placed anew, so its alignment does not matter.
    unsafe {
        if has_shape::<{ shape::NARROW }>(class) {
            let ops = ops::<{ shape::NARROW }, _>(cpu, config, class);
            return ops.resize(ops.judge(entry, address, claim)?, request);
        }
        has_shape::<{ shape::ANY }>(class).then_some(())?;
        let ops = SlotOps::new(cpu, config, class);
        ops.resize(ops.judge(entry, address, claim)?, request)
    }
}

/// An owner that is no class has a row of zeroes in the table, and so no shape.
#[inline(always)]
fn has_shape<const SHAPE: u8>(class: &Class) -> bool {
    match SHAPE {
        shape::NARROW => class.plain & class.narrow,
        shape::WIDE => class.plain & !class.narrow,
        _ => class.slot() != 0,
    }
}

/// # Safety
/// The class has this shape. Unless that is `ANY`, the result places no over-aligned request.
#[inline(always)]
unsafe fn ops<const SHAPE: u8, C: Cpu>(cpu: C, config: &'static Config, class: &'static Class) -> SlotOps<C> {
    debug_assert!(has_shape::<SHAPE>(class));
    let ops = SlotOps::new(cpu, config, class);
    // SAFETY: passed on to the caller.
    if SHAPE == shape::ANY { ops } else { unsafe { ops.assume_plain(SHAPE == shape::NARROW) } }
}

/// All shapes in a row, as `global` tries them, for tests on private heaps.
#[cfg(any(test, fuzzing))]
pub(crate) mod in_any_shape {
    use super::{Attempt, Claim, Quick, Request, shape};

    fn first<T>(attempts: [&dyn Fn() -> Attempt<T>; 3]) -> Option<T> {
        let mut attempts = attempts.into_iter().map(|attempt| attempt());
        match attempts.find(|attempt| !matches!(attempt, Attempt::OtherShape))? {
            Attempt::Done(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub(crate) fn allocate(way: impl Quick, request: Request) -> Option<usize> {
        let cpu = way.config().cpu;
        first([
            &|| way.allocate::<{ shape::NARROW }>(cpu, request),
            &|| way.allocate::<{ shape::WIDE }>(cpu, request),
            &|| way.allocate::<{ shape::ANY }>(cpu, request),
        ])
    }

    pub(crate) fn free(way: impl Quick, address: usize, claim: Claim) -> Option<()> {
        let cpu = way.config().cpu;
        first([
            &|| way.free::<{ shape::NARROW }>(cpu, address, claim),
            &|| way.free::<{ shape::WIDE }>(cpu, address, claim),
            &|| way.free::<{ shape::ANY }>(cpu, address, claim),
        ])
    }
}
