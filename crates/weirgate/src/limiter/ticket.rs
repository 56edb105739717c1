//! What a request has yet to settle.
//!
//! Each due is a record of its own. Taking a record is atomic, so each settles once, and freeing a slot leaves the
//! costs open.

use std::fmt;

use serde::{Deserialize, Serialize};
use weirgate_core::{Algorithm, Counter, Label, Limit, MAX_USE, Micros, Outcome, Plan, RESET, Reading};

use super::{Limiter, Settlement};
use crate::{
    Error, Reply,
    key::random,
    policy::{Direction, MAX_RULES, rule::Cost, statuses::Statuses},
    store::{RecordKind, StoreError, StoreReply, forced},
};

#[derive(Clone, Copy)]
pub(super) struct TicketId {
    first_key: u128,
    dues: usize,
}

impl TicketId {
    pub(super) fn new(dues: usize) -> Self {
        Self { first_key: u128::from(random()) << 64 | u128::from(random()), dues }
    }

    fn parse(text: &str) -> Result<Self, Error> {
        let read = |(key, dues): (&str, &str)| {
            let dues = usize::from_str_radix(dues, 16).ok().filter(|dues| (1..=MAX_RULES + 2).contains(dues))?;
            Some(Self { first_key: u128::from_str_radix(key, 16).ok()?, dues })
        };
        let id = text.trim().split_at_checked(32).and_then(read);
        id.ok_or_else(|| Error::Input("that is not a ticket: pass the `ticket` of a decision, unchanged".into()))
    }

    pub(super) fn keys(self) -> impl Iterator<Item = u128> {
        (0..self.dues as u128).map(move |index| self.first_key.wrapping_add(index))
    }
}

impl fmt::Display for TicketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}{:x}", self.first_key, self.dues)
    }
}

/// A counter as it was charged. A reload may since have changed or removed its rule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    key: u128,
    limit: Limit,
    anchor: Option<Micros>,
}

impl Tally {
    pub(super) fn of(counter: &Counter) -> Self {
        Self { key: counter.key, limit: counter.limit, anchor: counter.anchor }
    }

    pub(super) fn is_slots(&self) -> bool {
        self.limit.algorithm == Algorithm::Concurrency
    }

