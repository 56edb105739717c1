//! Bans and overrides on Redis: how changes spread, what 0.1.0 wrote, and writes that fail.

use std::{cell::Cell, sync::Arc, time::Duration};

use redis::{Commands, Connection};
use weirgate::{
    Adjustment, Client, Clock, Limiter, MILLISECOND, Micros, Policy, Request, SECOND,
    store::{
        self, Changes,
        RecordKind::{self, Ban, Override, Reputation},
        Store, StoreSettings,
    },
};
use weirgate_core::END_OF_TIME;
use weirgate_testkit::{redis::Redis, trial::sized, wait_until};

use crate::{
    changes::{Reader, put_all},
    relay::Relay,
    support::*,
};

const HOUR: Micros = 3600 * SECOND;
const POLICY: &str = "rules: [{name: api, limit: 2/hour}]";

/// The ACL in the manual of 0.1.0.
pub const OLD_ACL: &str = "acl setuser old on >secret ~weirgate:* +eval +evalsha +time +select +asking +cluster|slots \
    +get +mget +setex +del +expire +ttl +lindex +lrange +lset +ltrim +rpush \
    +zadd +zcount +zrange +zrem +zremrangebyscore +zscore +hget +hgetall +hset +hdel";

pub fn url_with_acl(server: &Redis, acl: &str) -> String {
    assert_eq!(server.ask(&acl.split_whitespace().collect::<Vec<_>>()), "OK");
    server.url().replace("//", "//old:secret@")
}

pub fn connect(server: &Redis) -> Connection {
    redis::Client::open(server.url()).unwrap().get_connection().unwrap()
}

fn assert_pages_have_the_latest_changes(rig: Rig) {
    for kind in [Ban, Override, Reputation] {
        let (store, mut reader) = (&*rig.other, Reader::default());
        put_all(&*rig.store, kind, 0..2500, b"old", HOUR);
        assert_eq!(reader.page(store, kind).records.len(), Changes::PER_PAGE);
        // One that it has read, and one that it has not.
        rig.store.take(kind, 0).wait().unwrap();
        rig.store.take(kind, 2499).wait().unwrap();
        assert!(reader.page(store, kind).has_more && !reader.records.contains_key(&0));
        assert_eq!(reader.keys(store, kind), Vec::from_iter(1..2499));
        assert_eq!(reader.catch_up(store, kind), 0);

        rig.store.put(kind, 7, b"new", HOUR).wait().unwrap();
        rig.store.take(kind, 8).wait().unwrap();
        assert_eq!(reader.page(store, kind).records, [(7, Some(b"new".to_vec())), (8, None)]);
    }
}

#[test]
fn a_new_reader_gets_pages_and_the_latest_changes_with_them() {
    assert_pages_have_the_latest_changes(Rig::redis());
    assert_pages_have_the_latest_changes(Rig::cluster());
}

#[test]
fn a_new_reader_gets_pages_and_the_latest_changes_with_them_on_valkey() {
    assert_pages_have_the_latest_changes(Rig::valkey());
}

#[test]
fn expiry_sends_nothing_and_leaves_nothing() {
    let (server, clock) = (Redis::start(), Clock::manual(START));
    let (store, mut reader) = (bare(&server.url(), &clock), Reader::default());
    put_all(&store, Ban, 0..1500, b"", SECOND);
    store.put(Ban, 9999, b"", HOUR).wait().unwrap();
    reader.catch_up(&store, Ban);
    clock.advance(Duration::from_secs(1));
    assert_eq!((0..3).map(|_| reader.catch_up(&store, Ban)).sum::<usize>(), 0);
    assert_eq!(server.ask(&["hexists", "weirgate:{0001}bans:records", "state"]), "1");
    clock.set(START + HOUR);
    (0..5).for_each(|_| drop(reader.page(&store, Ban)));
    assert_eq!(server.ask(&["keys", "*bans*"]), "");
}

