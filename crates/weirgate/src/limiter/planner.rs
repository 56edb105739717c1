//! Works out which rules apply to a request, to whose counters, and with what limits.

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeMap,
    fmt::Write,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use weirgate_core::{Anchor, Counter, Decision, END_OF_TIME, Factor, MILLISECOND, Micros, Refusal, Unit};

use super::{
    ban_keys::BanKey,
    client_values::{ClientValues, HeldTerms},
    durable::{has_known_key, is_long_quota},
    effective::{AdminOverride, EffectivePolicy, PolicyCell, PolicyRef},
    lookup_wait::{look_up, refuse_unidentified, screen_lookup},
    reputation::ReputationTracker,
    usage::Tracker,
};
use crate::{
    Error, Policy, Reply, Request, Value,
    key::{KeyHasher, Part, random},
    load::LoadMeter,
    policy::{
        Adjustment, Rule,
        attribute::{Attribute, Source},
        classes::Class,
        index::Candidates,
        rule::{AdjustedLimits, Cost},
        template::{CounterTemplate, GroupTemplate},
        view::{NodeContext, RequestView},
    },
    request::Identified,
    store::Store,
};

/// How one rule applies to one client.
#[derive(Clone, Copy)]
pub(super) struct Selection<'a> {
    pub rule: &'a Rule,
    pub template: &'a GroupTemplate,
    /// The hash of whose counters they are.
    pub subject: u128,
    /// From the tier or override.
    pub multiplier: Factor,
    /// `multiplier`, times the factors of load and reputation.
    pub factor: Factor,
    pub anchor: Option<Anchor>,
    /// Whether its long quotas are [durable](Counter::durable).
    pub is_durable: bool,
}

impl<'a> Selection<'a> {
    /// The rule's own limits, as they are written.
    #[inline]
    pub fn unadjusted(rule: &'a Rule, subject: u128) -> Self {
        let (template, multiplier) = (&rule.template, Factor::ONE);
        Self { rule, template, subject, multiplier, factor: multiplier, anchor: None, is_durable: false }
    }

    /// Returns `None` if the tier or override is `unlimited`.
    pub fn new(rule: &'a Rule, subject: u128, adjusted: Option<&'a AdjustedLimits>, scale: Factor) -> Option<Self> {
        let mut selection = Self::unadjusted(rule, subject);
        selection.adjust(adjusted, scale).then_some(selection)
    }

    /// Returns false, and changes nothing, if the tier or override is `unlimited`.
    #[inline]
    fn adjust(&mut self, adjusted: Option<&'a AdjustedLimits>, scale: Factor) -> bool {
        match adjusted {
            Some(AdjustedLimits { adjustment: Adjustment::Unlimited, .. }) => return false,
            Some(AdjustedLimits { adjustment: Adjustment::Multiplier(factor), .. }) => self.multiplier = *factor,
            Some(AdjustedLimits { template: Some(template), .. }) => self.template = template,
            _ => {}
        }
        self.factor = self.multiplier * scale;
        true
    }

    /// The subject, unless the rule is global.
    #[inline]
    pub fn own_subject(&self) -> Option<u128> {
        (!self.rule.key.is_empty()).then_some(self.subject)
    }

    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn counter(&self, template: &CounterTemplate) -> Counter {
        let is_quota = template.is_calendar_quota();
        let limit = template.limit.scaled(if is_quota { self.multiplier } else { self.factor });
        Counter {
            anchor: self.anchor.filter(|_| is_quota),
            lease: self.rule.lease,
            sync: self.rule.sync,
            namespace: self.rule.namespace,
            durable: self.is_durable && is_long_quota(template),
            ..Counter::new(template.family.key(self.subject), limit, template.label)
        }
    }

    pub fn counters(&self) -> impl Iterator<Item = Counter> {
        self.template.counters.iter().map(|template| self.counter(template))
    }
}

/// What a request costs under one rule.
#[derive(Clone, Copy)]
pub(super) struct RuleCost {
    pub amount: u64,
    /// Whether it stands in for a cost that is not yet known.
    pub estimated: bool,
}

impl RuleCost {
    fn of_unknown(estimate: Option<u64>) -> Self {
        Self { amount: estimate.unwrap_or(1), estimated: estimate.is_some() }
    }
}

