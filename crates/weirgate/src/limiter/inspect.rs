//! Explains a request, and inspects or resets a client's counters.

use serde::Serialize;
use weirgate_core::{Counter, Decision, MILLISECOND, Outcome, Plan, RESET, Reading, report};

use super::{
    Ban, Limiter, Target,
    decide::Screening,
    draft::Draft,
    orders::{expires_ms, flatten},
    planner::{Planner, Selection},
    target::{Found, no_rule},
};
use crate::{
    Error, Reply, Request,
    key::Part,
    observe::{KeyKind, Pseudonym, Ruling},
    policy::{
        Rule,
        attribute::{Attribute, Source},
        rule::Terms,
    },
    store::{StoreError, forced},
};

/// What would become of a request, and why.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    pub outcome: Ruling,
    /// What [`Limiter::check`] would answer.
    pub decision: Decision,
    pub exempt: bool,
    pub tier: Option<String>,
    /// The rules that match, as they stand before the request.
    #[serde(flatten)]
    pub state: Inspection,
}

/// How a client stands.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Inspection {
    pub bans: Vec<Ban>,
    pub rules: Vec<RuleStanding>,
}

/// How a client stands under one rule.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RuleStanding {
    pub rule: &'static str,
    /// `None` if the rule's key is `global`.
    pub client: Option<Pseudonym>,
    /// What it is counted by, such as `user=ann`. A value that may be a credential is left out.
    pub key: Vec<String>,
    /// The tier or override that applies.
    pub terms: Option<Applied>,
    /// Whether a tier or override may apply that the target does not reveal, so that the true limits may differ.
    pub assumed: bool,
    /// The multiplier of load and reputation.
    pub scale: f64,
    /// What the rule would charge and decide, in an explanation.
    pub cost: Option<u64>,
    pub outcome: Option<Ruling>,
    /// Empty if the client is unlimited.
    pub limits: Vec<Balance>,
}

/// A tier or an override.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Applied {
    /// `tier`, `policy` for an override in the policy, or `admin` for an operator's.
    pub source: &'static str,
    pub limit: String,
    /// When it ends, in Unix milliseconds, if it does.
    pub expires_ms: Option<u64>,
}

/// What is left of one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Balance {
    pub name: &'static str,
    pub limit: u64,
    pub remaining: u64,
    /// The time until it is whole again.
    pub reset_ms: u64,
}

/// Counters that were reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Cleared {
    pub rule: &'static str,
    /// `None` if the rule's key is `global`.
    pub client: Option<Pseudonym>,
}

/// A rule's standing, and the counters that its balances will be read from.
type Unread = (RuleStanding, Vec<Counter>);

impl Limiter {
    /// Says what [`check`](Self::check) would decide and why, and charges nothing.
    pub fn explain(&self, request: &Request<'_>) -> Reply<Result<Explanation, Error>> {
        let live = self.0.live.load_full();
        let mut planner = Planner::new(&self.0, &live, request);
        let screening = planner.screen();
        let (found, mut draft, mut unread) = (Found { planner, recalled: None }, Draft::default(), Vec::new());
        let planner = &found.planner;
        let exempt = matches!(screening, Screening::Exempt);
        let planned = planner.each_rule(|rule| {
            if !exempt {
                let (selection, price) = (planner.select(rule)?, planner.price(rule)?);
                selection.iter().for_each(|selection| draft.add(planner, selection, price));
                let (standing, counters) = self.standing(&found, rule, planner.subject(rule), selection);
                unread.push((
                    RuleStanding {
                        cost: Some(price.amount),
                        outcome: Some(Ruling::Allowed),
                        assumed: false,
                        ..standing
                    },
                    counters,
                ));
            }
            Ok(())
        });
        if let Err(error) = planned {
            return Reply::now(Err(error));
        }
        draft.plan.commit = false;
        let (screened, tier) =
            (screening.decision(self), planner.facts.tier().map(|tier| tier.into_text().into_owned()));
        let (state, outcome) = (self.read(self.bans_of(&found), unread), self.ask(&draft.plan));
        Reply::eager(async move {
            let (mut state, outcome) = (state.await?, outcome.await?);
            let limited = state.rules.iter_mut().filter(|standing| !standing.limits.is_empty());
            for (standing, (_, ruling)) in limited.zip(Ruling::of_groups(&draft.plan, &outcome)) {
                standing.outcome = Some(ruling);
            }
            let decision = screened.unwrap_or_else(|| report(&draft.plan, &outcome));
            Ok(Explanation { outcome: Ruling::of(&decision), decision, exempt, tier, state })
        })
    }