#[test]
fn a_reader_notices_what_redis_has_lost() {
    let (mut server, clock) = (Redis::start(), Clock::manual(START));
    let (store, mut reader) = (bare(&server.url(), &clock), Reader::default());
    let put = |kind, key| store.put(kind, key, b"", HOUR).wait().unwrap();

    // As in a failover, the last change is lost, and its number is used again.
    put(Ban, 1);
    server.ask(&["save"]);
    put(Ban, 2);
    assert_eq!(reader.keys(&store, Ban), [1, 2]);
    server.restart();
    wait_for_recovery(&store);
    put(Ban, 3);
    assert_eq!(reader.keys(&store, Ban), [1, 3]);
    server.ask(&["flushall"]);
    assert_eq!(reader.keys(&store, Ban), []);

    for (key, evicted) in [(1, "records"), (2, "log"), (3, "expiries")] {
        put(Reputation, key);
        assert_eq!(reader.keys(&store, Reputation), [key]);
        assert_eq!(server.ask(&["del", &format!("weirgate:{{0004}}reputation:{evicted}")]), "1");
    }
}

#[test]
fn past_the_most_records_a_new_one_is_refused() {
    let (server, clock) = (Redis::start(), Clock::manual(START));
    let (store, mut connection) = (bare(&server.url(), &clock), connect(&server));
    store.put(Ban, 1, b"", HOUR).wait().unwrap();
    let mut state: Vec<u8> = connection.hget("weirgate:{0001}bans:records", "state").unwrap();
    state[25..33].copy_from_slice(&2e6_f64.to_le_bytes());
    let () = connection.hset("weirgate:{0001}bans:records", "state", state).unwrap();

    let node = node(&server.url(), &clock, 30 * SECOND);
    let error = node.ban(Client::User("ann"), HOUR).wait().unwrap_err().to_string();
    assert!(error.contains("was not made") && error.contains("2,000,000"), "{error}");
    assert!(allows(&node, "ann"));
    store.put(Ban, 1, b"changed", HOUR).wait().unwrap();
    store.take(Ban, 1).wait().unwrap();
    node.ban(Client::User("ann"), HOUR).wait().unwrap();
}

const OLD_BANS: &str = "weirgate:{0001}bans";

/// Writes or removes bans as 0.1.0 does.
fn write_as_old_node(server: &Redis, keys: impl Iterator<Item = u128>, expiry: Option<Micros>) {
    let mut commands = redis::pipe();
    for field in keys.map(u128::to_be_bytes) {
        match expiry {
            Some(expiry) => {
                commands.hset(OLD_BANS, &field, [&[1], &(expiry as f64).to_le_bytes()[..], b"old"].concat())
            }
            None => commands.hdel(OLD_BANS, &field),
        };
    }
    commands.hincr(OLD_BANS, "version", 1).exec(&mut connect(server)).unwrap();
}

#[test]
fn what_old_nodes_write_is_followed_with_either_acl() {
    for acl in [OLD_ACL.to_owned(), format!("{OLD_ACL} +hscan")] {
        let (server, clock) = (Redis::start(), Clock::manual(START));
        write_as_old_node(&server, 0..1200, Some(END_OF_TIME));
        write_as_old_node(&server, 5000..5010, Some(START));
        let (store, mut reader) = (bare(&url_with_acl(&server, &acl), &clock), Reader::default());
        assert_eq!(store.take(Ban, 0).wait(), Ok(Some(b"old".to_vec())));
        assert_eq!(reader.keys(&store, Ban), Vec::from_iter(1..1200));
        assert!(!connect(&server).hexists::<_, _, bool>(OLD_BANS, &[0; 16]).unwrap());

        store.put(Ban, 2000, b"for good", END_OF_TIME).wait().unwrap();
        store.put(Ban, 1, b"changed", HOUR).wait().unwrap();
        write_as_old_node(&server, [1200, 2000].into_iter(), Some(START + SECOND));
        write_as_old_node(&server, 1199..1200, None);
        assert_eq!(reader.catch_up(&store, Ban), 4);
        assert_eq!((&reader.records[&1][..], &reader.records[&2000][..]), (&b"changed"[..], &b"for good"[..]));
        assert!(reader.records.contains_key(&1200) && !reader.records.contains_key(&1199));

        // The old hash has a TTL, so it can be evicted, and then an old node starts another.
        server.ask(&["del", OLD_BANS]);
        assert_eq!(reader.catch_up(&store, Ban), 0);
        write_as_old_node(&server, 3000..3001, Some(END_OF_TIME));
        assert_eq!((reader.catch_up(&store, Ban), reader.records.len()), (1, 1201));
    }
}

