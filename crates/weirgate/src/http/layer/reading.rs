//! Takes a request whose body is needed from its head to its decision.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, EXPECT};
use http::{Version, request::Parts};
use http_body::Body as _;
use tower::BoxError;

use super::buffered::{Bounds, Buffered};
use super::{exchange::PendingRequest, memory::Reservation, source::Source};
use super::{llm_request::LlmRequest, meter::finishing_if_dropped};
use crate::body::{Content, Unreadable};
use crate::limiter::BodyNeed;
use crate::llm::{Demand, MODEL};
use crate::request::RequestBody;
use crate::{Admission, Decision, Error, Limiter, Peer, Reply, Request, Settlement};

/// An SDK waits out a refusal up to this long, and it tries only a few times.
const SHORT_WAIT_MS: u64 = 60_000;
/// Few prompts that hold only text are longer than this.
const SMALL_PROMPT_BYTES: u64 = 1_000_000;

type AdmitReply = Reply<Result<Admission, Error>>;

/// A request extension: what the proxy passes as the body is a WebSocket's stream, and the request itself has none.
#[derive(Clone, Copy)]
pub struct Tunnelled;

/// What stands for a body that no rule needs.
pub(super) fn unneeded_body(llm: Option<&LlmRequest>) -> Option<RequestBody> {
    llm.map(|llm| RequestBody::Read { fields: None, llm: Some(llm.demand()) })
}

/// What was known of a request before its body.
pub(super) struct Sender {
    pub peer: Peer,
    /// What the application and `identity:` have said, without the head.
    pub attributes: Request<'static>,
    pub need: BodyNeed,
    /// The question about its key, if that must be answered before `need` is known.
    pub lookup: Option<Reply<Request<'static>>>,
}

impl Sender {
    fn request<'a>(&self, head: &'a Parts, body: Option<RequestBody>) -> Request<'a> {
        let mut request = Request::http(&head.method, &head.uri, &head.headers, self.peer);
        request.copy_given(&self.attributes);
        request.set_body(body);
        request
    }
}

/// How the reading ended.
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(super) enum Verdict {
    Asked(AdmitReply),
    Unreadable(Unreadable),
}

enum Step {
    Starting,
    /// Would it be refused whatever its body says?
    Peeking(Reply<Result<Decision, Error>>),
    /// The peek refused it. It is now decided for real, so that the metrics and the client's reputation count it.
    Refusing(AdmitReply),
    Filling,
    /// The body is unreadable. The other rules still count the request, or it could be repeated without limit.
    Charging(AdmitReply, Unreadable),
}

pub(super) struct Reading<B> {
    pending: PendingRequest<B>,
    body: Box<Buffered<B>>,
    sender: Sender,
    step: Step,
}

impl<B: http_body::Body<Data = Bytes, Error: Into<BoxError>>> Reading<B> {
    pub(super) fn new(mut pending: PendingRequest<B>, sender: Sender) -> Self {
        let Source::Streamed { body } = std::mem::replace(&mut pending.body, Source::Ended) else {
            unreachable!("a layer reads a body once")
        };
        Self { pending, body: Box::new(Buffered::new(body)), sender, step: Step::Starting }
    }

    pub(super) fn into_pending(self) -> PendingRequest<B> {
        PendingRequest { body: Source::Buffered { body: self.body }, ..self.pending }
    }

    pub(super) fn poll(&mut self, context: &mut Context<'_>) -> Poll<Verdict> {
        loop {
            self.step = match &mut self.step {
                Step::Starting if let Some(lookup) = &mut self.sender.lookup => {
                    let (request, limiter) = (ready!(Pin::new(lookup).poll(context)), &self.pending.settings.limiter);
                    let is_metered = self.pending.llm.as_ref().is_some_and(|llm| llm.has_prompt());
                    let Some(need) = limiter.body_need(&request, is_metered) else {
                        let request =
                            self.sender.request(&self.pending.head, unneeded_body(self.pending.llm.as_deref()));
                        return Poll::Ready(Verdict::Asked(limiter.admit(&request)));
                    };
                    (self.sender.need, self.sender.lookup) = (need, None);
                    Step::Starting
                }
                Step::Starting => {
                    // A body that has come with its head costs less to read than a second call to the store. Asking
                    // for it would send `100 Continue`, though, and decompressing it may be costly.
                    let headers = &self.pending.head.headers;
                    let is_cheap = !headers.contains_key(EXPECT) && !headers.contains_key(CONTENT_ENCODING);
                    match self.is_tunnelled() || (is_cheap && self.body.has_arrived(context)) {
                        true => Step::Filling,
                        false => Step::Peeking(self.ask_by_head(Limiter::peek)),
                    }
                }
                Step::Peeking(reply) => match ready!(Pin::new(reply).poll(context)) {
                    Ok(decision) if decision.allowed || self.needs_true_wait(&decision) => Step::Filling,
                    _ => Step::Refusing(self.ask_by_head(Limiter::admit_provisional)),
                },
                Step::Refusing(reply) => match ready!(Pin::new(reply).poll(context)) {
                    // Room has come free since the peek.
                    Ok(Admission { decision, hold }) if decision.allowed => {
                        hold.inspect(|hold| hold.cancel());
                        Step::Filling
                    }
                    refusal => return Poll::Ready(Verdict::Asked(Reply::now(refusal))),
                },
                Step::Filling => match ready!(self.poll_fill(context)).and_then(|()| self.decide()) {
                    Ok(reply) => return Poll::Ready(Verdict::Asked(reply)),
                    Err(_) if self.sender.need.is_shadow => {
                        let request = self.sender.request(&self.pending.head, None);
                        return Poll::Ready(Verdict::Asked(self.pending.settings.limiter.admit(&request)));
                    }
                    Err(fault) if fault.status >= 500 => return Poll::Ready(Verdict::Unreadable(fault)),
                    Err(fault) => Step::Charging(self.ask_by_head(Limiter::admit), fault),
                },
                Step::Charging(reply, fault) => {
                    return Poll::Ready(match ready!(Pin::new(reply).poll(context)) {
                        Ok(Admission { decision, hold }) if decision.allowed => {
                            if let Some(hold) = hold {
                                let settlement = Settlement::new().status(fault.status);
                                hold.report(&hold.open_costs().fold(settlement, |it, name| it.cost(name, 0)));
                            }
                            Verdict::Unreadable(fault.clone())
                        }
                        refusal => Verdict::Asked(Reply::now(refusal)),
                    });
                }
            };
        }
    }

