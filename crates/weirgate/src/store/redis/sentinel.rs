//! Finds the primary through Sentinels.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{
    connect::{Informants, Trouble},
    url::Address,
};

const ASK_EVERY: Duration = Duration::from_millis(500);

pub(super) struct Sentinels {
    name: String,
    informants: tokio::sync::Mutex<Informants>,
    primary: Mutex<Option<Address>>,
}

impl Sentinels {
    pub fn new(name: String, informants: Informants) -> Arc<Self> {
        Arc::new(Self { name, informants: informants.into(), primary: Mutex::new(None) })
    }

    /// While no Sentinel answers, the last primary is taken to be the primary still.
    pub async fn find_primary(&self) -> Result<Address, Trouble> {
        let mut question = redis::cmd("SENTINEL");
        question.arg("get-master-addr-by-name").arg(&self.name);
        let read = |answer: Option<(String, u16)>, sentinel: &Address| match answer {
            Some((host, port)) => Ok(sentinel.neighbour(&host, port)),
            None => Err(Trouble::setup(format!("it watches no primary named {:?}", self.name))),
        };
        let found = self.informants.lock().await.ask(&question, read).await;
        let mut primary = self.primary.lock();
        match found {
            Ok(address) => {
                if primary.replace(address.clone()).is_some_and(|old| old != address) {
                    tracing::info!("the Redis primary {} is now {address}", self.name);
                }
                Ok(address)
            }
            Err(trouble) => primary.clone().ok_or(Trouble { cause: format!("Sentinel {}", trouble.cause), ..trouble }),
        }
    }

    /// Whether the Sentinels now name another primary.
    pub fn disown(&self, address: &Address) -> bool {
        self.primary.lock().as_ref() != Some(address)
    }

    /// A primary that was replaced goes on taking writes until it is told, so errors alone would come too late.
    pub async fn watch(self: Arc<Self>) {
        loop {
            tokio::time::sleep(ASK_EVERY).await;
            let _ = self.find_primary().await;
        }
    }
}
