//! The attributes that were set on a request.

use std::borrow::Cow;

use arrayvec::ArrayVec;

use super::value::Value;

/// `None` hides a value that the HTTP head would supply.
type Pair<'a> = (Cow<'a, str>, Option<Value<'a>>);

/// A list that starts inline. A `SmallVec` would make a request's lifetime invariant.
#[derive(Clone, Default)]
pub(super) struct Given<'a> {
    first: ArrayVec<Pair<'a>, 6>,
    rest: Vec<Pair<'a>>,
}

impl<'a> Given<'a> {
    #[inline]
    pub(super) fn get(&self, name: &str) -> Option<&Option<Value<'a>>> {
        for (known, value) in &self.first {
            if same_name(known, name) {
                return Some(value);
            }
        }
        if self.rest.is_empty() {
            None
        } else {
            self.rest.iter().find(|pair| same_name(&pair.0, name)).map(|pair| &pair.1)
        }
    }

    /// Returns the value that it replaces.
    #[inline]
    pub(super) fn put(&mut self, name: Cow<'a, str>, value: Option<Value<'a>>) -> Option<Value<'a>> {
        if self.first.is_full() || self.first.iter().any(|(known, _)| same_name(known, &name)) {
            return self.replace_or_spill(name, value);
        }
        self.first.push((name, value));
        None
    }

    #[inline(never)]
    fn replace_or_spill(&mut self, name: Cow<'a, str>, value: Option<Value<'a>>) -> Option<Value<'a>> {
        if let Some((_, old)) = self.first.iter_mut().chain(&mut self.rest).find(|(known, _)| same_name(known, &name)) {
            return std::mem::replace(old, value);
        }
        self.rest.push((name, value));
        None
    }

    pub(super) fn len(&self) -> usize {
        self.first.len() + self.rest.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Pair<'a>> {
        self.first.iter().chain(&self.rest)
    }

    pub(super) fn into_owned(self) -> Given<'static> {
        let owned = |(name, value): Pair<'a>| (Cow::Owned(name.into_owned()), value.map(Value::into_owned));
        Given { first: self.first.into_iter().map(owned).collect(), rest: self.rest.into_iter().map(owned).collect() }
    }
}

/// Compares names without a call to `memcmp` for the short ones that nearly every policy uses.
#[inline]
pub(super) fn same_name(known: &str, asked: &str) -> bool {
    let (known, asked) = (known.as_bytes(), asked.as_bytes());
    if known.len() != asked.len() {
        return false;
    }
    match known.len() {
        2..4 => known.first_chunk::<2>() == asked.first_chunk() && known.last() == asked.last(),
        4..8 => known.first_chunk::<4>() == asked.first_chunk() && known.last_chunk::<4>() == asked.last_chunk(),
        _ => known == asked || (known.starts_with(b"header.") && known.eq_ignore_ascii_case(asked)),
    }
}
