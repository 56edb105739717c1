//! A store's circuit breaker. It logs the start and the end of each outage once.

#![cfg_attr(not(feature = "redis"), allow(dead_code))]

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::interface::StoreError;

/// This many failures in a row are an outage.
const FAILURES_FOR_OUTAGE: u32 = 3;
const MAX_LOGGED_REJECTIONS: usize = 16;

#[derive(Default)]
pub(super) struct Health {
    name: String,
    in_a_row: AtomicU32,
    errors: AtomicU64,
    outage: Mutex<Option<StoreError>>,
    logged_rejections: Mutex<Vec<StoreError>>,
}

impl Health {
    pub fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn succeeded(&self) {
        if self.in_a_row.load(Relaxed) == 0 {
            return;
        }
        let mut outage = self.outage.lock();
        self.in_a_row.store(0, Relaxed);
        if outage.take().is_some() {
            tracing::info!("{} is back", self.name);
        }
    }

    /// Counts a failure, and returns the error for its callers.
    pub fn failed(&self, cause: &str) -> StoreError {
        self.fail(cause, 1)
    }

    /// Starts an outage without waiting for more failures.
    pub fn went_down(&self, cause: &str) -> StoreError {
        self.fail(cause, FAILURES_FOR_OUTAGE)
    }

    /// Counts an error that says nothing about the store's health.
    pub fn count_error(&self, cause: &str) -> StoreError {
        self.errors.fetch_add(1, Relaxed);
        StoreError(format!("{}: {cause}", self.name))
    }

    /// Counts a call that a working store would not carry out, and logs each cause once.
    pub fn rejected(&self, cause: &str) -> StoreError {
        let (error, mut logged) = (self.count_error(cause), self.logged_rejections.lock());
        if logged.len() < MAX_LOGGED_REJECTIONS && !logged.contains(&error) {
            tracing::error!("{error}. Such calls follow `on_store_failure`");
            logged.push(error.clone());
        }
        error
    }

    fn fail(&self, cause: &str, weight: u32) -> StoreError {
        let (error, mut outage) = (self.count_error(cause), self.outage.lock());
        let in_a_row = (self.in_a_row.load(Relaxed) + weight).min(FAILURES_FOR_OUTAGE);
        self.in_a_row.store(in_a_row, Relaxed);
        if in_a_row == FAILURES_FOR_OUTAGE && outage.replace(error.clone()).is_none() {
            tracing::warn!("{error}. Rules follow `on_store_failure` until it is back");
        }
        error
    }

    pub fn outage(&self) -> Option<StoreError> {
        if self.in_a_row.load(Relaxed) < FAILURES_FOR_OUTAGE { None } else { self.outage.lock().clone() }
    }

    pub fn errors(&self) -> u64 {
        self.errors.load(Relaxed)
    }
}

/// Why state that another version wrote is left alone.
pub(super) fn other_format(found: u32, known: u32) -> String {
    format!("it holds state in format {found}, and this version of Weirgate reads format {known}: upgrade Weirgate")
}
