//! Several requests as one decision, as Envoy's descriptors are.

use std::borrow::Cow;

use foldhash::HashMap;
use smallvec::SmallVec;
use weirgate_core::{Decision, MAX_USE, Micros, Rate};

use super::{
    Limiter,
    decide::Screening,
    draft::{Demand, Draft},
    planner::{Planner, Price, Selection},
};
use crate::{
    Error, Reply, Request,
    policy::{intern_label, recipe::Recipe},
};

/// One of the requests of [`Limiter::check_together`].
#[derive(Clone, Copy, Debug)]
pub struct Ask<'a> {
    pub request: &'a Request<'a>,
    /// Whether its cost is given back, not charged.
    pub refund: bool,
    /// A rate in place of those of each rule that matches.
    pub limit: Option<Rate>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Together {
    pub decision: Decision,
    /// For each ask, the places in `decision.limits` of the limits that applied to it.
    pub limits_of: Vec<SmallVec<[usize; 2]>>,
    /// The ask that was blocked or banned, if one was.
    pub blocked: Option<usize>,
}

/// One group of the plan, and the asks that lead to it.
struct Item<'a> {
    selection: Selection<'a>,
    recipe: Cow<'a, Recipe>,
    price: Price,
    refund: bool,
    asks: SmallVec<[usize; 2]>,
}

impl Limiter {
    /// Decides several requests at once: all are charged, or none. A counter that several lead to is charged once, at
    /// the highest of their costs. `patience` shortens the wait for a remote store.
    pub fn check_together(&self, asks: &[Ask<'_>], patience: Option<Micros>) -> Reply<Result<Together, Error>> {
        let (live, mut draft) = (self.0.live.load(), Draft::default());
        let mut limits_of = vec![SmallVec::new(); asks.len()];
        let mut planners: SmallVec<[_; 2]> = asks.iter().map(|ask| Planner::new(&self.0, &live, ask.request)).collect();
        let mut items = Items::default();
        for (index, (planner, ask)) in planners.iter_mut().zip(asks).enumerate() {
            match planner.screen() {
                Screening::Proceed => {}
                Screening::Exempt => continue,
                refusal => {
                    let decision = refusal.decision(self).expect("only a request that proceeds is undecided");
                    self.0.observer.record_unplanned(&decision, || planner.caller());
                    return Reply::now(Ok(Together { decision, limits_of, blocked: Some(index) }));
                }
            }
            if let Err(error) = items.add(planner, ask, index) {
                return Reply::now(Err(error));
            }
            draft.client = draft.client.or_else(|| planner.reputed_client());
        }

        draft.plan.patience = patience;
        for Item { selection, recipe, price, refund, asks } in &items.all {
            let selection = Selection { recipe, ..*selection };
            if *refund {
                let cost = -(price.amount.min(MAX_USE) as i64);
                draft.add_group(&selection, |meter| if meter.is_slots() { Demand::Nothing } else { Demand::Fit(cost) });
            } else {
                draft.add(&planners[asks[0]], &selection, *price);
            }
        }
        let asks_of: SmallVec<[_; 4]> = items.all.into_iter().map(|item| item.asks).collect();
        self.submit::<Decision>(&mut draft, None).map(move |decision| {
            let mut decision = decision?;
            for (place, limit) in decision.limits.iter().enumerate() {
                asks_of[limit.group as usize].iter().for_each(|&ask| limits_of[ask].push(place));
            }
            if asks_of.len() > 1 {
                number_repeated_names(&mut decision);
            }
            Ok(Together { decision, limits_of, blocked: None })
        })
    }
}

#[derive(Default)]
struct Items<'a> {
    all: Vec<Item<'a>>,
    /// By the key of the first counter, and whether it is refunded. One ask alone cannot repeat a counter.
    places: HashMap<(u128, bool), usize>,
}

impl<'a> Items<'a> {
    fn add(&mut self, planner: &Planner<'a>, ask: &Ask<'_>, index: usize) -> Result<(), Error> {
        let key_of = |item: &Item<'_>| (item.recipe.meters[0].family.key(item.selection.subject), item.refund);
        let indexed = self.places.len();
        self.places.extend(self.all[indexed..].iter().map(key_of).zip(indexed..));
        planner.each_rule(|rule| {
            let Some(selection) = planner.select(rule)? else { return Ok(()) };
            let recipe = match ask.limit {
                Some(rate) => Cow::Owned(rule.recipe_for(rate).map_err(Error::Input)?),
                None => Cow::Borrowed(selection.recipe),
            };
            let item =
                Item { selection, recipe, price: planner.price(rule)?, refund: ask.refund, asks: [index][..].into() };
            match self.places.get(&key_of(&item)).map(|&place| &mut self.all[place]) {
                Some(known) => {
                    known.price = std::cmp::max_by_key(item.price, known.price, |price| price.amount);
                    known.asks.push(index);
                }
                None => self.all.push(item),
            }
            Ok(())
        })
    }
}

/// One rule may apply to several keys of a call, and names in a header must differ.
fn number_repeated_names(decision: &mut Decision) {
    for place in (1..decision.limits.len()).rev() {
        let limit = decision.limits[place];
        if let earlier @ 1.. = decision.limits[..place].iter().filter(|other| other.name == limit.name).count() {
            decision.limits[place].name = intern_label(&format!("{}:{}", limit.name, earlier + 1), limit.unit).name;
        }
    }
}