#[test]
fn a_node_enforces_the_bans_and_overrides_of_format_1() {
    let (server, start) = (Redis::start(), 1_798_761_600 * SECOND);
    for (key, value) in include_str!("../limiter/fixtures/records-1.txt").lines().filter_map(|row| row.split_once(' '))
    {
        let hash = if value.contains("\"rule\"") { "weirgate:{0002}overrides" } else { OLD_BANS };
        let stored = [&[1], &(END_OF_TIME as f64).to_le_bytes()[..], value.as_bytes()].concat();
        let () = connect(&server).hset(hash, hex::decode(key).unwrap(), stored).unwrap();
    }
    let node = node(&url_with_acl(&server, OLD_ACL), &Clock::manual(start), 30 * SECOND);
    assert!(!allows(&node, "42"));
    assert_eq!(limit_of(&node, "acme"), 6);
    assert_eq!(node.unban_target("42").wait().unwrap().lifted.len(), 1);
    assert!(node.clear_target("api", "acme").wait().unwrap().cleared.is_some());
    node.tick();
    assert_eq!((allows(&node, "42"), limit_of(&node, "acme")), (true, 2));
}

fn open_node(policy: &str, settings: &StoreSettings, clock: &Clock) -> Limiter {
    let store: Arc<dyn Store> = store::open(settings, clock.clone()).unwrap();
    Limiter::builder(Policy::parse(policy).unwrap()).store(store).clock(clock.clone()).build().unwrap()
}

fn node(url: &str, clock: &Clock, timeout: Micros) -> Limiter {
    open_node(POLICY, &StoreSettings { timeout, ..settings(url) }, clock)
}

fn allows(node: &Limiter, user: &str) -> bool {
    node.peek(&Request::new().with("user", user)).wait().unwrap().allowed
}

fn limit_of(node: &Limiter, user: &str) -> u64 {
    node.peek(&Request::new().with("user", user)).wait().unwrap().limits[0].limit
}

#[test]
fn an_answer_says_what_the_store_had_even_if_this_node_had_not_heard() {
    let (server, clock) = (Redis::start(), Clock::manual(START));
    let [first, second] = [(); 2].map(|()| node(&server.url(), &clock, 30 * SECOND));
    first.ban(Client::User("ann"), HOUR).wait().unwrap();
    first.set_override("api", "bob", Adjustment::Unlimited, None).wait().unwrap();
    assert_eq!(second.unban_target("ann").wait().unwrap().lifted.len(), 1);
    assert!(second.clear_target("api", "bob").wait().unwrap().cleared.is_some());
    assert_eq!(first.unban_target("ann").wait().unwrap().lifted, []);
    assert_eq!(first.clear_target("api", "bob").wait().unwrap().cleared, None);
}

#[test]
fn after_a_write_times_out_nodes_agree_with_the_store_and_the_answer_was_true() {
    for is_reply_lost in [false, true] {
        let (server, clock) = (Redis::start(), Clock::manual(START));
        let relay = Relay::to(&server);
        let (far, near) = (node(&relay.url(), &clock, 300 * MILLISECOND), node(&server.url(), &clock, 30 * SECOND));
        let cy = Request::new().with("user", "cy");
        near.ban(Client::User("dee"), HOUR).wait().unwrap();
        assert!((0..2).all(|_| near.check(&cy).wait().unwrap().allowed));
        wait_until("the ban to spread", || far.bans().len() == 1);

        let hold = |on| if is_reply_lost { relay.hold_replies(on) } else { relay.hold_calls(on) };
        hold(true);
        let writes = [
            far.ban(Client::User("ann"), HOUR),
            far.unban(Client::User("dee")),
            far.set_override("api", "bob", Adjustment::parse(&["3x"]).unwrap(), None),
            far.reset(&cy, None).map(|result| result.map(drop)),
        ];
        for error in writes.map(|write| write.wait().unwrap_err().to_string()) {
            assert!(error.contains("not known whether the change was made"), "{error}");
        }
        hold(false);
        wait_for_recovery(&**far.store());
        let state = |node: &Limiter| {
            node.tick();
            [!allows(node, "ann"), allows(node, "dee"), limit_of(node, "bob") == 6, allows(node, "cy")]
        };
        // On a busy machine a write may miss its deadline even though only replies are held.
        wait_until("the nodes to agree", || state(&far) == state(&near));
        assert!(is_reply_lost || state(&near) == [false; 4]);
    }
}

