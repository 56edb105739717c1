use foldhash::HashMap;
use weirgate_core::{Algorithm, Factor, Group, Micros, Rate};

use super::{
    attribute::Attribute,
    classes::Class,
    matcher::Matcher,
    recipe::{Adjustment, Blueprint, Meter, Recipe},
    statuses::Statuses,
};
use crate::{key::Family, load::FULL_LOAD};

/// Which body a rule counts the bytes of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Upload,
    Download,
}

impl Direction {
    /// The attribute that holds the body's size.
    pub fn attribute(self) -> &'static str {
        match self {
            Self::Upload => "request_bytes",
            Self::Download => "response_bytes",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Cost {
    Fixed(u64),
    Of {
        attribute: Attribute,
        /// Charged, until it is settled, when the request has no such attribute.
        estimate: Option<u64>,
        stream: Option<Direction>,
    },
}

/// An adjustment, ready to use.
#[derive(Clone, Debug)]
pub(crate) struct Terms {
    pub adjustment: Adjustment,
    /// Present if the adjustment replaces rates.
    pub recipe: Option<Recipe>,
}

/// One rule of a [`Policy`](super::Policy).
#[derive(Clone, Debug)]
pub struct Rule {
    pub(crate) group: Group,
    pub(crate) matcher: Option<Matcher>,
    pub(crate) unless: Option<Matcher>,
    pub(crate) key: Vec<Attribute>,
    /// Rules with the same number have the same subject for any request, which is then hashed once.
    pub(crate) key_number: u32,
    pub(crate) cost: Cost,
    pub(crate) recipe: Recipe,
    pub(crate) classes: Vec<Class>,
    pub(crate) tiers: HashMap<Box<str>, Terms>,
    /// By the policy's hash of the key's first part.
    pub(crate) overrides: HashMap<u128, Terms>,
    /// What the records of overrides are keyed by, for those set while running.
    pub(crate) override_family: Family,
    /// From the lowest level up.
    pub(super) load: Vec<(u32, Factor)>,
    pub(crate) anchor: Option<Attribute>,
    pub(crate) distinct: Option<Attribute>,
    pub(crate) count: Option<Statuses>,
    pub(crate) clear_on_success: bool,
    pub(crate) lease: bool,
    pub(super) blueprint: Blueprint,
}

impl Rule {
    pub fn name(&self) -> &'static str {
        self.group.rule
    }

    /// Its rates, before any tier, override or load.
    pub fn rates(&self) -> &[Rate] {
        &self.blueprint.rates
    }

    /// The algorithm of its first limit.
    pub fn algorithm(&self) -> Algorithm {
        self.recipe.meters[0].limit.algorithm
    }

    /// The attributes of its key; none if it is `global`.
    pub fn key(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(|attribute| &*attribute.name)
    }

    #[inline]
    pub fn concurrency(&self) -> Option<u64> {
        self.blueprint.slots.as_ref().map(|(limit, _)| limit.count)
    }

    pub fn slot_timeout(&self) -> Option<Micros> {
        self.blueprint.slots.as_ref().map(|(limit, _)| limit.period.micros)
    }

    pub fn is_shadow(&self) -> bool {
        self.group.shadow
    }

    pub(crate) fn follows_load(&self) -> bool {
        !self.load.is_empty()
    }

    #[inline]
    pub(crate) fn load_factor(&self, level: u32) -> Factor {
        let applies = |(above, _): &&(u32, Factor)| level > *above || level >= FULL_LOAD;
        self.load.iter().rfind(applies).map_or(Factor::ONE, |(_, factor)| *factor)
    }

    pub(crate) fn terms(&self, adjustment: Adjustment) -> Result<Terms, String> {
        let recipe = match &adjustment {
            Adjustment::Rates(_) if !self.classes.is_empty() => {
                return Err(
                    "a rule with `classes` can be multiplied or unlimited, but its rate cannot be replaced".into()
                );
            }
            Adjustment::Rates(rates) => Some(self.blueprint.recipe(rates)?),
            _ => None,
        };
        Ok(Terms { adjustment, recipe })
    }

    /// The recipe with `rate` as its only one, for a caller that brings its own limit.
    pub(crate) fn recipe_for(&self, rate: Rate) -> Result<Recipe, String> {
        let capacity = self.blueprint.capacity.filter(|_| self.rates() == [rate]);
        Blueprint { rates: vec![rate], capacity, ..self.blueprint.clone() }.recipe(&[])
    }

    /// Makes the recipes again after `change`.
    pub(super) fn rebuild(&mut self, change: impl FnOnce(&mut Blueprint) -> Result<(), String>) -> Result<(), String> {
        if !self.classes.is_empty() {
            return Err("the limit of a rule with `classes` cannot be changed alone".into());
        }
        change(&mut self.blueprint)?;
        self.recipe = self.blueprint.recipe(&[])?;
        for terms in self.tiers.values_mut().chain(self.overrides.values_mut()) {
            if let Adjustment::Rates(rates) = &terms.adjustment {
                terms.recipe = Some(self.blueprint.recipe(rates)?);
            }
        }
        Ok(())
    }

    /// Every kind of counter that the rule may charge. Some come more than once.
    pub(crate) fn meters(&self) -> Vec<&Meter> {
        let adjusted = self.tiers.values().chain(self.overrides.values()).filter_map(|terms| terms.recipe.as_ref());
        let mut meters: Vec<_> = adjusted.chain([&self.recipe]).flat_map(|recipe| &recipe.meters).collect();
        let mut unvisited: Vec<&Class> = self.classes.iter().collect();
        while let Some(class) = unvisited.pop() {
            meters.extend(&class.recipe.meters);
            unvisited.extend(&class.children);
        }
        meters
    }
}
