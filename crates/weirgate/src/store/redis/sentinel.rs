//! Finds the primary through Sentinels.
//!
//! redis-rs's own Sentinel client needs `ROLE` or `INFO` on the primary, which the manual's ACL does not grant.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{fault::Fault, seeds::SeedNodes, url::Address};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Sentinels {
    name: String,
    seeds: tokio::sync::Mutex<SeedNodes>,
    primary: Mutex<Option<Address>>,
}

impl Sentinels {
    pub fn new(name: String, seeds: SeedNodes) -> Arc<Self> {
        Arc::new(Self { name, seeds: seeds.into(), primary: Mutex::new(None) })
    }

    /// While no Sentinel answers, it returns the last known primary.
    pub async fn find_primary(&self) -> Result<Address, Fault> {
        let mut command = redis::cmd("SENTINEL");
        command.arg("get-master-addr-by-name").arg(&self.name);
        let parse = |answer: Option<(String, u16)>, sentinel: &Address| match answer {
            Some((host, port)) => Ok(sentinel.resolve(&host, port)),
            None => Err(Fault::permanent(format!("it watches no primary named {:?}", self.name))),
        };
        let found = self.seeds.lock().await.query(&command, parse).await;
        let mut primary = self.primary.lock();
        match found {
            Ok(address) => {
                if primary.replace(address.clone()).is_some_and(|old| old != address) {
                    tracing::info!("the Redis primary {} is now {address}", self.name);
                }
                Ok(address)
            }
            Err(fault) => primary.clone().ok_or(Fault { cause: format!("Sentinel {}", fault.cause), ..fault }),
        }
    }

    pub fn is_primary(&self, address: &Address) -> bool {
        self.primary.lock().as_ref() == Some(address)
    }

    /// Polls the Sentinels. A replaced primary takes writes until it is told, and those writes are lost.
    pub async fn watch(self: Arc<Self>) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let _ = self.find_primary().await;
        }
    }
}
