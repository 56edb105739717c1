use std::collections::HashMap;

use smallvec::SmallVec;

use crate::{Limit, MAX_USE, Micros, RESET};

/// How many of each part a plan holds without allocating.
pub(crate) const INLINE: usize = 4;

/// Up to this many counters, a scan finds one faster than a hash table.
const SCAN_LIMIT: usize = 32;

/// What a limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Requests,
    Bytes,
    Slots,
}

/// How a counter is shown in a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub name: &'static str,
    pub unit: Unit,
}

impl Label {
    pub const DEFAULT: Self = Self { name: "default", unit: Unit::Requests };
}

/// One counter of a plan, with the limit that it is held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    /// Its name in the store. Counters of one client share the top 16 bits, so that a store can keep them together.
    pub key: u128,
    pub limit: Limit,
    pub label: &'static Label,
    /// The largest cost that must fit. [`Plan::charge`] keeps it.
    pub need: u64,
    /// An instant at which one of a fixed window's periods starts.
    pub anchor: Option<Micros>,
    /// When the cost was charged that a refund gives back.
    pub charged_at: Option<Micros>,
    /// Whose slot is taken, renewed or freed.
    pub holder: u64,
    /// Whether a node may take units in advance.
    pub lease: bool,
}

impl Counter {
    #[inline]
    pub fn new(key: u128, limit: Limit, label: &'static Label) -> Self {
        Self { key, limit, label, need: 0, anchor: None, charged_at: None, holder: 0, lease: false }
    }
}

/// A counter's place in [`Plan::counters`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CounterId(u32);

impl CounterId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charge {
    pub counter: CounterId,
    /// Negative for a refund, which always fits.
    pub cost: i64,
    /// A forced charge need not fit, and may put its counter in debt.
    pub forced: bool,
}

/// What a group does while its store cannot be reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fallback {
    #[default]
    Local,
    Allow,
    Deny,
}

/// The demand of one rule: one of its options must fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    pub rule: &'static str,
    /// The planner's own number for the group, such as the rule's place in its policy.
    pub tag: u32,
    /// A shadow group ends in an empty option. It is reported, but never refuses, delays or degrades.
    pub shadow: bool,
    pub fallback: Fallback,
}

impl Group {
    pub const fn new(rule: &'static str) -> Self {
        Self { rule, tag: 0, shadow: false, fallback: Fallback::Local }
    }
}

/// One option of a group: charges that are applied together. It names a counter at most once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alternative<'a> {
    pub charges: &'a [Charge],
    /// Whether a request that is admitted this way is flagged as degraded.
    pub degraded: bool,
}

impl<'a> Alternative<'a> {
    /// The charges that must fit.
    #[inline]
    pub fn conditions(self) -> impl Iterator<Item = &'a Charge> {
        self.charges.iter().filter(|charge| !charge.forced)
    }
}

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
    options: &'a [(Span, bool)],
    charges: &'a [Charge],
}

impl<'a> Options<'a> {
    #[inline]
    pub fn get(self, index: usize) -> Alternative<'a> {
        let (span, degraded) = self.options[index];
        Alternative { charges: span.of(self.charges), degraded }
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = Alternative<'a>> {
        (0..self.options.len()).map(move |index| self.get(index))
    }
}

/// All that a store is told of a request.
///
/// If every group has an option that fits, the first such option of each is applied. Otherwise nothing is.
#[derive(Clone, Debug)]
pub struct Plan {
    counters: SmallVec<[Counter; INLINE]>,
    groups: SmallVec<[(Group, Span); INLINE]>,
    options: SmallVec<[(Span, bool); 2 * INLINE]>,
    charges: SmallVec<[Charge; 2 * INLINE]>,
    index: Option<HashMap<u128, CounterId>>,
    /// If false, the plan is decided and nothing changes.
    pub commit: bool,
    /// The longest that the caller can wait for a remote store, if that is less than the store's own timeout.
    pub patience: Option<Micros>,
}

impl Default for Plan {
    #[inline(always)]
    fn default() -> Self {
        Self::new()
    }
}

impl Plan {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            counters: SmallVec::new(),
            groups: SmallVec::new(),
            options: SmallVec::new(),
            charges: SmallVec::new(),
            index: None,
            commit: true,
            patience: None,
        }
    }

    /// The counter with this key, if the plan has it.
    #[inline]
    pub fn find(&self, key: u128) -> Option<CounterId> {
        match &self.index {
            Some(index) => index.get(&key).copied(),
            None => self.counters.iter().position(|known| known.key == key).map(|index| CounterId(index as u32)),
        }
    }

    /// Adds a counter, unless the plan already has one with that key.
    #[inline]
    pub fn counter(&mut self, counter: Counter) -> CounterId {
        self.find(counter.key).unwrap_or_else(|| self.new_counter(counter))
    }

    /// Adds a counter that the plan is known not to have.
    #[inline(always)]
    pub fn new_counter(&mut self, counter: Counter) -> CounterId {
        self.counters.push(counter);
        if self.counters.len() > SCAN_LIMIT {
            self.extend_index();
        }
        CounterId(self.counters.len() as u32 - 1)
    }

    #[cold]
    fn extend_index(&mut self) {
        let index = self.index.get_or_insert_default();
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
    #[inline(always)]
    pub fn require(&mut self, group: Group, counter: Counter, cost: u64) {
        let cost = cost.min(MAX_USE);
        let counter = self.new_counter(Counter { need: cost, ..counter });
        let one_at = |position: usize| Span { start: position as u32, end: position as u32 + 1 };
        self.groups.push((group, one_at(self.options.len())));
        self.options.push((one_at(self.charges.len()), false));
        self.charges.push(Charge { counter, cost: cost as i64, forced: false });
    }

    /// Starts an option of the latest group.
    #[inline]
    pub fn option(&mut self) -> &mut Self {
        self.start_option(false)
    }

    /// Starts an option that flags the request as degraded.
    #[inline]
    pub fn degraded_option(&mut self) -> &mut Self {
        self.start_option(true)
    }

    #[inline]
    fn start_option(&mut self, degraded: bool) -> &mut Self {
        self.groups.last_mut().expect("an option follows a group").1.end += 1;
        self.options.push((Span::empty_at(self.charges.len()), degraded));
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

    #[inline]
    pub fn counters(&self) -> &[Counter] {
        &self.counters
    }

    #[inline]
    pub fn groups(&self) -> impl ExactSizeIterator<Item = (&Group, Options<'_>)> {
        let (options, charges) = (self.options.as_slice(), self.charges.as_slice());
        self.groups.iter().map(move |(group, span)| (group, Options { options: span.of(options), charges }))
    }
}
