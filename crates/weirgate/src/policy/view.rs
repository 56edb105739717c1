//! One request as a policy sees it. Costly attributes, such as a verified user, are worked out once, on first use.

use std::{
    borrow::Cow,
    cell::{Cell, OnceCell},
    net::IpAddr,
    sync::Arc,
};

use smallvec::SmallVec;

use super::{
    attribute::{Attribute, Source},
    path::{Pattern, RequestPath},
    sourced::Sourced,
};
use crate::{
    clock::Clock,
    identity::{Caller, Identity, Lookup, Lookups},
    key::{KeyHasher, Part},
    llm::Demand,
    request::{Identified, Request, RequestBody, Value},
    trusted_proxies::TrustedProxies,
};

/// The settings that say who sent a request.
#[derive(Clone)]
pub(crate) struct ClientSettings {
    pub trusted_proxies: TrustedProxies,
    pub identity: Option<Arc<Identity>>,
    pub ipv6_prefix: u8,
}

impl ClientSettings {
    #[inline]
    pub fn lookup(&self) -> Option<&Arc<Lookup>> {
        self.identity.as_ref()?.lookup.as_ref()
    }
}

/// What a limiter brings to the reading of each request.
pub(crate) struct NodeContext {
    pub name: String,
    pub clock: Clock,
    pub lookups: Arc<Lookups>,
    /// Of the limiters that share `lookups`, one has them in its metrics.
    pub counts_lookups: bool,
}

/// Where a method takes `captures`, they are the rule's patterns, by which `path` and `path.NAME` are read.
pub(crate) struct RequestView<'a> {
    request: &'a Request<'a>,
    settings: &'a ClientSettings,
    node: &'a NodeContext,
    pub is_preflight: bool,
    /// The item of a batch whose fields are read.
    pub item: Cell<usize>,
    common: Common<'a>,
    client: OnceCell<Option<IpAddr>>,
    path: OnceCell<Option<RequestPath<'a>>>,
    identified: OnceCell<Identified>,
}

/// What nearly every decision asks for, found in one pass. An HTTP head supplies none of it.
#[derive(Default)]
struct Common<'a> {
    user: Option<&'a Value<'a>>,
    tier: Option<&'a Value<'a>>,
    cost: Option<&'a Value<'a>>,
}

impl<'a> Common<'a> {
    #[inline(always)] // A call would copy large values, and slow every decision.
    fn of(request: &'a Request<'a>) -> Self {
        let mut common = Self::default();
        for (name, value) in request.iter() {
            match name {
                _ if is_empty(value) => {}
                "user" => common.user = Some(value),
                "tier" => common.tier = Some(value),
                "cost" => common.cost = Some(value),
                _ => {}
            }
        }
        common
    }
}

/// An empty value counts as absent.
#[inline]
fn is_empty(value: &Value<'_>) -> bool {
    matches!(value, Value::Text(text) if text.is_empty())
}

impl<'a> RequestView<'a> {
    #[inline(always)] // A call would copy large values, and slow every decision.
    pub(crate) fn new(request: &'a Request<'a>, settings: &'a ClientSettings, node: &'a NodeContext) -> Self {
        Self {
            request,
            settings,
            node,
            is_preflight: request.is_preflight(),
            item: Cell::new(0),
            common: Common::of(request),
            client: OnceCell::new(),
            path: OnceCell::new(),
            identified: OnceCell::new(),
        }
    }

    #[inline]
    pub(crate) fn client(&self) -> Option<IpAddr> {
        *self.client.get_or_init(|| {
            let ClientSettings { trusted_proxies, ipv6_prefix, .. } = self.settings;
            trusted_proxies
                .client(self.request)
                .inspect(|client| trusted_proxies.observe(self.request, *client, *ipv6_prefix))
        })
    }

    /// Whether the address was needed, and the caller's `ip` is not one.
    #[inline]
    pub(crate) fn has_bad_address(&self) -> bool {
        self.client.get() == Some(&None) && self.given("ip").is_some()
    }

