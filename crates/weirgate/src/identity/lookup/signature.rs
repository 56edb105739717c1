//! Lets a limiter recognise a question from any node of its store.
//!
//! The application that answers may itself be behind the limiter. A question carries the customer's key, so without this
//! it would wait for its own answer, and be charged to the customer.
//!
//! An application and its routes may count in different stores, each with a secret of its own. So a question is signed
//! with the secret of each limiter in the process that has a lookup, and a limiter accepts any of those.

use std::sync::Arc;

use parking_lot::Mutex;
use weirgate_core::{Micros, SECOND};

use crate::fork::PerProcess;
use crate::weak_list::WeakList;

/// Not `weirgate-`, because the layer removes such headers from every request.
pub(super) const ATTRIBUTE: &str = "header.x-weirgate-lookup";

/// Allows for the nodes' clocks to differ.
const VALID_FOR_SECONDS: u64 = 60;
const MAX_CODES: usize = 4;

/// Gives the secret that the nodes of a store share.
pub(crate) type SharedSecret = dyn Fn() -> [u8; 32] + Send + Sync;

static IN_USE: PerProcess<Mutex<WeakList<SharedSecret>>> = PerProcess::new();

pub(super) fn register(secret: &Arc<SharedSecret>) {
    IN_USE.get_or_init(Mutex::default, |secrets| secrets.lock().push(Arc::downgrade(secret)));
}

/// A code for each different secret in use, starting with `own`.
fn codes(own: &SharedSecret, seconds: u64) -> Vec<blake3::Hash> {
    let others = IN_USE.get_or_init(Mutex::default, |secrets| secrets.lock().alive());
    let mut secrets = vec![own()];
    for secret in others.iter().map(|secret| secret()) {
        if secrets.len() < MAX_CODES && !secrets.contains(&secret) {
            secrets.push(secret);
        }
    }
    let code =
        |secret: &[u8; 32]| blake3::keyed_hash(&blake3::derive_key("weirgate lookup", secret), &seconds.to_be_bytes());
    secrets.iter().map(code).collect()
}

/// The time in Unix seconds and then the codes, with dots between.
pub(super) fn sign(own: &SharedSecret, now: Micros) -> String {
    let seconds = now / SECOND;
    codes(own, seconds).iter().fold(seconds.to_string(), |signature, code| format!("{signature}.{code}"))
}

pub(super) fn is_valid(signature: &str, own: &SharedSecret, now: Micros) -> bool {
    let mut parts = signature.split('.');
    let seconds = parts.next().and_then(|seconds| seconds.parse::<u64>().ok());
    let Some(seconds) = seconds.filter(|seconds| seconds.abs_diff(now / SECOND) <= VALID_FOR_SECONDS) else {
        return false;
    };
    let expected = codes(own, seconds);
    // Hashes are compared in constant time.
    parts.take(MAX_CODES).filter_map(|hex| blake3::Hash::from_hex(hex).ok()).any(|offered| expected.contains(&offered))
}
