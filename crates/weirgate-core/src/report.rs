use std::cell::OnceCell;

use crate::{
    Alternative, Charge, Choice, Counter, Decision, Group, LimitStatus, MILLISECOND, Micros, Options, Outcome, Plan,
    Reading, Refusal, reading::UNKNOWN_WAIT, reserve,
};

/// The wait for a cost that can never fit. As the largest value, it needs no special case in `min` and `max`.
const NEVER: Micros = Micros::MAX;

/// Turns a store's outcome into a decision: what remains, and how long to wait. Waits round up to the millisecond.
///
/// Limits are listed in the order of the plan's groups. A counter that several groups charge is listed for each.
#[inline]
pub fn report(plan: &Plan, outcome: &Outcome) -> Decision {
    let mut decision = Decision::allow(outcome.now);
    report_into(&mut decision, plan, outcome);
    decision
}

/// [`report`], into a decision that is still [`Decision::allow`]. That saves copying it, which is a twentieth of its cost.
pub fn report_into(decision: &mut Decision, plan: &Plan, outcome: &Outcome) {
    let (counters, Outcome { readings, now, outage, .. }) = (plan.counters(), outcome);
    let mut report = Report { plan, counters, readings, now: *now, outage: *outage, decision, group_index: 0 };
    let (mut longest_wait, quota_left) = (0, OnceCell::new());
    for (group_index, ((group, options), choice)) in plan.groups().zip(&outcome.choices).enumerate() {
        report.group_index = group_index as u32;
        let (refusal, wait) = match *choice {
            Choice::Option(0) if !options.get(0).degraded => {
                for charge in options.get(0).conditions() {
                    report.push(group, charge, 0);
                    report.add_delay(group, charge);
                }
                continue;
            }
            Choice::Option(index) => match report.list_later_option(group, options, index as usize) {
                Some(wait) => (Refusal::Limited, wait),
                None => continue,
            },
            Choice::Refused => (Refusal::Limited, report.list_refused(group, options)),
            Choice::Unchecked => continue,
            Choice::Unavailable => (Refusal::Unavailable, UNKNOWN_WAIT),
        };
        if !(options.is_quota() && *quota_left.get_or_init(|| some_quota_admits(plan, outcome))) {
            report.deny(group, refusal);
            longest_wait = longest_wait.max(wait);
        }
    }
    if !decision.allowed {
        (decision.degraded, decision.delay_ms, decision.retry_after_ms) = (false, 0, in_millis(longest_wait));
    }
}

fn some_quota_admits(plan: &Plan, outcome: &Outcome) -> bool {
    let mut quotas = plan.groups().zip(&outcome.choices).filter(|((_, options), _)| options.is_quota());
    quotas.any(|((group, options), choice)| match *choice {
        Choice::Option(index) => group.shadow || !options.get(index as usize).over_limit,
        Choice::Unchecked => true,
        Choice::Refused | Choice::Unavailable => false,
    })
}

/// The charges to list for `option`. A degraded option is shown after the limits of the preferred one.
fn shown<'a>(options: Options<'a>, option: Alternative<'a>) -> impl Iterator<Item = &'a Charge> {
    let first = if option.degraded { options.get(0) } else { option };
    first.conditions().chain(option.conditions().filter(move |charge| !depends_on(first, charge)))
}

/// Whether `option` needs room in the counter of `charge`.
fn depends_on(option: Alternative<'_>, charge: &Charge) -> bool {
    option.conditions().any(|own| own.counter == charge.counter)
}

#[inline]
fn in_millis(wait: Micros) -> Option<u64> {
    (wait != NEVER).then(|| wait.div_ceil(MILLISECOND))
}

struct Report<'a> {
    plan: &'a Plan,
    counters: &'a [Counter],
    readings: &'a [Reading],
    now: Micros,
    outage: bool,
    decision: &'a mut Decision,
    /// The index in the plan of the group that is being reported.
    group_index: u32,
}

