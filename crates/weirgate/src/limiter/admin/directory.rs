//! Finds the client that an operator means, and lists those that have bans and overrides.

use std::sync::Arc;

use foldhash::HashSet;
use ipnet::IpNet;
use weirgate_core::{HOUR, Micros};

use super::{
    labeller::Labeller,
    listing::{ListQuery, Listing, Page},
    records::{BanRecords, OverrideRecords},
    reports::{Ban, Override},
    survey::{Findings, Survey},
    target::{ResolvedTarget, Target},
};
use crate::{
    Error, Reply, Request, Rule, Value,
    key::{KeyHasher, Part},
    limiter::{
        ban_keys::range_client,
        effective::PolicyCell,
        fleet::FleetReader,
        planner::Planner,
        reputation::{BanInForce, ReputationTracker},
    },
    observe::{ClientKey, NamedClient, Pseudonym, Pseudonyms},
    parse_address, parse_range,
    policy::naming::ClientName,
    request::Identified,
    store::{RecordKind, Store},
};

/// A client's pseudonym can still be used for this long after its ban or override was removed, so as to undo that.
const UNDO_TIME: Micros = HOUR;

pub(crate) struct Directory {
    store: Arc<dyn Store>,
    planner: Arc<Planner>,
    reputation: Arc<ReputationTracker>,
    fleet: Arc<FleetReader>,
    pseudonyms: Arc<Pseudonyms>,
    bans: Listing<BanRecords>,
    overrides: Listing<OverrideRecords>,
}

/// A target, with the client behind it if it is a pseudonym.
enum FoundTarget<'a> {
    Value(&'a str),
    Attributes(&'a Request<'a>),
    Client(NamedClient),
}

/// An action that has begun, or the reason why it could not.
pub(super) type Acted<T> = Result<Reply<Result<T, Error>>, Error>;

impl Directory {
    pub(in crate::limiter) fn new(
        store: Arc<dyn Store>,
        planner: Arc<Planner>,
        policy: Arc<PolicyCell>,
        reputation: Arc<ReputationTracker>,
        fleet: Arc<FleetReader>,
        pseudonyms: Arc<Pseudonyms>,
    ) -> Self {
        let bans = Listing::new(BanRecords { policy: policy.clone(), reputation: reputation.clone() });
        Self { store, planner, reputation, fleet, pseudonyms, bans, overrides: Listing::new(OverrideRecords(policy)) }
    }

