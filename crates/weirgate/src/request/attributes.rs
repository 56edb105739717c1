//! The [`Request`] type.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, Method, Uri};

use super::given::{Given, same_name};
use super::head::{self, Head, Headers, OwnedHead, canonical_host};
use super::{body::RequestBody, identified::Identified, peer::Peer, value::Value};

/// The headers that [`Request::is_preflight`] reads. A front door that passes only some headers adds these for OPTIONS.
pub const PREFLIGHT_HEADERS: [&str; 5] =
    ["origin", "access-control-request-method", "content-length", "transfer-encoding", "authorization"];

/// No policy can name this attribute by accident.
const MOUNT_DEPTH: &str = "path mount depth";

/// The attributes of one request. It borrows what it can, and holds six values without allocating.
///
/// ```
/// let request = weirgate::Request::new().with("user", "ann").with("cost", 2);
/// assert_eq!(request.get("user").as_deref(), Some("ann"));
/// ```
#[derive(Clone, Default)]
pub struct Request<'a> {
    pub(super) values: Given<'a>,
    origin: Origin<'a>,
    /// Set by [`Limiter::identify`](crate::Limiter::identify), so that credentials are verified once.
    pub(crate) identified: Option<Box<Identified>>,
}

#[derive(Clone, Default)]
enum Origin<'a> {
    #[default]
    Application,
    Http(Head<'a>),
    #[cfg_attr(not(feature = "tower"), expect(dead_code, reason = "only the layer reads bodies"))]
    WithBody(Box<(Head<'a>, RequestBody)>),
    OwnedHttp(Arc<(OwnedHead, Option<RequestBody>)>),
}

impl<'a> Request<'a> {
    /// A request with no attributes.
    #[inline]
    pub fn new() -> Self {
        Self { values: Given::default(), origin: Origin::Application, identified: None }
    }

    /// An HTTP request. `method`, `host`, `path`, `header.*`, `query.*` and `cookie.*` are worked out when asked for.
    #[inline]
    pub fn http(method: &'a Method, uri: &'a Uri, headers: &'a HeaderMap, peer: Peer) -> Self {
        Self {
            values: Given::default(),
            origin: Origin::Http(Head::from_uri(method.as_str(), uri, headers, peer)),
            identified: None,
        }
    }

    /// An HTTP request from another server's types. `target` is as the client sent it, such as `/search?q=1`.
    pub fn from_headers(method: &'a str, target: &'a str, headers: &'a dyn Headers, peer: Peer) -> Self {
        Self {
            values: Given::default(),
            origin: Origin::Http(Head::from_target(method, target, headers, peer)),
            identified: None,
        }
    }

    /// Says that the start of the path, such as `/api`, led to the router that the limiter is in. A policy's paths then
    /// fit with or without it.
    pub fn set_mount(&mut self, mount: &str) {
        self.set(MOUNT_DEPTH, mount.split('/').filter(|segment| !segment.is_empty()).count() as u64);
    }

    #[inline]
    pub(crate) fn mount_depth(&self) -> Option<u64> {
        self.values.get(MOUNT_DEPTH)?.as_ref()?.number()
    }

    /// Adds or replaces a value.
    #[inline(always)] // A call would copy large values, and slow every decision.
    #[must_use]
    pub fn with(mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Value<'a>>) -> Self {
        self.set(name, value);
        self
    }

    /// Adds or replaces a value. It wins over what the HTTP head says.
    #[inline(always)] // A call would copy large values, and slow every decision.
    pub fn set(&mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Value<'a>>) {
        let (name, value) = (name.into(), value.into());
        let value = match value {
            Value::Text(text) if name == "host" => Value::Text(canonical_host(text)),
            Value::Text(text) if same_name("header.authorization", &name) => {
                Value::Text(head::canonical_authorization(text))
            }
            value => value,
        };
        self.values.put(name, Some(value));
    }

    /// Makes an attribute absent, and returns the value that had been set.
    pub fn remove(&mut self, name: &str) -> Option<Value<'a>> {
        let is_there = self.head().is_some() || self.values.get(name).is_some();
        is_there.then(|| self.values.put(Cow::Owned(name.to_owned()), None))?
    }

    /// An attribute as text. See [`Request::value`].
    #[inline]
    pub fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        self.value(name).map(Value::into_text)
    }

    /// An attribute as it was given.
    ///
    /// A header, query parameter or cookie that is repeated with different values is absent here. Backends disagree
    /// on which one counts, so any choice would let a client pair its real value with a fresh one.
    #[inline]
    pub fn value(&self, name: &str) -> Option<Value<'_>> {
        match self.values.get(name) {
            Some(value) => value.as_ref().map(Value::borrowed),
            None if matches!(self.origin, Origin::Application) => None,
            None => self.head()?.only(name).map(Value::Text),
        }
    }

    /// Visits every value of an attribute, in order. Matching uses this, so that a repeat escapes no rule.
    #[inline]
    pub fn each<'s>(&'s self, name: &str, mut visit: impl FnMut(Value<'s>)) {
        if let Some(value) = self.values.get(name) {
            value.iter().for_each(|value| visit(value.borrowed()));
        } else if let Some(head) = self.head() {
            head.each(name, &mut |text| visit(Value::Text(text)));
        }
    }

    /// The values that were set, without those of the HTTP head.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value<'a>)> {
        self.values.iter().filter_map(|(name, value)| Some((&**name, value.as_ref()?)))
    }

    /// Who sent the request, or `None` if it did not come from HTTP, so that the application vouches for it.
    #[inline]
    pub fn peer(&self) -> Option<Peer> {
        self.head().map(|head| head.peer)
    }

    /// Whether it is a browser's CORS preflight: an OPTIONS with `Origin`, `Access-Control-Request-Method` and no body.
    #[inline]
    pub fn is_preflight(&self) -> bool {
        let is_options = match self.values.get("method") {
            Some(method) => matches!(method, Some(Value::Text(method)) if method == "OPTIONS"),
            None => self.head().is_some_and(|head| head.method == "OPTIONS"),
        };
        is_options && self.has_preflight_headers()
    }

    #[cold]
    fn has_preflight_headers(&self) -> bool {
        let has = |name| self.get(name).is_some_and(|value| !value.is_empty());
        let mut has_body = false;
        self.each("header.transfer-encoding", |_| has_body = true);
        self.each("header.content-length", |length| has_body |= length.number() != Some(0));
        // No browser sends one, and a guess at a password must not escape the limit on guesses.
        let mut has_password = false;
        self.each("header.authorization", |line| {
            has_password |=
                line.with_text(|line| line.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("basic")))
        });
        has("header.origin") && has("header.access-control-request-method") && !has_body && !has_password
    }

    /// Copies everything that is borrowed.
    pub fn into_owned(self) -> Request<'static> {
        let origin = match self.origin {
            Origin::Application => Origin::Application,
            Origin::Http(head) => Origin::OwnedHttp(Arc::new((head.into(), None))),
            Origin::WithBody(both) => Origin::OwnedHttp(Arc::new((both.0.into(), Some(both.1)))),
            Origin::OwnedHttp(head) => Origin::OwnedHttp(head),
        };
        Request { values: self.values.into_owned(), origin, identified: self.identified }
    }

    #[inline]
    fn head(&self) -> Option<Head<'_>> {
        match &self.origin {
            Origin::Application => None,
            Origin::Http(head) => Some(*head),
            Origin::WithBody(both) => Some(both.0),
            Origin::OwnedHttp(both) => Some(both.0.borrowed()),
        }
    }

    /// Whether an attribute was set, or was said to be absent.
    pub(crate) fn was_given(&self, name: &str) -> bool {
        self.values.get(name).is_some()
    }

    pub(crate) fn body(&self) -> Option<&RequestBody> {
        match &self.origin {
            Origin::Application | Origin::Http(_) => None,
            Origin::WithBody(both) => Some(&both.1),
            Origin::OwnedHttp(both) => both.1.as_ref(),
        }
    }
}

