//! Plans whose keys one script call cannot hold: those of several slots, or of a slot that is moving.
//!
//! The counters are read and the plan is decided here. Then each part is charged, if it still fits. If one does not,
//! the others are refunded and it starts again. Others may be refused while a charge waits for its refund, but nobody
//! is admitted who should not be.

use std::{collections::HashMap, sync::Arc};

use smallvec::smallvec;
use weirgate_core::{Charge, Counter, Group, Micros, Outcome, Plan, RESET, Reading, Readings, decide};

use super::{
    call::{Answer, Deadline, Failure, Work},
    cluster::Cluster,
    keys::tag_of,
};
use crate::store::forced;

const GROUP: Group = Group::new("");

pub(super) async fn apply(cluster: Arc<Cluster>, plan: Arc<Plan>, deadline: Deadline) -> Result<Outcome, Failure> {
    let mut parts = Parts { cluster, plan, deadline, places: Vec::new() };
    let keys = &parts.cluster.context.keys;
    let by_slot = partition(&parts.plan, |counter| keys.slot(tag_of(counter.key)));
    let attempt = if by_slot.len() <= 1 {
        send(parts.cluster.clone(), parts.plan.clone(), deadline).await
    } else {
        parts.places = by_slot;
        parts.apply().await
    };
    if !matches!(attempt, Err(Failure::TryAgain)) {
        return attempt;
    }
    parts.places = partition(&parts.plan, |counter| counter.key);
    parts.apply().await
}

/// The places of the plan's counters, in sets of those that are alike.
fn partition<K: Eq + std::hash::Hash>(plan: &Plan, kind: impl Fn(&Counter) -> K) -> Vec<Vec<usize>> {
    let mut parts = HashMap::<K, Vec<usize>>::new();
    for (place, counter) in plan.counters().iter().enumerate() {
        parts.entry(kind(counter)).or_default().push(place);
    }
    parts.into_values().collect()
}

async fn send(cluster: Arc<Cluster>, plan: Arc<Plan>, deadline: Deadline) -> Result<Outcome, Failure> {
    match cluster.send(Work::Plan(plan), deadline).await? {
        Answer::Outcome(outcome) => Ok(outcome),
        Answer::Record(_) => unreachable!("a plan is answered with an outcome"),
    }
}

struct Parts {
    cluster: Arc<Cluster>,
    plan: Arc<Plan>,
    deadline: Deadline,
    places: Vec<Vec<usize>>,
}

impl Parts {
    async fn apply(&self) -> Result<Outcome, Failure> {
        loop {
            let (before, now) = self.read().await?;
            let mut outcome = decide(&self.plan, &before, now);
            if !self.plan.commit || !outcome.admitted() || self.charge(&before, &mut outcome).await? {
                return Ok(outcome);
            }
        }
    }

    /// A plan with the counters of one part, and no groups yet.
    fn part(&self, places: &[usize]) -> Plan {
        let mut part = Plan::new();
        for place in places {
            part.counter(self.plan.counters()[*place]);
        }
        part
    }

    async fn send_all(&self, parts: Vec<Plan>, deadline: Deadline) -> Vec<Result<Outcome, Failure>> {
        let start = |part| tokio::spawn(send(self.cluster.clone(), Arc::new(part), deadline));
        let mut outcomes = Vec::new();
        for task in parts.into_iter().map(start).collect::<Vec<_>>() {
            outcomes
                .push(task.await.unwrap_or_else(|_| Err(Failure::Store(self.cluster.context.error("it is closed")))));
        }
        outcomes
    }

    async fn read(&self) -> Result<(Readings, Micros), Failure> {
        // A group with no option refuses, which brings the counters under their limits and charges nothing.
        let refused = |places: &Vec<usize>| {
            let mut part = self.part(places);
            part.group(GROUP).commit = self.plan.commit;
            part
        };
        let (mut before, mut now): (Readings, _) = (smallvec![Reading::Unknown; self.plan.counters().len()], 0);
        let outcomes = self.send_all(self.places.iter().map(refused).collect(), self.deadline).await;
        for (places, outcome) in self.places.iter().zip(outcomes) {
            let outcome = outcome?;
            now = now.max(outcome.now);
            places.iter().zip(outcome.readings).for_each(|(place, reading)| before[*place] = reading);
        }
        Ok((before, now))
    }

    /// Applies the chosen charges, and says whether they all still fitted. If not, none stays.
    async fn charge(&self, before: &[Reading], outcome: &mut Outcome) -> Result<bool, Failure> {
        let mut parts: Vec<Plan> = self.places.iter().map(|places| self.part(places)).collect();
        let mut part_of = vec![0; before.len()];
        for (part, places) in self.places.iter().enumerate() {
            places.iter().for_each(|place| part_of[*place] = part);
        }
        for charge in outcome.chosen(&self.plan) {
            let (counter, part) =
                (self.plan.counters()[charge.counter.index()], &mut parts[part_of[charge.counter.index()]]);
            let counter = part.counter(counter);
            part.group(GROUP).option().push(Charge { counter, ..*charge });
        }
        let (places, parts): (Vec<_>, Vec<_>) =
            self.places.iter().zip(parts).filter(|(_, part)| part.groups().len() > 0).unzip();
        let results = self.send_all(parts.clone(), self.deadline).await;

        let mut refunds = Vec::new();
        for ((places, part), result) in places.iter().zip(&parts).zip(&results) {
            if let Some(charged) = result.as_ref().ok().filter(|charged| charged.admitted()) {
                places.iter().zip(&charged.readings).for_each(|(place, reading)| outcome.readings[*place] = *reading);
                outcome.now = outcome.now.max(charged.now);
                refunds.push(refund(part, charged, |index| before[places[index]]));
            }
        }
        if refunds.len() == parts.len() {
            return Ok(true);
        }
        // Refunds are made even if the caller's time is up, and key by key, which works while a slot is moving too.
        for (counter, cost) in refunds.into_iter().flatten() {
            let refund = Arc::new(forced([(counter, cost)]));
            tokio::spawn(send(self.cluster.clone(), refund, self.cluster.context.deadline(None)));
        }
        results.into_iter().find_map(Result::err).map_or(Ok(false), Err)
    }
}

/// The opposite of a part that was charged.
fn refund(part: &Plan, charged: &Outcome, before: impl Fn(usize) -> Reading) -> Vec<(Counter, i64)> {
    let undo = |charge: &Charge| match before(charge.counter.index()) {
        Reading::Slots(slots) if slots.holds || charge.cost <= 0 => None,
        _ if charge.cost <= RESET => None,
        _ => Some((Counter { charged_at: Some(charged.now), ..part.counters()[charge.counter.index()] }, -charge.cost)),
    };
    charged.chosen(part).filter_map(undo).collect()
}
