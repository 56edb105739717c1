//! One connection: turns calls into commands, and replies into results.
//!
//! A call is sent again only if Redis has said that it did not run it. A script that runs twice charges twice.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use redis::{FromRedisValue, RedisError, Value};
use weirgate_core::{MILLISECOND, Micros};

use super::{
    batch::Batch,
    call::{Call, CallError, Context, Operation, Response},
    fault::{Fault, has_code},
    probe::Probe,
    script::{CommonArgs, MALFORMED, number, unknown_format},
    stream::Stream,
    url::Address,
};
use crate::store::{health::Health, interface::StoreError};

/// Each script call blocks Redis, so one takes at most this many plans.
const MAX_PLANS_PER_BATCH: usize = 256;

/// More would keep Redis from its other clients for too long.
const MAX_CALLS_IN_FLIGHT: usize = 4096;

/// While a reply is due, calls gather for this long and then leave together. So with a Redis that is near they share
/// the next round trip, and with one that is far they do not wait for two.
const GATHER_FOR: Micros = 2 * MILLISECOND;

/// A call fails once Redis has answered this often without running it.
const MAX_RETURNS: u8 = 8;

pub(super) struct Connection {
    context: Arc<Context>,
    pub address: Address,
    pub stream: Stream,
    in_cluster: bool,
    /// The server's clock less this machine's. Of the possible values it is a low one, so that the server
    /// never takes a deadline to be later than it is.
    offset: Option<i64>,
    /// The commands whose replies are due, oldest first, and when each was sent.
    in_flight: VecDeque<(Command, Micros)>,
    pub calls_in_flight: usize,
    /// Calls that Redis has not run. They go first once no reply is due, which keeps them in order.
    pub returned: Vec<Call>,
    /// Whether it takes no more calls, and is to be closed once no reply is due.
    pub is_retired: bool,
    pub last_sent_at: Micros,
    /// When Redis last answered a call in time.
    pub progress_at: Micros,
    pub last_round_trip: Micros,
}

enum Command {
    Asking,
    Time,
    /// Plans and their batch, or one call on a record.
    Script(Vec<Call>, Option<Box<Batch>>),
}

impl Connection {
    /// Connects and reads the server's clock. Given a hash tag that the server owns, it also [probes](Probe) it.
    pub async fn open(
        context: Arc<Context>,
        address: Address,
        in_cluster: bool,
        tag: Option<u16>,
    ) -> Result<Self, Fault> {
        let stream = context.connector.connect(&address).await?;
        let mut opened = Self {
            last_sent_at: context.local.now(),
            context,
            address,
            stream,
            in_cluster,
            offset: None,
            in_flight: VecDeque::new(),
            calls_in_flight: 0,
            returned: Vec::new(),
            is_retired: false,
            progress_at: 0,
            last_round_trip: 0,
        };
        // This goes first: a server that wants a password hangs up on a command as long as the probe.
        let clock = parse_time(opened.stream.query(&redis::cmd("TIME")).await?)?;
        opened.update_offset(opened.last_sent_at, clock);
        if let Some(tag) = tag {
            let (probe, command) = Probe::new(opened.args(), &opened.context.keys, tag, in_cluster);
            opened.stream.push(&command);
            probe.check(opened.stream.reply().await?)?;
        }
        Ok(opened)
    }

    fn args(&self) -> CommonArgs {
        let (context, offset) = (&self.context, self.offset.unwrap_or(0));
        CommonArgs { offset, now: context.now(), injected: context.injected.is_some(), with_source: false }
    }

    /// The server read `clock` at some time between `sent_at` and now.
    fn update_offset(&mut self, sent_at: Micros, clock: Micros) {
        let (least, most) = (clock as i64 - self.context.local.now() as i64, clock as i64 - sent_at as i64);
        let offset = self.offset.filter(|known| (least..=most).contains(known)).unwrap_or(least);
        if self.offset.replace(offset) != Some(offset) {
            self.context.offset.store(offset, Relaxed);
        }
    }

