//! The body of an application's answer to a lookup, which gives a client's tier, terms, zone and anchor. Whatever it
//! says, the client gets a decision.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::LazyLock,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use weirgate::{Clock, Limiter, Request};

use crate::support::{START, policy};

static ANSWER: Mutex<Vec<u8>> = Mutex::new(Vec::new());

static LIMITER: LazyLock<Limiter> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let policy = policy(&format!(
        "{{store: memory, max_memory: 1 MB, attributes: [terms, zone, since], identity: {{required: true,
           lookup: {{url: 'http://{}/', cache: 1s, timeout: 60s, fields: {{org: plan.org}}}}}}, rules: [
           {{name: quota, limit: 10/month, tiers: {{pro: 2x}}, limit_from: terms, timezone: zone, anchor: since}},
           {{name: burst, key: org, limit: 10/s, limit_from: terms}}]}}",
        listener.local_addr().unwrap()
    ));
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(thread::spawn(move || answer(client)))));
    Limiter::builder(policy).clock(Clock::manual(START)).build().unwrap()
});

fn answer(client: TcpStream) {
    for _ in BufReader::new(&client).lines().map_while(Result::ok).filter(String::is_empty) {
        let body = ANSWER.lock();
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());
        let _ = (&client).write_all(&[head.as_bytes(), &body].concat());
    }
}

pub fn run(input: &[u8]) {
    *ANSWER.lock() = input.into();
    // A new key, late enough that it is asked about even if the last answer was a failure.
    LIMITER.clock().advance(Duration::from_secs(60));
    let key = format!("key-{}", LIMITER.clock().now());
    let decision = LIMITER.check(&Request::new().with("ip", "192.0.2.1").with("header.x-api-key", key)).wait().unwrap();
    let is_object =
        serde_json::from_slice(weirgate::without_bom(input)).is_ok_and(|it: serde_json::Value| it.is_object());
    assert_eq!(decision.status() != 503, is_object, "{decision:?}");
}

pub fn seeds() -> Vec<Vec<u8>> {
    let answers = [
        r#"{"user": "ann", "tier": ["pro"], "terms": "5000/month", "zone": "Europe/Berlin", "since": "2027-01-31"}"#,
        r#"{"id": 7, "terms": "3x", "zone": "+09:00", "since": 1800000000, "plan": {"org": true}}"#,
        r#"{"terms": ["5/s", "100/day"], "since": "2027-03-01T00:00+09:00[Asia/Tokyo]"}"#,
        r#"{"terms": "unlimited", "since": 31}"#,
    ];
    answers.map(Vec::from).into()
}
