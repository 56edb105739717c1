//! Sends the statistics to StatsD, as envoyproxy/ratelimit does.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::{TcpStream, ToSocketAddrs, UdpSocket};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Context;
use weirgate::{Limiter, MILLISECOND, SECOND, parse_duration};

use super::counts::{Event, Stats};
use super::names::sanitize;
use crate::doors::envoy::environment::Environment;

const TIMEOUT: Duration = Duration::from_secs(1);
/// What fits in one Ethernet frame.
const MAX_DATAGRAM_BYTES: usize = 1_432;
const CALLS: &str = "ratelimit_server.ShouldRateLimit.total_requests";
const EVENTS: [(Event, &str); 4] = [
    (Event::ConfigLoadSuccess, "config_load_success"),
    (Event::ConfigLoadError, "config_load_error"),
    (Event::ServiceError, "call.should_rate_limit.service_error"),
    (Event::GlobalShadowMode, "global_shadow_mode"),
];

/// The thread that sends them. Dropping it sends the last ones.
pub struct Statsd(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

struct Sender {
    address: (String, u16),
    is_udp: bool,
    /// `EXTRA_TAGS`: what follows each name or, for DogStatsD, each line.
    after_name: String,
    after_line: String,
    /// The value of each counter when it was last sent. StatsD takes what has been added since.
    sent: BTreeMap<String, u64>,
}

impl Statsd {
    /// Starts to send, unless the variables say not to.
    pub fn start(environment: &Environment, stats: Arc<Stats>, limiter: Limiter) -> anyhow::Result<Self> {
        let Some(mut sender) = Sender::read(environment)? else { return Ok(Self(None)) };
        let interval = environment.text("STATS_FLUSH_INTERVAL").map_or(Ok(10 * SECOND), parse_duration);
        let interval = Duration::from_micros(interval.context("STATS_FLUSH_INTERVAL")?);
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::Builder::new().name("statsd".into()).spawn(move || {
            let (mut is_running, mut has_failed) = (true, false);
            while is_running {
                is_running = stopped.recv_timeout(interval) == Err(mpsc::RecvTimeoutError::Timeout);
                let result = sender.flush(&stats, &limiter);
                if let Some(error) = result.as_ref().err().filter(|_| !has_failed) {
                    let (host, port) = &sender.address;
                    tracing::warn!("cannot reach StatsD at {host}:{port}: {error}; USE_STATSD=false turns it off");
                }
                has_failed = result.is_err();
            }
        })?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Statsd {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Sender {
    fn read(environment: &Environment) -> anyhow::Result<Option<Self>> {
        let is_datadog = environment.flag("USE_DOG_STATSD")?;
        let is_on = match environment.text("USE_STATSD") {
            Some(_) => environment.flag("USE_STATSD")?,
            None => !environment.flag("USE_PROMETHEUS")?,
        };
        if environment.flag("DISABLE_STATS")? || !(is_on || is_datadog) {
            return Ok(None);
        }
        let port = environment.text("STATSD_PORT").map_or(Ok(8125), str::parse).context("STATSD_PORT")?;
        let tags = environment.text("EXTRA_TAGS").into_iter().flat_map(|tags| tags.split(','));
        let tags: Option<BTreeMap<_, _>> = tags.map(|tag| tag.trim().split_once(':')).collect();
        let tags = tags.context("EXTRA_TAGS is a list such as env:prod,zone:a")?;
        let (mut after_name, mut after_line) = (String::new(), String::new());
        for (name, value) in tags {
            match is_datadog {
                true => after_line += &format!("{}{name}:{value}", if after_line.is_empty() { "|#" } else { "," }),
                false => after_name += &format!(".__{name}={}", sanitize(value).replace('.', "_")),
            }
        }
        Ok(Some(Self {
            address: (environment.text("STATSD_HOST").unwrap_or("localhost").into(), port),
            is_udp: is_datadog || environment.choice("STATSD_PROTOCOL", &["tcp", "udp"])? == 1,
            after_name,
            after_line,
            sent: BTreeMap::new(),
        }))
    }

    fn flush(&mut self, stats: &Stats, limiter: &Limiter) -> io::Result<()> {
        let (counters, times) = (counters(stats, limiter), stats.take_times());
        let added = |name: &str| counters[name].saturating_sub(self.sent.get(name).copied().unwrap_or(0));
        let line = |name: &str, value: String| format!("{name}{}:{value}{}\n", self.after_name, self.after_line);
        let changed = counters.keys().filter(|name| added(name) > 0);
        let mut lines: Vec<_> = changed.map(|name| line(name, format!("{}|c", added(name)))).collect();
        let rate = times.len() as f64 / added(CALLS) as f64;
        let rate = if rate < 1.0 { format!("|@{rate}") } else { String::new() };
        let times = times.iter().map(|&took| format!("{}|ms{rate}", took as f64 / MILLISECOND as f64));
        lines.extend(times.map(|value| line("ratelimit_server.ShouldRateLimit.response_time", value)));
        if !lines.is_empty() {
            self.send(&lines)?;
        }
        self.sent = counters;
        Ok(())
    }

    fn send(&self, lines: &[String]) -> io::Result<()> {
        let mut addresses: Vec<_> = self.address.to_socket_addrs()?.collect();
        // `localhost` may name ::1 first, and nothing tells a sender of datagrams that no one listens there.
        addresses.sort_by_key(|address| address.is_ipv6());
        let first = *addresses.first().ok_or(io::ErrorKind::NotFound)?;
        if !self.is_udp {
            let connect = |address| TcpStream::connect_timeout(address, TIMEOUT);
            let mut stream =
                connect(&first).or_else(|error| addresses[1..].iter().find_map(|it| connect(it).ok()).ok_or(error))?;
            stream.set_write_timeout(Some(TIMEOUT))?;
            return stream.write_all(lines.concat().as_bytes());
        }
        let (socket, mut datagram) =
            (UdpSocket::bind(if first.is_ipv6() { "[::]:0" } else { "0.0.0.0:0" })?, String::new());
        for line in lines {
            if !datagram.is_empty() && datagram.len() + line.len() > MAX_DATAGRAM_BYTES {
                socket.send_to(std::mem::take(&mut datagram).as_bytes(), first)?;
            }
            datagram += line;
        }
        socket.send_to(datagram.as_bytes(), first).map(drop)
    }
}

/// Every counter since start-up, by its name.
fn counters(stats: &Stats, limiter: &Limiter) -> BTreeMap<String, u64> {
    let (totals, mut counters) = (stats.totals(), BTreeMap::<String, u64>::new());
    for (name, hits) in &totals.hits {
        let name = sanitize(name);
        for (kind, count) in hits.by_name().into_iter().filter(|(_, count)| *count > 0) {
            let sum = counters.entry(format!("ratelimit.service.rate_limit.{name}.{kind}")).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    let events = EVENTS.map(|(event, name)| (name, totals.events[event as usize]));
    let store_errors = ("call.should_rate_limit.redis_error", limiter.store().status().errors);
    counters.extend(
        events.into_iter().chain([store_errors]).map(|(name, count)| (format!("ratelimit.service.{name}"), count)),
    );
    counters.insert(CALLS.into(), totals.calls.iter().sum());
    counters
}
