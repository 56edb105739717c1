//! Chooses the counters to evict.

use weirgate_core::Counter;

/// The rule of a counter that was stored before rules were. It is learnt when the counter is next charged.
pub(in crate::store) const UNKNOWN_RULE: u32 = 0;

/// A number for the rule that a counter belongs to, the same in every process. Each rate of a rule has its own, and so
/// have limiters that share a store under one name, if their periods or algorithms differ.
pub(in crate::store) fn rule_of(counter: &Counter) -> u32 {
    let start = counter.limit.period.micros << 3 | counter.limit.algorithm as u64;
    let mix = |hash: u64, byte: u8| (hash.rotate_left(23) ^ u64::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((counter.label.name.bytes().fold(mix(start, 0), mix) >> 32) as u32).max(UNKNOWN_RULE + 1)
}

/// A counter that could be dropped. `place` tells its store where it is.
#[derive(Clone, Copy)]
pub(in crate::store) struct Candidate<P> {
    pub place: P,
    pub rule: u32,
    pub is_live: bool,
    bytes: u32,
    /// Whether it was ever refused, and below that its fullness. The lowest goes first.
    rank: u32,
}

const REFUSED: u32 = 1 << 31;

impl<P> Candidate<P> {
    pub fn live(place: P, rule: u32, bytes: usize, refused: bool, fullness: f32) -> Self {
        // The bits of a positive float sort as its value does.
        let rank = if refused { REFUSED } else { 0 } | fullness.to_bits() & !REFUSED;
        Self { place, rule, is_live: true, bytes: bytes.try_into().unwrap_or(u32::MAX), rank }
    }

    pub fn expired(place: P, bytes: usize) -> Self {
        Self { is_live: false, ..Self::live(place, UNKNOWN_RULE, bytes, false, 0.0) }
    }
}

fn bytes_of<P>(candidates: &[Candidate<P>]) -> u64 {
    candidates.iter().map(|candidate| u64::from(candidate.bytes)).sum()
}

/// Chooses what to drop from a fair sample of a store.
///
/// Counters that have recovered go first. If that is not enough, room is taken from the largest rule, and from others
/// only once it is no larger than they are: so a flood under one rule leaves each other rule an equal share.
pub(in crate::store) fn choose<P: Copy>(sample: &mut [Candidate<P>]) -> Vec<Candidate<P>> {
    sample.sort_unstable_by_key(|candidate| (candidate.is_live, candidate.rule));
    let total = bytes_of(sample);
    let (expired, live) = sample.split_at_mut(sample.partition_point(|candidate| !candidate.is_live));
    let mut chosen = expired.to_vec();
    // Freeing less would make every few new keys pay for a sample.
    let least = total.div_ceil(16);
    if bytes_of(expired) >= least {
        return chosen;
    }
    let mut rules: Vec<_> = live.chunk_by_mut(|a, b| a.rule == b.rule).map(|rule| (bytes_of(rule), rule)).collect();
    rules.sort_unstable_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
    let size = |index: usize| rules.get(index).map_or(0, |(bytes, _)| *bytes);
    let wanted = (size(0) - size(1)).min(total / 4).max(least);
    // The size to which the largest rules must come down.
    let (mut level, mut sum) = (0, 0);
    for count in 1..=rules.len() {
        sum += size(count - 1);
        level = sum.saturating_sub(wanted) / count as u64;
        if level >= size(count) {
            break;
        }
    }
    for (bytes, rule) in rules.into_iter().take_while(|(bytes, _)| *bytes > level) {
        chosen.extend(least_valuable(rule, bytes - level));
    }
    chosen
}

/// Up to about `bytes` of one rule's counters: those that were never refused, starting with the emptiest. Refused ones
/// go only when almost no others are left.
fn least_valuable<P: Copy>(rule: &mut [Candidate<P>], mut bytes: u64) -> impl Iterator<Item = Candidate<P>> {
    rule.sort_unstable_by_key(|candidate| candidate.rank);
    let unrefused = rule.partition_point(|candidate| candidate.rank < REFUSED);
    let eligible = if unrefused * 32 < rule.len() { rule.len() } else { unrefused };
    rule[..eligible].iter().copied().take_while(move |candidate| {
        let is_needed = bytes > 0;
        bytes = bytes.saturating_sub(candidate.bytes.into());
        is_needed
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many each rule loses, given how many counters it has.
    fn losses<const N: usize>(sizes: [usize; N]) -> [usize; N] {
        let rule = |rule: usize| (0..sizes[rule]).map(move |_| Candidate::live((), rule as u32, 1, false, 0.5));
        let chosen = choose(&mut (0..N).flat_map(rule).collect::<Vec<_>>());
        std::array::from_fn(|rule| chosen.iter().filter(|candidate| candidate.rule == rule as u32).count())
    }

    #[test]
    fn the_largest_rule_pays_until_it_is_no_larger_than_the_next() {
        assert_eq!(losses([1600]), [400]);
        assert_eq!(losses([100, 1500]), [0, 400]);
        assert_eq!(losses([720, 880]), [0, 160]);
        assert_eq!(losses([750, 100, 750]), [50, 0, 50]);
        assert_eq!(losses([]), [0usize; 0]);
    }

    #[test]
    fn recovered_counters_go_first_and_refused_ones_last() {
        let places = |sample: &mut [Candidate<u8>]| choose(sample).iter().map(|it| it.place).collect::<Vec<_>>();
        let live = |place, refused, fullness| Candidate::live(place, 1, 1, refused, fullness);
        let mut sample = vec![live(0, true, 0.1), live(1, false, 0.9), live(2, false, 0.2), live(3, true, 1.0)];
        assert_eq!(places(&mut sample), [2]);
        assert_eq!(places(&mut [live(0, true, 1.0), live(1, true, 0.5)]), [1]);
        sample.push(Candidate::expired(4, 1));
        assert_eq!(places(&mut sample), [4]);
    }
}
