//! Finds each rule's tightest limit by replaying the traffic against one candidate after another.
//!
//! Candidates run in the real limiter, so tiers, costs and every algorithm count as they would in service.

use std::ops::ControlFlow;

use anyhow::Result;
use weirgate::{Policy, PolicyError, Rate, Rule};

use super::client::ClientId;
use super::client_counts::{ClientCounts, MAX_CLIENTS};
use super::line::Line;
use super::simulation::Simulation;
use super::summary::{RuleTotals, Suggestion, Suggestions, describe_limits};
use super::traffic::TrafficReader;

/// A count that no client reaches.
const NO_LIMIT: u64 = 1_000_000_000_000_000;

/// The numbers of a rule that the search varies: its rates in order, then its slots.
#[derive(Clone)]
struct RuleLimits {
    rates: Vec<Rate>,
    concurrency: Option<u64>,
}

impl RuleLimits {
    fn of(rule: &Rule) -> Self {
        Self { rates: rule.rates().to_vec(), concurrency: rule.concurrency() }
    }

    fn counts(&self) -> Vec<u64> {
        self.rates.iter().map(|rate| rate.count).chain(self.concurrency).collect()
    }

    fn with(mut self, position: usize, count: u64) -> Self {
        match self.rates.get_mut(position) {
            Some(rate) => rate.count = count,
            None => self.concurrency = Some(count),
        }
        self
    }

    fn unlimited(&self) -> Self {
        (0..self.counts().len()).fold(self.clone(), |limits, position| limits.with(position, NO_LIMIT))
    }

    fn apply(&self, policy: &Policy, rule: &str) -> Result<Policy, PolicyError> {
        let policy = if self.rates.is_empty() { policy.clone() } else { policy.with_limit(rule, &self.rates)? };
        match self.concurrency {
            Some(slots) => policy.with_concurrency(rule, slots),
            None => Ok(policy),
        }
    }
}

/// What one rule did to the traffic.
#[derive(Clone, Copy)]
struct TrialResult {
    clients: u64,
    clients_denied: u64,
    denied: u64,
}

pub struct LimitSearch<'a> {
    pub traffic: &'a TrafficReader,
    pub load: Option<f64>,
    pub share: f64,
}

impl LimitSearch<'_> {
    pub fn run(&self, policy: &Policy, totals: &[RuleTotals]) -> Result<Suggestions> {
        // Each rule is sized with the others unlimited, so that the suggestions hold together and one at a time.
        let remove_limits = |policy: Policy, rule: &Rule| {
            RuleLimits::of(rule).unlimited().apply(&policy, rule.name()).unwrap_or(policy)
        };
        let unlimited = policy.rules().fold(policy.clone(), remove_limits);
        let rules = policy.rules().zip(totals).map(|(rule, totals)| {
            let named =
                Suggestion { rule: totals.name.clone(), current: totals.limit.clone(), ..Suggestion::default() };
            if totals.requests == 0 {
                return Ok(Suggestion { obstacle: Some("no request matches it"), ..named });
            }
            Ok(match self.tighten(&unlimited, rule)? {
                Some((RuleLimits { rates, concurrency }, TrialResult { clients, clients_denied, denied })) => {
                    let limit = rates.iter().map(Rate::to_string).collect();
                    Suggestion { limit, concurrency, clients, clients_denied, denied, ..named }
                }
                None => Suggestion { obstacle: Some("its burst, tiers, overrides or classes refuse more"), ..named },
            })
        });
        Ok(Suggestions { share: self.share, rules: rules.collect::<Result<_>>()? })
    }

    /// Tightens each of the rule's limits in turn, as far as the share of refused clients allows.
    fn tighten(&self, policy: &Policy, rule: &Rule) -> Result<Option<(RuleLimits, TrialResult)>> {
        let current = RuleLimits::of(rule);
        let mut limits = current.unlimited();
        let Some(mut best) = self.trial(policy, rule.name(), &limits, u64::MAX)? else { return Ok(None) };
        // The small addition keeps 29% of 100 from rounding down to 28.
        let allowance = (self.share * best.clients as f64 + 1e-9) as u64;
        if best.clients_denied > allowance {
            return Ok(None);
        }
        for (position, guess) in current.counts().into_iter().enumerate() {
            let least = least_passing(guess, |count| {
                let trial = self.trial(policy, rule.name(), &limits.clone().with(position, count), allowance)?;
                best = trial.unwrap_or(best);
                Ok(trial.is_some())
            })?;
            limits = limits.with(position, least);
        }
        Ok(Some((limits, best)))
    }

    /// Returns `None` if the policy cannot take these limits, or as soon as they refuse more clients than `allowance`.
    fn trial(&self, policy: &Policy, rule: &str, limits: &RuleLimits, allowance: u64) -> Result<Option<TrialResult>> {
        let Ok(policy) = limits.apply(policy, rule) else { return Ok(None) };
        let mut simulation = Simulation::new(&policy, self.load);
        let (mut client, mut counts) = (ClientId::default(), ClientCounts::new(MAX_CLIENTS));
        let (mut denied, mut surely_denied) = (0, 0);
        let task = format!("Trying {} for {rule}", describe_limits(&limits.rates, limits.concurrency));
        self.traffic.read(&task, |entry, _| {
            let line = Line { entry, wanted: &self.traffic.wanted };
            let request = line.request();
            let Ok(Some(decision)) = simulation.run(line, &request) else { return Ok(ControlFlow::Continue(())) };
            let own = decision.limits.iter().filter(|limit| limit.rule == rule);
            if let Some(is_refused) = own.map(|limit| limit.refused).max() {
                client.identify(simulation.rule(rule).map(|rule| (&simulation, rule)), line, &request);
                denied += u64::from(is_refused);
                let is_exact = counts.is_exact();
                if let Some(record) = counts.count(&client.text, is_refused).filter(|_| is_refused) {
                    surely_denied += u64::from(is_exact && record.denied == 0);
                    record.denied += 1;
                }
            }
            Ok(if surely_denied > allowance { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let clients_denied = counts.count_where(|client| client.denied > 0).max(surely_denied);
        Ok((clients_denied <= allowance).then(|| TrialResult {
            clients: counts.count_where(|_| true),
            clients_denied,
            denied,
        }))
    }
}

/// The least count from 1 to [`NO_LIMIT`] that passes, given that the greatest does. It is also the last count that
/// `passes` accepted.
fn least_passing(guess: u64, mut passes: impl FnMut(u64) -> Result<bool>) -> Result<u64> {
    let (mut failed, mut passed) = (0, NO_LIMIT);
    let mut next = guess.clamp(1, NO_LIMIT - 1);
    while passed - failed > 1 {
        *(if passes(next)? { &mut passed } else { &mut failed }) = next;
        // Far from the answer, halve the number of digits to search instead of the range.
        next = match passed {
            NO_LIMIT => (failed * 4).min(failed.midpoint(passed)),
            _ if passed / 4 > failed + 1 => (u128::from(failed + 1) * u128::from(passed)).isqrt() as u64,
            _ => failed.midpoint(passed),
        };
    }
    Ok(passed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_the_least_count_in_few_trials() {
        for answer in (1..300).chain([123_456_789, NO_LIMIT]) {
            for guess in [0, 1, 100, 1_000_000] {
                let mut trials = 0;
                let found = least_passing(guess, |count| {
                    trials += 1;
                    Ok(count >= answer)
                });
                assert_eq!(found.unwrap(), answer);
                assert!(trials <= 2 * answer.ilog2() + 8, "{trials} trials for {answer} from {guess}");
            }
        }
    }
}
