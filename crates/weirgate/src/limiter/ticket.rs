//! A ticket's text, and the guards that say whether it is open.
//!
//! A ticket carries its own items, and the store keeps only that each is open: a slot by its holder, and anything else
//! by a marker. Both are named by a hash of the item and of a random number. So the plan that charges a request opens
//! its ticket too, and an item that was altered or made up names nothing that the store has.
//!
//! What an item drew from credits is known only from the store's answer. Such an item's marker is then exchanged for
//! one whose name covers that too, or a refund could be steered from a quota into credits.

use std::cell::RefCell;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use weirgate_core::{Algorithm, Counter, Label, Limit, MAX_WINDOW, Micros, Period, Role, SECOND};
use xxhash_rust::xxh3::xxh3_64;

use super::pending::{Item, Pending};
use crate::{Error, fork, key::key_beside};

/// The first byte of a ticket. It also makes the text start with a letter.
const FORMAT: u8 = 2;

/// Enough for most tickets.
const USUAL_BYTES: usize = 128;

/// An item's time is known only after its marker is named, so the store checks it against the marker's own. A call
/// that was answered late made the marker up to this much earlier.
const TIME_SLACK: Micros = 10 * SECOND;

type Nonce = [u8; 12];

/// What sets the guards of one ticket apart from those of every other.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Salt {
    nonce: Nonce,
    pub ttl: Micros,
}

impl Salt {
    pub fn random(ttl: Micros) -> Self {
        Self { nonce: random_nonce(), ttl }
    }

    /// The counter to charge 1, so that `pending` is open.
    pub fn opener(&self, pending: &Pending) -> Counter {
        let name = name_of(&(self, pending));
        if let Pending::Slot(saved) = pending {
            return Counter { holder: name as u64, ..saved.counter() };
        }
        let limit = Limit { algorithm: Algorithm::TokenBucket, capacity: 1, count: 1, period: Period::fixed(self.ttl) };
        Counter::new(key_beside(pending.client_key(), name), limit, &Label::TICKET)
    }
}

/// The marker that takes the place of `opener`, if its item drew on credits.
pub(super) fn credit_marker(opener: Counter, item: &Item) -> Option<Counter> {
    let key = || key_beside(opener.key, name_of(&(opener.key, &item.drawn)));
    item.drawn.iter().any(|drawn| *drawn > 0).then(|| Counter { key: key(), ..opener })
}

fn name_of(value: &impl Serialize) -> u128 {
    // The first half of a hash is how clients' keys are named.
    u128::from_be_bytes(*blake3::hash(&encode(value)).as_bytes().last_chunk().expect("a hash has 32 bytes"))
}

/// The guard of an item that `opener` opened.
pub(super) fn guard_of(opener: Counter, item: &Item) -> Counter {
    Counter { role: Role::Guard, charged_at: Some(item.at.saturating_sub(TIME_SLACK)), ..opener }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Ticket {
    pub salt: Salt,
    /// The limiter that issued it without the store's answer, and may have yet to tell the store.
    pub issuer: Option<u32>,
    pub items: Vec<Item>,
}

impl Ticket {
    /// The format, the ticket and a checksum, in URL-safe Base64.
    pub fn to_text(&self) -> String {
        let mut bytes = encode(&(FORMAT, self));
        bytes.extend(checksum(&bytes));
        URL_SAFE_NO_PAD.encode(bytes)
    }

    pub fn parse(text: &str) -> Result<Self, Error> {
        let read = |bytes: Vec<u8>| {
            let (content, _) = bytes.split_last_chunk().filter(|(content, sum)| checksum(content) == **sum)?;
            let ticket: Self = postcard::from_bytes(content.strip_prefix(&[FORMAT])?).ok()?;
            ((1..=MAX_WINDOW).contains(&ticket.salt.ttl) && ticket.items.iter().all(Item::is_possible))
                .then_some(ticket)
        };
        URL_SAFE_NO_PAD.decode(text.trim()).ok().and_then(read).ok_or_else(not_a_ticket)
    }
}

pub(super) fn not_a_ticket() -> Error {
    Error::Input("that is not a ticket: pass the `ticket` of a decision, unchanged".into())
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::with_capacity(USUAL_BYTES)).expect("a ticket is plain data")
}

/// Tells a ticket that was cut short or mistyped from one that has expired, even while the store is down.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    (xxh3_64(bytes) as u32).to_be_bytes()
}

/// Asks the system for many at a time, since one call for each would double the cost of a ticket in memory.
fn random_nonce() -> Nonce {
    thread_local!(static UNUSED: RefCell<(u32, Vec<Nonce>)> = const { RefCell::new((0, Vec::new())) });
    UNUSED.with_borrow_mut(|(generation, nonces)| {
        if nonces.is_empty() || *generation != fork::generation() {
            (*generation, *nonces) = (fork::generation(), vec![Nonce::default(); 256]);
            getrandom::fill(nonces.as_flattened_mut()).expect("the system has a source of randomness");
        }
        nonces.pop().expect("there are some left")
    })
}