    /// When the oldest command whose reply is due was sent.
    pub fn waiting_since(&self) -> Option<Micros> {
        self.in_flight.front().map(|(_, sent_at)| *sent_at)
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// How many calls can be sent now.
    pub fn room(&self) -> usize {
        (MAX_CALLS_IN_FLIGHT - self.calls_in_flight).min(MAX_CALLS_IN_FLIGHT / 2)
    }

    /// When more calls may leave, unless a reply comes first.
    pub fn send_at(&self) -> Micros {
        if self.is_retired || self.room() == 0 || !self.returned.is_empty() {
            Micros::MAX
        } else if self.is_idle() {
            0
        } else {
            self.last_sent_at + GATHER_FOR
        }
    }

    /// The calls that were sent and have no result yet.
    pub fn unfinished(&mut self) -> impl Iterator<Item = &mut Call> {
        let calls = self.in_flight.iter_mut().flat_map(|(command, _)| match command {
            Command::Script(calls, _) => &mut calls[..],
            _ => &mut [],
        });
        calls.chain(&mut self.returned)
    }

    /// Fails the calls in flight, which Redis may or may not have run.
    pub fn fail_in_flight(&mut self, error: &StoreError) {
        for (command, _) in self.in_flight.drain(..) {
            if let Command::Script(calls, _) = command {
                calls.into_iter().for_each(|call| call.fail(error));
            }
        }
    }

    /// Sends a command that changes nothing, so that neither Redis nor a load balancer takes the connection for idle.
    pub fn keep_alive(&mut self) -> Result<(), Fault> {
        self.stream.push(&redis::cmd("TIME"));
        self.last_sent_at = self.context.local.now();
        self.in_flight.push_back((Command::Time, self.last_sent_at));
        self.stream.flush()
    }

    /// If the server has closed the connection while it was idle, the calls are [returned](Self::returned) unsent.
    pub fn send(&mut self, calls: Vec<Call>) -> Result<(), Fault> {
        if self.is_idle()
            && let Err(fault) = self.stream.check_open()
        {
            self.returned = calls;
            return Err(fault);
        }
        self.calls_in_flight += calls.len();
        let (args, mut has_sent_source) = (self.args(), false);
        for calls in into_script_calls(calls) {
            // Redis may have returned a call for want of its script. One copy serves all batches, unless they go on to
            // different shards.
            let (first, is_batch) = (&calls[0], matches!(calls[0].operation, Operation::Plan(_)));
            let with_source = first.returns > u8::from(is_batch && has_sent_source);
            has_sent_source |= with_source && is_batch;
            self.push_script_call(calls, CommonArgs { with_source, ..args });
        }
        self.stream.flush()
    }

    fn push_script_call(&mut self, mut calls: Vec<Call>, args: CommonArgs) {
        let (context, now) = (&self.context, self.context.local.now());
        for call in &mut calls {
            let own_deadline = if call.patience.goes_on { Micros::MAX } else { call.patience.until };
            (call.since, call.deadline) = (now, now.saturating_add(context.timeout).min(own_deadline));
        }
        if calls[0].route.asking {
            self.stream.push(&redis::cmd("ASKING"));
            self.in_flight.push_back((Command::Asking, now));
        }
        let batch = if let Operation::Record(record) = &calls[0].operation {
            self.stream.push(&record.command(&args, calls[0].deadline));
            None
        } else {
            let mut batch = Box::new(Batch::new(args, calls.len()));
            calls.iter().for_each(|call| batch.add(call.operation.plan(), call.deadline));
            // While a slot is moving, Redis refuses a call that names both a counter and an index that is elsewhere.
            if context.keeps_durable.load(Relaxed) && !calls[0].route.alone {
                calls.iter().for_each(|call| batch.keep_durable(call.operation.plan()));
            }
            self.stream.push(&batch.command(&context.keys));
            Some(batch)
        };
        self.in_flight.push_back((Command::Script(calls, batch), now));
        self.last_sent_at = now;
    }

    /// Writes what is left to write, and finishes the calls whose replies have arrived.
    pub fn receive(&mut self, health: &Health) -> Result<(), Fault> {
        let flushed = self.stream.flush();
        while !self.is_idle()
            && let Some(reply) = self.stream.next_reply()?
            && let Some((command, sent_at)) = self.in_flight.pop_front()
        {
            self.last_round_trip = self.context.local.now().saturating_sub(sent_at);
            match command {
                Command::Asking => {}
                Command::Time => parse_time(reply).into_iter().for_each(|clock| self.update_offset(sent_at, clock)),
                Command::Script(calls, batch) => {
                    self.calls_in_flight -= calls.len();
                    self.handle_reply(calls, batch.as_deref(), reply, sent_at, health);
                }
            }
        }
        flushed
    }

    fn handle_reply(
        &mut self,
        calls: Vec<Call>,
        batch: Option<&Batch>,
        reply: Value,
        sent_at: Micros,
        health: &Health,
    ) {
        let mut calls = calls.into_iter();
        let failure = match reply {
            Value::Array(values) => match self.finish_calls(&mut calls, batch, values, sent_at, health) {
                Ok(()) => return,
                Err(cause) => CallError::Store(health.rejected(cause)),
            },
            Value::ServerError(error) => {
                self.made_progress(health);
                let error = RedisError::from(error);
                // The server has become a replica. A new connection to its name may reach the new primary.
                let is_replica = has_code(&error, "READONLY") && !self.in_cluster;
                if is_replica || error.code() == Some("NOSCRIPT") {
                    self.is_retired |= is_replica;
                    return calls.for_each(|call| self.take_back(call, health));
                }
                self.call_error(error, health)
            }
            _ => CallError::Store(health.rejected(MALFORMED)),
        };
        calls.for_each(|mut call| call.caller.finish(Err(failure.clone())));
    }

    fn finish_calls(
        &mut self,
        calls: impl Iterator<Item = Call>,
        batch: Option<&Batch>,
        mut values: Vec<Value>,
        sent_at: Micros,
        health: &Health,
    ) -> Result<(), &'static str> {
        let rejected = |cause: String| CallError::Store(health.rejected(&cause));
        let Some(batch) = batch else {
            self.update_offset(sent_at, number(values.first())?);
            values.remove(0);
            // The time alone means that the call came after its deadline, and did nothing.
            let mut result = (!values.is_empty()).then_some(Ok(Response::Record(values)));
            self.deliver(calls, health, |_| result.take());
            return Ok(());
        };
        let mut replay = batch.replay(&values)?;
        self.update_offset(sent_at, replay.clock);
        self.deliver(calls, health, |call| {
            let outcome = replay.next(call.operation.plan(), call.deadline).transpose()?;
            Some(outcome.map(Response::Plan).map_err(rejected))
        });
        Ok(())
    }

