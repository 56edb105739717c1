use std::{collections::HashMap, ops::Range};

use smallvec::SmallVec;

use crate::{Anchor, Limit, MAX_USE, Micros, RESET, Unit};

/// How many of each part a plan holds without allocating.
pub(crate) const INLINE: usize = 4;

/// Up to this many counters, a scan finds one faster than a hash table.
const SCAN_LIMIT: usize = 32;

/// How a counter is shown in a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    /// The limit's name in headers and JSON.
    pub name: &'static str,
    /// What it counts.
    pub unit: Unit,
}

impl Label {
    /// A limit on requests, named `default`.
    pub const DEFAULT: Self = Self { name: "default", unit: Unit::Requests };

    /// A ticket's marker: a bucket that holds one unit for as long as part of the ticket is open.
    pub const TICKET: Self = Self { name: "open tickets", unit: Unit::Requests };

    /// A total that only keeps count: its charges are forced, and its limit is recorded but not enforced.
    pub const USAGE: Self = Self { name: "usage so far", unit: Unit::Requests };

    /// A counter that [backs a quota](Plan::counter_with_reserves).
    pub const RESERVE: Self = Self { name: "in reserve", unit: Unit::Requests };
}

/// What a plan wants of a counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// To hold it to its limit.
    #[default]
    Limit = 0,
    /// The same, for a bucket whose charges may be corrected later. It then notes which of them it still holds.
    Refundable = 1,
    /// To learn whether a ticket's marker, or the slot of the counter's `holder`, is still there.
    ///
    /// If so it reads as [`Reading::Unknown`](crate::Reading::Unknown), which any cost fits, and otherwise as
    /// [`Reading::Closed`](crate::Reading::Closed). A cost of 1 removes it. A cost of 0 keeps a marker, and renews a
    /// slot. A guard is the first charge of a group whose only other option is empty, and no other group names it.
    Guard = 2,
    /// To correct the charge that was made at `charged_at`. The counter is not read, and keeps its stored limit.
    Correction = 3,
}

impl Role {
    /// Whether the counter is left exactly as it is unless it is charged, so that a forged ticket changes nothing.
    #[inline]
    pub fn is_settling(self) -> bool {
        matches!(self, Self::Guard | Self::Correction)
    }
}

/// One counter of a plan, with the limit that it is held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    /// Its name in the store. Counters of one client share the top 16 bits, so that a store can keep them together.
    pub key: u128,
    /// The limit for this plan. It may differ from the one that the counter was last charged under.
    pub limit: Limit,
    /// How it is shown.
    pub label: &'static Label,
    /// The largest cost of the plan that must fit this counter. [`Plan::charge`] sets it.
    pub need: u64,
    /// Where a fixed window's periods start. A calendar quota whose anchor may change must always have one.
    pub anchor: Option<Anchor>,
    /// What the plan wants of it.
    pub role: Role,
    /// When the cost was first charged: for a refund, or for a cost that reaches the store late. For a marker that is
    /// a guard, the earliest time at which it may have been made.
    pub charged_at: Option<Micros>,
    /// For slots: the ID of the request whose slot is taken, renewed or freed.
    pub holder: u64,
    /// Whether a node may take units from a remote store in advance, and spend them locally.
    pub lease: bool,
    /// Whether a store should keep it from eviction: it is a long quota, and no stranger can create more like it.
    pub durable: bool,
    /// Unless it is 0, a node may charge it locally while it is far from its limit, and tell a remote store within this
    /// many microseconds.
    pub sync: u32,
    /// Identifies the nodes that share it: those whose policies have the same namespace.
    pub namespace: u64,
}

impl Counter {
    /// A counter with no anchor, holder or lease.
    #[inline]
    pub fn new(key: u128, limit: Limit, label: &'static Label) -> Self {
        Self {
            key,
            limit,
            label,
            need: 0,
            anchor: None,
            role: Role::Limit,
            charged_at: None,
            holder: 0,
            lease: false,
            durable: false,
            sync: 0,
            namespace: 0,
        }
    }

