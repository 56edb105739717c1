//! One connection: turns calls into commands, and replies into results.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use redis::{Pipeline, RedisError, Value, aio::MultiplexedConnection};
use weirgate_core::Micros;

use super::{
    batch::Batch,
    call::{Call, CallError, Context, Operation, Response},
    connector::{Fault, has_code},
    records::probe,
    script::{CommonArgs, MALFORMED, number, unknown_format},
    url::Address,
};
use crate::store::health::Health;

/// Each script call blocks Redis, so one takes at most this many plans.
const MAX_PLANS_PER_BATCH: usize = 256;

pub(super) struct Connection {
    context: Arc<Context>,
    pub address: Address,
    redis: MultiplexedConnection,
    in_cluster: bool,
    /// The server's clock less this machine's. Of the possible values it is a low one, so that the server
    /// never takes a deadline to be later than it is.
    offset: Option<i64>,
    /// Whether the server answered `NOSCRIPT`, so that the next trip must send the source.
    scripts_lost: bool,
}

/// The commands of one round trip.
pub(super) struct RoundTrip {
    pipeline: Pipeline,
    scripts: Vec<ScriptCall>,
    sent_at: Micros,
}

struct ScriptCall {
    /// The indexes of the trip's calls that it carries.
    members: Vec<usize>,
    /// `None` for a call on a record.
    batch: Option<Batch>,
    asking: bool,
}

impl Connection {
    /// Connects and reads the server's clock. Given a hash tag, it also makes sure that the server takes writes.
    pub async fn open(
        context: Arc<Context>,
        address: Address,
        in_cluster: bool,
        tag: Option<u16>,
    ) -> Result<Self, Fault> {
        let redis = context.connector.connect(&address).await?;
        let mut opened = Self { context, address, redis, in_cluster, offset: None, scripts_lost: false };
        if let Some(tag) = tag {
            match probe(&opened.args(), &opened.context.keys, tag, in_cluster).exec_async(&mut opened.redis).await {
                Err(error) if !in_cluster || error.redirect_node().is_none() => return Err(error.into()),
                _ => {}
            }
        }
        let sent_at = opened.context.local.now();
        let (seconds, micros): (u64, u64) = redis::cmd("TIME").query_async(&mut opened.redis).await?;
        opened.update_offset(sent_at, seconds * 1_000_000 + micros);
        Ok(opened)
    }

    fn args(&self) -> CommonArgs {
        let (context, offset) = (&self.context, self.offset.unwrap_or(0));
        CommonArgs { offset, now: context.now(), injected: context.injected.is_some(), with_source: self.scripts_lost }
    }

    /// The server read `clock` at some time between `sent_at` and now.
    fn update_offset(&mut self, sent_at: Micros, clock: Micros) {
        let (least, most) = (clock as i64 - self.context.local.now() as i64, clock as i64 - sent_at as i64);
        let offset = self.offset.filter(|known| (least..=most).contains(known)).unwrap_or(least);
        if self.offset.replace(offset) != Some(offset) {
            self.context.offset.store(offset, Relaxed);
        }
    }

    /// Plans of one slot share a script call. Any other call has its own.
    pub fn encode(&mut self, calls: &[Call]) -> RoundTrip {
        let (args, mut scripts) = (self.args(), Vec::<ScriptCall>::new());
        let mut batch_of_slot = HashMap::<_, usize, foldhash::fast::RandomState>::default();
        for (index, Call { operation, route, deadline, .. }) in calls.iter().enumerate() {
            let is_plan = matches!(operation, Operation::Plan(_));
            let can_share = is_plan && !route.alone;
            let position = match batch_of_slot.get(&route.slot) {
                Some(&open) if can_share && scripts[open].members.len() < MAX_PLANS_PER_BATCH => open,
                _ => {
                    let expected = if self.in_cluster { 1 } else { (calls.len() - index).min(MAX_PLANS_PER_BATCH) };
                    let batch = is_plan.then(|| Batch::new(args, expected));
                    batch_of_slot.extend(can_share.then_some((route.slot, scripts.len())));
                    scripts.push(ScriptCall { members: Vec::new(), batch, asking: route.asking });
                    scripts.len() - 1
                }
            };
            scripts[position].members.push(index);
            if let (Some(batch), Operation::Plan(plan)) = (&mut scripts[position].batch, operation) {
                batch.add(plan, deadline.at);
            }
        }

        let (mut pipeline, keys) = (Pipeline::with_capacity(scripts.len()), &self.context.keys);
        for script in &scripts {
            if script.asking {
                pipeline.cmd("ASKING");
            }
            let first = &calls[script.members[0]];
            pipeline.add_command(match (&script.batch, &first.operation) {
                (Some(batch), _) => batch.command(keys),
                (None, Operation::Record(record)) => record.command(&args, keys, first.deadline.at),
                (None, Operation::Plan(_)) => unreachable!("every plan is in a batch"),
            });
        }
        self.scripts_lost = false;
        RoundTrip { pipeline, scripts, sent_at: self.context.local.now() }
    }

