//! Notices when nearly every forwarded request has the same client, which is then probably a proxy.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::address::client_network;

const SAMPLES_PER_ROUND: u32 = 200;
const NEARLY_ALL: u32 = SAMPLES_PER_ROUND * 95 / 100;
/// The first round takes every request, so that a wrong setting shows at once. Later ones take one in this many.
const LATER_STRIDE: u32 = 64;

#[derive(Debug, Default)]
pub(super) struct Dominance {
    /// 0 in the first round, and `u32::MAX` once the warning has been logged.
    stride: AtomicU32,
    round: Mutex<Round>,
}

/// Finds the commonest address by Boyer and Moore's vote.
#[derive(Debug, Default)]
struct Round {
    leader: Option<Ipv6Addr>,
    /// The leader's samples, less those of all others.
    lead: u32,
    samples: u32,
}

impl Dominance {
    #[inline]
    pub(super) fn observe(&self, client: IpAddr, ipv6_prefix: u8) {
        match self.stride.load(Relaxed) {
            u32::MAX => {}
            stride if stride == 0 || fastrand::u32(..stride) == 0 => self.sample(client_network(client, ipv6_prefix)),
            _ => {}
        }
    }

    #[cold]
    fn sample(&self, client: Ipv6Addr) {
        let Some(mut round) = self.round.try_lock() else { return };
        if round.lead == 0 {
            round.leader = Some(client);
        }
        round.lead = if round.leader == Some(client) { round.lead + 1 } else { round.lead - 1 };
        round.samples += 1;
        if round.samples < SAMPLES_PER_ROUND {
            return;
        }
        let Round { leader, lead, samples } = std::mem::take(&mut *round);
        let Some(leader) = leader.filter(|_| (samples + lead) / 2 >= NEARLY_ALL) else {
            self.stride.fetch_max(LATER_STRIDE, Relaxed);
            return;
        };
        if self.stride.swap(u32::MAX, Relaxed) != u32::MAX {
            tracing::warn!(
                "nearly all requests count as one client, {}; if that is a balancer or CDN, add it to \
                 `trusted_proxies` or raise the count of hops (logged once)",
                leader.to_canonical()
            );
        }
    }
}
