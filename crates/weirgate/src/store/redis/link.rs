//! One connection: turns calls into commands, and replies into answers.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use redis::{Pipeline, RedisError, Value, aio::MultiplexedConnection};
use weirgate_core::Micros;

use super::{
    batch::Batch,
    call::{Answer, Call, Context, Failure, Work},
    connect::{Trouble, has_code},
    records::probe,
    script::{MALFORMED, Trip, foreign_format, number},
    url::Address,
};
use crate::store::health::Health;

/// Each script call blocks Redis, so one takes at most this many plans.
const MOST_IN_A_BATCH: usize = 256;

pub(super) struct Link {
    context: Arc<Context>,
    pub address: Address,
    connection: MultiplexedConnection,
    in_cluster: bool,
    /// The server's clock less this machine's. It errs low, so that a deadline errs early.
    offset: Option<i64>,
    scripts_lost: bool,
}

/// The commands of one round trip.
pub(super) struct Parcel {
    pipeline: Pipeline,
    items: Vec<Item>,
    sent_at: Micros,
}

/// One script call.
struct Item {
    /// The places of its calls.
    members: Vec<usize>,
    batch: Option<Batch>,
    asking: bool,
}

impl Link {
    /// Connects and reads the server's clock. Given a hash tag, it also makes sure that the server takes writes.
    pub async fn open(
        context: Arc<Context>,
        address: Address,
        in_cluster: bool,
        tag: Option<u16>,
    ) -> Result<Self, Trouble> {
        let connection = context.connector.connect(&address).await?;
        let mut link = Self { context, address, connection, in_cluster, offset: None, scripts_lost: false };
        if let Some(tag) = tag {
            match probe(&link.trip(), &link.context.keys, tag, in_cluster).exec_async(&mut link.connection).await {
                Err(error) if !in_cluster || error.redirect_node().is_none() => return Err(error.into()),
                _ => {}
            }
        }
        let sent_at = link.context.local.now();
        let (seconds, micros): (u64, u64) = redis::cmd("TIME").query_async(&mut link.connection).await?;
        link.set_clock(sent_at, seconds * 1_000_000 + micros);
        Ok(link)
    }

    fn trip(&self) -> Trip {
        let (context, offset) = (&self.context, self.offset.unwrap_or(0));
        Trip { offset, now: context.now(), injected: context.injected.is_some(), with_source: self.scripts_lost }
    }

    /// The server read `clock` at some time between `sent_at` and now.
    fn set_clock(&mut self, sent_at: Micros, clock: Micros) {
        let (least, most) = (clock as i64 - self.context.local.now() as i64, clock as i64 - sent_at as i64);
        let offset = self.offset.filter(|known| (least..=most).contains(known)).unwrap_or(least);
        if self.offset.replace(offset) != Some(offset) {
            self.context.offset.store(offset, Relaxed);
        }
    }

    pub fn pack(&mut self, calls: &[Call]) -> Parcel {
        let (trip, mut items) = (self.trip(), Vec::<Item>::new());
        let (mut open, mut open_by_slot) = (None, HashMap::new());
        for (place, call) in calls.iter().enumerate() {
            let (mut unshared, is_plan) = (None, matches!(call.work, Work::Plan(_)));
            let open = match call.route.slot {
                _ if !is_plan || call.route.alone => &mut unshared,
                Some(slot) => open_by_slot.entry(slot).or_default(),
                None => &mut open,
            };
            open.take_if(|index: &mut usize| items[*index].members.len() == MOST_IN_A_BATCH);
            let item = *open.get_or_insert_with(|| {
                let expected = if self.in_cluster { 1 } else { (calls.len() - place).min(MOST_IN_A_BATCH) };
                let batch = is_plan.then(|| Batch::new(trip, expected));
                items.push(Item { members: Vec::new(), batch, asking: call.route.asking });
                items.len() - 1
            });
            items[item].members.push(place);
            if let (Some(batch), Work::Plan(plan)) = (&mut items[item].batch, &call.work) {
                batch.add(plan, call.deadline.at);
            }
        }

        let (mut pipeline, keys) = (Pipeline::with_capacity(items.len()), &self.context.keys);
        for item in &items {
            if item.asking {
                pipeline.cmd("ASKING");
            }
            let first = &calls[item.members[0]];
            pipeline.add_command(match (&item.batch, &first.work) {
                (Some(batch), _) => batch.command(keys),
                (None, Work::Record(record)) => record.command(&trip, keys, first.deadline.at),
                (None, Work::Plan(_)) => unreachable!("every plan is in a batch"),
            });
        }
        self.scripts_lost = false;
        Parcel { pipeline, items, sent_at: self.context.local.now() }
    }