    pub async fn send(&mut self, trip: &RoundTrip) -> Result<Vec<Value>, Fault> {
        Ok(self.redis.send_packed_commands(&trip.pipeline, 0, trip.pipeline.len()).await?)
    }

    /// Finishes the calls, except those that Redis did not run. Returns whether the connection is still usable.
    pub fn handle_replies(
        &mut self,
        trip: RoundTrip,
        replies: Vec<Value>,
        calls: &mut [Call],
        health: &Health,
    ) -> bool {
        let (mut replies, mut is_usable) = (replies.into_iter(), true);
        // Only a probe ends an outage.
        if health.outage().is_none() {
            health.succeeded();
        }
        for script in &trip.scripts {
            let failure = match replies.nth(script.asking.into()) {
                Some(Value::Array(reply)) => match self.finish_calls(script, reply, trip.sent_at, calls, health) {
                    Ok(()) => continue,
                    Err(cause) => CallError::Store(health.rejected(cause)),
                },
                Some(Value::ServerError(error)) => match RedisError::from(error) {
                    error if error.code() == Some("NOSCRIPT") => {
                        self.scripts_lost = true;
                        continue;
                    }
                    // The server has become a replica. A new connection to its name may reach the new primary.
                    error if has_code(&error, "READONLY") && !self.in_cluster => {
                        is_usable = false;
                        continue;
                    }
                    error => self.call_error(error, health),
                },
                _ => CallError::Store(health.rejected(MALFORMED)),
            };
            script.members.iter().for_each(|index| calls[*index].finish(Err(failure.clone())));
        }
        is_usable
    }

    fn finish_calls(
        &mut self,
        script: &ScriptCall,
        mut reply: Vec<Value>,
        sent_at: Micros,
        calls: &mut [Call],
        health: &Health,
    ) -> Result<(), &'static str> {
        let Some(batch) = &script.batch else {
            self.update_offset(sent_at, number(reply.first())?);
            reply.remove(0);
            // The time alone means that the call came after its deadline, and did nothing.
            if !reply.is_empty() {
                calls[script.members[0]].finish(Ok(Response::Record(reply)));
            }
            return Ok(());
        };
        let mut replay = batch.replay(&reply)?;
        self.update_offset(sent_at, replay.clock);
        for index in &script.members {
            let call = &mut calls[*index];
            if let Operation::Plan(plan) = &call.operation
                && let Some(outcome) = replay.next(plan, call.deadline.at).transpose()
            {
                call.finish(outcome.map(Response::Plan).map_err(|cause| CallError::Store(health.rejected(&cause))));
            }
        }
        Ok(())
    }

    fn call_error(&self, error: RedisError, health: &Health) -> CallError {
        let target = error.redirect_node().and_then(|(node, _)| {
            let (host, port) = node.rsplit_once(':')?;
            Some(self.address.resolve(host, port.parse().ok()?))
        });
        let format = error.detail().and_then(|detail| detail.split(' ').next()?.parse().ok());
        match (error.code(), target.filter(|_| self.in_cluster), format) {
            (Some("MOVED"), Some(address), _) => CallError::Moved(address),
            (Some("ASK"), Some(address), _) => CallError::Ask(address),
            (Some("TRYAGAIN"), ..) => CallError::TryAgain,
            (Some("FORMAT"), _, Some(format)) => CallError::Store(health.rejected(&unknown_format(format))),
            _ => CallError::Store(match Fault::from(error) {
                Fault { cause, is_permanent: true } => health.rejected(&cause),
                Fault { cause, is_permanent: false } => health.went_down(&cause),
            }),
        }
    }
}
