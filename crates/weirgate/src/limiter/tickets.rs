//! Settles and renews tickets, each in one call to the store.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use weirgate_core::{Counter, Micros};

use super::{
    effective::PolicyCell,
    outbox::{Outbox, Step, Steps},
    pending::{Item, Pending},
    reputation::ReputationTracker,
    settlement::Settlement,
    spellings,
    tasks::Spawner,
    ticket::{Salt, Ticket, credit_marker, guard_of},
};
use crate::{
    Error, Reply,
    policy::rule::Cost,
    store::{Store, forced},
};

pub(super) struct Tickets {
    store: Arc<dyn Store>,
    policy: Arc<PolicyCell>,
    reputation: Arc<ReputationTracker>,
    outbox: Arc<Outbox>,
    spawner: Spawner,
}

/// An item of a request that runs in this process.
pub(super) struct HeldItem {
    pub item: Item,
    /// Its marker, if it is part of a ticket too.
    pub marker: Option<Counter>,
}

impl Tickets {
    pub fn new(
        store: Arc<dyn Store>,
        policy: Arc<PolicyCell>,
        reputation: Arc<ReputationTracker>,
        outbox: Arc<Outbox>,
        spawner: Spawner,
    ) -> Self {
        Self { store, policy, reputation, outbox, spawner }
    }

    /// The text of a ticket for items that a plan has opened, if there are any.
    pub fn issue(&self, salt: Option<Salt>, items: Vec<Item>) -> Option<String> {
        let salt = salt.filter(|_| !items.is_empty())?;
        let issuer = items.iter().any(|item| item.unconfirmed).then_some(self.outbox.id);
        for item in items.iter().filter(|item| !item.drawn.is_empty()) {
            self.exchange_marker(item, salt.opener(&item.pending), issuer);
        }
        Some(Ticket { salt, issuer, items }.to_text())
    }

    /// Gives an item its [`credit_marker`], if it needs one, without waiting.
    fn exchange_marker(&self, item: &Item, opener: Counter, issuer: Option<u32>) {
        let Some(marker) = credit_marker(opener, item) else { return };
        let (charges, expires_at) = (smallvec![(guard_of(opener, item), 1), (marker, 1)], lapses_at(item, &opener));
        self.outbox.post(&mut smallvec![Step { charges, points: None, overrun: None, expires_at, issuer }]);
    }

    pub fn settle(self: &Arc<Self>, ticket: &str, settlement: &Settlement) -> Reply<Result<bool, Error>> {
        let ticket = match self.check_cost_names(settlement).and_then(|()| Ticket::parse(ticket)) {
            Ok(ticket) => ticket,
            Err(error) => return Reply::now(Err(error)),
        };
        let Some(checked) = self.check_spellings(ticket.items.iter(), settlement) else {
            return self.send(&ticket, settlement);
        };
        let tickets = self.clone();
        checked.then(move |settlement| tickets.send(&ticket, &settlement))
    }

