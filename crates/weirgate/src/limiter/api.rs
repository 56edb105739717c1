//! The public methods of a limiter.

use std::{fmt, sync::Arc};

use weirgate_core::{Decision, Micros, Plan};

use super::{
    admin::{
        Actions, Ban, BanAnswer, ClearAnswer, Client, Directory, Expiry, Explanation, Grant, Granted, HistoryLister,
        Inspection, Inspector, ListQuery, Override, OverrideAnswer, Page, RefundAnswer, ResetAnswer, Target,
        UnbanAnswer, UsagePage, UsageQuery,
    },
    background::{Background, StoreRuntime},
    decide::{Admission, Decider},
    effective::PolicyRef,
    fleet::{Fleet, FleetReader},
    plan_builder::Settler,
    planner::Planner,
    reload::{Reloaded, Reloader},
    settlement::Settlement,
    tickets::Tickets,
    together::{Ask, Together},
};
use crate::{
    Adjustment, Clock, Error, Policy, Reply, Request,
    load::LoadMeter,
    observe::{Observer, Pseudonym, Reloads, Snapshot, TopClients, Traffic},
    request::Identified,
    store::Store,
};

/// Decides requests by a [`Policy`]. Clones are cheap, and share their counters.
///
/// ```
/// use weirgate::{Limiter, Policy, Request};
///
/// let limiter = Limiter::new(Policy::from_limit("1/minute")?)?;
/// let request = Request::new().with("user", "ann");
/// assert!(limiter.check(&request).wait()?.allowed);
/// assert_eq!(limiter.check(&request).wait()?.status(), 429);
/// # Ok::<(), weirgate::Error>(())
/// ```
#[derive(Clone)]
pub struct Limiter(pub(super) Arc<Parts>);

/// What a limiter delegates to. No part can reach this struct.
pub(super) struct Parts {
    pub planner: Arc<Planner>,
    pub decider: Arc<Decider>,
    pub tickets: Arc<Tickets>,
    pub reloader: Arc<Reloader>,
    pub directory: Arc<Directory>,
    pub inspector: Inspector,
    pub fleet: Arc<FleetReader>,
    pub actions: Actions,
    pub history: HistoryLister,
    pub observer: Arc<Observer>,
    pub background: Arc<Background>,
    pub load: Arc<LoadMeter>,
    pub clock: Clock,
}

/// # Deciding
impl Limiter {
    /// Decides a request, and charges it if it is allowed. If the decision has a `ticket`, pass that to
    /// [`settle`](Self::settle) when the request has ended.
    pub fn check(&self, request: &Request<'_>) -> Reply<Result<Decision, Error>> {
        self.0.decider.decide(request, Settler::Ticket)
    }

    /// Answers as [`check`](Self::check) would, and charges nothing.
    pub fn peek(&self, request: &Request<'_>) -> Reply<Result<Decision, Error>> {
        self.0.decider.decide(request, Settler::Nobody)
    }

    /// [`check`](Self::check) for a request that runs in this process: a [`Hold`](crate::Hold) renews its slots and
    /// frees them.
    pub fn admit(&self, request: &Request<'_>) -> Reply<Result<Admission, Error>> {
        self.0.decider.decide(request, Settler::Hold)
    }

    /// [`admit`](Self::admit) for a request that may turn out not to count: [`Hold::cancel`](crate::Hold::cancel)
    /// gives back all that it was charged. Its decision has no ticket.
    pub fn admit_provisional(&self, request: &Request<'_>) -> Reply<Result<Admission, Error>> {
        self.0.decider.decide(request, Settler::ProvisionalHold)
    }

