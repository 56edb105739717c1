//! Finds out whether Redis evicts keys, and reports when it does. It asks `INFO`, since managed servers forbid `CONFIG`.

use std::collections::{HashMap, HashSet};

use redis::Value;
use weirgate_core::{MINUTE, Micros};

use super::{
    keys::Keys,
    records::{RecordCall, bytes},
    script::{MALFORMED, UPKEEP, number},
};

/// How often evictions are logged, at most.
const LOG_INTERVAL: Micros = MINUTE;
/// How long until a server that refuses `INFO` is asked again.
const RETRY_DELAY: Micros = MINUTE;

/// What one server says of itself.
pub(super) struct Survey {
    id: Option<Vec<u8>>,
    policy: Option<String>,
    evicted: Option<u64>,
    allows_persist: bool,
}

impl Survey {
    /// The hash tag is random, so that in time every shard of a cluster is asked.
    pub fn call(keys: &Keys) -> RecordCall {
        let tag = fastrand::u16(..);
        let keys = vec![keys.named(tag, "never-written")];
        RecordCall { script: &UPKEEP, tag, keys, operation: "survey", ttl: 0, arguments: Vec::new() }
    }

    pub fn parse(values: Vec<Value>) -> Result<Self, &'static str> {
        let [id, policy, evicted, allows_persist] = <[Value; 4]>::try_from(values).map_err(|_| MALFORMED)?;
        Ok(Self {
            id: bytes(id)?,
            policy: bytes(policy)?.and_then(|policy| String::from_utf8(policy).ok()),
            evicted: number(Some(&evicted)).ok(),
            allows_persist: number(Some(&allows_persist))? > 0,
        })
    }

    /// Whether the server may be one that evicts keys with a TTL, and only those.
    fn may_be_volatile(&self) -> bool {
        self.policy.as_ref().is_none_or(|policy| policy.starts_with("volatile-"))
    }
}

#[derive(Default)]
pub(super) struct EvictionMonitor {
    /// The latest from each server.
    surveys: HashMap<Option<Vec<u8>>, Survey>,
    next_survey: Micros,
    evicted: u64,
    logged: u64,
    next_log: Micros,
    warnings: HashSet<&'static str>,
}

impl EvictionMonitor {
    pub fn is_survey_due(&self, now: Micros) -> bool {
        now >= self.next_survey
    }

    /// How many keys Redis has evicted since this process first asked, whichever application they belonged to.
    pub fn evicted(&self) -> u64 {
        self.evicted
    }

    /// Whether taking the TTL off a counter is both of use and allowed. Until a server has answered, it may be.
    pub fn should_keep_durable(&self) -> bool {
        self.surveys.is_empty() || self.surveys.values().any(|it| it.may_be_volatile() && it.allows_persist)
    }

    pub fn record(&mut self, survey: Survey, store: &str, now: Micros) {
        for warning in warnings(&survey).filter(|warning| self.warnings.insert(warning)) {
            tracing::warn!("{store}: {warning}");
        }
        self.next_survey = if survey.evicted.is_none() { now + RETRY_DELAY } else { 0 };
        let before = self.surveys.get(&survey.id).and_then(|last| last.evicted);
        self.evicted += survey.evicted.zip(before).map_or(0, |(evicted, before)| evicted.saturating_sub(before));
        if self.evicted > self.logged && now >= self.next_log {
            let (keys, policy) = (self.evicted - self.logged, survey.policy.as_deref().unwrap_or("its policy"));
            tracing::warn!(
                "{store}: it is full, and has evicted {keys} keys under {policy}. A client whose counter was among them \
                 starts afresh: raise `maxmemory`"
            );
            (self.logged, self.next_log) = (self.evicted, now + LOG_INTERVAL);
        }
        self.surveys.insert(survey.id.clone(), survey);
    }
}

fn warnings(survey: &Survey) -> impl Iterator<Item = &'static str> {
    let evicts_any_key = survey.policy.as_ref().is_some_and(|policy| policy.starts_with("allkeys-"));
    let cases = [
        (
            survey.evicted.is_none(),
            "it does not say whether it evicts keys. If it has an ACL, add +info with ACL SETUSER",
        ),
        (
            survey.may_be_volatile() && !survey.allows_persist,
            "long quotas cannot be kept from eviction, as its ACL user lacks a command: add +persist with ACL SETUSER",
        ),
        (
            evicts_any_key,
            "its `maxmemory-policy` can evict any key, even a ban or a monthly quota: choose noeviction or volatile-lru",
        ),
    ];
    cases.into_iter().filter_map(|(applies, warning)| applies.then_some(warning))
}
