//! Decides plans that the store has not, on this node's share of each limit.

use smallvec::SmallVec;
use weirgate_core::{
    Charge, Choice, Counter, CounterId, Fallback, Group, Limit, Micros, Options, Outcome, Plan, RESET, Reading,
};

use super::{
    membership::Census,
    share::{allowance, as_whole_limit, max_units, share_of},
    view::{View, Views},
};
use crate::{
    clock::Clock,
    store::{forced::forced, interface::Store, memory::MemoryStore},
};

/// Each counter under this node's share of its limit.
pub(super) struct Shares {
    clock: Clock,
    counters: MemoryStore,
}

impl Shares {
    pub fn new(max_memory: usize, now: Micros) -> Self {
        let clock = Clock::manual(now);
        Self { counters: MemoryStore::new(clock.clone(), max_memory), clock }
    }

    /// Drops the shares that have recovered, and says whether that was all of them.
    pub fn sweep(&self, now: Micros) -> bool {
        self.clock.set(now);
        self.counters.maintain();
        self.counters.status().keys == Some(0)
    }

    /// Decides a plan as its groups' fallbacks say, and charges the shares if `commit` is set.
    pub fn decide(&self, plan: &Plan, commit: bool, views: &mut Views, census: &Census, now: Micros) -> Outcome {
        self.clock.set(now);
        let (mut local, mut fallbacks) = (Plan::new(), SmallVec::<[_; 4]>::new());
        for (group, options) in plan.groups() {
            let choice = fallback_choice(plan, group, options);
            fallbacks.push(choice);
            if choice.is_some() {
                continue;
            }
            local.group(*group);
            for option in options.iter() {
                local.option();
                for charge in option.charges {
                    let counter = &plan.counters()[charge.counter.index()];
                    if counter.is_marker() {
                        continue;
                    }
                    let counter = local
                        .find(counter.key)
                        .unwrap_or_else(|| self.add_share(&mut local, plan, charge.counter, views, census, now));
                    local.push(Charge { counter, ..*charge });
                }
            }
        }
        local.commit = commit && !fallbacks.contains(&Some(Choice::Unavailable));
        let decided = self.counters.run(&local);

        let mut choices = decided.choices.iter().copied();
        let choices = fallbacks.iter().filter_map(|choice| choice.or_else(|| choices.next())).collect();
        let read = |whole: &Counter| {
            let Some(place) = local.find(whole.key).map(CounterId::index) else { return Reading::Unknown };
            as_whole_limit(decided.readings[place], &local.counters()[place].limit, whole, decided.admitted(), now)
        };
        let readings = plan.counters().iter().map(read).collect();
        let mut outcome = Outcome { now, choices, readings, outage: true, splits: None };
        outcome.splits = decided.splits.as_ref().map(|splits| splits_in(plan, &outcome, &local, splits));
        outcome
    }

    /// Adds the share of one of a plan's counters to `local`, with those of its reserves. A reserve may have been spent
    /// long ago, so one that this node has not seen is left out.
    fn add_share(
        &self,
        local: &mut Plan,
        plan: &Plan,
        id: CounterId,
        views: &mut Views,
        census: &Census,
        now: Micros,
    ) -> CounterId {
        let is_seen = |reserve: &&Counter| views.get(reserve.key).is_some_and(|view| view.seen.is_some());
        let seen: Vec<_> = plan.counters()[plan.reserves_of(id)].iter().filter(is_seen).collect();
        let mut share = |it: &Counter| self.share(it, views.get_mut(it.key), census.size(it.namespace), now);
        let quota = share(&plan.counters()[id.index()]);
        if seen.is_empty() {
            return local.counter(quota);
        }
        let drawn = share(&plan.counters()[id.index() + 1]);
        local.counter_with_reserves(quota, drawn, &seen.into_iter().map(share).collect::<Vec<_>>())
    }

    /// The counter under this node's share of its limit. Each new snapshot sets the share from what the key had left.
    fn share(&self, counter: &Counter, view: Option<&mut View>, nodes: u64, now: Micros) -> Counter {
        let mut share = Counter { limit: share_of(counter.limit, nodes), ..*counter };
        let Some(View { seen: Some(seen), account, .. }) = view else { return share };
        let (capacity, used) = (max_units(&counter.limit), seen.used(counter.anchor, now));
        let left = capacity.saturating_sub(used);
        let own = match used {
            0 => max_units(&share.limit),
            // Late replies keep the snapshot new, so the last few units need not be lost to rounding.
            _ if seen.was_late => (left / nodes).max(left.min(allowance(&counter.limit, nodes).max(2 * counter.need))),
            _ => left / nodes,
        };
        let own = own.min(max_units(&share.limit));
        let is_slots = counter.limit.is_slots();
        if is_slots {
            // This node will not see the slots of its snapshot come free, so it lowers the limit instead.
            share.limit = Limit::slots(own, counter.limit.period.micros);
        }
        if std::mem::replace(&mut seen.seeded_share, true) {
            return share;
        }
        let seed = Counter { charged_at: None, ..share };
        self.counters.run(&forced([(seed, RESET)]));
        if is_slots {
            for holder in account.iter().flat_map(|account| account.debt.holders()) {
                self.counters.run(&forced([(Counter { holder, ..seed }, 1)]));
            }
        } else {
            let unconfirmed = account.as_ref().map_or(0, |account| account.unconfirmed(now));
            let taken = max_units(&share.limit) - own + used.saturating_sub(capacity) / nodes + unconfirmed;
            self.counters.run(&forced([(seed, taken as i64)]));
        }
        share
    }
}

/// The charges of the `local` plan, in terms of the whole one. That also has markers, and groups that no share decided.
fn splits_in(plan: &Plan, outcome: &Outcome, local: &Plan, splits: &[Vec<Charge>]) -> Box<[Vec<Charge>]> {
    let mut splits = splits.iter();
    let whole =
        |charge: &Charge| Some(Charge { counter: plan.find(local.counters()[charge.counter.index()].key)?, ..*charge });
    let split = |(index, (group, options)): (usize, (&Group, Options<'_>))| {
        let own = fallback_choice(plan, group, options).is_none().then(|| splits.next()).flatten();
        let markers =
            outcome.chosen_in(index, options).iter().filter(|it| plan.counters()[it.counter.index()].is_marker());
        own.into_iter().flatten().filter_map(whole).chain(markers.copied()).collect()
    };
    plan.groups().enumerate().map(split).collect()
}

/// The choice that `on_store_failure` dictates for a group, or `None` if this node's share decides it.
fn fallback_choice(plan: &Plan, group: &Group, options: Options<'_>) -> Option<Choice> {
    let mut conditions = options.iter().flat_map(|option| option.conditions()).peekable();
    let can_refuse = conditions.peek().is_some() && !group.shadow;
    match group.fallback {
        Fallback::Local => None,
        // A limit of 0 needs no store.
        _ if conditions.any(|charge| plan.counters()[charge.counter.index()].limit.is_closed()) => None,
        Fallback::Deny if can_refuse => Some(Choice::Unavailable),
        Fallback::Deny | Fallback::Allow => Some(Choice::Unchecked),
    }
}
