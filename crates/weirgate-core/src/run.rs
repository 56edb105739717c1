use smallvec::SmallVec;

use crate::{Alternative, Charge, Micros, Plan, Reading, State, plan::INLINE};

pub type Readings = SmallVec<[Reading; INLINE]>;

/// How one group fared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// The first option that fits.
    Option(u32),
    /// No option fits.
    Refused,
    /// The store failed, and the group lets requests pass.
    Unchecked,
    /// The store failed, and the group refuses.
    Unavailable,
}

/// A store's answer to a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The store's time.
    pub now: Micros,
    /// One for each group.
    pub choices: SmallVec<[Choice; INLINE]>,
    /// One for each counter: after the charges if the plan was admitted, and else without them.
    pub readings: Readings,
    /// Whether it was decided without the store, so that its waits are not known.
    pub outage: bool,
}

impl Outcome {
    #[inline]
    pub fn admitted(&self) -> bool {
        self.choices.iter().all(|choice| matches!(choice, Choice::Option(_) | Choice::Unchecked))
    }

    /// The charges of each group's chosen option. They are applied if the plan was admitted.
    #[inline]
    pub fn chosen<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Charge> {
        plan.groups().zip(&self.choices).flat_map(|((_, options), choice)| match choice {
            Choice::Option(index) => options.get(*index as usize).charges,
            _ => &[],
        })
    }

    /// The charges that did not fit, in the groups that refused.
    pub fn refusing<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Charge> {
        let refused = plan.groups().zip(&self.choices).filter(|(_, choice)| **choice == Choice::Refused);
        refused
            .flat_map(|((_, options), _)| options.iter().flat_map(Alternative::conditions))
            .filter(|charge| !fits(plan, &self.readings, charge, self.now))
    }
}

#[inline]
fn fits(plan: &Plan, readings: &[Reading], charge: &Charge, now: Micros) -> bool {
    let index = charge.counter.index();
    readings[index].fits(&plan.counters()[index].limit, charge.cost, now)
}

/// Decides a plan from a reading of each of its counters. Each group sees the charges of the groups before it.
#[inline]
pub fn decide(plan: &Plan, before: &[Reading], now: Micros) -> Outcome {
    let mut outcome = Outcome { now, choices: SmallVec::new(), readings: SmallVec::from_slice(before), outage: false };
    let readings = outcome.readings.as_mut_slice();
    let mut admitted = true;
    for (_, options) in plan.groups() {
        let chosen =
            options.iter().position(|option| option.conditions().all(|charge| fits(plan, readings, charge, now)));
        for charge in chosen.map_or(&[][..], |index| options.get(index).charges) {
            let index = charge.counter.index();
            readings[index].charge(&plan.counters()[index], charge.cost, now);
        }
        admitted &= chosen.is_some();
        outcome.choices.push(chosen.map_or(Choice::Refused, |index| Choice::Option(index as u32)));
    }
    if !admitted {
        readings.copy_from_slice(before);
    }
    outcome
}

/// Decides a plan, given the state of each of its counters, and commits it if the plan says so.
///
/// Even a refusal moves the states to `now` and under the plan's limits, which is what makes its wait exact.
#[inline]
pub fn run(plan: &Plan, states: &mut [State], now: Micros) -> Outcome {
    let counters = plan.counters();
    assert_eq!(counters.len(), states.len(), "a plan needs one state for each counter");
    let mut before = Readings::new();
    for (state, counter) in states.iter_mut().zip(counters) {
        if plan.commit {
            state.advance(counter, now);
        }
        before.push(state.read(counter, now));
    }
    let outcome = decide(plan, &before, now);
    if plan.commit && outcome.admitted() {
        outcome.chosen(plan).for_each(|charge| {
            let index = charge.counter.index();
            states[index].charge(&counters[index], charge.cost, now);
        });
    }
    outcome
}
