//! The thread that talks to Redis, so that callers need no runtime.

use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

use tokio::{runtime, sync::oneshot};

use super::{
    call::{Answer, Answered, Context, Deadline, Route, Work},
    cluster::Cluster,
    connect::{Informants, Trouble},
    keys::tag_of,
    lane::{Lane, Target},
    sentinel::Sentinels,
    spread,
    url::{Deployment, RedisUrl},
};
use crate::store::StoreError;

/// How long start-up waits to hear from Redis.
const START_TIME: Duration = Duration::from_secs(3);

enum Way {
    Direct(Arc<Lane>),
    Cluster(Arc<Cluster>, runtime::Handle),
}

struct Running {
    way: Way,
    /// Dropping it stops the thread.
    _stop: oneshot::Sender<()>,
}

pub(super) struct Driver {
    process: u32,
    running: Option<Running>,
}

impl Driver {
    pub fn start(url: &RedisUrl, context: &Arc<Context>) -> Result<Self, String> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
        let (started, first_contact) = mpsc::channel();
        let direct = |target| {
            let lane = Lane::new(context.clone(), target);
            runtime.spawn(lane.clone().serve(Some(started.clone())));
            Way::Direct(lane)
        };
        let way = match &url.deployment {
            Deployment::Single => direct(Target::Server(url.addresses[0].clone())),
            Deployment::Sentinel { primary, login } => {
                let informants = Informants::new(context.connector.with_login(login.clone()), url.addresses.clone());
                let sentinels = Sentinels::new(primary.clone(), informants);
                runtime.spawn(sentinels.clone().watch());
                direct(Target::PrimaryOf(sentinels))
            }
            Deployment::Cluster => {
                let cluster = Cluster::new(context.clone());
                runtime.spawn(cluster.clone().watch(url.addresses.clone(), started));
                Way::Cluster(cluster, runtime.handle().clone())
            }
        };
        let (stop, stopped) = oneshot::channel();
        // Calls that were made before the store was dropped still have their time.
        let linger = Duration::from_micros(context.timeout);
        let serve = move || {
            let _ = runtime.block_on(stopped);
            runtime.block_on(async { tokio::time::sleep(linger).await });
            runtime.shutdown_background();
        };
        std::thread::Builder::new().name("weirgate-redis".into()).spawn(serve).map_err(|error| error.to_string())?;

        let driver = Self { process: std::process::id(), running: Some(Running { way, _stop: stop }) };
        match first_contact.recv_timeout(START_TIME) {
            Ok(Err(Trouble { cause, is_setup: true })) => Err(cause),
            _ => Ok(driver),
        }
    }

    pub fn is_in_this_process(&self) -> bool {
        self.process == std::process::id()
    }

    fn way(&self) -> &Way {
        &self.running.as_ref().expect("it runs until it is dropped").way
    }

    pub fn submit(&self, work: Work, deadline: Deadline) -> Result<oneshot::Receiver<Answered>, StoreError> {
        let (cluster, runtime) = match self.way() {
            Way::Direct(lane) => return lane.submit(work, deadline, Route::default()),
            Way::Cluster(cluster, runtime) => (cluster.clone(), runtime),
        };
        match &work {
            Work::Plan(plan) => plan.counters().iter().try_for_each(|counter| cluster.check(tag_of(counter.key)))?,
            Work::Record(_) => cluster.check(work.tag())?,
        }
        let (caller, answer) = oneshot::channel();
        runtime.spawn(async move {
            caller
                .send(match work {
                    Work::Plan(plan) => spread::apply(cluster, plan, deadline).await.map(Answer::Outcome),
                    Work::Record(_) => cluster.send(work, deadline).await,
                })
                .is_ok()
        });
        Ok(answer)
    }

    /// The errors so far, and the present outage.
    pub fn health(&self) -> (u64, Option<StoreError>) {
        match self.way() {
            Way::Direct(lane) => (lane.health.errors(), lane.health.outage()),
            Way::Cluster(cluster, _) => (cluster.errors(), cluster.outage()),
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if !self.is_in_this_process() {
            // It shares the parent's sockets and event queue.
            std::mem::forget(self.running.take());
        } else if let Way::Direct(lane) = self.way() {
            lane.close();
        }
    }
}