impl Report<'_> {
    /// Lists a group whose preferred option was not taken. Returns the wait if that refuses the request.
    fn list_later_option(&mut self, group: &Group, options: Options<'_>, index: usize) -> Option<Micros> {
        let chosen = options.get(index);
        let shadow_is_over = group.shadow && index > 0 && index + 1 == options.iter().len();
        if chosen.over_limit || shadow_is_over {
            let wait = self.list_unfit(group, options, options.get(0));
            return (!group.shadow).then_some(wait);
        }
        self.decision.degraded |= chosen.degraded && !group.shadow;
        shown(options, chosen).for_each(|charge| self.push(group, charge, 0));
        chosen.conditions().for_each(|charge| self.add_delay(group, charge));
        None
    }

    /// Lists the option that will fit soonest, and returns its wait.
    fn list_refused(&mut self, group: &Group, options: Options<'_>) -> Micros {
        let soonest = options.iter().min_by_key(|option| self.longest_wait(*option));
        soonest.map_or(NEVER, |soonest| self.list_unfit(group, options, soonest))
    }

    /// Lists an option that did not fit, and returns its wait.
    fn list_unfit(&mut self, group: &Group, options: Options<'_>, option: Alternative<'_>) -> Micros {
        let longest = self.longest_wait(option);
        // The readings can show room for a charge that did not fit, if another group charges the same counter.
        let least = if longest == 0 { UNKNOWN_WAIT } else { 0 };
        for charge in shown(options, option) {
            self.push(group, charge, if depends_on(option, charge) { self.wait(charge).max(least) } else { 0 });
        }
        longest.max(least)
    }

    fn deny(&mut self, group: &Group, refusal: Refusal) {
        self.decision.allowed = false;
        if self.decision.refusal != Some(Refusal::Limited) {
            self.decision.refusal = Some(refusal);
        }
        if !self.decision.denied_by.contains(&group.rule) {
            self.decision.denied_by.push(group.rule);
        }
    }

    fn longest_wait(&self, option: Alternative<'_>) -> Micros {
        option.conditions().map(|charge| self.wait(charge)).max().unwrap_or(0)
    }

    fn wait(&self, charge: &Charge) -> Micros {
        let index = charge.counter.index();
        let Some(cost) = reserve::own_part(self.plan, self.readings, charge, self.now) else { return 0 };
        match self.readings[index].wait(&self.counters[index].limit, cost, self.now) {
            Some(1..) if self.outage => UNKNOWN_WAIT,
            wait => wait.unwrap_or(NEVER),
        }
    }

    #[inline]
    fn add_delay(&mut self, group: &Group, charge: &Charge) {
        let index = charge.counter.index();
        let delay = self.readings[index].delay(&self.counters[index].limit, charge.cost, self.now);
        if delay > 0 && !group.shadow {
            self.decision.delay_ms = self.decision.delay_ms.max(delay.div_ceil(MILLISECOND));
        }
    }

    #[inline(always)] // A call would copy large values, and slow every decision.
    fn push(&mut self, group: &Group, charge: &Charge, wait: Micros) {
        let index = charge.counter.index();
        let (counter, reading, now) = (&self.counters[index], &self.readings[index], self.now);
        if matches!(reading, Reading::Unknown) {
            return;
        }
        let limit = &counter.limit;
        let in_reserve =
            if self.plan.has_reserves() { reserve::left(self.plan, self.readings, charge.counter, now) } else { 0 };
        self.decision.limits.push(LimitStatus {
            name: counter.label.name,
            rule: group.rule,
            limit: limit.capacity,
            remaining: reading.remaining(limit, now) + in_reserve,
            reset_ms: reading.reset(limit, now).div_ceil(MILLISECOND),
            shadow: group.shadow,
            refused: wait > 0,
            retry_after_ms: in_millis(wait),
            quota: limit.count,
            window: if limit.is_slots() { 0 } else { limit.period.micros },
            unit: counter.label.unit,
            group: self.group_index,
        });
    }
}
