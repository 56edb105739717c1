//! Keeps durable counters from eviction, and deletes them when their time is up.
//!
//! A `volatile-*` policy evicts only keys that have a TTL. So `lua/keep.lua` takes the TTL off a durable counter, in the
//! call that charges it, and notes the expiry in an index. That must be in the counter's cluster slot, so each hash tag
//! has one: its counters are a *group*. A directory lists the groups by when they are next due, and any node sweeps them.
//! Totals and lists have groups of their own, which may be of any size.

use std::collections::{BTreeMap, HashMap};

use bytes::BufMut;
use redis::Value;
use weirgate_core::{Counter, HOUR, MINUTE, Micros, Plan, SECOND};

use super::{
    keys::{Group, Keys},
    records::{RecordCall, bytes},
    script::{MALFORMED, UPKEEP, number},
};
use crate::store::interface::DURABLE_PERIOD;

/// In all 65,536 groups that makes about two million.
const MAX_PER_GROUP: u32 = 32;

/// A node that uses a group registers it this often, and the directory keeps it for twice as long, even if it is empty.
const REGISTER_EVERY: Micros = 300 * SECOND;
const LONGEST_BETWEEN_VISITS: Micros = HOUR;
/// If the node that has claimed a group dies, another takes it after this long.
const CLAIM_LASTS: Micros = MINUTE;
const GROUPS_PER_CLAIM: usize = 128;

/// Whether a charge to the counter takes its TTL off.
pub(super) fn is_kept(counter: &Counter) -> bool {
    counter.durable || counter.limit.is_total()
}

/// The counters of one script call that `lua/keep.lua` looks at, and whether each may be added to its index.
#[derive(Default)]
pub(super) struct Candidates(BTreeMap<u128, (Group, bool)>);

impl Candidates {
    /// Any write gives a key its TTL back. A forced charge, such as a refund, may come from someone who cannot tell
    /// that the counter is durable, so it is kept if it was before.
    pub fn add(&mut self, plan: &Plan) {
        let is_long = |counter: &&Counter| counter.limit.period.micros >= DURABLE_PERIOD && !counter.limit.is_closed();
        let mut long = plan.counters().iter().filter(is_long).peekable();
        if plan.commit && long.peek().is_some() {
            let mut options = plan.groups().flat_map(|(_, options)| options.iter());
            let is_forced = options.any(|option| option.charges.iter().any(|charge| charge.forced));
            for counter in long.filter(|counter| is_kept(counter) || is_forced) {
                self.0.entry(counter.key).or_insert((Group::of_counter(counter), false)).1 |= is_kept(counter);
            }
        }
    }

    /// The keys to declare after the call's own, and the script's second argument, if there are any candidates.
    pub fn encode(
        &self,
        keys: &Keys,
        declared: usize,
        position: impl Fn(u128) -> u32,
    ) -> (Vec<Vec<u8>>, Option<Vec<u8>>) {
        let (mut indexes, mut argument) = (Vec::new(), Vec::new());
        for (&key, &(group, may_add)) in &self.0 {
            // Redis allows a key to be declared twice.
            indexes.push(group.index(keys));
            argument.put_u32_le(position(key) + 1);
            argument.put_u32_le((declared + indexes.len()) as u32);
            argument.put_u32_le(match may_add {
                true if group.has_totals() => u32::MAX,
                true => MAX_PER_GROUP,
                false => 0,
            });
        }
        (indexes, Some(argument).filter(|argument| !argument.is_empty()))
    }
}

/// One call in the sweeping of groups.
pub(super) enum Step {
    /// Lists a group in the directory.
    Register(Group),
    /// Takes the groups that are due.
    Claim,
    /// Deletes these counters of a group, and finds any others that are due.
    Sweep(Group, Vec<Vec<u8>>),
    /// Notes a group's next expiry, or 0 if it is empty.
    Schedule(Group, Micros),
}

impl Step {
    pub fn call(&self, keys: &Keys) -> RecordCall {
        let text = |number: u64| number.to_string().into_bytes();
        let (operation, ttl, arguments) = match *self {
            Self::Register(group) => ("register", 2 * REGISTER_EVERY, vec![text(group.0.into())]),
            Self::Claim => ("claim", CLAIM_LASTS, vec![text(GROUPS_PER_CLAIM as u64)]),
            Self::Schedule(group, next) => ("schedule", LONGEST_BETWEEN_VISITS, vec![text(group.0.into()), text(next)]),
            Self::Sweep(group, ref due) => {
                let (tag, keys) = (group.tag(), [group.index(keys)].into_iter().chain(due.iter().cloned()).collect());
                return RecordCall { script: &UPKEEP, tag, keys, operation: "sweep", ttl: 0, arguments: Vec::new() };
            }
        };
        let keys = vec![keys.named(0, "durable:due"), keys.named(0, "durable:in-use")];
        RecordCall { script: &UPKEEP, tag: 0, keys, operation, ttl, arguments }
    }
}

#[derive(Default)]
pub(super) struct Sweeper {
    /// When each group that this node uses must next be registered.
    registered_until: HashMap<Group, Micros>,
    has_found_full_group: bool,
}

impl Sweeper {
    /// The step, if any, that must go with a write to this group.
    pub fn note_use(&mut self, group: Group, now: Micros) -> Option<Step> {
        let until = self.registered_until.entry(group).or_default();
        (now >= *until).then(|| {
            *until = now + REGISTER_EVERY;
            Step::Register(group)
        })
    }

    /// Any other step is made up for when its group is next claimed.
    pub fn failed(&mut self, step: &Step) {
        if let Step::Register(group) = step {
            self.registered_until.remove(group);
        }
    }

    /// The steps that follow from one's reply.
    pub fn next_steps(&mut self, step: &Step, mut reply: Vec<Value>, store: &str) -> Result<Vec<Step>, &'static str> {
        match *step {
            Step::Register(_) | Step::Schedule(..) => Ok(Vec::new()),
            Step::Claim => {
                let sweep =
                    |name: Vec<u8>| Some(Step::Sweep(Group(str::from_utf8(&name).ok()?.parse().ok()?), Vec::new()));
                names(reply.pop())?.into_iter().map(sweep).collect::<Option<_>>().ok_or(MALFORMED)
            }
            Step::Sweep(group, _) => {
                let (due, size, next) = (names(reply.pop())?, number(reply.first())?, number(reply.get(1))?);
                if size >= MAX_PER_GROUP.into()
                    && !group.has_totals()
                    && !std::mem::replace(&mut self.has_found_full_group, true)
                {
                    tracing::warn!("{store}: there are more long quotas than can be kept from eviction");
                }
                Ok(vec![if due.is_empty() { Step::Schedule(group, next) } else { Step::Sweep(group, due) }])
            }
        }
    }
}

fn names(list: Option<Value>) -> Result<Vec<Vec<u8>>, &'static str> {
    let Some(Value::Array(names)) = list else { return Err(MALFORMED) };
    names.into_iter().map(|name| bytes(name)?.ok_or(MALFORMED)).collect()
}