    /// Calls `act` with the target, and with the rule of this name. That may be after asking the store about a pseudonym,
    /// or the application about a key.
    pub(super) fn with_target<T: Send + 'static>(
        self: &Arc<Self>,
        target: &Target<'_>,
        rule: Option<&str>,
        act: impl for<'a> FnOnce(&ResolvedTarget<'a>, Option<&'a Rule>) -> Acted<T> + Send + 'static,
    ) -> Reply<Result<T, Error>> {
        let failed = |error| Reply::now(Err(error));
        match *target {
            Target::Value(text) => self.resolve(FoundTarget::Value(text), rule, act).unwrap_or_else(failed),
            Target::Attributes(request) => match self.planner.look_up(request) {
                None => self.resolve(FoundTarget::Attributes(request), rule, act).unwrap_or_else(failed),
                Some(answered) => {
                    let (directory, rule, request) =
                        (self.clone(), rule.map(String::from), request.clone().into_owned());
                    answered.then(move |_| {
                        directory
                            .resolve(FoundTarget::Attributes(&request), rule.as_deref(), act)
                            .unwrap_or_else(failed)
                    })
                }
            },
            Target::Pseudonym(pseudonym) => {
                let (directory, rule) = (self.clone(), rule.map(String::from));
                Reply::eager(self.clone().find(pseudonym)).then(move |client| {
                    let resolve = |client| directory.resolve(FoundTarget::Client(client), rule.as_deref(), act);
                    client.and_then(resolve).unwrap_or_else(failed)
                })
            }
        }
    }

    fn resolve<T>(
        &self,
        target: FoundTarget<'_>,
        rule: Option<&str>,
        act: impl for<'a> FnOnce(&ResolvedTarget<'a>, Option<&'a Rule>) -> Acted<T>,
    ) -> Acted<T> {
        let policy = self.planner.policy();
        let named = rule.map(|name| policy.named_rule(name)).transpose().map_err(Error::Input)?;
        let is_range = |text: &str| text.contains('/') && parse_range(text).is_some();
        let (mut request, mut known, bare) = match target {
            FoundTarget::Value(text) if parse_address(text).is_some() || is_range(text) => {
                (Request::new().with("ip", text), None, None)
            }
            FoundTarget::Value(text) => match self.request_with_credential(named, text) {
                Some(request) => (request, None, None),
                None => (self.request_with_key(rule, text), None, Some(text)),
            },
            FoundTarget::Attributes(request) => (request.clone(), None, None),
            FoundTarget::Client(client) => {
                let address = client.name.as_ref().filter(|name| name.is_address).and_then(|it| parse_range(&it.text));
                let request = address.into_iter().map(|address| ("ip", Value::Address(address.addr()))).collect();
                (request, Some(client), None)
            }
        };
        let mut range = request.get("ip").filter(|text| is_range(text)).and_then(|text| parse_range(&text));
        // A range that counts as one client is that client, as a list shows it.
        let one_client = |range: &IpNet| if range.addr().is_ipv4() { 32 } else { policy.clients.ipv6_prefix };
        if let Some(one) = range.take_if(|range| range.prefix_len() == one_client(range)) {
            request.set("ip", Value::Address(one.addr()));
        }
        if let Some(range) = range {
            if request.iter().count() > 1 {
                return Err(Error::Input("a range of addresses stands alone: give no other attribute with it".into()));
            }
            let name = policy.client_names().then(|| ClientName { text: range.to_string(), is_address: false });
            (request, known) =
                (Request::new(), Some(NamedClient { key: range_client(range, self.store.hasher()), name }));
        }
        if request.identified.is_none() && request.iter().count() == 1 {
            let key = policy.clients.identity.as_ref().zip(request.get("api_key"));
            request.identified = key.and_then(|(identity, id)| identity.key_with_id(&id)).map(Box::new);
        }
        let mut evaluation = self.planner.evaluate(&policy, &request);
        evaluation.read_reputation();
        if evaluation.view.client().is_none() && evaluation.view.has_bad_address() {
            return Err(Error::Input("`ip` is not an IP address or a range".into()));
        }
        act(&ResolvedTarget { request: &request, evaluation, known, range, bare, labeller: self.labeller() }, named)
    }

    /// A request that sends `text` as its key or token, if that is valid. Taken for a name, a key that an operator has
    /// pasted would match nobody, and be listed and stored.
    fn request_with_credential<'a>(&self, rule: Option<&Rule>, text: &'a str) -> Option<Request<'a>> {
        let policy = self.planner.policy();
        let places = || policy.credential_attributes();
        if rule.and_then(|rule| rule.key().next()).is_some_and(|first| places().any(|place| place == first)) {
            return None;
        }
        places().map(|place| Request::new().with(place.to_owned(), text)).find(|request| {
            self.planner.evaluate(&policy, request).view.identity().is_some_and(Identified::has_credential)
        })
    }

    /// A request that has `value` as the first attribute of the rule's key, or else as its user.
    pub fn request_with_key<'a>(&self, rule: Option<&str>, value: &'a str) -> Request<'a> {
        let policy = self.planner.policy();
        let attribute = rule.and_then(|name| policy.rule(name)?.key().next()).unwrap_or("user");
        Request::new().with(attribute.to_owned(), value)
    }

    pub(super) fn labeller(&self) -> Labeller {
        Labeller { key: self.pseudonyms.key(), shows_names: self.planner.policy().client_names() }
    }

    /// A pseudonym cannot be reversed, so it is compared with that of each client that is remembered.
    async fn find(self: Arc<Self>, pseudonym: Pseudonym) -> Result<NamedClient, Error> {
        let (fleet, labeller, now) = (self.fleet.read().await, self.labeller(), self.store.now());
        // The recent clients come first, as there may be a million of the others.
        let found = fleet.find(pseudonym).or_else(|| self.overrides.find(pseudonym, labeller, now));
        let mut found = found.or_else(|| self.bans.find(pseudonym, labeller, now));
        if found.is_none() {
            let kept = self.store.get(RecordKind::Note, undo_key(pseudonym)).await?;
            found = kept.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        }
        let NamedClient { key, name } = found.ok_or_else(|| {
            Error::Input(format!("this node has not lately seen {pseudonym}, and no other node lists it"))
        })?;
        Ok(NamedClient { key, name: name.filter(|_| labeller.shows_names) })
    }

    /// Lets any node find a client that is leaving the lists. If the store fails, only the undo is lost.
    pub(super) fn keep_findable(&self, client: &NamedClient) -> Reply<()> {
        let labeller = self.labeller();
        let client =
            NamedClient { key: client.key.clone(), name: client.name.clone().filter(|_| labeller.shows_names) };
        let value = serde_json::to_vec(&client).expect("a client is plain data");
        self.store.put(RecordKind::Note, undo_key(labeller.pseudonym(&client.key)), &value, UNDO_TIME).map(drop)
    }

    pub(super) fn survey<'a>(
        &self,
        target: &ResolvedTarget<'a>,
        rules: &[(&'a Rule, u128)],
        named: Option<&Rule>,
    ) -> Result<Survey, Error> {
        Survey::new(target, rules, named, &self.planner)
    }

    /// Runs a survey over the counters, and over what every node has lately seen.
    pub(super) fn search(&self, survey: Survey) -> Reply<Result<Findings, Error>> {
        survey.run(&self.store, Some(&self.fleet))
    }

    pub fn pseudonyms(self: &Arc<Self>, target: &Target<'_>) -> Result<Vec<Pseudonym>, Error> {
        let listed = self.with_target(target, None, |target, _| {
            let (rules, labeller) = (target.rules(None)?, target.labeller);
            // A bare name is taken for a user's, which is a wrong guess if the policy counts by other keys.
            if target.bare.is_some() && rules.is_empty() && target.keyed_rules().next().is_some() {
                return Err(target.no_rule());
            }
            let callers = target.user_and_address().into_iter().flatten().map(ClientKey::user_or_address);
            let callers = callers.chain(target.known.as_ref().map(|client| client.key.clone()));
            let counted = rules.into_iter().filter_map(|(rule, subject)| labeller.pseudonym_under(rule, subject));
            let (all, mut seen) =
                (callers.map(|client| labeller.pseudonym(&client)).chain(counted), HashSet::default());
            let pseudonyms: Vec<_> = all.filter(|pseudonym| seen.insert(*pseudonym)).collect();
            if pseudonyms.is_empty() { Err(target.no_rule()) } else { Ok(Reply::now(Ok(pseudonyms))) }
        });
        listed.wait()
    }

    pub fn bans(&self, query: ListQuery<'_>) -> Page<Ban> {
        let labeller = self.labeller();
        let mut page = self.bans.page(query, labeller, self.store.now());
        // In a crowd, a first offence may bring a ban before the client's name was kept. Its refusals tell the name.
        let is_nameless = |ban: &Ban| labeller.shows_names && ban.automatic && ban.name.is_none();
        if page.rows.iter().any(is_nameless) {
            let refused = self.fleet.own_top_clients().by_refusals;
            for ban in page.rows.iter_mut().filter(|ban| is_nameless(ban)) {
                if let Some(seen) = refused.iter().find(|seen| seen.client == ban.client) {
                    (ban.name, ban.kind) = (seen.name.clone(), seen.kind.clone());
                }
            }
        }
        page
    }

    /// Every ban that covers the target.
    pub(super) fn bans_of(&self, target: &ResolvedTarget<'_>) -> Vec<BanInForce> {
        let mut clients = target.callers();
        let others = target.evaluation.banned_keys();
        clients.extend(others.map(|(key, subject)| ClientKey { subject, kind: key.kind.clone() }));
        clients.iter().filter_map(|client| self.reputation.ban_of(target.evaluation.policy, client)).collect()
    }

    pub fn overrides(&self, query: ListQuery<'_>) -> Page<Override> {
        self.overrides.page(query, self.labeller(), self.store.now())
    }
}

fn undo_key(pseudonym: Pseudonym) -> u128 {
    KeyHasher::STABLE.hash(&["removed", &pseudonym.to_string()].map(Part::Text))
}