/// What evaluating a request depends on, besides the request.
pub(super) struct Planner {
    store: Arc<dyn Store>,
    policy: Arc<PolicyCell>,
    reputation: Arc<ReputationTracker>,
    tracker: Tracker,
    load: Arc<LoadMeter>,
    node: NodeContext,
    hasher: KeyHasher,
    /// The subject of a rule whose key is `global`.
    global_subject: u128,
    /// Starts at a random number, so that nodes do not number their slots alike.
    next_holder: AtomicU64,
    values: ClientValues,
}

impl Planner {
    pub fn new(
        store: Arc<dyn Store>,
        policy: Arc<PolicyCell>,
        reputation: Arc<ReputationTracker>,
        tracker: Tracker,
        load: Arc<LoadMeter>,
        node: NodeContext,
    ) -> Self {
        let hasher = store.hasher().clone();
        let (global_subject, next_holder) = (hasher.hash(&[]), AtomicU64::new(random()));
        let values = ClientValues::new(node.clock.clone());
        Self { store, policy, reputation, tracker, load, node, hasher, global_subject, next_holder, values }
    }

    #[inline]
    pub fn tracker(&self) -> &Tracker {
        &self.tracker
    }

    #[inline]
    pub fn policy(&self) -> PolicyRef {
        self.policy.get()
    }

    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn evaluate<'a>(&'a self, policy: &'a PolicyRef, request: &'a Request<'a>) -> Evaluation<'a> {
        Evaluation {
            planner: self,
            policy,
            effective: &policy.0,
            view: RequestView::new(request, &policy.clients, &self.node),
            reputation_factor: Factor::ONE,
            last_subject: Cell::new(None),
            load: OnceCell::new(),
            held_terms: HeldTerms::default(),
        }
    }

    #[inline]
    pub fn identify(&self, request: &mut Request<'_>) -> Option<Identified> {
        let policy = self.policy();
        policy.clients.identity.as_ref()?;
        let identified = self.evaluate(&policy, request).view.identity()?.clone();
        request.identified = Some(Box::new(identified.clone()));
        Some(identified)
    }

    /// The request once the application has been asked about its key, if it has to be.
    pub fn look_up(&self, request: &Request<'_>) -> Option<Reply<Request<'static>>> {
        let policy = self.policy();
        policy.clients.lookup()?;
        self.evaluate(&policy, request).look_up(None)
    }

    /// What has become of the questions to the application. Empty if the policy has no `lookup`.
    pub fn lookup_counts(&self) -> BTreeMap<&'static str, u64> {
        let counts = self.node.counts_lookups && self.policy().clients.lookup().is_some();
        if counts { self.node.lookups.counts() } else { BTreeMap::new() }
    }

    pub fn write_key(&self, rule: &str, request: &Request<'_>, text: &mut String) -> bool {
        let policy = self.policy();
        let Some(rule) = policy.rule(rule) else { return false };
        let view = self.evaluate(&policy, request).view;
        for (index, part) in view.key_parts(&rule.key, rule.captures()).iter().enumerate() {
            let _ = write!(text, "{}{}", if index == 0 { "" } else { ", " }, part.part());
        }
        true
    }
}

/// One request under one policy. A subject is the hash of a key's values: it says whose counters they are.
pub(super) struct Evaluation<'a> {
    planner: &'a Planner,
    pub policy: &'a Policy,
    effective: &'a EffectivePolicy,
    pub view: RequestView<'a>,
    reputation_factor: Factor,
    /// With the number of its key. Neighbouring rules often have the same key.
    last_subject: Cell<Option<(u32, u128)>>,
    load: OnceCell<u32>,
    held_terms: HeldTerms,
}

impl<'a> Evaluation<'a> {
    /// The decision, if the request is blocked, exempt, banned or lacks a required credential. Call it before asking
    /// about any rule. While the application has yet to be asked about its key it is unavailable: see `look_up`.
    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn screen(&mut self) -> Option<Decision> {
        let store = &self.planner.store;
        if self.policy.clients.lookup().is_some()
            && let decision @ Some(_) = screen_lookup(self.policy, &self.view, &**store)
        {
            decision
        } else if self.policy.block.may_fit(&self.view) {
            Some(Decision::refuse(Refusal::Blocked, "block", None, store.now()))
        } else if self.policy.exempt.must_fit(&self.view) {
            Some(Decision::allow(store.now()))
        } else if !self.planner.reputation.is_empty()
            && let ban_left @ 1.. = self.read_reputation()
        {
            Some(Decision::refuse(Refusal::Banned, "ban", Some(ban_left.div_ceil(MILLISECOND)), store.now()))
        } else if self.view.lacks_credential() {
            Some(refuse_unidentified(&self.view, store.now()))
        } else {
            None
        }
    }

