//! The thread that talks to Redis, so that callers need no runtime.

use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

use tokio::{
    runtime,
    sync::{oneshot, watch},
};

use super::{
    call::{Caller, Context, Operation, Patience, Pending, Response, Route},
    cluster::{Cluster, Origin, Work},
    cross_slot,
    endpoint::{Endpoint, Target},
    io_loop,
    keys::tag_of,
    seeds::SeedNodes,
    sentinel::Sentinels,
    url::{Deployment, RedisUrl},
};
use crate::store::interface::StoreError;

/// How long start-up waits to learn whether Redis accepts the settings.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(3);

enum Topology {
    OnePrimary(Arc<Endpoint>),
    Cluster(Arc<Cluster>, runtime::Handle),
}

pub(super) struct IoThread {
    topology: Topology,
    work: Work,
    /// Dropping it stops the thread, once its work is done.
    _stop: oneshot::Sender<()>,
}

impl IoThread {
    pub fn start(url: &RedisUrl, context: &Arc<Context>) -> Result<Self, String> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
        let (startup, startup_error) = mpsc::channel();
        let (all_work, work) = watch::channel(());
        let one_primary = |target, startup| {
            let endpoint = Endpoint::new(context.clone(), target);
            let (io_loop, work) = (io_loop::run(endpoint.clone(), Some(startup)), work.clone());
            runtime.spawn(async move {
                io_loop.await;
                drop(work);
            });
            Topology::OnePrimary(endpoint)
        };
        let topology = match &url.deployment {
            Deployment::Single => one_primary(Target::Server(url.addresses[0].clone()), startup),
            Deployment::Sentinel { primary, login } => {
                let seeds = SeedNodes::new(context.connector.with_login(login.clone()), url.addresses.clone());
                let sentinels = Sentinels::new(primary.clone(), seeds);
                runtime.spawn(sentinels.clone().watch());
                one_primary(Target::PrimaryOf(sentinels), startup)
            }
            Deployment::Cluster => {
                let cluster = Cluster::new(context.clone());
                runtime.spawn(cluster.clone().watch(url.addresses.clone(), Some(startup)));
                Topology::Cluster(cluster, runtime.handle().clone())
            }
            Deployment::Sharded => {
                let (cluster, _entered) = (Cluster::new(context.clone()), runtime.enter());
                cluster.use_one_endpoint(url.addresses[0].clone(), &Some(startup));
                Topology::Cluster(cluster, runtime.handle().clone())
            }
        };
        let (stop, stopped) = oneshot::channel();
        let timeout = Duration::from_micros(context.timeout);
        let run = move || {
            let _ = runtime.block_on(stopped);
            // Calls that were made just before the store was dropped get their full time to finish.
            let _ = runtime.block_on(async { tokio::time::timeout(timeout, all_work.closed()).await });
            runtime.shutdown_background();
        };
        std::thread::Builder::new().name("weirgate-redis".into()).spawn(run).map_err(|error| error.to_string())?;
        startup_error.recv_timeout(STARTUP_TIMEOUT).map_or(Ok(Self { topology, work, _stop: stop }), Err)
    }

    /// Fails at once if a server that the operation needs is known to be down. A call that has the connection to
    /// itself comes with its endpoint, for [`lone_caller`](super::lone_caller).
    pub fn submit(
        &self,
        operation: Operation,
        patience: Patience,
    ) -> Result<(Pending, Option<Arc<Endpoint>>), StoreError> {
        let (cluster, runtime) = match &self.topology {
            Topology::OnePrimary(endpoint) => {
                let (pending, is_alone) = endpoint.submit(operation, Route::default(), patience)?;
                return Ok((pending, is_alone.then(|| endpoint.clone())));
            }
            Topology::Cluster(cluster, runtime) => (cluster.clone(), runtime),
        };
        match &operation {
            Operation::Plan(plan) => plan.counters().iter().try_for_each(|each| cluster.check(tag_of(each.key)))?,
            Operation::Record(record) => cluster.check(record.tag)?,
        }
        let (caller, pending) = Caller::new();
        let origin = Arc::new(Origin { patience, caller: caller.into(), work: self.work.clone() });
        runtime.spawn(async move {
            let result = match operation {
                Operation::Plan(plan) => cross_slot::apply(&cluster, plan, &origin).await.map(Response::Plan),
                Operation::Record(_) => cluster.send(operation, &origin).await,
            };
            origin.caller.lock().finish(result);
        });
        Ok((pending, None))
    }

    /// The number of errors so far, and the cause of the present outage.
    pub fn health(&self) -> (u64, Option<StoreError>) {
        match &self.topology {
            Topology::OnePrimary(endpoint) => (endpoint.health.errors(), endpoint.health.outage()),
            Topology::Cluster(cluster, _) => (cluster.errors(), cluster.outage()),
        }
    }
}

impl Drop for IoThread {
    fn drop(&mut self) {
        if let Topology::OnePrimary(endpoint) = &self.topology {
            endpoint.close();
        }
    }
}
