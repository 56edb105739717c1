//! One request's way in, and its response's way out.

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};

use super::account::{Account, status_of};
use super::body::{Body, Escort};
use super::marks::{self, Audience};
use super::{Settings, pacer::Pacer, refusal, timing::Timing};
use crate::http::write_headers;
use crate::policy::Direction;
use crate::{Admission, Decision, Error};

/// A request that the inner service has not seen yet.
pub(super) struct Arrival<B> {
    pub settings: Arc<Settings>,
    pub head: Parts,
    pub body: B,
    pub audience: Audience,
}

/// What the response to an admitted request needs.
pub(super) struct Exit {
    settings: Arc<Settings>,
    decision: Decision,
    account: Option<Account>,
    timing: Option<Timing>,
}

impl<B: http_body::Body> Arrival<B> {
    pub(super) fn skip(self) -> Request<Body<B>> {
        Request::from_parts(self.head, Body::new(self.body, None))
    }

    pub(super) fn refuse(self, answer: Result<Admission, Error>) -> Response<Bytes> {
        match answer {
            Ok(admission) => refusal::refuse(&self.head, &admission.decision, &self.settings.limiter.policy()),
            Err(error) => refusal::fail(&self.head, &error),
        }
    }

    #[inline]
    pub(super) fn admit(self, Admission { decision, hold }: Admission) -> (Request<Body<B>>, Exit) {
        let Self { settings, mut head, body, audience } = self;
        let (limiter, hold) = (&settings.limiter, hold.map(Arc::new));
        marks::write(&mut head, &decision, hold.as_ref(), limiter, audience);
        // Exempt requests, such as health checks and long polls, say little about load.
        let is_timed = limiter.load().times_upstream() && !decision.limits.is_empty();
        let (timing, starter) = is_timed.then(|| Timing::new(limiter, !body.is_end_stream())).unzip();
        let (pacer, _starter) = (hold.as_ref().and_then(|hold| Pacer::new(hold, Direction::Upload)), starter.flatten());
        let escort =
            (pacer.is_some() || _starter.is_some()).then(|| Box::new(Escort { pacer, account: None, _starter }));
        let account = hold.map(|hold| Account::new(hold, limiter));
        (Request::from_parts(head, Body::new(body, escort)), Exit { settings, decision, account, timing })
    }
}

impl Exit {
    #[inline]
    pub(super) fn answer<R>(&mut self, mut response: Response<R>) -> Response<Body<R>> {
        let limiter = &self.settings.limiter;
        if let Some(timing) = self.timing.take() {
            timing.finish(status_of(&response).is_some_and(|status| status >= 500), limiter);
        }
        let escort = self.account.take().map(|account| {
            account.report_head(&response);
            let pacer = Pacer::new(&account.hold, Direction::Download);
            Box::new(Escort { pacer, account: Some(account), _starter: None })
        });
        write_headers(&self.decision, limiter.policy().headers(), response.headers_mut());
        response.map(|body| Body::new(body, escort))
    }

    /// The inner service gave an error in place of a response.
    pub(super) fn fail(&mut self) {
        if let Some(timing) = self.timing.take() {
            timing.finish(true, &self.settings.limiter);
        }
        if let Some(account) = self.account.take() {
            account.report_failure();
        }
    }
}
