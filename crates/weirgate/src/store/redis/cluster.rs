//! Sends each call to the node that owns its slot.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use redis::{Value, cluster_routing::Slot};

use super::{
    call::{Answered, Context, Deadline, Failure, Route, Work},
    connect::{Informants, Trouble},
    lane::{Lane, Started, Target},
    script::MALFORMED,
    url::Address,
};
use crate::store::{StoreError, health::Health};

const ASK_EVERY: Duration = Duration::from_millis(500);

/// While a slot changes hands, two nodes may each point to the other for a moment.
const REDIRECTS_AT_ONCE: u32 = 3;
const REDIRECT_PAUSE: Duration = Duration::from_millis(2);

/// Ranges of slots, each with its primary first and then its replicas.
type Layout = Vec<(u16, u16, Vec<Address>)>;

pub(super) struct Cluster {
    pub context: Arc<Context>,
    /// Of the first look at the layout. After that each node has its own.
    health: Health,
    nodes: Mutex<Nodes>,
}

#[derive(Default)]
struct Nodes {
    lanes: HashMap<Address, Arc<Lane>>,
    owners: HashMap<Slot, Arc<Lane>, foldhash::fast::RandomState>,
    retired_errors: u64,
}

impl Nodes {
    fn lane(&mut self, context: &Arc<Context>, address: &Address) -> Arc<Lane> {
        let start = || {
            let lane = Lane::new(context.clone(), Target::ClusterNode(address.clone()));
            tokio::spawn(lane.clone().serve(None));
            lane
        };
        self.lanes.entry(address.clone()).or_insert_with(start).clone()
    }
}

impl Cluster {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self { health: Health::new(context.name.clone()), context, nodes: Mutex::default() })
    }

    pub fn outage(&self) -> Option<StoreError> {
        self.health.outage().or_else(|| self.nodes.lock().lanes.values().find_map(|lane| lane.health.outage()))
    }

    pub fn errors(&self) -> u64 {
        let nodes = self.nodes.lock();
        self.health.errors() + nodes.retired_errors + nodes.lanes.values().map(|lane| lane.health.errors()).sum::<u64>()
    }

    /// Fails at once if the node that owns the tag is known to be down.
    pub fn check(&self, tag: u16) -> Result<(), StoreError> {
        self.owner(self.context.keys.slot(tag))?.health.outage().map_or(Ok(()), Err)
    }

    fn owner(&self, slot: Slot) -> Result<Arc<Lane>, StoreError> {
        let owner = self.nodes.lock().owners.get(&slot).cloned();
        owner.ok_or_else(|| self.health.outage().unwrap_or_else(|| self.health.objected("a slot has no node")))
    }

    /// Follows redirections. The keys of `work` must share a slot.
    pub async fn send(&self, work: Work, deadline: Deadline) -> Answered {
        let slot = self.context.keys.slot(work.tag());
        let (mut lane, mut route) =
            (self.owner(slot).map_err(Failure::Store)?, Route { slot: Some(slot), ..Route::default() });
        for redirects in 0.. {
            if redirects > REDIRECTS_AT_ONCE {
                tokio::time::sleep(REDIRECT_PAUSE).await;
            }
            let answer = lane.submit(work.clone(), deadline, route).map_err(Failure::Store)?;
            match answer.await.unwrap_or_else(|_| Err(Failure::Store(self.context.error("the connection is closed")))) {
                Err(Failure::Moved(address)) => {
                    let mut nodes = self.nodes.lock();
                    (lane, route.asking) = (nodes.lane(&self.context, &address), false);
                    nodes.owners.insert(slot, lane.clone());
                }
                Err(Failure::Ask(address)) => {
                    (lane, route.asking, route.alone) = (self.nodes.lock().lane(&self.context, &address), true, true);
                }
                // It may have been another call's keys that were missing.
                Err(Failure::TryAgain) if !route.alone => route.alone = true,
                answer => return answer,
            }
        }
        Err(Failure::TryAgain)
    }

    /// Keeps the layout up to date, which is how a failover is noticed.
    pub async fn watch(self: Arc<Self>, seeds: Vec<Address>, started: Started) {
        let mut informants = Informants::new(self.context.connector.clone(), seeds.clone());
        let (mut known, mut started) = (Layout::new(), Some(started));
        loop {
            let found = informants.ask(redis::cmd("CLUSTER").arg("SLOTS"), read_layout).await;
            match &found {
                Ok(layout) if *layout != known => {
                    self.adopt(layout);
                    self.health.succeeded();
                    let mut all: Vec<_> = layout.iter().flat_map(|(.., nodes)| nodes).chain(&seeds).cloned().collect();
                    all.sort_unstable();
                    all.dedup();
                    informants.replace(all);
                    known.clone_from(layout);
                }
                Err(trouble) if known.is_empty() && !(trouble.is_setup && started.is_some()) => {
                    self.health.went_down(&trouble.cause);
                }
                _ => {}
            }
            if let Some(started) = started.take() {
                let _ = started.send(found.map(drop));
            }
            tokio::time::sleep(ASK_EVERY).await;
        }
    }

    fn adopt(&self, layout: &Layout) {
        let nodes = &mut *self.nodes.lock();
        nodes.owners.clear();
        for (first, last, addresses) in layout {
            let lane = nodes.lane(&self.context, &addresses[0]);
            nodes.owners.extend((*first..=*last).filter_map(Slot::new).map(|slot| (slot, lane.clone())));
        }
        for (_, lane) in nodes.lanes.extract_if(|address, _| layout.iter().all(|(.., nodes)| nodes[0] != *address)) {
            if lane.health.outage().is_some() {
                tracing::info!("{} has replaced a node that was down", self.context.name);
            }
            nodes.retired_errors += lane.health.errors();
            lane.close();
        }
    }
}

fn read_layout(ranges: Vec<Vec<Value>>, informant: &Address) -> Result<Layout, Trouble> {
    let node = |node: &Value| match node.as_sequence()? {
        [Value::BulkString(host), Value::Int(port), ..] => {
            Some(informant.neighbour(str::from_utf8(host).ok()?, *port as u16))
        }
        [Value::Nil, Value::Int(port), ..] => Some(informant.neighbour("", *port as u16)),
        _ => None,
    };
    let range = |range: &Vec<Value>| match &range[..] {
        [Value::Int(first), Value::Int(last), nodes @ ..] if !nodes.is_empty() => {
            Some((*first as u16, *last as u16, nodes.iter().map(node).collect::<Option<_>>()?))
        }
        _ => None,
    };
    let layout: Layout = ranges.iter().map(range).collect::<Option<_>>().ok_or(Trouble::passing(MALFORMED))?;
    if layout.is_empty() { Err(Trouble::passing("it has no slots yet")) } else { Ok(layout) }
}
