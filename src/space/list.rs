//! A queue of metadata records that can also be left from the middle.

use core::cell::Cell;
use core::iter::successors;

/// A record is on at most one list, whose owner alone uses these links.
pub(crate) struct Links<T: 'static> {
    older: Cell<Option<&'static T>>,
    newer: Cell<Option<&'static T>>,
}

pub(crate) trait Linked: Sized + 'static {
    fn links(&self) -> &Links<Self>;
}

pub(crate) struct List<T: 'static> {
    oldest: Option<&'static T>,
    newest: Option<&'static T>,
    len: usize,
}

impl<T> Default for Links<T> {
    fn default() -> Self {
        Self { older: Cell::new(None), newer: Cell::new(None) }
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { oldest: None, newest: None, len: 0 }
    }
}

impl<T: Linked> List<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn oldest_first(&self) -> impl Iterator<Item = &'static T> + use<T> {
        successors(self.oldest, |record| record.links().newer.get())
    }

    pub(crate) fn newest_first(&self) -> impl Iterator<Item = &'static T> + use<T> {
        successors(self.newest, |record| record.links().older.get())
    }

    pub(crate) fn push(&mut self, record: &'static T) {
        debug_assert!(record.links().older.get().is_none() && record.links().newer.get().is_none());
        record.links().older.set(self.newest);
        match self.newest.replace(record) {
            Some(older) => older.links().newer.set(Some(record)),
            None => self.oldest = Some(record),
        }
        self.len += 1;
    }

    /// The record is on this list.
    pub(crate) fn remove(&mut self, record: &'static T) {
        let (older, newer) = (record.links().older.take(), record.links().newer.take());
        debug_assert!(older.is_some() || self.oldest.is_some_and(|oldest| core::ptr::eq(oldest, record)));
        match older {
            Some(older) => older.links().newer.set(newer),
            None => self.oldest = newer,
        }
        match newer {
            Some(newer) => newer.links().older.set(older),
            None => self.newest = older,
        }
        self.len -= 1;
    }

    pub(crate) fn pop_oldest(&mut self) -> Option<&'static T> {
        self.oldest.inspect(|&oldest| self.remove(oldest))
    }
}