    pub async fn send(&mut self, parcel: &Parcel) -> Result<Vec<Value>, Trouble> {
        Ok(self.connection.send_packed_commands(&parcel.pipeline, 0, parcel.pipeline.len()).await?)
    }

    /// Answers the calls, except those that were not run and may be sent again. Says whether the link is still good.
    pub fn deliver(&mut self, parcel: Parcel, replies: Vec<Value>, calls: &mut [Call], health: &Health) -> bool {
        let (mut replies, mut is_good) = (replies.into_iter(), true);
        // Only a probe ends an outage.
        if health.outage().is_none() {
            health.succeeded();
        }
        for item in &parcel.items {
            let failure = match replies.nth(item.asking.into()) {
                Some(Value::Array(reply)) => match self.hand_out(item, reply, parcel.sent_at, calls, health) {
                    Ok(()) => continue,
                    Err(cause) => Failure::Store(health.objected(cause)),
                },
                Some(Value::ServerError(error)) => match RedisError::from(error) {
                    error if error.code() == Some("NOSCRIPT") => {
                        self.scripts_lost = true;
                        continue;
                    }
                    // It has become a replica. Its address may lead to the new primary by now.
                    error if has_code(&error, "READONLY") && !self.in_cluster => {
                        is_good = false;
                        continue;
                    }
                    error => self.failure(error, health),
                },
                _ => Failure::Store(health.objected(MALFORMED)),
            };
            item.members.iter().for_each(|place| calls[*place].answer(Err(failure.clone())));
        }
        is_good
    }

    fn hand_out(
        &mut self,
        item: &Item,
        mut reply: Vec<Value>,
        sent_at: Micros,
        calls: &mut [Call],
        health: &Health,
    ) -> Result<(), &'static str> {
        let Some(batch) = &item.batch else {
            self.set_clock(sent_at, number(reply.first())?);
            reply.remove(0);
            if !reply.is_empty() {
                calls[item.members[0]].answer(Ok(Answer::Record(reply)));
            }
            return Ok(());
        };
        let mut replay = batch.replay(&reply)?;
        self.set_clock(sent_at, replay.clock);
        for place in &item.members {
            let call = &mut calls[*place];
            if let Work::Plan(plan) = &call.work
                && let Some(outcome) = replay.next(plan, call.deadline.at).transpose()
            {
                call.answer(outcome.map(Answer::Outcome).map_err(|cause| Failure::Store(health.objected(&cause))));
            }
        }
        Ok(())
    }

    fn failure(&self, error: RedisError, health: &Health) -> Failure {
        let target = error.redirect_node().and_then(|(node, _)| {
            let (host, port) = node.rsplit_once(':')?;
            Some(self.address.neighbour(host, port.parse().ok()?))
        });
        let format = error.detail().and_then(|detail| detail.split(' ').next()?.parse().ok());
        match (error.code(), target.filter(|_| self.in_cluster), format) {
            (Some("MOVED"), Some(address), _) => Failure::Moved(address),
            (Some("ASK"), Some(address), _) => Failure::Ask(address),
            (Some("TRYAGAIN"), ..) => Failure::TryAgain,
            (Some("FORMAT"), _, Some(format)) => Failure::Store(health.objected(&foreign_format(format))),
            _ => Failure::Store(match Trouble::from(error) {
                Trouble { cause, is_setup: true } => health.objected(&cause),
                Trouble { cause, is_setup: false } => health.went_down(&cause),
            }),
        }
    }
}
