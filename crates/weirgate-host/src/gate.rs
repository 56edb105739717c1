use std::sync::Arc;

use arc_swap::ArcSwap;
use weirgate::{Decision, Limiter, Policy, Reply, Request, Settlement, Value, parse_address};

use crate::options::Options;
use crate::process::{self, PerProcess};
use crate::running::Running;
use crate::{Answer, Error, Incoming, Needs, Outcome, Setup, guarded};

/// A limiter for a binding: one middleware, one inline limit or one plain `Limiter`. Any thread may use it.
pub struct Gate {
    options: Options,
    running: PerProcess<Running>,
    needs: ArcSwap<Needs>,
}

impl Gate {
    /// Checks the options and opens the store, so that a mistake in either stops start-up.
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
        guarded(|| {
            process::prepare()?;
            let options = Options::read(options, setup)?;
            let needs = ArcSwap::from_pointee(Needs::new(&options.policy, 0, options.reads_user));
            let gate = Self { options, running: PerProcess::new(), needs };
            gate.with_limiter(|_| ())?;
            Ok(gate)
        })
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

    /// To be called if the framework's `setting` trusts every address. It is an error unless the gate ignores that setting.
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
    /// the later wins.
    #[inline]
    pub fn admit<'a>(
        &self,
        incoming: &'a Incoming<'a>,
        attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> Answer<Outcome> {
        self.ask(Outcome::unlimited, |limiter| {
            let (policy, mut request) = (limiter.policy(), incoming.request());
            if let Some(client) = self.framework_client(incoming, &request, &policy) {
                request.set("ip", client);
            }
            match limiter.admit(&with(request, attributes)).ready() {
                Ok(admitted) => Reply::now(admitted.map(|admission| Outcome::new(admission, &policy))),
                Err(reply) => {
                    let limiter = limiter.clone();
                    reply.map(move |admitted| Ok(Outcome::new(admitted?, &limiter.policy())))
                }
            }
        })
    }

    #[inline]
    fn framework_client(
        &self,
        incoming: &Incoming<'_>,
        request: &Request<'_>,
        policy: &Policy,
    ) -> Option<Value<'static>> {
        if !policy.trusted_proxies().is_empty() {
            return None;
        }
        let by_setting = || self.options.proxies.as_ref()?.client(request);
        incoming.client.and_then(parse_address).or_else(by_setting).map(Value::Address)
    }

    /// Decides a request that is only attributes. Slots and estimates are settled through the decision's `ticket`.
    #[inline]
    pub fn check<'a>(&self, attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Answer<Decision> {
        self.ask(|| Decision::allow(0), |limiter| limiter.check(&with(Request::new(), attributes)))
    }

    /// Answers as [`check`](Self::check) would, and charges nothing.
    pub fn peek<'a>(&self, attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Answer<Decision> {
        self.ask(|| Decision::allow(0), |limiter| limiter.peek(&with(Request::new(), attributes)))
    }

    /// Settles a ticket with JSON such as `{"tokens": 812, "status": 200}`, and says whether it was open.
    pub fn settle(&self, ticket: &str, settlement: &str) -> Answer<bool> {
        match serde_json::from_str::<Settlement>(settlement) {
            Ok(settlement) => self.ask(|| false, |limiter| limiter.settle(ticket, &settlement)),
            Err(error) => Answer::Ready(Err(Error::Input(format!("cannot settle: {error}")))),
        }
    }

    /// Keeps a ticket's slots from expiring, and says whether it was open.
    pub fn renew(&self, ticket: &str) -> Answer<bool> {
        self.ask(|| false, |limiter| limiter.renew(ticket))
    }

    /// This process's metrics, in Prometheus's text format.
    pub fn metrics(&self) -> Result<String, Error> {
        guarded(|| Ok(self.with_limiter(Limiter::metrics)?.unwrap_or_default()))
    }

    #[inline]
    fn ask<T: Send + 'static>(
        &self,
        when_off: impl FnOnce() -> T,
        ask: impl FnOnce(&Limiter) -> Reply<Result<T, weirgate::Error>>,
    ) -> Answer<T> {
        Answer::new(|| Ok(self.with_limiter(ask)?.unwrap_or_else(|| Reply::now(Ok(when_off())))))
    }

    /// `None` if the gate is switched off.
    #[inline]
    fn with_limiter<R>(&self, work: impl FnOnce(&Limiter) -> R) -> Result<Option<R>, Error> {
        if !self.enabled() {
            return Ok(None);
        }
        let start = |old: Option<&Running>| {
            // The file may have been reloaded since start-up.
            let policy = old.map_or_else(|| self.options.policy.clone(), |old| Policy::clone(&old.limiter.policy()));
            Running::start(&self.options, policy)
        };
        self.running.with_current(Running::is_current, start, |running| Some(work(&running.limiter)))
    }
}

#[inline]
fn with<'a>(mut request: Request<'a>, attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Request<'a> {
    for (name, value) in attributes {
        debug_assert!(name != "weirgate_panic", "as asked");
        request.set(name, value);
    }
    request
}
