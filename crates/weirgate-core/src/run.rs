use smallvec::SmallVec;

use crate::{
    Alternative, Charge, Counter, Micros, Options, Plan, Reading, State,
    plan::INLINE,
    reserve,
    shape::{Entries, Holders},
};

/// One reading for each counter of a plan.
pub type Readings = SmallVec<[Reading; INLINE]>;

/// The result of one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// The index of the first option that fits.
    Option(u32),
    /// No option fits.
    Refused,
    /// The store failed, and the group lets requests pass.
    Unchecked,
    /// The store failed, and the group refuses.
    Unavailable,
}

/// A store's answer to a plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The store's time.
    pub now: Micros,
    /// One for each group.
    pub choices: SmallVec<[Choice; INLINE]>,
    /// One for each counter: after the charges if the plan was admitted, and else without them.
    pub readings: Readings,
    /// Whether it was decided locally because the store was down, so that the true waits are not known.
    pub outage: bool,
    /// If the plan [has reserves](Plan::counter_with_reserves), the charges that each group's choice came to.
    pub splits: Option<Box<[Vec<Charge>]>>,
}

impl Outcome {
    /// [`decide`] for an outcome that so far holds only the readings. Working in place saves copying them.
    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn decide(&mut self, plan: &Plan, now: Micros) {
        self.now = now;
        if plan.groups().len() == 1 {
            return self.charge_groups(plan);
        }
        // A group that refuses undoes the charges of the others.
        let before = Readings::from_slice(&self.readings);
        self.charge_groups(plan);
        if !self.admitted() {
            self.readings = before;
        }
    }

    #[inline(always)] // A call would copy large values, and slow every decision.
    fn charge_groups(&mut self, plan: &Plan) {
        if plan.has_reserves() {
            return self.charge_groups_with_reserves(plan);
        }
        let (readings, counters) = (self.readings.as_mut_slice(), plan.counters());
        for (_, options) in plan.groups() {
            self.choices.push(charge_first_that_fits(options, counters, readings, self.now));
        }
    }

    #[inline(never)]
    fn charge_groups_with_reserves(&mut self, plan: &Plan) {
        let (now, mut splits) = (self.now, Vec::with_capacity(plan.groups().len()));
        for (_, options) in plan.groups() {
            let (readings, mut parts) = (self.readings.as_mut_slice(), Vec::new());
            let chosen = options
                .iter()
                .position(|option| option.conditions().all(|it| fits_with_reserves(plan, readings, it, now)));
            for charge in chosen.map_or(&[][..], |index| options.get(index).charges) {
                reserve::split(plan, readings, *charge, now, &mut parts);
            }
            for part in &parts {
                readings[part.counter.index()].charge(&plan.counters()[part.counter.index()], part.cost, now);
            }
            self.choices.push(chosen.map_or(Choice::Refused, |index| Choice::Option(index as u32)));
            splits.push(parts);
        }
        self.splits = Some(splits.into());
    }

    /// [`run`], into an outcome that is still empty.
    #[inline]
    pub fn run<E: Entries, H: Holders>(&mut self, plan: &Plan, states: &mut [State<E, H>], now: Micros) {
        let counters = plan.counters();
        assert_eq!(counters.len(), states.len(), "a plan needs one state for each counter");
        for (state, counter) in states.iter_mut().zip(counters) {
            if plan.commit {
                state.advance(counter, now);
            }
            self.readings.push(state.read(counter, now));
        }
        self.decide(plan, now);
        if plan.commit && self.admitted() {
            self.chosen(plan).for_each(|charge| {
                let index = charge.counter.index();
                states[index].charge(&counters[index], charge.cost, now);
            });
        }
    }

    /// Whether every group has an option that fits, so that the chosen charges are applied.
    #[inline]
    pub fn admitted(&self) -> bool {
        self.choices.iter().all(|choice| matches!(choice, Choice::Option(_) | Choice::Unchecked))
    }

    /// The charges of each group's chosen option. They are applied if the plan was admitted.
    #[inline]
    pub fn chosen<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Charge> {
        plan.groups().zip(0..self.choices.len()).flat_map(|((_, options), group)| self.chosen_in(group, options))
    }

    /// The same for one group, given its index and its options.
    #[inline]
    pub fn chosen_in<'a>(&'a self, group: usize, options: Options<'a>) -> &'a [Charge] {
        match (self.choices[group], &self.splits) {
            (Choice::Option(_), Some(splits)) => &splits[group],
            (Choice::Option(index), None) => options.get(index as usize).charges,
            _ => &[],
        }
    }

    /// The charges that did not fit, in the groups that refused.
    pub fn refusing<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Charge> {
        let refused = plan.groups().zip(&self.choices).filter(|(_, choice)| **choice == Choice::Refused);
        refused
            .flat_map(|((_, options), _)| options.iter().flat_map(Alternative::conditions))
            .filter(|charge| !fits_with_reserves(plan, &self.readings, charge, self.now))
    }
}

#[inline]
fn fits(counters: &[Counter], readings: &[Reading], charge: &Charge, now: Micros) -> bool {
    let index = charge.counter.index();
    readings[index].fits(&counters[index].limit, charge.cost, now)
}

fn fits_with_reserves(plan: &Plan, readings: &[Reading], charge: &Charge, now: Micros) -> bool {
    reserve::own_part(plan, readings, charge, now)
        .is_none_or(|cost| fits(plan.counters(), readings, &Charge { cost, ..*charge }, now))
}

/// Decides a plan from a reading of each of its counters. Each group sees the charges of the groups before it.
#[inline]
pub fn decide(plan: &Plan, before: &[Reading], now: Micros) -> Outcome {
    let mut outcome = Outcome { readings: Readings::from_slice(before), ..Outcome::default() };
    outcome.decide(plan, now);
    outcome
}

#[inline(always)] // A call would copy large values, and slow every decision.
fn charge_first_that_fits(options: Options<'_>, counters: &[Counter], readings: &mut [Reading], now: Micros) -> Choice {
    'options: for (position, option) in options.iter().enumerate() {
        for charge in option.charges {
            if !charge.forced && !fits(counters, readings, charge, now) {
                continue 'options;
            }
        }
        for charge in option.charges {
            let index = charge.counter.index();
            readings[index].charge(&counters[index], charge.cost, now);
        }
        return Choice::Option(position as u32);
    }
    Choice::Refused
}

/// Decides a plan, given the state of each of its counters, and commits it if the plan says so.
///
/// A refusal charges nothing, but still advances the states to `now` and to the plan's limits. Otherwise they would go
/// on draining at an old limit's rate, and the wait that the client is told would be wrong.
#[inline]
pub fn run<E: Entries, H: Holders>(plan: &Plan, states: &mut [State<E, H>], now: Micros) -> Outcome {
    let mut outcome = Outcome::default();
    outcome.run(plan, states, now);
    outcome
}