    fn is_tunnelled(&self) -> bool {
        self.pending.head.extensions.get::<Tunnelled>().is_some()
    }

    fn ask_by_head<T>(&self, ask: impl FnOnce(&Limiter, &Request<'_>) -> T) -> T {
        let head = &self.pending.head;
        let bytes = if head.headers.contains_key(CONTENT_ENCODING) { 0 } else { self.body.size_hint().lower() };
        let llm = self.sender.need.has_prompt.then(|| Demand::of_unread(bytes));
        ask(&self.pending.settings.limiter, &self.sender.request(head, Some(RequestBody::Unread { llm })))
    }

    /// A refusal of the least that a prompt may cost names too short a wait, on which an SDK would waste a retry. So a
    /// small prompt that is on its way in any case is read.
    fn needs_true_wait(&self, refusal: &Decision) -> bool {
        let policy = self.pending.settings.limiter.policy();
        refusal.retry_after_ms.is_some_and(|wait| wait <= SHORT_WAIT_MS)
            && refusal.denied_by.iter().all(|name| policy.rule(name).is_some_and(|rule| rule.llm_measure().is_some()))
            && !self.pending.head.headers.contains_key(EXPECT)
            && self.body.size_hint().upper().is_some_and(|bytes| bytes <= SMALL_PROMPT_BYTES)
    }

    fn poll_fill(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Unreadable>> {
        if self.is_tunnelled() {
            return Poll::Ready(Ok(()));
        }
        let (settings, BodyNeed { client, max_body, .. }) = (&self.pending.settings, self.sender.need);
        let reserve = || Reservation::new(settings.body_memory.clone(), client, max_body);
        self.body
            .poll_fill(&Bounds { max_body, may_wait: self.pending.head.version < Version::HTTP_2, reserve }, context)
    }

    /// Asks the limiter, now that the whole body is here. What is decompressed is freed before anything waits.
    fn decide(&mut self) -> Result<AdmitReply, Unreadable> {
        let (head, limiter, need) = (&self.pending.head, &self.pending.settings.limiter, self.sender.need);
        let content = Content::new(self.body.bytes(), &head.headers, need.max_body)?;
        let values = match limiter.policy().body.as_ref().filter(|_| need.has_fields) {
            Some(body) => Some(content.values(head.uri.query().unwrap_or_default(), &body.fields)?),
            None => None,
        };
        let is_batch = values.as_ref().is_some_and(|values| values.items() > 1);
        if let Some(llm) = self.pending.llm.as_mut().filter(|_| need.has_prompt) {
            llm.read_prompt(&content, &limiter.policy())?;
        }
        let (fields, llm) = (values.map(Arc::new), self.pending.llm.as_deref());
        let mut request =
            self.sender.request(head, Some(RequestBody::Read { fields, llm: llm.map(LlmRequest::demand) }));
        if let Some(model) = llm.and_then(LlmRequest::model) {
            request.set(MODEL, model);
        }
        let reply = match limiter.admit(&request).ready() {
            Ok(Err(Error::Input(cause))) => return Err(Unreadable::malformed(cause)),
            Ok(result) => Reply::now(result),
            Err(reply) if need.has_prompt => finishing_if_dropped(reply),
            Err(reply) => reply,
        };
        Ok(if is_batch { reply.map(|result| result.map(with_tightest_limits)) } else { reply })
    }
}

/// A batch may meet one rule under a thousand keys, and a response shows each limit once.
fn with_tightest_limits(mut admission: Admission) -> Admission {
    let limits = &mut admission.decision.limits;
    for limit in std::mem::take(limits) {
        match limits.iter_mut().find(|known| known.name == limit.name) {
            Some(known) => *known = *crate::LimitStatus::binding([&*known, &limit]).unwrap_or(known),
            None => limits.push(limit),
        }
    }
    admission
}
