//! Sends each call to the node that owns its slot.
//!
//! redis-rs's own cluster client sends a call again when its connection breaks, which charges twice. With its retries
//! turned off, it follows no redirection.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use redis::{Value, cluster_routing::Slot};

use super::{
    call::{Answer, CallError, CallResult, Caller, Context, Operation, Patience, Route, true_result},
    endpoint::{Endpoint, Target},
    fault::{Fault, Startup},
    io_loop,
    script::MALFORMED,
    seeds::SeedNodes,
    url::Address,
};
use crate::store::{health::Health, interface::StoreError};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// While a slot changes hands, two nodes may redirect to each other for a moment. After this many
/// redirections, each further one waits first.
const REDIRECTS_AT_ONCE: u32 = 3;
const REDIRECT_PAUSE: Duration = Duration::from_millis(2);

const LAST_SLOT: u16 = 16383;

/// Ranges of slots, each with its primary first and then its replicas.
type Layout = Vec<(u16, u16, Vec<Address>)>;

pub(super) struct Cluster {
    pub context: Arc<Context>,
    /// Whether the layout has ever been fetched. Once it has, each endpoint tracks its own health.
    health: Health,
    nodes: Mutex<Nodes>,
}

/// While a clone of it exists, the I/O thread has work to finish before it stops.
pub(super) type Work = tokio::sync::watch::Receiver<()>;

/// The caller of a plan or a record's operation, which may take several calls to several nodes.
pub(super) struct Origin {
    pub patience: Patience,
    pub caller: Mutex<Caller>,
    pub work: Work,
}

#[derive(Default)]
struct Nodes {
    endpoints: HashMap<Address, Arc<Endpoint>>,
    owners: HashMap<Slot, Arc<Endpoint>, foldhash::fast::RandomState>,
    errors_of_removed: u64,
}

impl Nodes {
    fn endpoint(&mut self, context: &Arc<Context>, address: &Address, startup: &Startup) -> Arc<Endpoint> {
        let start = || {
            let endpoint = Endpoint::new(context.clone(), Target::ClusterNode(address.clone()));
            tokio::spawn(io_loop::run(endpoint.clone(), startup.clone()));
            endpoint
        };
        self.endpoints.entry(address.clone()).or_insert_with(start).clone()
    }
}

