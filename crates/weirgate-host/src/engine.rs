use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use weirgate::fork::PerProcess;
use weirgate::http::{MergedDecision, RefusalResponse, RefusedRequest};
use weirgate::{
    Admission, Decision, Limiter, Peer, Policy, PolicyRef, Reply, Request, Settlement, Value, parse_address,
};

use crate::attributes::{checked_request, with_attributes, without_nulls};
use crate::call::call;
use crate::decision::HttpDecision;
use crate::default_store;
use crate::error::{Error, catch_panic};
use crate::log;
use crate::needs::Needs;
use crate::options::{DefaultName, Options, Setup};
use crate::pending::MaybeReady;
use crate::request::RequestHead;
use crate::stores::ProcessLimiter;
use crate::waiter::Waiter;

/// A limiter for a binding: one middleware, one inline limit or one plain `Limiter`. Any thread may use it.
pub struct Engine {
    options: Options,
    limiter: PerProcess<ProcessLimiter>,
    needs: ArcSwap<Needs>,
}

impl Engine {
    /// Checks the options and opens the store, so that a mistake in either stops start-up. A long quota with nowhere to
    /// last is left for [`start`](Self::start) to refuse.
    ///
    /// `options` is a JSON object. Its names may be in snake, camel or kebab case; null means absent, and a number or a
    /// flag may come as text.
    ///
    /// | Option | Meaning |
    /// |---|---|
    /// | `policy` | The path of a policy file. Only the next four options can stand beside it |
    /// | `store` | Wins over the policy's. With neither, the file store that an application's workers share |
    /// | `enabled` | If false, the options are checked, no store is opened, and everything is admitted |
    /// | `watch` | If false, the policy file is not reloaded |
    /// | `testing` | `off` or `memory`, which win over `enabled` and `store`. `WEIRGATE_TESTING` wins over it |
    /// | `limit`, `name`, `key`, ... | Any key of a rule. With no `limit` or `concurrency`, the limit is 100/minute |
    /// | `trusted_proxies`, `rules`, ... | Any key of a policy. Its `attributes` is named `attribute_names` |
    pub fn new(options: &str, setup: &Setup<'_>) -> Result<Self, Error> {
        catch_panic(|| {
            log::start()?;
            let options = Options::read(options, setup)?;
            let needs = ArcSwap::from_pointee(Needs::new(&options.policy, 0, options.reads_user));
            let engine = Self { options, limiter: PerProcess::new(), needs };
            if !setup.lazy && (engine.store().is_some() || default_store::url(&engine.options.policy).is_ok()) {
                engine.start()?;
            }
            Ok(engine)
        })
    }

    /// Opens the store, if it is not open. A binding calls this when a server starts, and not for a command that
    /// serves nothing. If it fails, so does every decision.
    pub fn start(&self) -> Result<(), Error> {
        catch_panic(|| self.with_limiter(|_| ()).map(drop))
    }

    /// Lets the engines that replace this one take its limits' default names, as dropping it would. It is for a host
    /// that restarts an application in one process, and cannot tell when the garbage collector will drop an engine.
    pub fn retire(&self) {
        self.options.default_names.iter().for_each(DefaultName::release);
    }

    /// If false, every request is allowed, with no limits and no headers.
    pub fn enabled(&self) -> bool {
        self.options.enabled
    }

    /// What to pass to [`admit`](Self::admit). It is cheap enough to ask for each request.
    #[inline]
    pub fn needs(&self) -> Arc<Needs> {
        let needs = self.needs.load_full();
        if self.options.policy.path().is_none() {
            return needs;
        }
        let renewed = self.with_limiter(|limiter| {
            let policy = limiter.policy();
            (!needs.describes(&policy)).then(|| Needs::new(&policy, needs.version.wrapping_add(1), needs.user))
        });
        // If the store cannot be opened after a fork, `admit` says so.
        let Ok(Some(Some(renewed))) = renewed else { return needs };
        self.needs.compare_and_swap(&needs, Arc::new(renewed));
        self.needs.load_full()
    }