    /// What a client has left under one rule, or under each that counts it, whatever the rules match.
    pub fn inspect<'a>(&self, target: impl Into<Target<'a>>, rule: Option<&str>) -> Reply<Result<Inspection, Error>> {
        flatten(self.with_target(&target.into(), rule, |found, rule| {
            let (rules, bans) = (found.rules(rule)?, self.bans_of(found));
            if rules.is_empty() && bans.is_empty() {
                return Err(no_rule(found));
            }
            let unread = rules
                .into_iter()
                .map(|(rule, subject)| Ok(self.standing(found, rule, subject, found.select(rule, subject)?)));
            Ok(self.read(bans, unread.collect::<Result<_, Error>>()?))
        }))
    }

    /// Forgets what a client has used under one rule, or under each that counts it. A rule whose key is `global`
    /// is reset only by name.
    pub fn reset<'a>(&self, target: impl Into<Target<'a>>, rule: Option<&str>) -> Reply<Result<Vec<Cleared>, Error>> {
        flatten(self.with_target(&target.into(), rule, |found, rule| {
            let rules = Some(found.rules(rule)?).filter(|rules| !rules.is_empty()).ok_or_else(|| no_rule(found))?;
            let mut counters = Vec::new();
            for &(rule, subject) in &rules {
                // The client may have used the counters of any tier or class, as well as those that apply now.
                counters.extend(found.select(rule, subject)?.iter().flat_map(counters_of));
                let meters = rule.meters().into_iter();
                counters.extend(meters.map(|meter| Counter::new(meter.family.key(subject), meter.limit, meter.label)));
            }
            counters.retain(|counter| !counter.limit.is_closed());
            counters.sort_by_key(|counter| counter.key);
            counters.dedup_by_key(|counter| counter.key);
            self.need_store()?;
            let plan = forced(counters.into_iter().map(|counter| (Counter { lease: false, ..counter }, RESET)));
            let cleared = |(rule, subject)| Cleared { client: self.client_under(rule, subject), rule: rule.name() };
            let cleared = rules.into_iter().map(cleared).collect();
            Ok(self.ask(&plan).map(|outcome| outcome.map(|_| cleared)))
        }))
    }

    fn client_under(&self, rule: &Rule, subject: u128) -> Option<Pseudonym> {
        (!rule.key.is_empty()).then(|| self.pseudonym(&(subject, KeyKind::of(&rule.key))))
    }

    fn standing<'a>(
        &self,
        found: &Found<'a>,
        rule: &'a Rule,
        subject: u128,
        selection: Option<Selection<'_>>,
    ) -> Unread {
        let terms = found.terms(rule, subject).map(|(terms, source)| {
            let record_key = found.lead_subject(rule, subject).map(|lead| rule.override_family.key(lead));
            let until = self.0.household.overrides.read(|records| Some(records.get(&record_key?)?.expires_at));
            let expires_ms = until.filter(|_| source == "admin").and_then(expires_ms);
            Applied { source, limit: terms.adjustment.to_string(), expires_ms }
        });
        let hides_terms = match found.recalled {
            Some(_) => !rule.tiers.is_empty() || !rule.overrides.is_empty(),
            None => !rule.tiers.is_empty() && found.planner.facts.tier().is_none(),
        };
        let standing = RuleStanding {
            rule: rule.name(),
            client: self.client_under(rule, subject),
            key: found.describe_key(rule),
            assumed: terms.is_none() && hides_terms,
            terms,
            scale: found.planner.pressure(rule).scale(1_000_000) as f64 / 1e6,
            cost: None,
            outcome: None,
            limits: Vec::new(),
        };
        (standing, selection.iter().flat_map(counters_of).collect())
    }

    fn read(&self, bans: Vec<Ban>, unread: Vec<Unread>) -> Reply<Result<Inspection, Error>> {
        let counters = unread.iter().flat_map(|(_, counters)| counters);
        let mut plan = forced(counters.map(|counter| (Counter { lease: false, ..*counter }, 0)));
        plan.commit = false;
        self.ask(&plan).map(move |outcome| {
            let Outcome { readings, now, .. } = outcome?;
            let balance = |Counter { key, limit, label, .. }: Counter| {
                let reading = plan.find(key).map_or(Reading::Unknown, |counter| readings[counter.index()]);
                let (remaining, reset_ms) =
                    (reading.remaining(&limit, now), reading.reset(&limit, now).div_ceil(MILLISECOND));
                Balance { name: label.name, limit: limit.capacity, remaining, reset_ms }
            };
            let complete = |(standing, counters): Unread| RuleStanding {
                limits: counters.into_iter().map(balance).collect(),
                ..standing
            };
            Ok(Inspection { bans, rules: unread.into_iter().map(complete).collect() })
        })
    }

    /// The store's own answer. One that stands in for it during an outage would mislead an operator.
    fn ask(&self, plan: &Plan) -> Reply<Result<Outcome, Error>> {
        if plan.counters().is_empty() {
            return Reply::now(Ok(weirgate_core::run(plan, &mut [], self.0.store.now())));
        }
        let limiter = self.clone();
        self.0.store.apply(plan).map(move |outcome| match outcome? {
            Outcome { outage: true, .. } => {
                limiter.need_store().and(Err(StoreError("the store did not answer".into()).into()))
            }
            outcome => Ok(outcome),
        })
    }
}

