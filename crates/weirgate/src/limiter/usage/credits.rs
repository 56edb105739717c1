//! The credits that clients have been granted.
//!
//! A grant is one record, and is never changed, so it is made in one step or not at all. What has been spent is in a
//! total, one for all of a client's grants that end at the same time.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use arc_swap::ArcSwap;
use foldhash::{HashMap, fast::RandomState};
use parking_lot::Mutex;
use rpds::HashTrieMapSync;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weirgate_core::{Counter, DAY, END_OF_TIME, Label, MAX_COUNT, Micros, TOTAL_PERIOD};

use crate::{
    key::{KeyHasher, Part, key_beside},
    limiter::replica::{Record, Replica, Subscriber},
    store::{RecordKind, Store, StoreError},
};

/// How long the id of a grant is remembered after its credits have ended.
const ID_LASTS: Micros = 30 * DAY;

/// A grant, as it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::limiter) struct GrantRecord {
    /// Stands for the rule and the client.
    pub account: u128,
    pub amount: u64,
    pub ends_at: Micros,
}

impl Record for GrantRecord {
    fn expires_at(&self) -> Micros {
        self.ends_at.saturating_add(ID_LASTS).min(END_OF_TIME)
    }
}

/// The grants of one account that end together.
#[derive(Clone, Copy)]
struct GrantSum {
    ends_at: Micros,
    granted: u128,
    /// The key of the total that counts what has been spent of them.
    key: u128,
}

pub(in crate::limiter) struct Credits {
    pub grants: Arc<Replica<GrantRecord>>,
    /// By account, those that end soonest first.
    balances: ArcSwap<HashTrieMapSync<u128, Vec<GrantSum>, RandomState>>,
    has_any: AtomicBool,
    /// The grants that the balances are the sums of. Its lock is held for each change.
    counted: Mutex<HashMap<u128, GrantRecord>>,
}

impl Credits {
    pub fn new(store: Arc<dyn Store>) -> Arc<Self> {
        let credits = Arc::new(Self {
            grants: Replica::new(store, RecordKind::Grant),
            balances: ArcSwap::from_pointee(HashTrieMapSync::new_with_hasher_and_ptr_kind(RandomState::default())),
            has_any: AtomicBool::new(false),
            counted: Mutex::default(),
        });
        credits.grants.subscribe(Arc::<Self>::downgrade(&credits));
        credits
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_any.load(Relaxed)
    }

    /// The totals of an account's credits that have not ended, in the order in which they are spent.
    #[inline]
    pub fn reserves(&self, account: u128, now: impl FnOnce() -> Micros) -> SmallVec<[Counter; 1]> {
        let all = self.balances.load();
        let Some(balances) = all.get(&account) else { return SmallVec::new() };
        let total = |&GrantSum { ends_at, granted, key }: &GrantSum| {
            // It outlasts the credits, so that no node whose clock is behind takes it for a new one.
            let end = (ends_at + DAY).min(TOTAL_PERIOD);
            Counter::total(key, granted.min(MAX_COUNT.into()) as u64, end, &Label::RESERVE)
        };
        let now = now();
        balances.iter().filter(|balance| balance.ends_at > now).map(total).collect()
    }

    /// What has been granted to an account that ends at this time.
    pub fn granted(&self, account: u128, ends_at: Micros) -> u128 {
        let all = self.balances.load();
        all.get(&account).into_iter().flatten().find(|it| it.ends_at == ends_at).map_or(0, |balance| balance.granted)
    }
}

impl Subscriber for Credits {
    fn records_changed(&self, keys: &[u128]) {
        let mut counted = self.counted.lock();
        let mut all = HashTrieMapSync::clone(&self.balances.load());
        for &key in keys {
            let new = self.grants.read(key, |grant| *grant);
            let old = match new {
                Some(grant) => counted.insert(key, grant),
                None => counted.remove(&key),
            };
            for (grant, sign) in old.map(|old| (old, -1)).into_iter().chain(new.map(|new| (new, 1))) {
                let mut balances = all.get(&grant.account).cloned().unwrap_or_default();
                add(&mut balances, &grant, sign * i128::from(grant.amount));
                if balances.is_empty() {
                    all.remove_mut(&grant.account);
                } else {
                    all.insert_mut(grant.account, balances);
                }
            }
        }
        self.has_any.store(!all.is_empty(), Relaxed);
        self.balances.store(Arc::new(all));
    }
}

fn add(balances: &mut Vec<GrantSum>, &GrantRecord { account, ends_at, .. }: &GrantRecord, amount: i128) {
    let place = balances.binary_search_by_key(&ends_at, |balance| balance.ends_at).unwrap_or_else(|place| {
        let key = key_beside(account, KeyHasher::STABLE.hash(&[account, ends_at.into()].map(Part::Number)));
        balances.insert(place, GrantSum { ends_at, granted: 0, key });
        place
    });
    balances[place].granted = balances[place].granted.saturating_add_signed(amount);
    balances.retain(|balance| balance.granted > 0);
}

/// What is left of the credits with these totals.
pub(in crate::limiter) async fn credits_left(store: &dyn Store, reserves: &[Counter]) -> Result<u64, StoreError> {
    let spent = store.last_writes(reserves).await?.into_iter().map(|spent| spent.map_or(0, |it| it.count));
    Ok(reserves.iter().zip(spent).map(|(total, spent)| total.limit.capacity.saturating_sub(spent)).sum())
}
