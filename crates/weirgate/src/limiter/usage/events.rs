//! The life of an event in the store: it is raised, waits, and is delivered.
//!
//! Its key and its id follow from the rule, the client, the period and the threshold. So any node may raise it or deliver
//! it, at any time, and it stays one event.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use weirgate_core::{DAY, Micros, SECOND};

use super::{history::Usage, periods::List, webhook};
use crate::{
    key::{KeyHasher, Part},
    policy::metering::Notify,
    store::{
        RecordKind::{Entry, Note},
        Store, StoreError,
    },
};

/// Delivery is tried until this long after the end of the period.
const TRIED_FOR: Micros = 7 * DAY;

/// The pause after a first failure. It doubles with each, up to the longest.
const FIRST_PAUSE: Micros = SECOND;
const LONGEST_PAUSE: Micros = 900 * SECOND;

/// If the node that is delivering an event dies, another takes it after this long.
const CLAIM_LASTS: Micros = webhook::TIMEOUT + 5 * SECOND;

/// An event that waits, as it is stored.
#[derive(Serialize, Deserialize)]
struct Waiting {
    body: String,
    failures: u32,
    due: Micros,
    expires_at: Micros,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    timestamp: String,
    data: Data<'a>,
}

#[derive(Serialize)]
struct Data<'a> {
    rule: &'a str,
    threshold: u8,
    #[serde(flatten)]
    usage: &'a Usage,
}

/// The events of one rule.
#[derive(Clone, Copy)]
pub(super) struct Events<'a> {
    pub store: &'a dyn Store,
    pub rule: &'a str,
    pub notify: &'a Notify,
}

impl Events<'_> {
    fn delivered_key(&self, key: u128) -> u128 {
        List::DeliveredEvents.of(self.notify.family).key(key)
    }

    /// Raises the event with this name, unless that has been done. Returns its key if this call did it.
    pub fn raise(&self, name: u128, threshold: u8, usage: &Usage, end: Micros) -> Result<Option<u128>, StoreError> {
        let key = List::WaitingEvents.of(self.notify.family).key(KeyHasher::STABLE.hash(&[Part::Number(name)]));
        if self.store.get(Entry, self.delivered_key(key)).wait()?.is_some() {
            return Ok(None);
        }
        let now = self.store.now();
        let timestamp = Timestamp::from_microsecond(now as i64).unwrap_or_default().to_string();
        let body = to_json(&Body {
            kind: "quota.threshold_reached",
            timestamp,
            data: Data { rule: self.rule, threshold, usage },
        });
        let waiting = Waiting { body, failures: 0, due: now, expires_at: end + TRIED_FOR };
        let ttl = waiting.expires_at.saturating_sub(now);
        let earlier = self.store.put_if_absent(Entry, key, to_json(&waiting).as_bytes(), ttl).wait()?;
        Ok(earlier.is_none().then_some(key))
    }

    /// The keys of the events that are due on one page of those that wait, and where the next page starts.
    pub fn due(&self, from: u128) -> Result<(Vec<u128>, Option<u128>), StoreError> {
        let page = self.store.scan(List::WaitingEvents.of(self.notify.family), from).wait()?;
        let due = page.entries.into_iter().filter(|(_, value)| self.read_if_due(value).is_some());
        Ok((due.map(|(key, _)| key).collect(), page.next))
    }

    fn read_if_due(&self, value: &[u8]) -> Option<Waiting> {
        serde_json::from_slice(value).ok().filter(|waiting: &Waiting| waiting.due <= self.store.now())
    }

    /// Tries once to deliver an event, unless another node is doing so. Returns the cause if the receiver failed.
    pub fn deliver(&self, key: u128) -> Result<Option<String>, StoreError> {
        if self.store.put_if_absent(Note, key, &[], CLAIM_LASTS).wait()?.is_some() {
            return Ok(None);
        }
        let failure = self.deliver_claimed(key)?;
        self.store.take(Note, key).wait().map(|_| failure)
    }

    fn deliver_claimed(&self, key: u128) -> Result<Option<String>, StoreError> {
        let (store, delivered) = (self.store, self.delivered_key(key));
        let Some(mut waiting) = store.get(Entry, key).wait()?.and_then(|it| self.read_if_due(&it)) else {
            return Ok(None);
        };
        let ttl = |waiting: &Waiting| waiting.expires_at.saturating_sub(store.now());
        // One node may have raised it again just as another delivered it.
        if store.get(Entry, delivered).wait()?.is_none() {
            if let Err(cause) = webhook::post(self.notify, &format!("evt_{key:032x}"), &waiting.body) {
                waiting.due = store.now() + (FIRST_PAUSE << waiting.failures.min(20)).min(LONGEST_PAUSE);
                waiting.failures += 1;
                return store.put(Entry, key, to_json(&waiting).as_bytes(), ttl(&waiting)).wait().map(|()| Some(cause));
            }
            store.put(Entry, delivered, &[], ttl(&waiting)).wait()?;
        }
        store.take(Entry, key).wait().map(|_| None)
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("an event is plain data")
}
