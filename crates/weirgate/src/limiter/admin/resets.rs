//! Gives a client back what it has used, or a part of it.

use weirgate_core::{Counter, Group, Label, MAX_USE, Plan, Role, Unit};

use super::{
    actions::Actions,
    answers::{Cleared, RefundAnswer, ResetAnswer},
    client_limits::{ClientLimits, Limits},
    directory::Acted,
    interpretation::Interpretation,
    outage::{apply_without_fallback, require_store, reset_counters},
    target::{ResolvedTarget, Target},
};
use crate::{
    Error, Reply, Rule,
    limiter::{usage::current_total, wait_queue::pacing_counters},
};

impl Actions {
    pub fn reset(&self, target: &Target<'_>, rule: Option<&str>) -> Reply<Result<ResetAnswer, Error>> {
        let actions = self.clone();
        self.directory.with_target(target, rule, move |target, named| {
            let rules = target.rules(named)?;
            let counters = rules.iter().map(|&(rule, subject)| target.all_counters(rule, subject));
            let counters = counters.collect::<Result<Vec<_>, _>>()?;
            let before = actions.look_before_change(target, &rules, named, &counters)?;
            let mut counters = counters.concat();
            for &(rule, subject) in &rules {
                counters.extend(target.select(rule, subject)?.iter().flat_map(pacing_counters));
            }
            counters.retain(|counter| !counter.limit.is_closed());
            let written = reset_counters(&actions.store, counters);
            Ok(Reply::eager(async move {
                written.await?;
                before.await.map(|(reset, interpretation)| ResetAnswer { reset, interpretation })
            }))
        })
    }

    pub fn refund(&self, target: &Target<'_>, cost: u64, rule: Option<&str>) -> Reply<Result<RefundAnswer, Error>> {
        let actions = self.clone();
        self.directory.with_target(target, rule, move |target, named| {
            let (mut rules, mut counters) = (target.rules(named)?, Vec::new());
            // A cost with no rule is in requests, which say nothing of bytes or money.
            rules.retain(|(rule, _)| named.is_some() || !matches!(rule.unit(), Unit::Bytes | Unit::Money));
            let mut clients = Vec::new();
            for &(rule, subject) in &rules {
                counters.push(target.all_counters(rule, subject)?);
                clients.push((
                    ClientLimits::new(target, rule, subject, target.select(rule, subject)?),
                    rule.metering.clone(),
                    subject,
                ));
            }
            let before = actions.look_before_change(target, &rules, named, &counters)?;
            Ok(Reply::eager(async move {
                let (store, mut plan, cost) = (&actions.store, Plan::new(), -(cost.min(MAX_USE) as i64));
                for (mut client, metering, subject) in clients {
                    client.recall(&**store).await?;
                    let Limits { counters, options, .. } = &client.limits;
                    let preferred =
                        options.iter().take(1).flat_map(|option| &option.charges).map(|(index, _)| &counters[*index]);
                    let preferred = preferred.filter(|counter| !counter.limit.is_slots());
                    let mut refunded: Vec<_> = preferred.map(|counter| client.add_to(&mut plan, counter)).collect();
                    if let Some(metering) = metering
                        && let Some(total) = current_total(&**store, &metering, subject).await?
                    {
                        // A correction leaves the limit that the history shows.
                        refunded.push(plan.counter(Counter { role: Role::Correction, ..total }));
                    }
                    plan.group(Group::new(Label::DEFAULT.name)).option();
                    for counter in refunded {
                        plan.force(counter, cost);
                    }
                }
                apply_without_fallback(store, &plan).await?;
                before.await.map(|(refunded, interpretation)| RefundAnswer { refunded, interpretation })
            }))
        })
    }

    /// Says which of the rules have anything to give back. `counters` has those of each rule.
    fn look_before_change<'a>(
        &self,
        target: &ResolvedTarget<'a>,
        rules: &[(&'a Rule, u128)],
        named: Option<&Rule>,
        counters: &[Vec<Counter>],
    ) -> Acted<(Vec<Cleared>, Interpretation)> {
        if rules.is_empty() {
            return Err(target.no_rule());
        }
        require_store(&*self.store)?;
        let row = |(&(rule, subject), counters): (&(&Rule, u128), &Vec<Counter>)| {
            let client = target.labeller.pseudonym_under(rule, subject);
            let name = target.labeller.name(&target.client(rule, &rule.key, subject));
            let keys: Vec<_> = counters.iter().map(|counter| counter.key).collect();
            (Cleared { rule: rule.name(), client, name, was_used: false }, keys)
        };
        let rows: Vec<_> = rules.iter().zip(counters).map(row).collect();
        Ok(self.directory.survey(target, rules, named)?.run(&self.store, None).map(|findings| {
            let findings = findings?;
            let complete = |(row, keys): (Cleared, Vec<u128>)| Cleared {
                was_used: keys.iter().any(|key| findings.used.contains(key)),
                ..row
            };
            Ok((rows.into_iter().map(complete).collect(), findings.interpretation))
        }))
    }
}
