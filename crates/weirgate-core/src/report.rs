use crate::{
    Algorithm, Alternative, Charge, Choice, Counter, Decision, Group, LimitStatus, MILLISECOND, Micros, Options,
    Outcome, Plan, Reading, Refusal, reading::UNKNOWN_WAIT,
};

/// A wait that nothing ends. It is the largest, so `min` and `max` treat it rightly.
const NEVER: Micros = Micros::MAX;

/// Works out what remains and how long to wait. Waits round up to the millisecond.
#[inline(always)]
pub fn report(plan: &Plan, outcome: &Outcome) -> Decision {
    let mut decision = Decision::allow(outcome.now);
    fill(&mut decision, plan, outcome);
    decision
}

/// Apart from `report`, so that the decision is built where its caller wants it and never copied.
fn fill(decision: &mut Decision, plan: &Plan, outcome: &Outcome) {
    let (counters, Outcome { readings, now, outage, .. }) = (plan.counters(), outcome);
    let listed = Listed { first: 0, rest: vec![false; counters.len().saturating_sub(64)] };
    let mut report = Report { counters, readings, now: *now, outage: *outage, decision, listed, position: 0 };
    let mut wait = 0;
    for ((group, options), choice) in plan.groups().zip(&outcome.choices) {
        match *choice {
            Choice::Option(0) if !options.get(0).degraded => report.charged(group, options.get(0)),
            Choice::Option(index) => report.passed_otherwise(group, options, index as usize),
            Choice::Refused => wait = wait.max(report.refused(group, options)),
            Choice::Unchecked => {}
            Choice::Unavailable => {
                report.deny(group, Refusal::Unavailable);
                wait = wait.max(UNKNOWN_WAIT);
            }
        }
        report.position += 1;
    }
    if !decision.allowed {
        (decision.degraded, decision.delay_ms, decision.retry_after_ms) = (false, 0, in_millis(wait));
    }
}

#[inline]
fn in_millis(wait: Micros) -> Option<u64> {
    (wait != NEVER).then(|| wait.div_ceil(MILLISECOND))
}

struct Report<'a> {
    counters: &'a [Counter],
    readings: &'a [Reading],
    now: Micros,
    outage: bool,
    decision: &'a mut Decision,
    listed: Listed,
    /// The place of the group in hand.
    position: u32,
}

/// Which counters are already in the decision.
struct Listed {
    first: u64,
    rest: Vec<bool>,
}

impl Listed {
    /// Returns false if it was already listed.
    #[inline(always)]
    fn insert(&mut self, index: usize) -> bool {
        let before = self.first;
        match index.checked_sub(64) {
            None => self.first |= 1 << index,
            Some(index) => return !std::mem::replace(&mut self.rest[index], true),
        }
        self.first != before
    }
}

impl Report<'_> {
    #[inline(always)]
    fn charged(&mut self, group: &Group, option: Alternative<'_>) {
        for charge in option.conditions() {
            self.push(group, charge, 0);
            let index = charge.counter.index();
            let delay = self.readings[index].delay(&self.counters[index].limit, charge.cost, self.now);
            if delay > 0 && !group.shadow {
                self.decision.delay_ms = self.decision.delay_ms.max(delay.div_ceil(MILLISECOND));
            }
        }
    }

    fn passed_otherwise(&mut self, group: &Group, options: Options<'_>, index: usize) {
        let chosen = options.get(index);
        if group.shadow && index > 0 && index + 1 == options.iter().len() {
            return options.get(0).conditions().for_each(|charge| self.list(group, charge, self.wait(charge)));
        }
        if chosen.degraded {
            self.decision.degraded |= !group.shadow;
            options.get(0).conditions().for_each(|charge| self.list(group, charge, 0));
        }
        self.charged(group, chosen);
    }

    /// Lists the option that will fit soonest, and returns its wait.
    fn refused(&mut self, group: &Group, options: Options<'_>) -> Micros {
        self.deny(group, Refusal::Limited);
        let wait_for = |option: Alternative<'_>| option.conditions().map(|charge| self.wait(charge)).max().unwrap_or(0);
        let Some((wait, soonest)) =
            options.iter().map(|option| (wait_for(option), option)).min_by_key(|(wait, _)| *wait)
        else {
            return NEVER;
        };
        if soonest.degraded {
            let also_in_soonest = |charge: &Charge| soonest.charges.iter().any(|other| other.counter == charge.counter);
            for charge in options.get(0).conditions() {
                self.list(group, charge, if also_in_soonest(charge) { self.wait(charge) } else { 0 });
            }
        }
        soonest.conditions().for_each(|charge| self.list(group, charge, self.wait(charge)));
        // Only a counter that an earlier group also charged can refuse and yet show room.
        if wait == 0 { UNKNOWN_WAIT } else { wait }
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

    fn wait(&self, charge: &Charge) -> Micros {
        let index = charge.counter.index();
        match self.readings[index].wait(&self.counters[index].limit, charge.cost, self.now) {
            Some(1..) if self.outage => UNKNOWN_WAIT,
            wait => wait.unwrap_or(NEVER),
        }
    }

    #[inline(never)]
    fn list(&mut self, group: &Group, charge: &Charge, wait: Micros) {
        self.push(group, charge, wait);
    }

    #[inline(always)]
    fn push(&mut self, group: &Group, charge: &Charge, wait: Micros) {
        let index = charge.counter.index();
        let (counter, reading, now) = (&self.counters[index], &self.readings[index], self.now);
        if matches!(reading, Reading::Unknown) || !self.listed.insert(index) {
            return;
        }
        let limit = &counter.limit;
        self.decision.limits.push(LimitStatus {
            name: counter.label.name,
            rule: group.rule,
            limit: limit.capacity,
            remaining: reading.remaining(limit, now),
            reset_ms: reading.reset(limit, now).div_ceil(MILLISECOND),
            shadow: group.shadow,
            refused: wait > 0,
            retry_after_ms: in_millis(wait),
            quota: limit.count,
            window: if limit.algorithm == Algorithm::Concurrency { 0 } else { limit.period.micros },
            unit: counter.label.unit,
            group: self.position,
        });
    }
}