    /// Decides several requests at once: all are charged, or none. A counter that several lead to is charged once, at
    /// the highest of their costs. `timeout` is the longest wait for a lookup, for a remote store, and for a turn in a
    /// leaky bucket: a request whose turn is further off is refused.
    pub fn check_together(&self, asks: &[Ask<'_>], timeout: Option<Micros>) -> Reply<Result<Together, Error>> {
        self.0.decider.decide_together(asks, timeout, false)
    }

    /// [`check_together`](Self::check_together) for costs that may already have been spent: they are charged even if
    /// a limit refuses them.
    pub fn charge_together(&self, asks: &[Ask<'_>], timeout: Option<Micros>) -> Reply<Result<Together, Error>> {
        self.0.decider.decide_together(asks, timeout, true)
    }

    /// Decides a plan that the caller has built without the policy's rules, and counts it in the metrics and the top
    /// clients. Each group's first counter stands for its client. Rule names become metric labels, so they must not
    /// come from a request.
    pub fn check_plan(&self, plan: Plan) -> Reply<Result<Decision, Error>> {
        self.0.decider.decide_plan(plan)
    }

    /// Frees a ticket's slots, and corrects each charge whose cost or outcome `settlement` gives. The others stay open.
    ///
    /// Returns false if nothing of the ticket was open: it has expired, or is already settled. During an outage it
    /// returns true, and takes effect when the store is back.
    pub fn settle(&self, ticket: &str, settlement: &Settlement) -> Reply<Result<bool, Error>> {
        self.0.tickets.settle(ticket, settlement)
    }

    /// Gives a ticket's slots a new `slot_timeout`. Returns false if they have been lost, or the ticket is not open.
    pub fn renew(&self, ticket: &str) -> Reply<Result<bool, Error>> {
        self.0.tickets.renew(ticket)
    }

    /// Verifies the request's credentials by the policy's `identity`, if it has one. The request keeps the result, so
    /// that deciding it does not verify them again.
    #[inline]
    pub fn identify(&self, request: &mut Request<'_>) -> Option<Identified> {
        self.0.planner.identify(request)
    }

    /// The request once the application has been asked about its key, if it has to be.
    pub(crate) fn look_up(&self, request: &Request<'_>) -> Option<Reply<Request<'static>>> {
        self.0.planner.look_up(request)
    }

    /// Appends the values of a rule's key, as they are in this request. Returns false if there is no such rule.
    #[doc(hidden)]
    pub fn write_subject(&self, rule: &str, request: &Request<'_>, text: &mut String) -> bool {
        self.0.planner.write_key(rule, request, text)
    }
}

/// # The policy
impl Limiter {
    /// The policy in force.
    #[inline]
    pub fn policy(&self) -> PolicyRef {
        self.0.planner.policy()
    }

    /// Reads the policy again from where it came. If that fails, the old one stays in force. Both results are logged.
    pub fn reload(&self) -> Result<Reloaded, Error> {
        self.0.reloader.change(Policy::reread, false)
    }

    /// Puts another policy in force. It is refused if it would need another store.
    pub fn replace(&self, policy: Policy) -> Result<Reloaded, Error> {
        self.0.reloader.change(|_| Ok(policy), false)
    }

    /// How often reloading has succeeded and failed.
    pub fn reloads(&self) -> Reloads {
        self.0.reloader.reloads()
    }

    /// Counts a reload of the rules that the caller keeps for [`check_plan`](Self::check_plan).
    #[doc(hidden)]
    pub fn record_reload(&self, result: Result<(), String>) {
        self.0.reloader.record_external(result);
    }
}

/// # Admin actions
///
/// A change reaches every node within a second. During an outage of the store, those that need it fail.
impl Limiter {
    /// Says what [`check`](Self::check) would decide and why, and charges nothing.
    pub fn explain(&self, request: &Request<'_>) -> Reply<Result<Explanation, Error>> {
        let Some(request) = self.look_up(request) else { return self.0.inspector.explain(request) };
        let limiter = self.clone();
        request.then(move |request| limiter.0.inspector.explain(&request))
    }

    /// What a client has left under one rule, or under each that counts it, whatever the rules match.
    pub fn inspect<'a>(&self, target: impl Into<Target<'a>>, rule: Option<&str>) -> Reply<Result<Inspection, Error>> {
        self.0.inspector.inspect(&target.into(), rule)
    }

    /// Forgets what a client has used under one rule, or under each that counts it. A rule whose key is `global`
    /// is reset only by name.
    pub fn reset<'a>(&self, target: impl Into<Target<'a>>, rule: Option<&str>) -> Reply<Result<ResetAnswer, Error>> {
        self.0.actions.reset(&target.into(), rule)
    }

    /// Gives `cost` back to the limits that apply to a client now, under one rule or under each that counts it. Slots
    /// are left alone, and a rule on bytes or money is refunded only by name.
    pub fn refund<'a>(
        &self,
        target: impl Into<Target<'a>>,
        cost: u64,
        rule: Option<&str>,
    ) -> Reply<Result<RefundAnswer, Error>> {
        self.0.actions.refund(&target.into(), cost, rule)
    }