    /// `result_of` gives `None` for a call that Redis did not run.
    fn deliver(
        &mut self,
        calls: impl Iterator<Item = Call>,
        health: &Health,
        mut result_of: impl FnMut(&Call) -> Option<Result<Response, CallError>>,
    ) {
        let mut ran_any = false;
        for mut call in calls {
            let Some(result) = result_of(&call) else {
                self.take_back(call, health);
                continue;
            };
            if !std::mem::replace(&mut ran_any, true) {
                self.made_progress(health);
            }
            call.caller.finish(result);
        }
    }

    fn made_progress(&mut self, health: &Health) {
        self.progress_at = self.context.local.now();
        // Only a probe ends an outage.
        if health.outage().is_none() {
            health.succeeded();
        }
    }

    fn take_back(&mut self, mut call: Call, health: &Health) {
        call.returns += 1;
        match call.timed_out.take() {
            Some(error) => call.fail(&error),
            None if call.returns == MAX_RETURNS => {
                call.fail(&health.failed("it keeps answering without running calls"))
            }
            None => self.returned.push(call),
        }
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

/// Plans of one group share a script call. Any other call has its own.
fn into_script_calls(calls: Vec<Call>) -> Vec<Vec<Call>> {
    let can_share = |call: &Call| matches!(call.operation, Operation::Plan(_)) && !call.route.alone;
    let shares_with_first = |call: &Call| can_share(call) && call.route.group == calls[0].route.group;
    if calls.len() == 1 || ((2..=MAX_PLANS_PER_BATCH).contains(&calls.len()) && calls.iter().all(shares_with_first)) {
        return vec![calls];
    }
    let mut scripts = Vec::<Vec<Call>>::new();
    let mut open_batches = HashMap::<_, usize, foldhash::fast::RandomState>::default();
    for call in calls {
        match open_batches.get(&call.route.group) {
            Some(&open) if can_share(&call) && scripts[open].len() < MAX_PLANS_PER_BATCH => scripts[open].push(call),
            _ => {
                open_batches.extend(can_share(&call).then_some((call.route.group, scripts.len())));
                scripts.push(vec![call]);
            }
        }
    }
    scripts
}

fn parse_time(reply: Value) -> Result<Micros, RedisError> {
    let (seconds, micros) = <(u64, u64)>::from_redis_value(reply.extract_error()?)?;
    Ok(seconds * 1_000_000 + micros)
}