    fn counter(&self) -> Counter {
        Counter { anchor: self.anchor, ..Counter::new(self.key, self.limit, &Label::DEFAULT) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Due {
    Slots(Slots),
    Charged(Charged),
    /// The client whose score the outcome may raise.
    Reputation(u128),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Slots {
    pub holder: u64,
    pub counters: Vec<Tally>,
    /// When the record was written.
    pub at: Micros,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Charged {
    pub counters: Vec<Tally>,
    /// The rule's other counters, which a success clears too.
    pub spared: Vec<Tally>,
    pub amount: u64,
    pub at: Micros,
    /// The attribute that `amount` is an estimate of.
    pub cost: Option<Box<str>>,
    #[serde(skip)]
    pub stream: Option<Direction>,
    pub count: Option<Statuses>,
    pub clear: bool,
}

impl Slots {
    pub(super) fn new(holder: u64) -> Self {
        Self { holder, counters: Vec::new(), at: 0 }
    }

    pub(super) fn timeouts(&self) -> impl Iterator<Item = Micros> {
        self.counters.iter().map(|tally| tally.limit.period.micros)
    }

    pub(super) fn renewal(&self) -> Plan {
        self.plan(0)
    }

    pub(super) fn release(&self) -> Plan {
        self.plan(-1)
    }

    fn plan(&self, cost: i64) -> Plan {
        forced(self.counters.iter().map(|tally| (Counter { holder: self.holder, ..tally.counter() }, cost)))
    }
}

impl Charged {
    /// What `settlement` adds to the charge, or `None` if it leaves it open.
    fn correction(&self, settlement: &Settlement) -> Option<i64> {
        let counts = self.count.as_ref().and_then(|statuses| settlement.falls_under(statuses));
        let true_cost = match &self.cost {
            _ if self.clear && settlement.succeeded() == Some(true) => return Some(RESET),
            _ if counts == Some(false) => 0,
            Some(name) => settlement.cost_of(name)?.min(MAX_USE),
            None => settlement.succeeded().and(Some(self.amount))?,
        };
        Some(true_cost as i64 - self.amount as i64)
    }
}

impl Due {
    pub(super) fn is_closed_by(&self, settlement: &Settlement) -> bool {
        match self {
            Self::Slots(_) => true,
            Self::Charged(charged) => charged.correction(settlement).is_some(),
            Self::Reputation(_) => settlement.succeeded().is_some(),
        }
    }

    /// Whether someone else may have to settle it: an upstream that learns the cost of a streamed answer, say.
    pub(super) fn outlives_response(&self) -> bool {
        matches!(self, Self::Charged(Charged { cost: Some(_), stream: None, .. }))
    }
}

impl Limiter {
    /// Frees a ticket's slots, and corrects each charge that `settlement` speaks of. The others stay open.
    ///
    /// Returns false if nothing of the ticket was open: it has expired, or is already settled.
    pub fn settle(&self, ticket: &str, settlement: &Settlement) -> Reply<Result<bool, Error>> {
        let ticket = self.check_cost_names(settlement).and_then(|()| TicketId::parse(ticket));
        let (limiter, settlement) = (self.clone(), settlement.clone());
        Reply::eager(async move {
            let (closed, open): (Vec<_>, Vec<_>) =
                limiter.read_ticket(ticket?).await?.into_iter().partition(|(_, due)| due.is_closed_by(&settlement));
            let settled = limiter.take_and_close(closed, &settlement).await?;
            Ok(settled || !open.is_empty())
        })
    }

    /// Gives a ticket's slots a new `slot_timeout`. Returns false if they have been lost, or the ticket is not open.
    pub fn renew(&self, ticket: &str) -> Reply<Result<bool, Error>> {
        let (limiter, ticket) = (self.clone(), TicketId::parse(ticket));
        Reply::eager(async move {
            let (key, slots) = match limiter.read_ticket(ticket?).await?.into_iter().next() {
                Some((key, Due::Slots(slots))) => (key, slots),
                other => return Ok(other.is_some()),
            };
            let Outcome { readings, now, .. } = limiter.0.store.apply(&slots.renewal()).await?;
            let held = readings.iter().any(|reading| !matches!(reading, Reading::Slots(slots) if !slots.holds));
            // Writing the record at every renewal could bring back one that was settled meanwhile.
            if held && now.saturating_sub(slots.at) > limiter.policy().ticket_ttl / 2 {
                limiter.write_due(key, &Due::Slots(Slots { at: now, ..slots })).await?;
            }
            Ok(held)
        })
    }

    /// A misspelt cost must not settle a ticket at its estimate in silence.
    fn check_cost_names(&self, settlement: &Settlement) -> Result<(), Error> {
        let policy = self.policy();
        let is_cost = |name: &str| {
            policy.rules().any(|rule| matches!(&rule.cost, Cost::Of { attribute, .. } if &*attribute.name == name))
        };
        match settlement.costs.iter().find(|(name, _)| !is_cost(name)) {
            Some((name, _)) => Err(Error::Input(format!("no rule has {name:?} as its `cost`"))),
            None => Ok(()),
        }
    }

    /// A ticket that cannot be written leaves its estimates charged and its slots to expire, and fails no request.
    pub(super) fn write_ticket(&self, ticket: TicketId, dues: &[Due]) -> Reply<()> {
        let writes: Vec<_> = ticket.keys().zip(dues).map(|(key, due)| self.write_due(key, due)).collect();
        Reply::all(writes).map(drop)
    }

    fn write_due(&self, key: u128, due: &Due) -> StoreReply<()> {
        let slack = if let Due::Slots(slots) = due { slots.timeouts().max().unwrap_or(0) } else { 0 };
        let record = serde_json::to_vec(due).expect("a due is plain data");
        self.0.store.put(RecordKind::Ticket, key, &record, self.policy().ticket_ttl + slack)
    }

    async fn read_ticket(&self, ticket: TicketId) -> Result<Vec<(u128, Due)>, StoreError> {
        let records = Reply::all(ticket.keys().map(|key| self.0.store.get(RecordKind::Ticket, key)).collect()).await;
        let mut dues = Vec::new();
        for (key, record) in ticket.keys().zip(records) {
            if let Some(record) = record? {
                let unreadable = |error| StoreError(format!("a stored ticket cannot be read: {error}"));
                dues.push((key, serde_json::from_slice(&record).map_err(unreadable)?));
            }
        }
        Ok(dues)
    }

    /// Closes those of the stored dues that no one else has taken, and says whether there were any.
    pub(super) async fn take_and_close(
        &self,
        dues: Vec<(u128, Due)>,
        settlement: &Settlement,
    ) -> Result<bool, StoreError> {
        let taken = Reply::all(dues.iter().map(|(key, _)| self.0.store.take(RecordKind::Ticket, *key)).collect()).await;
        let ours: Vec<Due> = dues
            .into_iter()
            .zip(&taken)
            .filter(|(_, taken)| matches!(taken, Ok(Some(_))))
            .map(|((_, due), _)| due)
            .collect();
        self.close(&ours, settlement).await?;
        taken.into_iter().try_for_each(|taken| taken.map(drop))?;
        Ok(!ours.is_empty())
    }

    /// Applies a settlement to dues that it closes.
    pub(super) fn close(&self, dues: &[Due], settlement: &Settlement) -> StoreReply<()> {
        let mut charges = Vec::new();
        for due in dues {
            match due {
                Due::Slots(slots) => charges.extend(slots.release().counters().iter().map(|&counter| (counter, -1))),
                Due::Charged(charged) => {
                    let Some(cost) = charged.correction(settlement).filter(|&cost| cost != 0) else { continue };
                    let tallies = charged.counters.iter().chain(charged.spared.iter().filter(|_| cost == RESET));
                    charges.extend(
                        tallies.map(|tally| (Counter { charged_at: Some(charged.at), ..tally.counter() }, cost)),
                    );
                }
                Due::Reputation(client) => self.score(*client, |reputation| {
                    reputation.points(|statuses| settlement.falls_under(statuses) == Some(true))
                }),
            }
        }
        if charges.is_empty() {
            Reply::now(Ok(()))
        } else {
            self.0.store.apply(&forced(charges)).map(|outcome| outcome.map(drop))
        }
    }
}
