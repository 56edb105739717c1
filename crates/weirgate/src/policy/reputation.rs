//! The `reputation:` setting.

use crate::setting::Located;
use weirgate_core::{Algorithm, DAY, Factor, HOUR, Limit, MINUTE, Micros, Period, Rate, parse_amount, parse_duration};

use super::{
    attribute::{Attribute, Source},
    context::Context,
    spec::ReputationSpec,
    statuses::Statuses,
    values::optional,
};
use crate::{
    key::{Family, Part},
    setting::Mistake,
};

#[derive(Clone, Debug)]
pub(crate) struct Reputation {
    pub key: Vec<Attribute>,
    /// The names of the key's attributes.
    pub by: Box<str>,
    pub bans: Family,
    pub scores: Family,
    pub points_for_refusal: u64,
    points_for_status: Vec<(Statuses, u64)>,
    /// A score is the level of a bucket, which drains at the rate of decay.
    pub bucket: Limit,
    /// From the lowest score up.
    tighten: Vec<(u64, Factor)>,
    pub ban_at: Option<u64>,
    ban_for: Vec<Micros>,
    pub forget_after: Micros,
}

impl Reputation {
    pub(super) fn new(located: &Located<ReputationSpec>, context: &mut Context<'_>) -> Result<Self, Mistake> {
        let spec = &located.value;
        let problem = |message: &str| Err(Mistake::at(located, message));
        let decay = optional(&spec.decay, str::parse)?.unwrap_or(Rate::new(10, Period::fixed(MINUTE)));
        let key = context.names.key(spec.key.as_deref())?;
        let by = key.iter().map(|attribute| &*attribute.name).collect::<Vec<_>>().join(", ");
        let mut reputation = Self {
            key,
            bans: Family::of_bans(context.namespace, &by),
            scores: Family::new(&["score", context.namespace, &by].map(Part::Text)),
            by: by.into(),
            points_for_refusal: optional(&spec.refused, parse_amount)?.unwrap_or(1),
            points_for_status: Vec::new(),
            bucket: Limit::new(Algorithm::TokenBucket, decay),
            tighten: Vec::new(),
            ban_at: optional(&spec.ban_at, parse_amount)?,
            ban_for: match &spec.ban_for {
                Some(words) => words.iter().map(|word| word.read(parse_duration)).collect::<Result<_, _>>()?,
                None => vec![MINUTE, 10 * MINUTE, HOUR, DAY],
            },
            forget_after: optional(&spec.forget_after, parse_duration)?.unwrap_or(DAY),
        };
        for (statuses, points) in spec.statuses.iter().flat_map(|pairs| &pairs.0) {
            reputation
                .points_for_status
                .push((Statuses::new(std::slice::from_ref(statuses))?, points.read(parse_amount)?));
        }
        for (score, factor) in spec.tighten.iter().flat_map(|pairs| &pairs.0) {
            reputation.tighten.push((score.read(parse_amount)?, factor.read(str::parse)?));
        }
        reputation.tighten.sort_unstable();

        if reputation.key.is_empty() || reputation.key.iter().any(|attribute| attribute.source == Source::Capture) {
            return problem("a reputation belongs to a client, so its key cannot be `global` or a part of a path");
        }
        if decay.count == 0 {
            return problem("`decay` must be above 0, or every client would be banned in the end");
        }
        match reputation.lowest_score() {
            None => problem("a score would change nothing: add `tighten`, `ban_at` or both"),
            Some(0) => problem("every client has a score of 0: `tighten` and `ban_at` must start above it"),
            Some(_) if spec.ban_for.is_some() && spec.ban_at.is_none() => problem("`ban_for` needs `ban_at`"),
            Some(_) => Ok(reputation),
        }
    }

    /// The lowest score that has any effect.
    fn lowest_score(&self) -> Option<u64> {
        self.tighten.iter().map(|(score, _)| *score).chain(self.ban_at).min()
    }

    pub(crate) fn tightens_at(&self, score: u64) -> bool {
        self.tighten.first().is_some_and(|(from, _)| score >= *from)
    }

    pub(crate) fn watches_statuses(&self) -> bool {
        !self.points_for_status.is_empty()
    }

    /// The points of the first entry that an outcome falls under.
    pub(crate) fn points(&self, falls_under: impl Fn(&Statuses) -> bool) -> u64 {
        self.points_for_status.iter().find(|(statuses, _)| falls_under(statuses)).map_or(0, |(_, points)| *points)
    }

    pub(crate) fn factor(&self, score: u64) -> Factor {
        self.tighten.iter().rfind(|(from, _)| score >= *from).map_or(Factor::ONE, |(_, factor)| *factor)
    }

    /// How long a ban lasts that follows `earlier` others.
    pub(crate) fn ban_length(&self, earlier: u32) -> Micros {
        self.ban_for[(earlier as usize).min(self.ban_for.len() - 1)]
    }
}
