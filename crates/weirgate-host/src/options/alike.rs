//! Tells apart, by their order of creation, the unnamed limits of a process that are otherwise alike.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::setup::Kind;

/// The variants of each identity, in order. A forked child must know those of its parent. No thread of Weirgate's
/// takes this lock, so it is not held when the application forks.
static VARIANTS: Mutex<BTreeMap<String, Vec<Weak<str>>>> = Mutex::new(BTreeMap::new());

/// A limit's position among those that are alike. Dropping the last one of a variant frees the position.
pub(super) struct Rank {
    /// From 1.
    pub number: usize,
    variant: Mutex<Option<Arc<str>>>,
    kind: Kind,
}

impl Rank {
    pub fn take(identity: &str, variant: &str, kind: Kind) -> Self {
        let mut identities = VARIANTS.lock();
        let known = identities.entry(identity.to_owned()).or_default();
        let same = |(index, known): (usize, &Weak<str>)| Some((index, known.upgrade().filter(|it| **it == *variant)?));
        let (index, variant) = known.iter().enumerate().find_map(same).unwrap_or_else(|| {
            let variant = Arc::<str>::from(variant);
            let index = known.iter().position(|known| known.strong_count() == 0).unwrap_or(known.len());
            known.splice(index..known.len().min(index + 1), [Arc::downgrade(&variant)]);
            (index, variant)
        });
        Self { number: index + 1, variant: Mutex::new(Some(variant)), kind }
    }

    /// Frees the position, as dropping this does.
    pub fn release(&self) {
        self.variant.lock().take();
    }

    /// The first plain limiter keeps its position for good. It may be made for each call, and another that is made
    /// in between must not get its counts.
    pub fn confirm(&self) {
        if self.kind == Kind::Limiter && self.number == 1 {
            std::mem::forget(self.variant.lock().clone());
        }
    }
}