#[test]
fn a_write_whose_connection_breaks_is_looked_up() {
    let (server, clock) = (Redis::start(), Clock::manual(START));
    let (relay, near) = (Relay::to(&server), node(&server.url(), &clock, 30 * SECOND));
    let far = node(&relay.url(), &clock, 30 * SECOND);
    for (user, is_reply_lost) in [("ann", true), ("bob", false)] {
        let hold = |on| if is_reply_lost { relay.hold_replies(on) } else { relay.hold_calls(on) };
        hold(true);
        let ban = far.ban(Client::User(user), HOUR);
        wait_until("the ban to arrive", || !is_reply_lost || !allows(&near, user));
        relay.cut();
        hold(false);
        relay.point_to(&server);
        wait_for_recovery(&**far.store());
        let answer = ban.wait().map_err(|error| error.to_string());
        [&far, &near].into_iter().for_each(Limiter::tick);
        assert_eq!([!allows(&far, user), !allows(&near, user)], [answer.is_ok(); 2], "{answer:?}");
        assert!(answer.is_ok() || !is_reply_lost);
        assert!(answer.err().is_none_or(|error| error.contains("was not made")));
    }
}

/// Writes `ARGV[2]` permanent records at once: in format 2 or, given a fourth key, into that hash as 0.1.0 does.
const FILL: &str = "
local count, expiry = tonumber(ARGV[2]), 2 ^ 53 - 1
for number = 1, count do
  local field = struct.pack('>dI4I4', number, math.random(2 ^ 30), math.random(2 ^ 30))
  if KEYS[4] then
    redis.call('HSET', KEYS[4], field, struct.pack('<Bd', 1, expiry) .. ARGV[1])
  else
    redis.call('HSET', KEYS[1], field, struct.pack('<BdB', 1, expiry, 0) .. ARGV[1])
    redis.call('ZADD', KEYS[2], number, field)
    redis.call('ZADD', KEYS[3], '9007199254740991', field)
  end
end
if not KEYS[4] then
  redis.call('HSET', KEYS[1], 'state', struct.pack('<Bddddd', 1, 1, count, 0, count, 1))
  redis.call('HSET', KEYS[1], 'stamp' .. count % 1024, struct.pack('<dd', count, 1))
end";

