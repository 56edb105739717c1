//! What is logged of one request, from its arrival to the end of its response.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;
use tokio::time::Instant;
use tower::BoxError;
use weirgate::http::{UsageReport, grpc_status, is_grpc};
use weirgate::policy::is_built_in;
use weirgate::request::Identified;
use weirgate::{Limiter, Peer, Request};

use super::AccessLog;
use super::line::Line;
use crate::net::body::Body;

/// Dropping it logs the request, so one whose client has gone is logged too.
pub struct Entry {
    log: AccessLog,
    line: RefCell<Line>,
    /// The request, if it is not yet in the line because the application has to be asked who sent it.
    unidentified: Cell<Option<Box<(Limiter, Request<'static>)>>>,
    /// The attributes that may be costs, each with the header or trailer that would give its true value.
    costs: RefCell<Vec<(String, String)>>,
    /// Under `llm:`, the model and the costs.
    pub usage: Option<UsageReport>,
    forwarded_at: Cell<Option<Instant>>,
    /// 0 until there is a response.
    status: Cell<u16>,
    is_grpc: Cell<bool>,
    response_bytes: Cell<u64>,
}

impl AccessLog {
    /// `request_bytes` is the length of the body, if that is known before it is read.
    pub fn begin(&self, head: &Parts, request_bytes: Option<u64>, peer: Peer, limiter: &Limiter) -> Rc<Entry> {
        let mut line = timed_line(limiter);
        let mut request = Request::http(&head.method, &head.uri, &head.headers, peer);
        if request_bytes.is_none() {
            // In HTTP/2 no header need announce a body, and a request with one is no preflight.
            request.set("header.transfer-encoding", "chunked");
        }
        let (caller, policy) = (limiter.identify(&mut request.clone()), limiter.policy());
        add_peer(&mut line, "remote_addr", peer);
        policy.trusted_proxies().client(&request).inspect(|client| line.add("ip", client));
        let unidentified = if caller.as_ref().is_some_and(Identified::is_awaited) {
            Some(Box::new((limiter.clone(), request.into_owned())))
        } else {
            policy.each_redacted(&request, caller.as_ref(), |name, value| line.add(name, value));
            None
        };
        request_bytes.inspect(|bytes| line.add("request_bytes", bytes));
        let costs = policy.attributes().filter(|name| *name == "cost" || !is_built_in(name));
        let costs = costs.map(|name| (format!("settle.{name}"), policy.headers().cost_header(name)));
        Rc::new(Entry {
            log: self.clone(),
            line: line.into(),
            unidentified: unidentified.into(),
            costs: RefCell::new(costs.collect()),
            usage: policy.meters_llm().then(UsageReport::default),
            forwarded_at: Cell::new(None),
            status: Cell::new(0),
            is_grpc: Cell::new(false),
            response_bytes: Cell::new(0),
        })
    }

    /// Logs a request that was turned away before the limiter saw it, in a form that a replay does not count. Its target
    /// is left out, because a password in it may be the reason.
    pub fn malformed(&self, status: StatusCode, peer: Peer, limiter: &Limiter) {
        let mut line = timed_line(limiter);
        add_peer(&mut line, "peer", peer);
        line.add("status", status.as_u16());
        line.add("message", "a malformed or unsupported request");
        self.0.push(line.finish());
    }
}

fn timed_line(limiter: &Limiter) -> Line {
    let time = jiff::Timestamp::from_microsecond(limiter.clock().now() as i64).unwrap_or_default();
    let mut line = Line::new();
    line.add("start_time", format_args!("{time:.6}"));
    line
}

fn add_peer(line: &mut Line, name: &str, peer: Peer) {
    match peer {
        Peer::Ip(address) => line.add(name, address),
        Peer::Unix | Peer::Unknown => line.add(name, "unix:"),
    }
}

impl Entry {
    /// Notes that the request is going upstream.
    pub fn forwarding(&self) {
        self.forwarded_at.set(Some(Instant::now()));
        self.add_late_caller();
    }

    /// Once the request has been decided, the application's answer is cached.
    fn add_late_caller(&self) {
        if let Some((limiter, mut request)) = self.unidentified.take().map(|boxed| *boxed) {
            let (caller, mut line) = (limiter.identify(&mut request), self.line.borrow_mut());
            limiter.policy().each_redacted(&request, caller.as_ref(), |name, value| line.add(name, value));
        }
    }

    /// Notes the true costs and the gRPC outcome in the upstream's headers or trailers.
    pub fn read_fields(&self, fields: &HeaderMap) {
        let mut line = self.line.borrow_mut();
        self.costs.borrow_mut().retain(|(name, field)| {
            let amount = fields.get(field).and_then(|value| weirgate::read_cost(value.to_str().ok()?));
            amount.inspect(|amount| line.add(name, amount)).is_none()
        });
        self.is_grpc.update(|already| already || is_grpc(fields));
        if let Some(status) = grpc_status(fields).filter(|_| self.is_grpc.get()) {
            line.add("settle.status", status);
        }
    }

    /// Keeps the entry until the response's body is dropped, and counts its bytes.
    pub fn follow<B>(self: Rc<Self>, response: Response<B>) -> Response<Body>
    where
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + 'static,
    {
        self.status.set(response.status().as_u16());
        response.map(|body| {
            Body::streamed(body.inspect_frame(move |frame| {
                self.response_bytes.update(|bytes| bytes + frame.data_ref().map_or(0, Bytes::len) as u64);
                frame.trailers_ref().inspect(|trailers| self.read_fields(trailers));
            }))
        })
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.add_late_caller();
        let (line, forwarded_at) = (self.line.get_mut(), self.forwarded_at.get());
        self.usage.as_ref().inspect(|usage| usage.each(|name, value| line.add(name, value)));
        line.add("forwarded", forwarded_at.is_some());
        line.add("status", self.status.get());
        line.add("response_bytes", self.response_bytes.get());
        line.add("duration_ms", forwarded_at.map_or(0.0, |start| start.elapsed().as_micros() as f64 / 1e3));
        self.log.0.push(line.finish());
    }
}
