//! Writes, renews and settles tickets.
//!
//! Each pending item of a ticket is a record of its own. Taking a record is atomic, so each settles once, and freeing
//! a slot leaves the costs open.

use std::{fmt, sync::Arc};

use weirgate_core::{Outcome, Reading};

use super::{
    effective::PolicyCell,
    pending::{Pending, PendingSlots},
    reputation::ReputationTracker,
    settlement::Settlement,
    tasks::Spawner,
};
use crate::{
    Error, Reply,
    key::random,
    policy::{MAX_RULES, rule::Cost},
    store::{RecordKind, Store, StoreError, StoreReply, forced},
};

/// Names a ticket's records, whose keys are consecutive.
#[derive(Clone, Copy)]
pub(super) struct TicketId {
    first_key: u128,
    records: usize,
}

impl TicketId {
    pub fn random(records: usize) -> Self {
        Self { first_key: u128::from(random()) << 64 | u128::from(random()), records }
    }

    fn parse(text: &str) -> Result<Self, Error> {
        let read = |(key, records): (&str, &str)| {
            // A charge for each rule at most, and then the slots and the reputation.
            let records =
                usize::from_str_radix(records, 16).ok().filter(|count| (1..=MAX_RULES + 2).contains(count))?;
            Some(Self { first_key: u128::from_str_radix(key, 16).ok()?, records })
        };
        let id = text.trim().split_at_checked(32).and_then(read);
        id.ok_or_else(|| Error::Input("that is not a ticket: pass the `ticket` of a decision, unchanged".into()))
    }

    pub fn keys(self) -> impl Iterator<Item = u128> {
        (0..self.records as u128).map(move |index| self.first_key.wrapping_add(index))
    }
}

impl fmt::Display for TicketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}{:x}", self.first_key, self.records)
    }
}

pub(super) struct Tickets {
    store: Arc<dyn Store>,
    policy: Arc<PolicyCell>,
    reputation: Arc<ReputationTracker>,
    spawner: Spawner,
}

impl Tickets {
    pub fn new(
        store: Arc<dyn Store>,
        policy: Arc<PolicyCell>,
        reputation: Arc<ReputationTracker>,
        spawner: Spawner,
    ) -> Self {
        Self { store, policy, reputation, spawner }
    }

    /// A ticket that cannot be written leaves its estimates charged and its slots to expire, and fails no request.
    pub fn write(&self, ticket: TicketId, items: &[Pending]) -> Reply<()> {
        Reply::all(ticket.keys().zip(items).map(|(key, item)| self.write_item(key, item)).collect()).map(drop)
    }

    pub fn settle(self: &Arc<Self>, ticket: &str, settlement: &Settlement) -> Reply<Result<bool, Error>> {
        let ticket = self.check_cost_names(settlement).and_then(|()| TicketId::parse(ticket));
        let (tickets, settlement) = (self.clone(), settlement.clone());
        Reply::eager(async move {
            let (closed, open): (Vec<_>, Vec<_>) =
                tickets.read(ticket?).await?.into_iter().partition(|(_, item)| item.is_closed_by(&settlement));
            let settled = tickets.take_and_close(closed, &settlement).await?;
            Ok(settled || !open.is_empty())
        })
    }

    /// Settles items that the caller already has, without waiting. Those with a key are also records of a ticket.
    pub fn settle_items(self: &Arc<Self>, items: Vec<(Option<u128>, Pending)>, settlement: &Settlement) {
        let (mut stored, mut local) = (Vec::new(), Vec::new());
        for (key, item) in items {
            match key {
                Some(key) => stored.push((key, item)),
                None => local.push(item),
            }
        }
        drop(self.close(&local, settlement));
        if !stored.is_empty() {
            let (tickets, settlement) = (self.clone(), settlement.clone());
            self.spawner.spawn(Reply::eager(async move { drop(tickets.take_and_close(stored, &settlement).await) }));
        }
    }

