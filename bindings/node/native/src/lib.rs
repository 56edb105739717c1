//! The native part of the Node package. `src/native.cjs` describes it from the other side.

mod encode;

use napi::bindgen_prelude::{Either, Object, ToNapiValue};
use napi::{Env, Error, Result};
use napi_derive::napi;
use weirgate_host::{Answer, Ending, Hold, Incoming, Outcome, Setup, Spelling, Value};

#[napi]
pub struct Gate(weirgate_host::Gate);

#[napi(object)]
pub struct Needs {
    pub version: u32,
    pub headers: Vec<String>,
    pub method: bool,
    pub target: bool,
    pub user: bool,
    pub own_proxies: bool,
}

/// A decision whose request still owes something.
#[napi]
pub struct Held {
    text: String,
    hold: Option<Hold>,
}

/// A value, or a promise of it.
type Soon<'env, T> = Either<T, Object<'env>>;

#[napi]
impl Gate {
    #[napi(constructor, catch_unwind)]
    pub fn new(options: String, name: Option<String>, custom_attributes: bool) -> Result<Self> {
        let setup = Setup { name: name.as_deref(), custom_attributes, spelling: Spelling::Camel, ..Setup::default() };
        weirgate_host::Gate::new(&options, &setup).map(Self).map_err(thrown)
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
        self.0.refuse_open_proxy(&setting).map_err(thrown)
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
    ) -> Result<Option<Soon<'env, Either<String, Held>>>> {
        if version != self.0.needs().version {
            return Ok(None);
        }
        let headers: Vec<_> = pairs(&headers).collect();
        let incoming =
            Incoming { method: &method, target: &target, peer: &peer, client: client.as_deref(), headers: &headers };
        let answer = self.0.admit(&incoming, values(&attributes));
        let translate = |outcome: Outcome| {
            let text = encode::outcome(&outcome);
            match outcome.hold {
                None => Either::A(text),
                hold => Either::B(Held { text, hold }),
            }
        };
        soon(env, answer, translate).map(Some)
    }

    #[napi(catch_unwind)]
    pub fn check<'env>(
        &self,
        env: &'env Env,
        attributes: Option<Vec<String>>,
        charge: bool,
    ) -> Result<Soon<'env, String>> {
        let answer = if charge { self.0.check(values(&attributes)) } else { self.0.peek(values(&attributes)) };
        soon(env, answer, |decision| encode::decision(&decision))
    }

    #[napi(catch_unwind)]
    pub fn settle<'env>(&self, env: &'env Env, ticket: String, settlement: String) -> Result<Soon<'env, bool>> {
        soon(env, self.0.settle(&ticket, &settlement), bool::from)
    }

    #[napi(catch_unwind)]
    pub fn renew<'env>(&self, env: &'env Env, ticket: String) -> Result<Soon<'env, bool>> {
        soon(env, self.0.renew(&ticket), bool::from)
    }

    #[napi(catch_unwind)]
    pub fn metrics(&self) -> Result<String> {
        self.0.metrics().map_err(thrown)
    }
}

#[napi]
impl Held {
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
        let ending = Ending { status, success, request_bytes, response_bytes };
        self.hold.take().map_or(Ok(()), |hold| hold.finish(ending)).map_err(thrown)
    }
}

#[napi(catch_unwind)]
pub fn stack_headers(earlier: Vec<String>, later: Vec<String>) -> Vec<String> {
    let owned = |flat| pairs(&Some(flat)).map(|(name, value)| (name.to_owned(), value.to_owned())).collect::<Vec<_>>();
    weirgate_host::stack_headers(&owned(earlier), &owned(later)).into_iter().flat_map(<[String; 2]>::from).collect()
}

#[napi(catch_unwind)]
pub fn forget_memory() {
    weirgate_host::forget_memory();
}

fn soon<'env, T: Send + 'static, R: ToNapiValue + 'static>(
    env: &'env Env,
    answer: Answer<T>,
    translate: impl FnOnce(T) -> R + Send + 'static,
) -> Result<Soon<'env, R>> {
    match answer {
        Answer::Ready(result) => result.map(translate).map(Either::A).map_err(thrown),
        Answer::Later(pending) => {
            let (deferred, promise) = env.create_deferred()?;
            pending
                .then(|result| deferred.resolve(|_| weirgate_host::guarded(|| result.map(translate)).map_err(thrown)));
            Ok(Either::B(promise))
        }
    }
}

fn pairs(flat: &Option<Vec<String>>) -> impl Iterator<Item = (&str, &str)> {
    flat.as_deref().unwrap_or_default().as_chunks().0.iter().map(|[name, value]| (name.as_str(), value.as_str()))
}

fn values(flat: &Option<Vec<String>>) -> impl Iterator<Item = (&str, Value<'_>)> {
    pairs(flat).map(|(name, value)| (name, value.into()))
}

fn thrown(error: weirgate_host::Error) -> Error {
    Error::from_reason(error.to_string())
}
