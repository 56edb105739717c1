//! The native part of the Node package. `src/native.cjs` describes it from the other side.

use napi::bindgen_prelude::{Either, Object, ToNapiValue};
use napi::{Env, Error, Result};
use napi_derive::napi;
use serde::ser::{Serialize, SerializeSeq, Serializer};
use weirgate_host::{
    Completion, Decision, Hold, HttpDecision, MaybeReady, MergedDecision, RequestHead, Setup, Spelling,
    decode_decision, encode_decision, pairs, values,
};

#[napi]
pub struct Engine(weirgate_host::Engine);

#[napi(object)]
pub struct Needs {
    pub version: u32,
    pub headers: Vec<String>,
    pub method: bool,
    pub target: bool,
    pub user: bool,
    pub own_proxies: bool,
}

/// A decision's text, with the hold of a request that must report how it ends.
#[napi]
pub struct HeldDecision {
    text: String,
    hold: Option<Hold>,
}

type ValueOrPromise<'env, T> = Either<T, Object<'env>>;

#[napi]
impl Engine {
    #[napi(constructor, catch_unwind)]
    pub fn new(options: String, name: Option<String>, custom_attributes: bool) -> Result<Self> {
        let setup = Setup { name: name.as_deref(), custom_attributes, spelling: Spelling::Camel, ..Setup::default() };
        weirgate_host::Engine::new(&options, &setup).map(Self).map_err(to_js_error)
    }

    #[napi]
    pub fn enabled(&self) -> bool {
        self.0.enabled()
    }

    #[napi(catch_unwind)]
    pub fn needs(&self) -> Needs {
        let weirgate_host::Needs { version, headers, method, target, user, own_proxies, .. } =
            (*self.0.needs()).clone();
        Needs { version, headers, method, target, user, own_proxies }
    }

    #[napi(catch_unwind)]
    pub fn refuse_open_proxy(&self, setting: String) -> Result<()> {
        self.0.refuse_open_proxy(&setting).map_err(to_js_error)
    }

    #[napi(catch_unwind)]
    #[allow(clippy::too_many_arguments, reason = "reading an object's properties costs more than passing arguments")]
    pub fn admit<'env>(
        &self,
        env: &'env Env,
        version: u32,
        method: String,
        target: String,
        peer: String,
        client: Option<String>,
        headers: Option<Vec<String>>,
        attributes: Option<Vec<String>>,
        earlier: Option<String>,
    ) -> Result<Option<ValueOrPromise<'env, Either<String, HeldDecision>>>> {
        if version != self.0.needs().version {
            return Ok(None);
        }
        let (headers, attributes) = (headers.unwrap_or_default(), attributes.unwrap_or_default());
        let headers: Vec<_> = pairs(&headers).collect();
        let head = RequestHead {
            method: &method,
            target: &target,
            peer: &peer,
            client: client.as_deref(),
            headers: &headers,
            ..RequestHead::default()
        };
        let earlier = earlier.map(|text| decode_decision(text.as_bytes())).transpose().map_err(to_js_error)?;
        let result = self.0.admit(&head, values(&attributes), earlier.as_ref());
        let translate = |HttpDecision { merged, wait_ms, hold, body }| {
            let text = encode(&merged.decision, &merged.hidden, (Headers(&merged), body, wait_ms));
            match hold {
                None => Either::A(text),
                hold => Either::B(HeldDecision { text, hold }),
            }
        };
        value_or_promise(env, result, translate).map(Some)
    }

    #[napi(catch_unwind)]
    pub fn check<'env>(
        &self,
        env: &'env Env,
        attributes: Option<Vec<String>>,
        charge: bool,
    ) -> Result<ValueOrPromise<'env, String>> {
        let attributes = attributes.unwrap_or_default();
        let result = if charge { self.0.check(values(&attributes)) } else { self.0.peek(values(&attributes)) };
        value_or_promise(env, result, |decision| encode(&decision, &[], ()))
    }

    #[napi(catch_unwind)]
    pub fn settle<'env>(
        &self,
        env: &'env Env,
        ticket: String,
        settlement: String,
    ) -> Result<ValueOrPromise<'env, bool>> {
        value_or_promise(env, self.0.settle(&ticket, &settlement), bool::from)
    }

    #[napi(catch_unwind)]
    pub fn renew<'env>(&self, env: &'env Env, ticket: String) -> Result<ValueOrPromise<'env, bool>> {
        value_or_promise(env, self.0.renew(&ticket), bool::from)
    }

    #[napi(catch_unwind)]
    pub fn metrics(&self) -> Result<String> {
        self.0.metrics().map_err(to_js_error)
    }
}

#[napi]
impl HeldDecision {
    #[napi(getter)]
    pub fn text(&self) -> &str {
        &self.text
    }

    #[napi(getter)]
    pub fn counts_bytes(&self) -> bool {
        self.hold.as_ref().is_some_and(Hold::counts_bytes)
    }

    #[napi(catch_unwind)]
    pub fn finish(
        &mut self,
        status: Option<u16>,
        success: Option<bool>,
        read: Option<f64>,
        written: Option<f64>,
    ) -> Result<()> {
        let [request_bytes, response_bytes] = [read, written].map(|bytes| bytes.map(|bytes| bytes as u64));
        let completion = Completion { status, success, request_bytes, response_bytes };
        self.hold.take().map_or(Ok(()), |hold| hold.finish(completion)).map_err(to_js_error)
    }
}

#[napi(catch_unwind)]
pub fn forget_memory() {
    weirgate_host::forget_memory();
}

fn value_or_promise<'env, T: Send + 'static, R: ToNapiValue + 'static>(
    env: &'env Env,
    result: MaybeReady<T>,
    translate: impl FnOnce(T) -> R + Send + 'static,
) -> Result<ValueOrPromise<'env, R>> {
    match result {
        MaybeReady::Ready(result) => result.map(translate).map(Either::A).map_err(to_js_error),
        MaybeReady::Pending(pending) => {
            let (deferred, promise) = env.create_deferred()?;
            pending.then(|result| {
                deferred.resolve(|_| weirgate_host::catch_panic(|| result.map(translate)).map_err(to_js_error))
            });
            Ok(Either::B(promise))
        }
    }
}

/// Writes a `RawDecision`. V8 parses one JSON text far faster than Node-API builds the same values one by one.
fn encode(decision: &Decision, hidden: &[usize], extra: impl Serialize) -> String {
    String::from_utf8(encode_decision(decision, hidden, extra)).expect("JSON is UTF-8")
}

/// Serializes as a flat list: name, value, name, value.
struct Headers<'a>(&'a MergedDecision);

impl Serialize for Headers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let (mut list, mut result) = (serializer.serialize_seq(None)?, Ok(()));
        self.0.each_header(|name, value| {
            if result.is_ok() {
                result = list.serialize_element(name).and_then(|()| list.serialize_element(value));
            }
        });
        result.and_then(|()| list.end())
    }
}

fn to_js_error(error: weirgate_host::Error) -> Error {
    Error::from_reason(error.to_string())
}