impl Cluster {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self { health: Health::new(context.name.clone()), context, nodes: Mutex::default() })
    }

    pub fn outage(&self) -> Option<StoreError> {
        let nodes = self.nodes.lock();
        self.health.outage().or_else(|| nodes.endpoints.values().find_map(|node| node.health.outage()))
    }

    pub fn errors(&self) -> u64 {
        let nodes = self.nodes.lock();
        let current: u64 = nodes.endpoints.values().map(|node| node.health.errors()).sum();
        self.health.errors() + nodes.errors_of_removed + current
    }

    /// Fails at once if the node that owns the tag is known to be down.
    pub fn check(&self, tag: u16) -> Result<(), StoreError> {
        self.owner(self.context.keys.slot(tag))?.health.outage().map_or(Ok(()), Err)
    }

    fn owner(&self, slot: Slot) -> Result<Arc<Endpoint>, StoreError> {
        let owner = self.nodes.lock().owners.get(&slot).cloned();
        owner.ok_or_else(|| self.health.outage().unwrap_or_else(|| self.health.rejected("a slot has no node")))
    }

    /// Follows redirections. The keys of `operation` must be of one group.
    pub async fn send(&self, operation: Operation, origin: &Origin) -> CallResult {
        let (keys, tag) = (&self.context.keys, operation.tag());
        let slot = keys.slot(tag);
        let mut endpoint = self.owner(slot).map_err(CallError::Store)?;
        let mut route = Route { group: Some(keys.group(tag)), ..Route::default() };
        let (mut redirects, mut give_up_at) = (0, None);
        loop {
            if redirects > REDIRECTS_AT_ONCE {
                let now = self.context.local.now();
                if now > *give_up_at.get_or_insert(now.saturating_add(self.context.timeout)) {
                    return Err(CallError::Store(self.health.count_error("its nodes keep redirecting to each other")));
                }
                tokio::time::sleep(REDIRECT_PAUSE).await;
            }
            redirects += 1;
            let (pending, _) = endpoint.submit(operation.clone(), route, origin.patience).map_err(CallError::Store)?;
            let result = match pending.await.or_else(CallError::closed)? {
                Answer::Finished(result) => result,
                Answer::Late(cause, _) if !origin.patience.goes_on => Err(CallError::Store(cause)),
                Answer::Late(cause, rest) => {
                    origin.caller.lock().release(cause);
                    true_result(rest).await
                }
            };
            match result {
                Err(CallError::Moved(address)) => {
                    let mut nodes = self.nodes.lock();
                    (endpoint, route.asking) = (nodes.endpoint(&self.context, &address, &None), false);
                    nodes.owners.insert(slot, endpoint.clone());
                }
                Err(CallError::Ask(address)) => {
                    endpoint = self.nodes.lock().endpoint(&self.context, &address, &None);
                    (route.asking, route.alone) = (true, true);
                }
                // The missing keys may belong to another plan of the same batch.
                Err(CallError::TryAgain) if !route.alone => route.alone = true,
                result => return result,
            }
        }
    }

    /// Keeps the layout up to date, which is how a failover is noticed.
    pub async fn watch(self: Arc<Self>, configured: Vec<Address>, mut startup: Startup) {
        let mut seeds = SeedNodes::new(self.context.connector.clone(), configured.clone());
        let mut known = Layout::new();
        loop {
            match seeds.query(redis::cmd("CLUSTER").arg("SLOTS"), parse_layout).await {
                Ok(layout) if layout != known => {
                    self.set_layout(&layout, &startup);
                    self.health.succeeded();
                    let all: BTreeSet<_> = layout.iter().flat_map(|(.., nodes)| nodes).chain(&configured).collect();
                    seeds.replace(all.into_iter().cloned().collect());
                    known = layout;
                }
                Err(fault) if with_advice(&fault).abort_startup(&startup) => return,
                Err(fault) if known.is_empty() => drop(self.health.went_down(&fault.cause)),
                _ => {}
            }
            startup = None;
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Gives every slot to one endpoint, which passes each call on to the right shard.
    pub fn use_one_endpoint(&self, address: Address, startup: &Startup) {
        self.set_layout(&vec![(0, LAST_SLOT, vec![address])], startup);
    }

    fn set_layout(&self, layout: &Layout, startup: &Startup) {
        let nodes = &mut *self.nodes.lock();
        nodes.owners.clear();
        for (first, last, addresses) in layout {
            let endpoint = nodes.endpoint(&self.context, &addresses[0], startup);
            nodes.owners.extend((*first..=*last).filter_map(Slot::new).map(|slot| (slot, endpoint.clone())));
        }
        // So many tags reach nearly every node. One that they miss is probed with the tag of its last call.
        for tag in 0..1024 {
            nodes.owners.get(&self.context.keys.slot(tag)).inspect(|owner| owner.set_probe_tag(tag));
        }
        let is_primary = |address: &Address| layout.iter().any(|(.., nodes)| nodes[0] == *address);
        for (_, endpoint) in nodes.endpoints.extract_if(|address, _| !is_primary(address)) {
            if endpoint.health.outage().is_some() {
                tracing::info!("{} has replaced a node that was down", self.context.name);
            }
            nodes.errors_of_removed += endpoint.health.errors();
            endpoint.close();
        }
    }
}

fn with_advice(fault: &Fault) -> Fault {
    let advice = if fault.cause.contains(": ERR ") {
        ". If it is not a cluster, start the URL with redis://, or with redis+sharded:// for shards behind one endpoint"
    } else {
        ""
    };
    Fault { cause: format!("{}{advice}", fault.cause), ..*fault }
}

fn parse_layout(ranges: Vec<Vec<Value>>, source: &Address) -> Result<Layout, Fault> {
    let node = |node: &Value| match node.as_sequence()? {
        [Value::BulkString(host), Value::Int(port), ..] => {
            Some(source.resolve(str::from_utf8(host).ok()?, *port as u16))
        }
        [Value::Nil, Value::Int(port), ..] => Some(source.resolve("", *port as u16)),
        _ => None,
    };
    let range = |range: &Vec<Value>| match &range[..] {
        [Value::Int(first), Value::Int(last), nodes @ ..] if !nodes.is_empty() => {
            Some((*first as u16, *last as u16, nodes.iter().map(node).collect::<Option<_>>()?))
        }
        _ => None,
    };
    let layout: Layout = ranges.iter().map(range).collect::<Option<_>>().ok_or(Fault::transient(MALFORMED))?;
    if layout.is_empty() { Err(Fault::transient("it has no slots yet")) } else { Ok(layout) }
}