/// Fills Redis with bans or overrides, starts nodes 15 ms away from it, and changes one at a time. Returns
/// how many milliseconds the slowest change took to reach the distant node.
fn spread_among(count: usize, kind: RecordKind, format: u8, timeout: Micros) -> u64 {
    let (server, clock) = (Redis::start(), Clock::system());
    let record = match kind {
        Ban => format!(
            r#"{{"namespace":"","banned_by":"ip","until":{END_OF_TIME},"strikes":0,"expires_at":{END_OF_TIME}}}"#
        ),
        _ => format!(r#"{{"namespace":"","rule":"api","limit":["5/hour"],"expires_at":{END_OF_TIME}}}"#),
    };
    let name = if kind == Ban { OLD_BANS } else { "weirgate:{0002}overrides" };
    let keys = [":records", ":log", ":expiries", ""].map(|part| format!("{name}{part}"));
    let keys = &keys[..if format == 1 { 4 } else { 3 }];
    redis::cmd("eval").arg(FILL).arg(keys.len()).arg(keys).arg(record).arg(count).exec(&mut connect(&server)).unwrap();
    server.ask(&["config", "set", "slowlog-log-slower-than", "1000", "slowlog-max-len", "100000"]);
    server.ask(&["slowlog", "reset"]);

    let (relay, started) = (Relay::to(&server), clock.now());
    relay.delay(15 * MILLISECOND);
    let nodes = [relay.url(), server.url()].map(|url| node(&url, &clock, timeout));
    let has_changed =
        |node: &Limiter, user: &str| if kind == Ban { !allows(node, user) } else { limit_of(node, user) == 6 };
    let longest_decision = Cell::new(0);
    let timed_look_up = |user: &str| {
        let (asked, is_there) = (clock.now(), has_changed(&nodes[0], user));
        longest_decision.set(longest_decision.get().max(clock.now() - asked));
        is_there
    };
    let change = |user: &str| {
        let at = clock.now();
        match kind {
            Ban => nodes[1].ban(Client::User(user), HOUR).wait().unwrap(),
            _ => nodes[1].set_override("api", user, Adjustment::parse(&["3x"]).unwrap(), None).wait().unwrap(),
        }
        assert!(has_changed(&nodes[1], user));
        while !timed_look_up(user) {
            assert!(clock.now() - at < 90 * SECOND, "the change never arrived");
        }
        clock.now() - at
    };
    let while_starting = change("first") / MILLISECOND;
    let held = |node: &Limiter| if kind == Ban { node.bans().len() } else { node.overrides().len() };
    std::thread::scope(|scope| {
        let catching_up = scope.spawn(|| nodes.iter().for_each(Limiter::tick));
        while !catching_up.is_finished() {
            assert!(timed_look_up("first"));
        }
    });
    let (caught_up, sent) = (clock.now() - started, bytes_sent(&server));
    let slowest = (0..4).map(|number| change(&format!("user {number}"))).max().unwrap();
    let sent = bytes_sent(&server) - sent;
    let listed_at = clock.now();
    assert_eq!(held(&nodes[0]), count + 5);
    let listing = (clock.now() - listed_at) / MILLISECOND;
    assert!(sent < 200_000, "{sent} bytes for four changes");
    assert_eq!(nodes.map(|node| node.store().status().errors), [0, 0]);

    let calls: Vec<Vec<redis::Value>> = redis::cmd("slowlog").arg("get").arg(-1).query(&mut connect(&server)).unwrap();
    let longest_call = calls.into_iter().map(|call| redis::from_redis_value::<u64>(call[2].clone()).unwrap()).max();
    let memory = info(&server, "used_memory") >> 20;
    let [caught_up, slowest, longest_decision] =
        [caught_up, slowest, longest_decision.get()].map(|time| time / MILLISECOND);
    println!(
        "{count} x {kind:?} in format {format}: {memory} MB in Redis. Two nodes started and caught up in {caught_up} ms, the longest call \
         took Redis {longest_call:?} µs, the longest decision {longest_decision} ms, and the slowest change {slowest} ms. \
         One made during the start took {while_starting} ms. Listing them took {listing} ms"
    );
    slowest
}

pub fn info(server: &Redis, name: &str) -> u64 {
    let all = server.ask(&["info"]);
    all.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().trim().parse().unwrap()
}

fn bytes_sent(server: &Redis) -> u64 {
    info(server, "total_net_output_bytes")
}

#[test]
fn a_change_among_thousands_reaches_a_distant_node() {
    for (kind, format) in [(Ban, 2), (Override, 1)] {
        spread_among(5000, kind, format, 30 * SECOND);
    }
}

fn spread_among_a_million(kind: RecordKind, format: u8) {
    let slowest = spread_among(sized(1_000_000, 3_000), kind, format, sized(250 * MILLISECOND, 30 * SECOND));
    assert!(slowest < sized(1_000, u64::MAX), "a change took {slowest} ms");
}

#[test]
#[ignore = "a trial: scripts/trials runs it"]
fn trial_a_change_among_a_million_bans() {
    spread_among_a_million(Ban, 2);
}

#[test]
#[ignore = "a trial: scripts/trials runs it"]
fn trial_a_change_among_a_million_overrides() {
    spread_among_a_million(Override, 2);
}

#[test]
#[ignore = "a trial: scripts/trials runs it"]
fn trial_a_million_bans_in_format_1_are_imported() {
    spread_among_a_million(Ban, 1);
}
