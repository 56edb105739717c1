//! A Redis that is far away or slow to answer.

use weirgate::{
    Clock, MILLISECOND, Micros, Outcome, Plan, SECOND,
    store::{Attempt, RedisStore, Store, StoreReply, StoreSettings},
};
use weirgate_testkit::{redis::Redis, wait_until};

use crate::{relay::Relay, support::*};

const SCHEMES: [&str; 2] = ["redis:", "redis+sharded:"];

fn open(relay: &Relay, scheme: &str, timeout: Micros) -> RedisStore {
    let settings = StoreSettings { timeout, ..settings(&relay.url().replace("redis:", scheme)) };
    RedisStore::open(&settings, Clock::system()).unwrap()
}

#[track_caller]
fn late(store: &RedisStore, plan: &Plan) -> StoreReply<Outcome> {
    let Attempt::Late(reply) = store.attempt(plan).wait() else { panic!("the call was answered in time") };
    reply
}

/// No more than 4,096 calls are in flight, so these take eight round trips, which is twice the timeout.
#[test]
fn time_in_the_queue_is_no_failure() {
    let (server, counter) = (Redis::start(), bucket("batch", "20000/365d"));
    let relay = Relay::to(&server);
    let (store, request) = (open(&relay, "redis:", SECOND), plan(&[counter], 1));
    relay.delay(250 * MILLISECOND);
    let replies: Vec<_> = (0..32_000).map(|_| store.apply(&request)).collect();
    assert_eq!(replies.into_iter().map(|reply| reply.wait().unwrap()).filter(|each| each.admitted()).count(), 20_000);
    assert_eq!((store.status().errors, store.remaining(counter)), (0, 0));
}

#[test]
fn a_call_does_not_wait_for_the_reply_to_another() {
    let (server, counter) = (Redis::start(), bucket("pipelined", "9/365d"));
    let (relay, direct) = (Relay::to(&server), bare(&server.url(), &Clock::system()));
    let store = open(&relay, "redis:", 300 * SECOND);
    relay.hold_replies(true);
    for left in [8, 7, 6] {
        drop(store.apply(&plan(&[counter], 1)));
        wait_until("the charge", || direct.remaining(counter) == left);
    }
}

#[test]
fn a_call_goes_on_when_its_caller_stops_waiting() {
    for scheme in SCHEMES {
        let (server, counters) = (Redis::start(), [bucket("user", "3/365d"), bucket("site", "9/365d")]);
        let (relay, mut request) = (Relay::to(&server), plan(&counters, 1));
        let store = open(&relay, scheme, 30 * SECOND);
        request.patience = Some(10 * MILLISECOND);
        relay.delay(30 * MILLISECOND);
        let admitted = [(); 5].map(|()| late(&store, &request).wait().unwrap().admitted());
        assert_eq!(admitted, [true, true, true, false, false]);
        assert_eq!((counters.map(|counter| store.remaining(counter)), store.status().errors), ([0, 6], 0));
    }
}

#[test]
fn a_call_that_has_timed_out_tells_whether_it_was_applied() {
    for scheme in SCHEMES {
        let (server, counter) = (Redis::start(), bucket("slow", "9/365d"));
        let (relay, request) = (Relay::to(&server), plan(&[counter], 1));
        let store = open(&relay, scheme, 400 * MILLISECOND);

        relay.hold_replies(true);
        let applied = late(&store, &request);
        relay.hold_replies(false);
        assert!(applied.wait().unwrap().admitted());

        relay.hold_calls(true);
        let too_late = late(&store, &request);
        relay.hold_calls(false);
        assert!(too_late.wait().unwrap_err().0.contains("no answer in 400 ms"));
        assert_eq!(store.remaining(counter), 8);
    }
}

#[test]
fn a_call_whose_reply_is_lost_is_not_sent_again() {
    let (server, counter) = (Redis::start(), bucket("lost", "9/365d"));
    let (relay, direct) = (Relay::to(&server), bare(&server.url(), &Clock::system()));
    let store = open(&relay, "redis:", 30 * SECOND);
    relay.hold_replies(true);
    let reply = store.apply(&plan(&[counter], 1));
    wait_until("the charge", || direct.remaining(counter) == 8);
    relay.cut();
    relay.hold_replies(false);
    relay.point_to(&server);
    assert!(reply.wait().is_err());
    wait_until("a new connection", || store.apply(&plan(&[counter], 0)).wait().is_ok());
    assert_eq!(direct.remaining(counter), 8);
}