    pub fn renew(self: &Arc<Self>, ticket: &str) -> Reply<Result<bool, Error>> {
        let (tickets, ticket) = (self.clone(), TicketId::parse(ticket));
        Reply::eager(async move {
            let (key, slots) = match tickets.read(ticket?).await?.into_iter().next() {
                Some((key, Pending::Slots(slots))) => (key, slots),
                other => return Ok(other.is_some()),
            };
            let Outcome { readings, now, .. } = tickets.store.apply(&forced(slots.renewal())).await?;
            let held = readings.iter().any(|reading| !matches!(reading, Reading::Slots(slots) if !slots.holds));
            // Writing the record at every renewal could bring back one that was settled meanwhile.
            if held && now.saturating_sub(slots.at) > tickets.policy.get().ticket_ttl / 2 {
                tickets.write_item(key, &Pending::Slots(PendingSlots { at: now, ..slots })).await?;
            }
            Ok(held)
        })
    }

    /// Rejects a misspelt cost, which would otherwise leave the estimate charged with no sign of it.
    fn check_cost_names(&self, settlement: &Settlement) -> Result<(), Error> {
        let policy = self.policy.get();
        let is_cost = |name: &str| {
            policy.rules().any(|rule| matches!(&rule.cost, Cost::Of { attribute, .. } if &*attribute.name == name))
        };
        match settlement.costs.iter().find(|(name, _)| !is_cost(name)) {
            Some((name, _)) => Err(Error::Input(format!("no rule has {name:?} as its `cost`"))),
            None => Ok(()),
        }
    }

    fn write_item(&self, key: u128, item: &Pending) -> StoreReply<()> {
        let slot_timeout = if let Pending::Slots(slots) = item { slots.timeouts().max().unwrap_or(0) } else { 0 };
        let record = serde_json::to_vec(item).expect("a ticket is plain data");
        self.store.put(RecordKind::Ticket, key, &record, self.policy.get().ticket_ttl + slot_timeout)
    }

    async fn read(&self, ticket: TicketId) -> Result<Vec<(u128, Pending)>, StoreError> {
        let records = Reply::all(ticket.keys().map(|key| self.store.get(RecordKind::Ticket, key)).collect()).await;
        let mut items = Vec::new();
        for (key, record) in ticket.keys().zip(records) {
            if let Some(record) = record? {
                let unreadable = |error| StoreError(format!("a stored ticket cannot be read: {error}"));
                items.push((key, serde_json::from_slice(&record).map_err(unreadable)?));
            }
        }
        Ok(items)
    }

    /// Closes those of the stored items that no one else has taken, and says whether there were any.
    async fn take_and_close(&self, items: Vec<(u128, Pending)>, settlement: &Settlement) -> Result<bool, StoreError> {
        let taken = Reply::all(items.iter().map(|(key, _)| self.store.take(RecordKind::Ticket, *key)).collect()).await;
        let ours = items.into_iter().zip(&taken).filter(|(_, taken)| matches!(taken, Ok(Some(_))));
        let ours: Vec<Pending> = ours.map(|((_, item), _)| item).collect();
        self.close(&ours, settlement).await?;
        taken.into_iter().try_for_each(|taken| taken.map(drop))?;
        Ok(!ours.is_empty())
    }

    /// Applies a settlement to items that it closes.
    fn close(&self, items: &[Pending], settlement: &Settlement) -> StoreReply<()> {
        let mut charges = Vec::new();
        for item in items {
            match item {
                Pending::Slots(slots) => charges.extend(slots.release()),
                Pending::Charged(charge) => charges.extend(charge.corrections(settlement)),
                Pending::Reputation(client) => self.reputation.add_points(*client, |reputation| {
                    reputation.points(|statuses| settlement.falls_under(statuses) == Some(true))
                }),
            }
        }
        if charges.is_empty() {
            return Reply::now(Ok(()));
        }
        self.store.apply(&forced(charges)).map(|outcome| outcome.map(drop))
    }
}
