//! A rule's `limit_from`: terms that each client brings in an attribute.

use std::{fmt, sync::Arc};

use quick_cache::sync::Cache;

use super::{attribute::Attribute, template::Adjustment};
use crate::fork::PerProcess;

/// Terms beyond so many are worked out again when they are next needed.
const CACHED_TERMS: usize = 4_096;
const MAX_TERMS_BYTES: usize = 256;

/// The attribute that holds a client's terms, and what its latest values were worked out to be.
pub(crate) struct TermsSource<T> {
    pub attribute: Attribute,
    cache: PerProcess<Cache<String, Arc<T>>>,
}

impl<T> TermsSource<T> {
    pub(super) fn new(attribute: Attribute) -> Self {
        Self { attribute, cache: PerProcess::new() }
    }

    /// What `build` makes of the terms in `text`. The error says what they must be, and quotes no text but a rate.
    pub(super) fn read(
        &self,
        text: &str,
        build: impl FnOnce(Adjustment) -> Result<T, String>,
    ) -> Result<Arc<T>, String> {
        let read = || {
            let built = build(parse(text)?).map_err(|cause| format!("does not suit its rule: {cause}"));
            built.map(Arc::new)
        };
        self.cache.get_or_init(|| Cache::new(CACHED_TERMS), |cache| cache.get_or_insert_with(text, read))
    }
}

/// Rates are separated by commas. One that follows a digit is part of a number, as in `5,000/month`.
fn parse(text: &str) -> Result<Adjustment, String> {
    let mut previous = ' ';
    let words = text.split(|next| !std::mem::replace(&mut previous, next).is_ascii_digit() && next == ',');
    let parsed = (text.len() <= MAX_TERMS_BYTES).then(|| Adjustment::parse(&words.collect::<Vec<_>>()).ok());
    parsed.flatten().ok_or_else(|| "must be rates such as 5000/month, a multiplier such as 3x, or unlimited".into())
}

/// A copy has an empty cache, because its rule may be about to change.
impl<T> Clone for TermsSource<T> {
    fn clone(&self) -> Self {
        Self::new(self.attribute.clone())
    }
}

impl<T> fmt::Debug for TermsSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.attribute.fmt(f)
    }
}