    /// A [total](Limit::total) that lasts until `end`, which is at most [`TOTAL_PERIOD`](crate::TOTAL_PERIOD).
    #[inline]
    pub fn total(key: u128, capacity: u64, end: Micros, label: &'static Label) -> Self {
        Self { anchor: Some(Anchor::at(end)), ..Self::new(key, Limit::total(capacity), label) }
    }

    /// Whether it only keeps count: see [`Label::USAGE`].
    #[inline]
    pub fn is_usage(&self) -> bool {
        self.limit.is_total() && *self.label == Label::USAGE
    }

    /// Whether it is a ticket's marker: see [`Label::TICKET`].
    #[inline]
    pub fn is_marker(&self) -> bool {
        *self.label == Label::TICKET
    }
}

/// Identifies a counter within one plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CounterId(u32);

impl CounterId {
    /// Its index in [`Plan::counters`] and [`Outcome::readings`](crate::Outcome::readings).
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub(crate) fn at(index: usize) -> Self {
        Self(index as u32)
    }
}

/// A cost to add to one counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charge {
    /// The counter to charge.
    pub counter: CounterId,
    /// Negative for a refund, which always fits.
    pub cost: i64,
    /// A forced charge need not fit, and may put its counter in debt.
    pub forced: bool,
}

/// What a group does while its store cannot be reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fallback {
    /// Each node enforces its share of the limit in memory.
    #[default]
    Local,
    /// Every request is admitted.
    Allow,
    /// Every request is refused.
    Deny,
}

/// One rule's part of a plan. One of its options must fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    /// The rule's name, for decisions and metrics.
    pub rule: &'static str,
    /// A small number that the planner chooses for the rule, such as its index in the policy.
    pub tag: u32,
    /// A shadow group ends in an option that always fits. It is reported, but never refuses, delays or degrades.
    pub shadow: bool,
    /// What it does while the store cannot be reached.
    pub fallback: Fallback,
}

impl Group {
    /// An enforced group with the default fallback.
    pub const fn new(rule: &'static str) -> Self {
        Self { rule, tag: 0, shadow: false, fallback: Fallback::Local }
    }
}

/// One option of a group: charges that are applied together. It names a counter at most once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alternative<'a> {
    /// Its charges, forced ones included.
    pub charges: &'a [Charge],
    /// Whether a request that is admitted this way is flagged as degraded.
    pub degraded: bool,
    /// Whether the group is over its limit if it takes this option, although a store applies the option's charges.
    pub over_limit: bool,
}

impl<'a> Alternative<'a> {
    /// The charges that must fit.
    #[inline]
    pub fn conditions(self) -> impl Iterator<Item = &'a Charge> {
        self.charges.iter().filter(|charge| !charge.forced)
    }
}

/// What taking an option means for the request. Stores treat all kinds alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum OptionKind {
    Normal,
    Degraded,
    OverLimit,
    OverQuota,
}

/// A range of one of a plan's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    fn empty_at(position: usize) -> Self {
        Self { start: position as u32, end: position as u32 }
    }

    #[inline]
    fn of<T>(self, items: &[T]) -> &[T] {
        &items[self.start as usize..self.end as usize]
    }
}

/// The options of one group, in order of preference.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    options: &'a [(Span, OptionKind)],
    charges: &'a [Charge],
}

impl<'a> Options<'a> {
    /// The option at `index`. Panics if there is none.
    #[inline]
    pub fn get(self, index: usize) -> Alternative<'a> {
        let (span, kind) = self.options[index];
        Alternative {
            charges: span.of(self.charges),
            degraded: kind == OptionKind::Degraded,
            over_limit: matches!(kind, OptionKind::OverLimit | OptionKind::OverQuota),
        }
    }

    /// Every option, the preferred one first.
    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = Alternative<'a>> {
        (0..self.options.len()).map(move |index| self.get(index))
    }

    /// Whether the group ends in a [`Plan::over_quota_option`].
    pub(crate) fn is_quota(self) -> bool {
        matches!(self.options.last(), Some((_, OptionKind::OverQuota)))
    }
}