    /// The settlement to apply, if it would clear failures that may be another person's.
    fn check_spellings<'a>(
        &self,
        items: impl Iterator<Item = &'a Item>,
        settlement: &Settlement,
    ) -> Option<Reply<Settlement>> {
        let slots: Vec<_> = items.filter_map(|item| item.spelling_to_check(settlement)).collect();
        let settlement = (!slots.is_empty()).then(|| settlement.clone())?;
        let checked = move |are_alone| if are_alone { settlement } else { settlement.without_clearing() };
        Some(spellings::are_alone(&*self.store, &slots).map(checked))
    }

    fn send(&self, ticket: &Ticket, settlement: &Settlement) -> Reply<Result<bool, Error>> {
        let mut steps = Steps::new();
        for item in &ticket.items {
            steps.push(self.step(item, ticket.salt.opener(&item.pending), ticket.issuer, settlement));
        }
        self.outbox.send(&mut steps)
    }

    /// Renews a ticket's slots. If it has none, only says whether it is open.
    pub fn renew(&self, ticket: &str) -> Reply<Result<bool, Error>> {
        let ticket = match Ticket::parse(ticket) {
            Ok(ticket) => ticket,
            Err(error) => return Reply::now(Err(error)),
        };
        let is_slot = |item: &Item| matches!(item.pending, Pending::Slot(_));
        let (now, has_slots) = (self.store.now(), ticket.items.iter().any(is_slot));
        let step = |item: &Item| {
            let opener = ticket.salt.opener(&item.pending);
            let issuer = ticket.issuer.filter(|_| now < lapses_at(item, &opener));
            if has_slots {
                Step::for_slot(opener, false, issuer, now)
            } else {
                self.step(item, opener, issuer, &Settlement::new())
            }
        };
        self.outbox.send(&mut ticket.items.iter().filter(|item| is_slot(item) == has_slots).map(step).collect())
    }

    /// Settles items that `settlement` closes, without waiting.
    pub fn settle_held(self: &Arc<Self>, items: impl Iterator<Item = HeldItem>, settlement: &Settlement) {
        let items: SmallVec<[_; 2]> = items.collect();
        let Some(checked) = self.check_spellings(items.iter().map(|held| &held.item), settlement) else {
            return self.post(items, settlement);
        };
        let tickets = self.clone();
        self.spawner.spawn(checked.map(move |settlement| tickets.post(items, &settlement)));
    }

    fn post(&self, items: SmallVec<[HeldItem; 2]>, settlement: &Settlement) {
        let (mut steps, mut charges) = (Steps::new(), Vec::new());
        for HeldItem { item, marker } in items {
            if let Some(marker) = marker {
                let issuer = item.unconfirmed.then_some(self.outbox.id);
                steps.push(self.step(&item, marker, issuer, settlement));
            } else if let Some((client, points)) = self.points(&item, settlement) {
                self.reputation.add_points(client, |_| points);
            } else {
                charges.extend(item.corrections(settlement));
                drop(item.overrun(settlement).map(|plan| self.store.apply(&plan)));
            }
        }
        if !charges.is_empty() {
            drop(self.store.apply(&forced(charges)));
        }
        if !steps.is_empty() {
            self.outbox.post(&mut steps);
        }
    }

    fn step(&self, item: &Item, opener: Counter, issuer: Option<u32>, settlement: &Settlement) -> Step {
        if let Pending::Slot(_) = item.pending {
            return Step::for_slot(opener, true, issuer, self.store.now());
        }
        // The exchange may still be on its way, even from this node. A step that names another issuer waits for it.
        let (opener, issuer) = credit_marker(opener, item).map_or((opener, issuer), |it| (it, Some(!self.outbox.id)));
        let mut charges = SmallVec::new();
        charges.push((guard_of(opener, item), i64::from(item.is_closed_by(settlement))));
        item.corrections(settlement).for_each(|correction| charges.push(correction));
        let (points, overrun) = (self.points(item, settlement), item.overrun(settlement));
        Step { charges, points, overrun, expires_at: lapses_at(item, &opener), issuer }
    }

    fn points(&self, item: &Item, settlement: &Settlement) -> Option<(u128, u64)> {
        let Pending::Reputation(client) = item.pending else { return None };
        let policy = self.policy.get();
        Some((client, policy.reputation.as_ref()?.points(|statuses| settlement.falls_under(statuses) == Some(true))))
    }

    /// Rejects a misspelt cost, which would otherwise leave the estimate charged with no sign of it.
    fn check_cost_names(&self, settlement: &Settlement) -> Result<(), Error> {
        let is_cost = |name: &str| {
            let policy = self.policy.get();
            policy.rules().any(|rule| matches!(&rule.cost, Cost::Of { attribute, .. } if &*attribute.name == name))
        };
        match settlement.costs.iter().find(|(name, _)| !is_cost(name)) {
            Some((name, _)) => Err(Error::Input(format!("no rule has {name:?} as its `cost`"))),
            None => Ok(()),
        }
    }
}

/// When an item's marker or slot goes, unless it is renewed.
fn lapses_at(item: &Item, opener: &Counter) -> Micros {
    item.at + opener.limit.period.micros
}
