//! The records in which a node describes itself.

use serde::{Deserialize, Serialize};
use weirgate_core::Micros;

use crate::observe::{Activity, History};

/// The first byte of a [`NodeTraffic`]. One in another format is left out of the fleet's figures.
const FORMAT: u8 = 1;

/// Who a node is. It is stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct NodeReport {
    pub namespace: String,
    pub name: String,
    pub program: String,
    pub version: String,
    /// The fingerprint of each of its limiters' policies.
    pub policies: Vec<String>,
    pub reload_failed: bool,
    pub has_metrics: bool,
    pub started_at: Micros,
    pub reported_at: Micros,
    /// It counts as running until then, unless it reports again.
    pub running_until: Micros,
    /// The `edition` of its latest [`NodeTraffic`], or 0 if it has had no traffic.
    pub edition: Micros,
}

/// What a node has lately decided. It is stored under the key of its report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct NodeTraffic {
    /// When it was written, which tells it from the node's earlier ones.
    pub edition: Micros,
    pub activity: Activity,
    /// One for each of its limiters that has had traffic.
    pub histories: Vec<History>,
}

impl NodeTraffic {
    pub fn is_empty(&self) -> bool {
        self.histories.is_empty() && self.activity.clients().next().is_none()
    }

    /// It is written every few seconds, and this is a fifth of the size of JSON.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![FORMAT]).expect("a vector takes any bytes")
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(&[FORMAT])?).ok()
    }
}