/// All that a store is told of a request.
///
/// If every group has an option that fits, the first such option of each is applied. Otherwise nothing is.
#[derive(Clone, Debug)]
pub struct Plan {
    counters: SmallVec<[Counter; INLINE]>,
    groups: SmallVec<[(Group, Span); INLINE]>,
    options: SmallVec<[(Span, OptionKind); 2 * INLINE]>,
    charges: SmallVec<[Charge; 2 * INLINE]>,
    rare: Option<Box<RareParts>>,
    /// If false, the plan is decided and nothing changes.
    pub commit: bool,
    /// The longest that the caller can wait for a remote store, if that is less than the store's own timeout.
    pub patience: Option<Micros>,
}

/// What few plans have.
#[derive(Clone, Debug, Default)]
struct RareParts {
    /// Empty while there are few enough counters to scan.
    index: HashMap<u128, CounterId>,
    /// Each quota that has reserves, and how many.
    reserves: Vec<(CounterId, usize)>,
}

impl Default for Plan {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl Plan {
    /// An empty plan that commits.
    #[inline]
    pub fn new() -> Self {
        Self {
            counters: SmallVec::new(),
            groups: SmallVec::new(),
            options: SmallVec::new(),
            charges: SmallVec::new(),
            rare: None,
            commit: true,
            patience: None,
        }
    }

    /// The counter with this key, if the plan has it.
    #[inline]
    pub fn find(&self, key: u128) -> Option<CounterId> {
        match &self.rare {
            Some(rare) if !rare.index.is_empty() => rare.index.get(&key).copied(),
            _ => self.counters.iter().position(|known| known.key == key).map(|index| CounterId(index as u32)),
        }
    }

    /// Adds a counter, unless the plan already has one with that key.
    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn counter(&mut self, counter: Counter) -> CounterId {
        self.find(counter.key).unwrap_or_else(|| self.new_counter(counter))
    }

    /// Like [`Self::counter`], for a fixed window with reserves: other fixed windows, which take in turn the part of
    /// each cost that it has no room for. A cost fits if all of them together have room.
    ///
    /// `drawn` has the quota's period, and counts what the reserves take in it. A refund goes to the reserves, the last
    /// first, as far as that goes. No charge of the plan may name `drawn` or a reserve.
    pub fn counter_with_reserves(&mut self, quota: Counter, drawn: Counter, reserves: &[Counter]) -> CounterId {
        if reserves.is_empty() || [quota, drawn].iter().chain(reserves).any(|it| self.find(it.key).is_some()) {
            return self.counter(quota);
        }
        let id = self.new_counter(quota);
        for counter in [drawn].iter().chain(reserves) {
            self.new_counter(*counter);
        }
        self.rare.get_or_insert_default().reserves.push((id, reserves.len()));
        id
    }

    /// Whether any of its counters has reserves.
    #[inline]
    pub fn has_reserves(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| !rare.reserves.is_empty())
    }

    /// Where a counter's reserves are among the [counters](Self::counters). Just before them is what was drawn.
    #[inline]
    pub fn reserves_of(&self, quota: CounterId) -> Range<usize> {
        let found = self.rare.as_ref().and_then(|rare| rare.reserves.iter().find(|(id, _)| *id == quota));
        found.map_or(0..0, |(_, count)| quota.index() + 2..quota.index() + 2 + count)
    }

    /// Adds a counter that the plan is known not to have.
    #[inline(always)] // A call would copy large values, and slow every decision.
    fn new_counter(&mut self, counter: Counter) -> CounterId {
        self.counters.push(counter);
        if self.counters.len() > SCAN_LIMIT {
            self.extend_index();
        }
        CounterId(self.counters.len() as u32 - 1)
    }

