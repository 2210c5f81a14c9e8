//! A stack on cards, out of reach of any overflow.

use core::cell::Cell;

use crate::space::{Card, Space};

/// Holds `N` items on each card.
pub(super) struct Stack<T, const N: usize> {
    top: Link<T, N>,
}

type Link<T, const N: usize> = Cell<Option<Layer<T, N>>>;

/// A card of a stack, which is never empty.
#[derive(Clone, Copy)]
struct Layer<T, const N: usize>(&'static Card, core::marker::PhantomData<T>);

struct Contents<T, const N: usize> {
    below: Link<T, N>,
    len: Cell<usize>,
    items: [Cell<T>; N],
}

impl<T: Copy + 'static, const N: usize> Layer<T, N> {
    fn get(self) -> &'static Contents<T, N> {
        // SAFETY: `push` put this type on the card, and no reference is used after `take_at` gives it back.
        unsafe { &*self.0.contents() }
    }

    fn items(self) -> &'static [Cell<T>] {
        self.get().items.get(..self.get().len.get()).unwrap_or_default()
    }
}

impl<T: Copy + 'static, const N: usize> Stack<T, N> {
    pub(super) const fn new() -> Self {
        Self { top: Cell::new(None) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.top.get().is_none()
    }

    #[inline]
    pub(super) fn push(&self, space: &Space, item: T) -> Option<()> {
        let place =
            self.top.get().and_then(|top| Some((top.get(), top.get().items.get(top.get().len.get())?)));
        let Some((top, place)) = place else { return self.push_on_new_card(space, item) };
        place.set(item);
        top.len.set(top.len.get() + 1);
        Some(())
    }

    #[cold]
    fn push_on_new_card(&self, space: &Space, item: T) -> Option<()> {
        let items = [item; N].map(Cell::new);
        let card = space.take_card(Contents { below: self.top.clone(), len: Cell::new(1), items })?;
        self.top.set(Some(Layer(card, core::marker::PhantomData)));
        Some(())
    }

    #[inline]
    pub(super) fn pop(&self, space: &Space) -> Option<T> {
        Self::take_at(space, &self.top, self.top.get()?.items().len().checked_sub(1)?)
    }

    /// Removes the newest item that `matches`, looking through at most `cards` cards.
    pub(super) fn remove(&self, space: &Space, cards: usize, matches: impl Fn(T) -> bool) -> Option<T> {
        let mut link = &self.top;
        for _ in 0..cards {
            let layer = link.get()?;
            if let Some(index) = layer.items().iter().rposition(|item| matches(item.get())) {
                return Self::take_at(space, link, index);
            }
            link = &layer.get().below;
        }
        None
    }

    #[inline]
    fn take_at(space: &Space, link: &Link<T, N>, index: usize) -> Option<T> {
        let layer = link.get()?;
        debug_assert!((1..=N).contains(&layer.get().len.get()));
        let items = layer.items();
        let item = items.get(index)?.get();
        for pair in items[index..].windows(2) {
            pair[0].set(pair[1].get());
        }
        layer.get().len.set(items.len() - 1);
        if items.len() == 1 {
            link.set(layer.get().below.get());
            // SAFETY: nothing links to the card any more.
            unsafe { space.return_card(layer.0) };
        }
        Some(item)
    }
}
