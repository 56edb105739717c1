//! A list that does not keep its members alive.

use std::sync::{Arc, Weak};

/// Members that have been dropped are skipped, and leave the list when another joins it.
pub(crate) struct WeakList<T: ?Sized>(Vec<Weak<T>>);

impl<T: ?Sized> WeakList<T> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn push(&mut self, member: Weak<T>) {
        self.0.retain(|known| known.strong_count() > 0);
        self.0.push(member);
    }

    /// The members that are still alive, so that the caller can use them after it has unlocked the list.
    pub fn alive(&self) -> Vec<Arc<T>> {
        self.0.iter().filter_map(Weak::upgrade).collect()
    }
}

impl<T: ?Sized> Default for WeakList<T> {
    fn default() -> Self {
        Self::new()
    }
}