/// For the layer, which cannot keep a request that borrows its head while it waits for the body.
#[cfg(feature = "tower")]
impl<'a> Request<'a> {
    pub(crate) fn set_body(&mut self, body: Option<RequestBody>) {
        let head = match &self.origin {
            Origin::Http(head) => *head,
            Origin::WithBody(both) => both.0,
            Origin::Application | Origin::OwnedHttp(_) => return,
        };
        self.origin = body.map_or(Origin::Http(head), |body| Origin::WithBody(Box::new((head, body))));
    }

    /// What was set on it, and who sent it.
    pub(crate) fn into_given(self) -> Request<'static> {
        Request { values: self.values.into_owned(), origin: Origin::Application, identified: self.identified }
    }

    pub(crate) fn copy_given(&mut self, other: &Request<'a>) {
        (self.values, self.identified) = (other.values.clone(), other.identified.clone());
    }
}

/// Shows names alone, because a value may be a credential.
impl fmt::Debug for Request<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.iter().map(|(name, _)| name).collect();
        formatter.debug_struct("Request").field("names", &names).field("peer", &self.peer()).finish_non_exhaustive()
    }
}

impl<'a, N: Into<Cow<'a, str>>, V: Into<Value<'a>>> FromIterator<(N, V)> for Request<'a> {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut request = Self::new();
        pairs.into_iter().for_each(|(name, value)| request.set(name, value));
        request
    }
}
