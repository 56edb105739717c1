//! Warns of a tier that is probably a misspelling. One that no rule lists is 1x, which may be meant, so it is no error.

use std::{collections::BTreeSet, sync::OnceLock};

use weirgate_core::HOUR;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Clock, log_throttle::LogThrottle, request::Fields, setting::nearest};

pub(super) struct TierCheck {
    /// Set once the rules have been read.
    pub listed: OnceLock<BTreeSet<String>>,
    checked: LogThrottle<32>,
}

impl Default for TierCheck {
    fn default() -> Self {
        Self { listed: OnceLock::new(), checked: LogThrottle::new(HOUR) }
    }
}

impl TierCheck {
    pub fn warn_of_slip(&self, fields: &Fields) {
        let Some(listed) = self.listed.get().filter(|listed| !listed.is_empty()) else { return };
        for (_, tier) in fields.iter().filter(|(name, tier)| &**name == "tier" && !listed.contains(&**tier)) {
            if self.checked.is_due(xxh3_64(tier.as_bytes()), Clock::system().now())
                && let Some(likely) = nearest(tier, listed.iter().map(String::as_str))
            {
                tracing::warn!("a client has the tier {tier:?}, which no rule lists: did you mean `{likely}`?");
            }
        }
    }
}