    #[inline]
    pub(super) fn path(&self) -> Option<&RequestPath<'a>> {
        let read = || Some(RequestPath::new(self.request.get("path")?, self.request.mount_depth()));
        self.path.get_or_init(read).as_ref()
    }

    #[inline]
    pub(crate) fn given(&self, name: &str) -> Option<Value<'a>> {
        self.request.value(name).filter(|value| !is_empty(value))
    }

    pub(crate) fn sourced<'n>(&self, attribute: &'n Attribute) -> Sourced<'a, 'n> {
        Sourced { request: self.request, item: self.item.get(), attribute }
    }

    /// How many items the request has: 1, unless its body is a batch.
    #[inline]
    pub(crate) fn items(&self) -> usize {
        if let Some(RequestBody::Read { fields: Some(values), .. }) = self.request.body() { values.items() } else { 1 }
    }

    /// What the layer has found that it asks of an LLM API.
    pub(crate) fn llm_demand(&self) -> Option<&Demand> {
        let (RequestBody::Unread { llm } | RequestBody::Read { llm, .. }) = self.request.body()?;
        llm.as_ref()
    }

    /// Whether the request is judged by its head alone.
    pub(crate) fn is_unread(&self) -> bool {
        matches!(self.request.body(), Some(RequestBody::Unread { .. }))
    }

    /// What `identity:` knows of the sender, if the policy has one.
    pub(crate) fn identity(&self) -> Option<&Identified> {
        let identity = self.settings.identity.as_ref()?;
        let identify = || {
            let (address, is_trusted) = (&|| self.client(), &|| self.settings.trusted_proxies.trusts(self.request));
            let caller = Caller { request: self.request, address, is_trusted, now: self.node.clock.now() };
            identity.resolve(&caller, &self.node.lookups)
        };
        Some(self.request.identified.as_deref().unwrap_or_else(|| self.identified.get_or_init(identify)))
    }

    fn identified(&self, name: &str) -> Option<Value<'_>> {
        self.identity()?.get(name).map(Value::from)
    }

    /// Whether the policy requires a credential that the request lacks. A browser sends none with a preflight.
    #[inline]
    pub(crate) fn lacks_credential(&self) -> bool {
        self.settings.identity.as_ref().is_some_and(|identity| identity.is_required)
            && !self.is_preflight
            && self.user().is_none()
            && !self.identity().is_some_and(Identified::has_credential)
    }

    fn given_or_identified(&self, name: &str) -> Option<Value<'_>> {
        self.given(name).or_else(|| self.identified(name))
    }

    /// Whether an attribute's value, if it has one, is from `identity:`.
    pub(crate) fn is_identified(&self, attribute: &Attribute) -> bool {
        matches!(attribute.source, Source::Identity | Source::User | Source::Tier)
            && self.given(&attribute.name).is_none()
    }

    /// The value of a `limit_from`. The items of a list are joined with commas.
    pub(crate) fn terms(&self, attribute: &Attribute) -> Option<Cow<'_, str>> {
        if !self.is_identified(attribute) {
            return self.given(&attribute.name).map(Value::into_text);
        }
        let items = self.identity()?.values_of_user(&attribute.name).map(Cow::from);
        items.reduce(|list, item| format!("{list}, {item}").into())
    }

    #[inline]
    pub(crate) fn user(&self) -> Option<Value<'_>> {
        self.common.user.map_or_else(|| self.identified("user"), |user| Some(user.borrowed()))
    }

    #[inline]
    pub(crate) fn tier(&self) -> Option<Value<'_>> {
        // A preflight never has credentials, so their absence says nothing of its sender.
        let anonymous = || (self.user().is_none() && !self.is_preflight).then(|| "anonymous".into());
        let otherwise = || self.identified("tier").or_else(anonymous);
        self.common.tier.map_or_else(otherwise, |tier| Some(tier.borrowed()))
    }

    /// The tiers after the first, where a token lists several.
    #[inline]
    pub(crate) fn later_tiers(&self) -> impl Iterator<Item = &str> {
        let identified = self.common.tier.is_none().then(|| self.identity()).flatten();
        identified.into_iter().flat_map(|identified| identified.values("tier").skip(1))
    }

    #[inline]
    pub(crate) fn cost(&self) -> Option<&Value<'_>> {
        self.common.cost
    }

    #[inline]
    pub(crate) fn value(&self, attribute: &Attribute, captures: &[Pattern]) -> Option<Value<'_>> {
        match attribute.source {
            Source::Request => self.given(&attribute.name),
            Source::Identity => self.given_or_identified(&attribute.name),
            Source::Body | Source::Alias => self.sourced(attribute).first(),
            Source::User => self.user(),
            Source::Tier => self.tier(),
            Source::Cost => self.cost().map(Value::borrowed),
            Source::Address => self.client().map(Value::Address),
            Source::Path => self.path().map(|path| Value::Text(path.canonical(captures))),
            Source::Node => self.given("node").or(Some(self.node.name.as_str().into())),
            Source::Capture => self.given(&attribute.name).or_else(|| {
                let (path, name) = (self.path()?, &attribute.name["path.".len()..]);
                captures.iter().find_map(|pattern| pattern.capture(name, path)).map(Value::from)
            }),
        }
    }

    /// Visits each value of an attribute: a header, a parameter or a claim may have several.
    #[inline]
    pub(crate) fn each_value(&self, attribute: &Attribute, captures: &[Pattern], visit: impl FnMut(Value<'_>)) {
        match attribute.source {
            Source::Request => self.request.each(&attribute.name, visit),
            Source::Body | Source::Alias => self.sourced(attribute).each(visit),
            Source::Identity | Source::Tier
                if self.given(&attribute.name).is_none()
                    && let Some(identified) = self.identity().filter(|it| it.get(&attribute.name).is_some()) =>
            {
                identified.values(&attribute.name).map(Value::from).for_each(visit);
            }
            _ => self.value(attribute, captures).into_iter().for_each(visit),
        }
    }

    #[inline]
    pub(crate) fn each(&self, attribute: &Attribute, captures: &[Pattern], mut visit: impl FnMut(&str)) {
        self.each_value(attribute, captures, |value| value.with_text(&mut visit));
    }

    /// What stands for an attribute in a key: its value, or else the client's address.
    #[inline]
    pub(crate) fn key_part(&self, attribute: &Attribute, captures: &[Pattern]) -> KeyPart<'_> {
        match (attribute.source != Source::Address).then(|| self.value(attribute, captures)).flatten() {
            Some(Value::Number(number)) => KeyPart::Other(Part::Number(number.into())),
            Some(value) => KeyPart::Text(attribute.in_key(value.into_text())),
            // Guesses whose account cannot be found share one counter, so that many addresses do not multiply them.
            None if attribute.is_folded && attribute.in_body => KeyPart::Other(Part::Missing),
            None => KeyPart::Other(self.address_part()),
        }
    }

    /// The client's address as a part of a key.
    #[inline]
    pub(crate) fn address_part(&self) -> Part<'static> {
        self.client().map_or(Part::Missing, |client| Part::address(client, self.settings.ipv6_prefix))
    }

    /// The hash of whose counter it is.
    pub(crate) fn subject(&self, key: &[Attribute], captures: &[Pattern], hasher: &KeyHasher) -> u128 {
        match (key, self.common.user) {
            ([Attribute { source: Source::User, .. }], Some(Value::Text(user))) => {
                hasher.hash(&[Part::from_text(user)])
            }
            ([Attribute { source: Source::Address, .. }], _) => hasher.hash(&[self.address_part()]),
            ([attribute], _) => self.subject_of_one(attribute, captures, hasher),
            _ => self.subject_of_several(key, captures, hasher),
        }
    }

    fn subject_of_one(&self, attribute: &Attribute, captures: &[Pattern], hasher: &KeyHasher) -> u128 {
        hasher.hash(&[self.key_part(attribute, captures).part()])
    }

    fn subject_of_several(&self, key: &[Attribute], captures: &[Pattern], hasher: &KeyHasher) -> u128 {
        hasher.hash(&self.key_parts(key, captures).iter().map(KeyPart::part).collect::<SmallVec<[Part<'_>; 4]>>())
    }

    /// Once a key names a verified caller, a missing part is only absent. If the address stood in for it, the caller
    /// would get a fresh counter at each address.
    pub(crate) fn key_parts(&self, key: &[Attribute], captures: &[Pattern]) -> SmallVec<[KeyPart<'_>; 4]> {
        let names_caller = || key.iter().any(|it| it.names_caller() && self.value(it, captures).is_some());
        let part = |attribute: &Attribute| match self.key_part(attribute, captures) {
            KeyPart::Other(Part::Address(_)) if attribute.source != Source::Address && names_caller() => {
                KeyPart::Other(Part::Missing)
            }
            part => part,
        };
        key.iter().map(part).collect()
    }

    pub(crate) fn request(&self) -> &Request<'a> {
        self.request
    }

    /// The request, with its identity fixed as it is now: a download may outlast the token that started it.
    pub(crate) fn snapshot(&self) -> Request<'static> {
        let mut snapshot = self.request.clone().into_owned();
        snapshot.identified = self.identity().cloned().map(Box::new);
        snapshot
    }
}

pub(crate) enum KeyPart<'a> {
    Text(Cow<'a, str>),
    Other(Part<'static>),
}

impl KeyPart<'_> {
    #[inline]
    pub(crate) fn part(&self) -> Part<'_> {
        match self {
            Self::Text(text) => Part::from_text(text),
            Self::Other(part) => *part,
        }
    }
}