    /// Asks the application about the request's key, if its decision must wait for that. The reply is the same request,
    /// which then needs no other question.
    #[cold]
    pub fn look_up(&self, patience: Option<Micros>) -> Option<Reply<Request<'static>>> {
        look_up(self.policy, &self.view, &self.planner.node.lookups, patience)
    }

    /// Notes what the client's score does to its limits, and returns how much longer it is banned, which may be 0.
    pub fn read_reputation(&mut self) -> Micros {
        let subjects = [self.user_subject(), self.address_subject(), self.scored_client()];
        let (factor, ban_left) = self.planner.reputation.look_up(self.policy, subjects);
        self.reputation_factor = factor;
        if self.effective.ban_keys.is_empty() {
            return ban_left;
        }
        ban_left.max(self.planner.reputation.ban_left(self.banned_keys().map(|(key, subject)| key.family.key(subject))))
    }

    /// The request's subject under each key that has bans, besides the user and the address.
    pub fn banned_keys(&self) -> impl Iterator<Item = (&BanKey, u128)> {
        self.effective
            .ban_keys
            .iter()
            .filter_map(|key| Some((key, key.subject(self.policy, &self.view, self.hasher())?)))
    }

    pub fn hasher(&self) -> &KeyHasher {
        &self.planner.hasher
    }

    /// The subject under the key of `reputation:`. Requests that name no one have none, or they would be banned as one.
    pub fn scored_client(&self) -> Option<u128> {
        let key = &self.policy.reputation.as_ref()?.key;
        let is_named = self.view.client().is_some() || key.iter().any(|it| self.view.value(it, &[]).is_some());
        is_named.then(|| self.view.subject(key, &[], &self.planner.hasher))
    }

    /// The [`scored_client`](Self::scored_client), whose name is noted for a ban that this request may bring.
    pub fn note_scored_client(&self) -> Option<u128> {
        let (client, key) = (self.scored_client()?, &self.policy.reputation.as_ref()?.key);
        self.planner.reputation.records.offenders.offer(client, || self.policy.naming.name(key, &[], &self.view));
        Some(client)
    }

    /// Who is asking, whatever any rule's key is: the user, or else the address.
    pub fn caller(&self) -> Option<u128> {
        self.user_subject().or_else(|| self.address_subject())
    }

    pub fn user_subject(&self) -> Option<u128> {
        Some(self.view.user()?.with_text(|user| self.planner.hasher.hash(&[Part::from_text(user)])))
    }

    pub fn address_subject(&self) -> Option<u128> {
        Some(self.planner.hasher.hash(&[Part::address(self.view.client()?, self.policy.clients.ipv6_prefix)]))
    }

    /// The subject under `key`, which is all or the start of the rule's, unless one of its values is missing.
    pub fn complete_subject(&self, rule: &Rule, key: &[Attribute]) -> Option<u128> {
        let is_complete =
            key.iter().all(|attribute| self.view.key_part(attribute, rule.captures()).part() != Part::Missing);
        is_complete.then(|| self.view.subject(key, rule.captures(), &self.planner.hasher))
    }

    /// Visits the rules that match, in the policy's order. A preflight has a rule of its own, and meets no other.
    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn each_rule(&self, mut visit: impl FnMut(&'a Rule) -> Result<(), Error>) -> Result<(), Error> {
        let (policy, mut candidates) = (self.policy, Candidates::new());
        let (rules, numbers) = match self.view.is_preflight {
            true => (policy.preflight.as_slice(), &[0][..policy.preflight.as_slice().len()]),
            false => (&policy.rules[..], policy.index.candidates(&self.view, &mut candidates)),
        };
        for &number in numbers {
            let rule = &rules[number as usize];
            match &policy.body {
                Some(body) => self.each_item(rule, body.attributes_of(rule), &mut visit)?,
                None if rule.applies_to(&self.view) => visit(rule)?,
                None => {}
            }
        }
        if self.view.has_bad_address() { Err(Error::Input("`ip` is not an IP address".into())) } else { Ok(()) }
    }

    /// Visits a rule for each item of the request that it applies to. `sourced` are the rule's attributes that depend on
    /// the body or have a source. A shadow rule never fails a request, so it skips what it cannot judge.
    #[inline(never)]
    fn each_item(
        &self,
        rule: &'a Rule,
        sourced: &[Attribute],
        visit: &mut dyn FnMut(&'a Rule) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let view = &self.view;
        if self.is_free_under(rule) {
            return Ok(());
        }
        if let Some(unknown) = sourced.iter().find(|attribute| view.sourced(attribute).is_unknown()) {
            if view.is_unread() || rule.is_shadow() || !rule.applies_to(view) {
                return Ok(());
            }
            return Err(Error::BodyNotSeen { rule: rule.name(), attribute: unknown.name.to_string() });
        }
        let reads_items = view.items() > 1 && sourced.iter().any(|attribute| view.sourced(attribute).is_from_body());
        for item in 0..if reads_items { view.items() } else { 1 } {
            if reads_items {
                self.turn_to_item(item);
            }
            if !rule.applies_to(view) {
                continue;
            }
            let mut keys =
                rule.key.iter().chain(&rule.distinct).filter(|it| matches!(it.source, Source::Body | Source::Alias));
            match keys
                .try_for_each(|key| view.sourced(key).check_single())
                .map_err(Error::Input)
                .and_then(|()| visit(rule))
            {
                Err(_) if rule.is_shadow() && !sourced.is_empty() => {}
                result => result?,
            }
        }
        Ok(())
    }

    /// Makes one item of a batch the one whose attributes are read.
    pub fn turn_to_item(&self, item: usize) {
        self.view.item.set(item);
        self.last_subject.set(None);
    }

    /// Returns `None` if the client is unlimited under this rule.
    pub fn select(&self, rule: &'a Rule) -> Result<Option<Selection<'_>>, Error> {
        let mut selection = Selection::unadjusted(rule, self.subject(rule));
        Ok(self.fit_to_client(rule, &mut selection)?.then_some(selection))
    }

    /// Applies the client's override, terms, tier, class and calendar. Returns false if the client is unlimited.
    /// Working in place saves a tenth of a decision.
    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn fit_to_client<'s>(&'s self, rule: &'a Rule, selection: &mut Selection<'s>) -> Result<bool, Error> {
        let adjusted = match self.override_limits(rule, selection.subject) {
            None if rule.terms.is_some() => self.own_limits(rule)?,
            overridden => overridden,
        };
        if !selection.adjust(adjusted.or_else(|| self.tier_limits(rule)), self.scale(rule)) {
            return Ok(false);
        }
        if !rule.classes.is_empty()
            && let Some(class) = Class::find(&rule.classes, &self.view)
        {
            selection.template = &class.template;
        }
        // `anchor` checks this too, but copying its result would slow every decision.
        if rule.calendar.is_some() {
            selection.anchor = self.anchor(rule)?;
        }
        selection.is_durable = selection.template.counters.iter().any(is_long_quota) && has_known_key(rule, &self.view);
        Ok(true)
    }

    #[inline]
    pub fn anchor(&self, rule: &Rule) -> Result<Option<Anchor>, Error> {
        rule.calendar.as_ref().map(|calendar| self.planner.values.anchor(calendar, rule, &self.view)).transpose()
    }

    #[inline]
    pub fn tracker(&self) -> &'a Tracker {
        &self.planner.tracker
    }

    #[inline]
    pub fn subject(&self, rule: &Rule) -> u128 {
        match self.last_subject.get() {
            _ if rule.key.is_empty() => self.planner.global_subject,
            Some((number, subject)) if number == rule.key_number => subject,
            _ => {
                let subject = self.view.subject(&rule.key, rule.captures(), &self.planner.hasher);
                self.last_subject.set(Some((rule.key_number, subject)));
                subject
            }
        }
    }

    /// An operator's override wins over the policy's. Both go by the first part of the key.
    #[inline]
    pub fn override_limits(&self, rule: &'a Rule, subject: u128) -> Option<&'a AdjustedLimits> {
        if self.effective.overrides.is_empty() && rule.overrides.is_empty() {
            return None;
        }
        self.find_override(rule, subject)
    }

    fn find_override(&self, rule: &'a Rule, subject: u128) -> Option<&'a AdjustedLimits> {
        let first = self.view.key_part(rule.key.first()?, rule.captures());
        let first_subject = if rule.key.len() == 1 { subject } else { self.planner.hasher.hash(&[first.part()]) };
        let operators = self.admin_override(rule, first_subject).map(|found| &*found.adjusted);
        operators.or_else(|| rule.overrides.get(&self.policy.hasher.hash(&[first.part()])))
    }

    /// `subject` is that of the first attribute of the rule's key.
    pub fn admin_override(&self, rule: &Rule, subject: u128) -> Option<&'a AdminOverride> {
        let found = self.effective.overrides.get(&rule.override_family.key(subject))?;
        (found.expires_at == END_OF_TIME || found.expires_at > self.planner.store.now()).then_some(found)
    }

    /// The client's own terms, if the rule has `limit_from`.
    pub fn own_limits(&self, rule: &Rule) -> Result<Option<&AdjustedLimits>, Error> {
        Ok(self.planner.values.terms(rule, &self.view)?.map(|terms| self.held_terms.hold(terms)))
    }

    #[inline]
    pub fn tier_limits(&self, rule: &'a Rule) -> Option<&'a AdjustedLimits> {
        rule.tier_limits(&self.view)
    }

    /// The factor of load and reputation. One client's reputation must not shrink a counter that all share.
    #[inline]
    pub fn scale(&self, rule: &Rule) -> Factor {
        let factor = if rule.key.is_empty() { Factor::ONE } else { self.reputation_factor };
        if !rule.follows_load() {
            return factor;
        }
        factor * rule.load_factor(*self.load.get_or_init(|| self.planner.load.level()))
    }

    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn cost(&self, rule: &'a Rule) -> Result<RuleCost, Error> {
        let (attribute, estimate) = match &rule.cost {
            Cost::Fixed(amount) => return Ok(RuleCost { amount: *amount, estimated: false }),
            Cost::Of { attribute, estimate, .. } => (attribute, *estimate),
        };
        if attribute.source == Source::Cost && self.view.cost().is_none() && rule.unit() != Unit::Money {
            return Ok(RuleCost::of_unknown(estimate));
        }
        self.given_cost(rule, attribute, estimate)
    }

    fn given_cost(&self, rule: &'a Rule, attribute: &Attribute, estimate: Option<u64>) -> Result<RuleCost, Error> {
        if attribute.in_body
            && let Some(reservation) = self.reservation(rule, estimate)?
        {
            return Ok(reservation);
        }
        // A client that repeats a header or parameter pays the highest value.
        let (mut highest, mut checked) = (None, Ok(()));
        self.view.each_value(attribute, rule.captures(), |value| match rule.read_cost(&value) {
            Ok(amount) => highest = highest.max(Some(amount)),
            Err(_) if checked.is_err() || value.with_text(str::is_empty) => {}
            Err(cause) => {
                checked = value.with_text(|text| self.planner.values.report(attribute, &self.view, text, cause))
            }
        });
        checked?;
        match highest {
            None if estimate.is_none() && rule.llm_measure().is_some() => {
                Err(Error::BodyNotSeen { rule: rule.name(), attribute: attribute.name.to_string() })
            }
            None if rule.unit() == Unit::Money && estimate.is_none() => {
                Err(Error::Input(format!("rule `{}` needs `{}`, such as $0.25", rule.name(), attribute.name)))
            }
            Some(amount) if attribute.in_body && self.view.sourced(attribute).may_be_absent() => {
                Ok(RuleCost { amount: amount.max(estimate.unwrap_or(1)), estimated: false })
            }
            Some(amount) => Ok(RuleCost { amount, estimated: false }),
            None => Ok(RuleCost::of_unknown(estimate)),
        }
    }

    /// The slot of a rule with `distinct` belongs to a value, not to a request.
    pub fn distinct_holder(&self, rule: &Rule) -> Option<u64> {
        let value = self.view.key_part(rule.distinct.as_ref()?, rule.captures());
        Some(self.planner.hasher.hash(&[value.part()]) as u64)
    }

    /// The hash of the account as it was typed, if the rule folds it and a success clears its failures.
    pub fn spelling(&self, rule: &Rule) -> Option<u64> {
        let account = rule.key.iter().find(|attribute| attribute.is_folded && rule.clear_on_success)?;
        Some(self.value(rule, account)?.with_text(|text| self.planner.hasher.hash(&[Part::Text(text)])) as u64)
    }

    /// A number for the slots of one request.
    pub fn new_holder(&self) -> u64 {
        self.planner.next_holder.fetch_add(1, Relaxed)
    }

    fn value(&self, rule: &Rule, attribute: &Attribute) -> Option<Value<'_>> {
        self.view.value(attribute, rule.captures())
    }
}