    /// The pseudonyms that stand for a client in [`top_clients`](Self::top_clients) and in the log: one for each key
    /// that the target gives.
    pub fn pseudonyms<'a>(&self, target: impl Into<Target<'a>>) -> Result<Vec<Pseudonym>, Error> {
        self.0.directory.pseudonyms(&target.into())
    }

    /// Refuses a client's requests, for a length of time or for good. The client may be a user, an address, a range,
    /// any attributes that the policy reads, or a pseudonym from any node's lists. Exempt requests still pass.
    pub fn ban_target<'a>(
        &self,
        target: impl Into<Target<'a>>,
        expiry: impl Into<Expiry>,
    ) -> Reply<Result<BanAnswer, Error>> {
        self.0.actions.ban(&target.into(), expiry.into())
    }

    /// Lifts a client's bans and returns them. Its reputation and its earlier bans are forgotten.
    pub fn unban_target<'a>(&self, target: impl Into<Target<'a>>) -> Reply<Result<UnbanAnswer, Error>> {
        self.0.actions.unban(&target.into())
    }

    /// [`ban_target`](Self::ban_target) for a client that is known to be a user, or an address.
    pub fn ban(&self, client: Client<'_>, length: Micros) -> Reply<Result<(), Error>> {
        self.0.actions.ban_client(client, length)
    }

    /// Undoes [`ban`](Self::ban).
    pub fn unban(&self, client: Client<'_>) -> Reply<Result<(), Error>> {
        self.unban_target(&client.request()).map(|result| result.map(drop))
    }

    /// The bans in force, those that last longest first.
    pub fn bans(&self) -> Vec<Ban> {
        self.find_bans(ListQuery::default()).rows
    }

    /// A page of [`bans`](Self::bans).
    pub fn find_bans(&self, query: ListQuery<'_>) -> Page<Ban> {
        self.0.directory.bans(query)
    }

    /// Gives a client another limit under a rule, for a length of time or for good. It goes by the first attribute of
    /// the key.
    pub fn override_target<'a>(
        &self,
        rule: &str,
        target: impl Into<Target<'a>>,
        limit: Adjustment,
        expiry: impl Into<Expiry>,
    ) -> Reply<Result<OverrideAnswer, Error>> {
        self.0.actions.set_override(rule, &target.into(), limit, expiry.into())
    }

    /// Removes a client's override and returns it.
    pub fn clear_target<'a>(&self, rule: &str, target: impl Into<Target<'a>>) -> Reply<Result<ClearAnswer, Error>> {
        self.0.actions.clear_override(rule, &target.into())
    }

    /// [`override_target`](Self::override_target) for a `key` that is always read as the value of the first attribute
    /// of the rule's key, even if it looks like an address or a pseudonym.
    pub fn set_override(
        &self,
        rule: &str,
        key: &str,
        limit: Adjustment,
        ttl: Option<Micros>,
    ) -> Reply<Result<(), Error>> {
        let request = self.0.directory.request_with_key(Some(rule), key);
        self.0.actions.write_override(rule, &(&request).into(), limit, ttl.into())
    }

    /// Undoes [`set_override`](Self::set_override).
    pub fn clear_override(&self, rule: &str, key: &str) -> Reply<Result<(), Error>> {
        let request = self.0.directory.request_with_key(Some(rule), key);
        self.clear_target(rule, &request).map(|result| result.map(drop))
    }

    /// The operators' overrides in force, by rule.
    pub fn overrides(&self) -> Vec<Override> {
        self.find_overrides(ListQuery::default()).rows
    }

    /// A page of [`overrides`](Self::overrides).
    pub fn find_overrides(&self, query: ListQuery<'_>) -> Page<Override> {
        self.0.directory.overrides(query)
    }
}

/// # Usage and credits
impl Limiter {
    /// A page of what clients have used under a rule that has `history`.
    pub fn usage(&self, rule: &str, query: &UsageQuery<'_>) -> Reply<Result<UsagePage, Error>> {
        self.0.history.usage(rule, query)
    }

    /// Gives a client credits, which are spent once the rule's calendar quota is, and outlive its period. They reach
    /// every node within a second.
    pub fn grant<'a>(
        &self,
        rule: &str,
        target: impl Into<Target<'a>>,
        grant: Grant<'_>,
    ) -> Reply<Result<Granted, Error>> {
        self.0.actions.grant(rule, &target.into(), grant)
    }
}

/// # Metrics
impl Limiter {
    /// Every metric, in Prometheus's text format. No label names a client.
    pub fn metrics(&self) -> String {
        self.snapshot().into_metrics()
    }

    /// The same figures as numbers.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            traffic: Traffic { lookups: self.0.planner.lookup_counts(), ..self.0.observer.traffic(&self.policy()) },
            store: self.store().status(),
            load: self.0.background.current_load(),
            reloads: self.reloads(),
        }
    }

    /// The clients that have lately used most, and been refused most, by this limiter alone.
    pub fn top_clients(&self) -> TopClients {
        self.0.fleet.own_top_clients()
    }

    /// Every process that shares this limiter's store and namespace, with their top clients and their traffic.
    pub fn fleet(&self) -> Reply<Fleet> {
        self.0.fleet.read()
    }

    /// Whether decisions are counted. See [`Builder::metrics`](crate::Builder::metrics).
    pub fn metrics_enabled(&self) -> bool {
        self.0.observer.is_enabled()
    }
}

/// # What it runs on
impl Limiter {
    /// The load that rules with `load:` follow.
    pub fn load(&self) -> &LoadMeter {
        &self.0.load
    }

    /// The clock that it was built with.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// The store that holds its counters.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.runtime().store
    }

    /// Its store and thread, which another limiter can share through [`Builder::runtime`](crate::Builder::runtime).
    pub fn runtime(&self) -> &Arc<StoreRuntime> {
        self.0.background.runtime()
    }

    /// Frees the slots of its running requests, hands back its leases, reports what it has admitted by itself, and takes
    /// this node off the store's list. It blocks for about two seconds at most.
    ///
    /// Call it when the process is about to end without running destructors or exit handlers. It covers every limiter
    /// that shares this one's [`runtime`](Self::runtime). Later requests are still decided, each by the store.
    pub fn close(&self) {
        self.0.background.close();
    }

    /// Does now what the limiter's thread does by itself, for a caller that moves the clock.
    pub fn tick(&self) {
        self.0.background.tick();
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("policy", &*self.policy()).finish_non_exhaustive()
    }
}
