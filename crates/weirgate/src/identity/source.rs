//! What the sources of identity have in common.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use weirgate_core::Micros;

use super::tier_check::TierCheck;
pub(super) use crate::request::Fields;
use crate::{Mistake, request::Request};

/// Says what is wrong with the attributes of one key.
pub(crate) type KeyCheck<'a> = dyn FnMut(&Fields) -> Result<(), String> + 'a;

/// When a key set at a URL is fetched. That is the one call that a policy makes by itself, with no limiter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeySetFetches {
    /// When the policy loads, and again as requests show that time has passed or that a key is missing.
    #[default]
    AsNeeded,
    /// Only when the policy loads, as suits a simulation in which months pass in seconds.
    Once,
    /// The key set is not fetched, so the tokens that it would verify count as anonymous.
    Never,
}

/// One way to learn attributes.
pub(super) trait Source: Send + Sync {
    fn identify(&self, caller: &Caller<'_>) -> Option<Fields>;

    /// Whether it gives attributes only for a valid key or token.
    fn verifies_credentials(&self) -> bool {
        false
    }

    /// Whether a key that it knows at load has this `id`. It may look at every one.
    fn has_key_id(&self, _id: &str) -> bool {
        false
    }

    /// Checks each key that it knows at load.
    fn check_keys(&self, _check: &mut KeyCheck<'_>) -> Result<(), Mistake> {
        Ok(())
    }
}

/// The request to identify. Its address and its trust take time to work out, so only a source that needs them does so.
#[cfg_attr(not(feature = "geo"), allow(dead_code))]
pub(crate) struct Caller<'a> {
    pub request: &'a Request<'a>,
    pub address: &'a dyn Fn() -> Option<IpAddr>,
    /// Whether a trusted proxy or the application vouches for the headers.
    pub is_trusted: &'a dyn Fn() -> bool,
    pub now: Micros,
}

/// The attributes that the sources fill, and the attributes and files that they read. Each adds its own as it is built.
#[derive(Default)]
pub(super) struct SourceUsage {
    pub folder: PathBuf,
    /// Whether the policy has `llm:`, so that its clients are the providers' SDKs.
    pub is_for_llm: bool,
    #[cfg_attr(not(feature = "jwt"), allow(dead_code))]
    pub fetches: KeySetFetches,
    pub fills: Vec<Arc<str>>,
    pub reads: Vec<String>,
    /// Those of `reads` that hold a key or a token.
    pub credentials: Vec<String>,
    pub files: Vec<PathBuf>,
    pub tiers: Arc<TierCheck>,
}

impl SourceUsage {
    /// The path of a file that the policy names, which is watched from now on.
    pub(super) fn file(&mut self, name: &str) -> PathBuf {
        let path = self.folder.join(name);
        self.files.push(path.clone());
        path
    }
}