fn counters_of<'a>(selection: &'a Selection<'_>) -> impl Iterator<Item = Counter> + 'a {
    selection.recipe.meters.iter().map(|meter| selection.counter(meter))
}

impl<'a> Found<'a> {
    fn select(&self, rule: &'a Rule, subject: u128) -> Result<Option<Selection<'a>>, Error> {
        match self.recalled {
            Some(_) => Ok(Selection::new(
                rule,
                subject,
                self.terms(rule, subject).map(|(terms, _)| terms),
                self.planner.pressure(rule),
            )),
            None => self.planner.select(rule),
        }
    }

    /// What an override goes by.
    fn lead_subject(&self, rule: &Rule, subject: u128) -> Option<u128> {
        if rule.key.len() == 1 { Some(subject) } else { self.subject(rule, rule.key.get(..1)?) }
    }

    /// The terms that the planner chooses, and where they come from.
    fn terms(&self, rule: &'a Rule, subject: u128) -> Option<(&'a Terms, &'static str)> {
        let Planner { live, shared, .. } = self.planner;
        let operators =
            self.lead_subject(rule, subject).and_then(|lead| live.overrides.get(rule, lead, &*shared.store));
        if operators.is_some() || self.recalled.is_some() {
            return operators.map(|terms| (terms, "admin"));
        }
        let written = self.planner.override_terms(rule, subject).map(|terms| (terms, "policy"));
        written.or_else(|| self.planner.tier_terms(rule).map(|terms| (terms, "tier")))
    }

    fn describe_key(&self, rule: &Rule) -> Vec<String> {
        let describe = |attribute: &Attribute| {
            let name = &*attribute.name;
            let may_be_secret = name == "session" || (name.contains('.') && attribute.source != Source::Capture);
            match self.planner.facts.key_part(attribute, &[rule.matcher.as_ref()]).part() {
                _ if self.recalled.is_some() => name.to_owned(),
                Part::Missing => format!("no {name}"),
                address @ Part::Address(_) if attribute.source != Source::Address => {
                    format!("no {name}, so ip={address}")
                }
                _ if may_be_secret => name.to_owned(),
                value => format!("{name}={value}"),
            }
        };
        rule.key.iter().map(describe).collect()
    }
}