    /// To be called if the framework's `setting` trusts every address. That is an error, unless the engine ignores it.
    pub fn refuse_open_proxy(&self, setting: &str) -> Result<(), Error> {
        if !self.enabled() || self.needs().own_proxies {
            return Ok(());
        }
        Err(Error::Option(format!(
            "`{setting}` trusts every address, so any client could choose its own and escape its limit: \
             trust only your proxies, there or in Weirgate's trusted proxies"
        )))
    }

    /// Decides an HTTP request. `attributes` are the signed-in `user` and the application's own; of two with one name,
    /// the later wins. `earlier` is the last engine's decision, if the request has already met one.
    #[inline]
    pub fn admit<'a>(
        &self,
        head: &'a RequestHead<'a>,
        attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
        earlier: Option<&MergedDecision>,
    ) -> MaybeReady<HttpDecision> {
        self.admit_by(head, attributes, earlier, Limiter::admit)
    }

    /// As [`admit`](Self::admit), for a request whose password has yet to be checked.
    /// [`Hold::cancel`](crate::Hold::cancel) gives back all that it is charged.
    pub fn admit_provisional<'a>(
        &self,
        head: &'a RequestHead<'a>,
        attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> MaybeReady<HttpDecision> {
        self.admit_by(head, attributes, None, Limiter::admit_provisional)
    }

    #[inline]
    fn admit_by<'a>(
        &self,
        head: &'a RequestHead<'a>,
        attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
        earlier: Option<&MergedDecision>,
        admit: impl FnOnce(&Limiter, &Request<'a>) -> Reply<Result<Admission, weirgate::Error>>,
    ) -> MaybeReady<HttpDecision> {
        let unlimited = || Admission { decision: Decision::allow(0), hold: None };
        self.ask(
            || HttpDecision::new(unlimited(), earlier, &self.options.policy),
            |limiter| {
                let policy = limiter.policy();
                match admit(limiter, &with_attributes(self.request(head, &policy), attributes, &policy)).ready() {
                    Ok(admitted) => {
                        Reply::now(admitted.map(|admission| HttpDecision::new(admission, earlier, &policy)))
                    }
                    Err(reply) => {
                        let (limiter, earlier) = (limiter.clone(), earlier.cloned());
                        reply.map(move |admitted| Ok(HttpDecision::new(admitted?, earlier.as_ref(), &limiter.policy())))
                    }
                }
            },
        )
    }

    /// The refusal that this request would get if no one were signed in, if a wait can end it. Nothing is charged.
    ///
    /// It is for a framework that checks a password before any limiter runs. Wrong passwords count against the address,
    /// and if the right one were still admitted, guessing would not be limited.
    pub fn anonymous_refusal<'a>(
        &self,
        head: &'a RequestHead<'a>,
        attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
        earlier: Option<&MergedDecision>,
    ) -> MaybeReady<Option<HttpDecision>> {
        let attributes = attributes.into_iter().filter(|(name, _)| !["user", "tier"].contains(name));
        self.ask(
            || None,
            |limiter| {
                let policy = limiter.policy();
                let reply = limiter.peek(&with_attributes(self.request(head, &policy), attributes, &policy));
                let (limiter, earlier) = (limiter.clone(), earlier.cloned());
                reply.map(move |decision| {
                    let refused = Some(decision?).filter(|it| !it.allowed && it.retry_after_ms.is_some());
                    let admission = refused.map(|decision| Admission { decision, hold: None });
                    Ok(admission.map(|admission| HttpDecision::new(admission, earlier.as_ref(), &limiter.policy())))
                })
            },
        )
    }

    /// Whether the client's address can be found only from the connection's other end, as it can without a hop count.
    pub fn depends_on_peer(&self) -> bool {
        let depends = |limiter: &Limiter| {
            let policy = limiter.policy();
            let own = Some(policy.trusted_proxies()).filter(|proxies| !proxies.is_empty());
            own.or(self.options.proxies.as_ref()).is_none_or(|proxies| !proxies.trusts_peer(Peer::Unknown))
        };
        // If the store cannot be opened, `admit` says so.
        matches!(self.with_limiter(depends), Ok(Some(true)))
    }

    /// For a framework that may not know the connection's other end. It is an error if the request could be counted by
    /// its address and none can be found, because all such requests would share one counter.
    #[inline]
    pub fn require_address<'a>(
        &self,
        head: &'a RequestHead<'a>,
        attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> Result<(), Error> {
        if head.peer.is_empty() || parse_address(head.peer).is_some() {
            return Ok(());
        }
        let lacks_address = |limiter: &Limiter| {
            let policy = limiter.policy();
            let request = with_attributes(self.request(head, &policy), attributes, &policy);
            let stands_for_address = |name| name == "ip" || request.value(name).is_none();
            policy.trusted_proxies().client(&request).is_none()
                && policy.rules().flat_map(|rule| rule.key()).any(stands_for_address)
        };
        if catch_panic(|| self.with_limiter(lacks_address))? != Some(true) {
            return Ok(());
        }
        let option = self.options.spelling.spell("trusted_proxies");
        Err(Error::Option(format!(
            "the client's address is unknown, so all clients would share one counter. If every request comes through \
             your proxies, set `{option}` to their number, and have them send the address. Otherwise pass the \
             connection's `peer`, or count by something that every request has, such as its `user`"
        )))
    }

    #[inline]
    fn request<'a>(&self, head: &'a RequestHead<'a>, policy: &Policy) -> Request<'a> {
        let mut request = head.request();
        if let Some(client) = self.framework_client(head, &request, policy) {
            request.set("ip", client);
        }
        request
    }

    #[inline]
    fn framework_client(
        &self,
        head: &RequestHead<'_>,
        request: &Request<'_>,
        policy: &Policy,
    ) -> Option<Value<'static>> {
        if !policy.trusted_proxies().is_empty() {
            return None;
        }
        let by_setting = || self.options.proxies.as_ref()?.client(request);
        head.client.and_then(parse_address).or_else(by_setting).map(Value::Address)
    }

    /// The response to a refused request, beside the headers of its decision. Leave any `Access-Control-Allow-*` header
    /// that the application has set, and add to its `Vary`.
    pub fn refusal(&self, decision: &Decision, request: RefusedRequest<'_>) -> Result<RefusalResponse, Error> {
        catch_panic(|| {
            let response = self.with_limiter(|limiter| RefusalResponse::new(decision, &limiter.policy(), request))?;
            Ok(response.unwrap_or_else(|| RefusalResponse::new(decision, &self.options.policy, request)))
        })
    }

    /// The policy in force, or `None` if the engine is switched off.
    pub(crate) fn policy(&self) -> Result<Option<PolicyRef>, Error> {
        catch_panic(|| self.with_limiter(Limiter::policy))
    }

    /// Where it counts, if a store is named. It may hold a password.
    pub fn store(&self) -> Option<&str> {
        self.options.store.as_deref()
    }

    /// Decides a request that is only attributes. Slots and estimates are settled through the decision's `ticket`.
    ///
    /// A bare value is passed as the attribute [`KEY`](crate::KEY). An attribute that the policy does not know is an error.
    #[inline]
    pub fn check<'a>(&self, attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> MaybeReady<Decision> {
        self.ask_about(attributes, || Decision::allow(0), Limiter::check)
    }

    /// Answers as [`check`](Self::check) would, and charges nothing.
    pub fn peek<'a>(&self, attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> MaybeReady<Decision> {
        self.ask_about(attributes, || Decision::allow(0), Limiter::peek)
    }

    /// [`ask`](Self::ask) about the request that has these attributes.
    #[inline]
    fn ask_about<'a, T: Send + 'static>(
        &self,
        attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
        when_off: impl FnOnce() -> T,
        ask: impl FnOnce(&Limiter, &Request<'a>) -> Reply<Result<T, weirgate::Error>>,
    ) -> MaybeReady<T> {
        self.ask(when_off, |limiter| match self.checked_request(limiter, attributes) {
            Ok(request) => ask(limiter, &request),
            Err(error) => Reply::now(Err(error)),
        })
    }

    /// Starts to wait for a turn. The attributes are those of [`check`](Self::check).
    pub fn waiter<'a>(
        &self,
        attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
        timeout: Option<Duration>,
    ) -> Result<Waiter, Error> {
        let start = |limiter: &Limiter| limiter.waiter(&self.checked_request(limiter, attributes)?, None, timeout);
        catch_panic(|| Ok(Waiter(self.with_limiter(start)?.transpose()?)))
    }

    /// Holds back all who wait with these attributes, on every host.
    pub fn pause<'a>(
        &self,
        attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
        length: Duration,
    ) -> MaybeReady<()> {
        self.ask_about(attributes, || (), |limiter, request| limiter.pause(request, length))
    }

    /// Does what an operator could to the client with these attributes, and answers in JSON as the admin API does. An
    /// engine that is switched off answers `null`.
    ///
    /// | `action` | `options`, a JSON object in which null means absent |
    /// |---|---|
    /// | `reset`, `inspect` | `rule` |
    /// | `ban` | `for`: milliseconds, or text such as `10m` |
    /// | `unban`, `forget` | |
    /// | `refund` | `rule`, `cost` |
    /// | `usage` | `rule`, `period`, `after` |
    /// | `grant` | `rule`, `amount`, `id`, `for` |
    pub fn call<'a>(
        &self,
        action: &str,
        attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
        options: &str,
    ) -> MaybeReady<String> {
        let attributes = without_nulls(attributes);
        let call = |limiter: &Limiter| call(limiter, action, attributes, options, &self.options.declared_attributes);
        self.ask(|| "null".into(), |limiter| call(limiter).unwrap_or_else(|error| Reply::now(Err(error))))
    }

    #[inline]
    fn checked_request<'a>(
        &self,
        limiter: &Limiter,
        attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> Result<Request<'a>, weirgate::Error> {
        checked_request(attributes, &limiter.policy(), &self.options.declared_attributes)
            .map_err(weirgate::Error::Input)
    }

    /// Settles a ticket with JSON such as `{"tokens": 812, "status": 200}`, and says whether it was open.
    pub fn settle(&self, ticket: &str, settlement: &str) -> MaybeReady<bool> {
        match serde_json::from_str::<Settlement>(settlement) {
            Ok(settlement) => self.ask(|| false, |limiter| limiter.settle(ticket, &settlement)),
            Err(error) => MaybeReady::Ready(Err(Error::Input(format!("cannot settle: {error}")))),
        }
    }

    /// Keeps a ticket's slots from expiring, and says whether it was open.
    pub fn renew(&self, ticket: &str) -> MaybeReady<bool> {
        self.ask(|| false, |limiter| limiter.renew(ticket))
    }

    /// This process's metrics, in Prometheus's text format.
    pub fn metrics(&self) -> Result<String, Error> {
        catch_panic(|| Ok(self.with_limiter(Limiter::metrics)?.unwrap_or_default()))
    }

    /// The sum of several engines' metrics. The figures of the store and the policy are the first one's.
    pub fn joint_metrics<'a>(engines: impl IntoIterator<Item = &'a Self>) -> Result<String, Error> {
        catch_panic(|| {
            let snapshots = engines.into_iter().filter_map(|engine| engine.with_limiter(Limiter::snapshot).transpose());
            let mut snapshots = snapshots.collect::<Result<Vec<_>, _>>()?.into_iter();
            let Some(mut sum) = snapshots.next() else { return Ok(String::new()) };
            snapshots.for_each(|other| sum.traffic.add(&other.traffic));
            Ok(sum.into_metrics())
        })
    }

    /// The names of its rules.
    pub fn rules(&self) -> Vec<String> {
        let names = |policy: &Policy| policy.rules().map(|rule| rule.name().to_owned()).collect();
        let current = self.with_limiter(|limiter| names(&limiter.policy()));
        current.ok().flatten().unwrap_or_else(|| names(&self.options.policy))
    }

    #[inline]
    fn ask<T: Send + 'static>(
        &self,
        when_off: impl FnOnce() -> T,
        ask: impl FnOnce(&Limiter) -> Reply<Result<T, weirgate::Error>>,
    ) -> MaybeReady<T> {
        MaybeReady::new(|| Ok(self.with_limiter(ask)?.unwrap_or_else(|| Reply::now(Ok(when_off())))))
    }

    /// `None` if the engine is switched off.
    #[inline]
    fn with_limiter<R>(&self, work: impl FnOnce(&Limiter) -> R) -> Result<Option<R>, Error> {
        if !self.enabled() {
            return Ok(None);
        }
        self.limiter.with_current(
            |limiter| limiter.is_current(&self.options),
            |old| ProcessLimiter::start(&self.options, old),
            |current| Some(work(&current.limiter)),
        )
    }
}