    #[cold]
    fn extend_index(&mut self) {
        let index = &mut self.rare.get_or_insert_default().index;
        let known = index.len();
        index.extend(
            self.counters[known..].iter().zip(known as u32..).map(|(counter, id)| (counter.key, CounterId(id))),
        );
    }

    /// Starts a group.
    #[inline]
    pub fn group(&mut self, group: Group) -> &mut Self {
        self.groups.push((group, Span::empty_at(self.options.len())));
        self
    }

    /// Adds the usual group in one step: one option, with one charge that must fit, on a counter that is new to the plan.
    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn require(&mut self, group: Group, counter: Counter, cost: u64) {
        let cost = cost.min(MAX_USE);
        let counter = self.new_counter(Counter { need: cost, ..counter });
        let one_at = |position: usize| Span { start: position as u32, end: position as u32 + 1 };
        self.groups.push((group, one_at(self.options.len())));
        self.options.push((one_at(self.charges.len()), OptionKind::Normal));
        self.charges.push(Charge { counter, cost: cost as i64, forced: false });
    }

    /// Starts an option of the latest group.
    #[inline]
    pub fn option(&mut self) -> &mut Self {
        self.start_option(OptionKind::Normal)
    }

    /// Starts an option that flags the request as degraded.
    #[inline]
    pub fn degraded_option(&mut self) -> &mut Self {
        self.start_option(OptionKind::Degraded)
    }

    /// Starts a last option that refuses the request and still counts it.
    ///
    /// Its charges are all forced, so the store admits the plan and charges every group. [`report`](crate::report)
    /// then refuses the request.
    pub fn over_limit_option(&mut self) -> &mut Self {
        self.start_option(OptionKind::OverLimit)
    }

    /// Like [`Self::over_limit_option`], but the request is refused only if every group with such an option refuses.
    pub fn over_quota_option(&mut self) -> &mut Self {
        self.start_option(OptionKind::OverQuota)
    }

    #[inline]
    fn start_option(&mut self, kind: OptionKind) -> &mut Self {
        self.groups.last_mut().expect("an option follows a group").1.end += 1;
        self.options.push((Span::empty_at(self.charges.len()), kind));
        self
    }

    /// Adds a charge that must fit to the latest option.
    #[inline]
    pub fn charge(&mut self, counter: CounterId, cost: i64) -> &mut Self {
        self.push(Charge { counter, cost, forced: false })
    }

    /// Adds a charge that need not fit to the latest option.
    #[inline]
    pub fn force(&mut self, counter: CounterId, cost: i64) -> &mut Self {
        self.push(Charge { counter, cost, forced: true })
    }

    /// Adds a charge of either kind to the latest option.
    #[inline]
    pub fn push(&mut self, charge: Charge) -> &mut Self {
        let cost = charge.cost.clamp(RESET, MAX_USE as i64);
        if !charge.forced {
            let need = &mut self.counters[charge.counter.index()].need;
            *need = (*need).max(cost.max(0) as u64);
        }
        self.options.last_mut().expect("a charge follows an option").0.end += 1;
        self.charges.push(Charge { cost, ..charge });
        self
    }

    /// Removes the latest group, so that it is not reported.
    pub fn hide_last_group(&mut self) {
        self.groups.pop();
    }

    /// Whether it settles or renews a ticket: each of its groups then starts with a [`Role::Guard`].
    #[inline]
    pub fn has_guards(&self) -> bool {
        self.counters.first().is_some_and(|counter| counter.role == Role::Guard)
    }

    /// Every counter, in the order in which they were added.
    #[inline]
    pub fn counters(&self) -> &[Counter] {
        &self.counters
    }

    /// Every group with its options, in the order in which they were added.
    #[inline]
    pub fn groups(&self) -> impl ExactSizeIterator<Item = (&Group, Options<'_>)> {
        let (options, charges) = (self.options.as_slice(), self.charges.as_slice());
        self.groups.iter().map(move |(group, span)| (group, Options { options: span.of(options), charges }))
    }
}
