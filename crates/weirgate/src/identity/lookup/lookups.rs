//! Decides, for each key, between the answer that is cached and a new question.

use std::{
    collections::BTreeMap,
    hash::BuildHasher,
    sync::{Arc, OnceLock},
};

use foldhash::fast::RandomState;
use weirgate_core::{Micros, SECOND};

use super::{
    Lookup,
    answers::{Answers, Entry, Key},
    call::header_for,
    flight::Flight,
    questions::{Question, Questions, RESULTS},
    signature::{self, SharedSecret},
};
use crate::{
    Clock, Reply, Request,
    identity::credential::Credential,
    key::{KeyHasher, Part},
    log_throttle::LogThrottle,
    request::{Answer, LookupState},
};

/// The application is not asked about a longer key, which counts as unknown.
const MAX_KEY_BYTES: usize = 4 << 10;
/// After a question has failed, its key is asked about again no sooner than this.
const RETRY_AFTER: Micros = SECOND;
/// For so long after a failure, the last answer is used without waiting for the next question.
const PRESUMED_DOWN_FOR: Micros = 10 * SECOND;

/// What has been learnt from an application, by one limiter or by several that ask it the same.
pub(crate) struct Lookups {
    /// Made at first use, as most policies have no lookup.
    questions: OnceLock<Arc<Questions>>,
    clock: Clock,
    hasher: KeyHasher,
    /// `None` in a simulation, where every key is unknown.
    secret: Option<Arc<SharedSecret>>,
    addresses: RandomState,
    warnings: LogThrottle<2>,
}

impl Lookups {
    pub fn new(clock: Clock, hasher: KeyHasher, secret: Option<Arc<SharedSecret>>) -> Self {
        let (questions, addresses) = Default::default();
        Self { questions, clock, hasher, secret, addresses, warnings: LogThrottle::new(60 * SECOND) }
    }

    #[inline]
    fn questions(&self) -> Option<&Arc<Questions>> {
        let secret = self.secret.as_ref()?;
        let start = || Arc::new(Questions::new(Answers::new(self.hasher.clone()), self.clock.clone(), secret.clone()));
        Some(self.questions.get_or_init(start))
    }

    /// What is known of a request's keys without waiting. The first that is a customer's counts.
    #[inline]
    pub fn recall(&self, lookup: &Arc<Lookup>, request: &Request<'_>, now: Micros) -> LookupState {
        let Some(questions) = self.questions() else { return self.unasked(lookup, request, now) };
        if let Some(signature) = request.get(signature::ATTRIBUTE) {
            return self.check_signature(&signature, now);
        }
        let mut answer = Answer::Unknown;
        let found = lookup.places.find_credential(request, |credential| {
            if let Some(fields) = questions.answers.recent(credential, lookup, refresh_age(lookup), now) {
                return Some(LookupState::Answered(Answer::Known(fields)));
            }
            match cached_answer(questions, lookup, credential, now) {
                Some(Answer::Unknown) => {}
                Some(Answer::Missing) => answer = Answer::Missing,
                Some(known) => return Some(LookupState::Answered(known)),
                None => return Some(LookupState::Awaited(Arc::default())),
            }
            None
        });
        found.unwrap_or(LookupState::Answered(answer))
    }

    /// A simulation sends no key anywhere, so it cannot treat a customer as one.
    #[cold]
    fn unasked(&self, lookup: &Lookup, request: &Request<'_>, now: Micros) -> LookupState {
        if lookup.places.find_credential(request, |_| Some(())).is_some() && self.warnings.is_due(1, now) {
            tracing::warn!(
                "a simulation never asks `identity.lookup`, so every key that needs it is unknown: give each \
                 request's `user` and `tier` in its place"
            );
        }
        LookupState::Answered(Answer::Unknown)
    }

    /// A request with a bad signature starts no lookup either. It may be a question from a limiter on another store, and
    /// the two would then ask each other without end.
    #[cold]
    fn check_signature(&self, signature: &str, now: Micros) -> LookupState {
        if self.secret.as_ref().is_some_and(|secret| signature::is_valid(signature, &**secret, now)) {
            return LookupState::OwnQuestion;
        }
        if self.warnings.is_due(0, now) {
            tracing::warn!(
                "a request claims to be a lookup, but no node of this store signed it. If it is another \
                 limiter's, list the lookup's path in `exempt` (logged once a minute)"
            );
        }
        LookupState::ForeignQuestion
    }

    /// Asks about a request's keys, at the expense of its `address`. The reply takes no longer than the lookup's
    /// `timeout`, or the caller's `patience`.
    pub fn ask(
        &self,
        lookup: &Arc<Lookup>,
        request: &Request<'_>,
        address: Part<'_>,
        patience: Option<Micros>,
    ) -> Reply<Answer> {
        let Some(questions) = self.questions() else { return Reply::now(Answer::Unknown) };
        let (mut replies, now) = (Vec::new(), self.clock.now());
        let address = self.addresses.hash_one(self.hasher.hash(&[address]));
        lookup.places.find_credential(request, |credential| {
            let cached = cached_answer(questions, lookup, credential, now);
            let is_last = matches!(cached, Some(Answer::Known(_)));
            replies
                .push(cached.map_or_else(|| self.wait(questions, lookup, credential, address, patience), Reply::now));
            is_last.then_some(())
        });
        Reply::eager(async move {
            let mut answer = Answer::Unknown;
            for reply in replies {
                match reply.await {
                    Answer::Unknown => {}
                    Answer::Missing => answer = Answer::Missing,
                    known => return known,
                }
            }
            answer
        })
    }

    fn wait(
        &self,
        questions: &Arc<Questions>,
        lookup: &Arc<Lookup>,
        credential: &Credential<'_>,
        address: u64,
        patience: Option<Micros>,
    ) -> Reply<Answer> {
        let (key, clock) = (Key::of(credential), self.clock.clone());
        let payer = (!questions.answers.is_customer(&key)).then_some(address);
        let flight = start(questions, lookup, credential, payer, lookup.cache, clock.now());
        let mut wait = flight.map_or(Reply::now(()), Flight::wait);
        if let Some(patience) = patience.filter(|patience| *patience < lookup.timeout) {
            wait = questions.deadlines.limit(wait, patience);
        }
        let (questions, lookup, asked_at) = (questions.clone(), lookup.clone(), clock.now());
        wait.map(move |()| {
            questions.answers.get(&key).map_or(Answer::Missing, |entry| entry.into_standing(&lookup, asked_at))
        })
    }

    /// How many questions have had each result.
    pub fn counts(&self) -> BTreeMap<&'static str, u64> {
        RESULTS.into_iter().zip(self.questions.get().map(|questions| questions.counts()).unwrap_or_default()).collect()
    }

    /// Drops the answers that have a name, given as the store's hash of it.
    pub fn forget(&self, name: u128) {
        self.questions.get().inspect(|questions| questions.answers.forget(name));
    }
}

/// An answer that is used in the last tenth of its time is renewed in the background, so a busy customer never waits.
#[inline]
fn refresh_age(lookup: &Lookup) -> Micros {
    lookup.cache - lookup.cache / 10
}

/// Returns `None` if the request must wait for a question.
#[inline(never)]
fn cached_answer(
    questions: &Arc<Questions>,
    lookup: &Arc<Lookup>,
    credential: &Credential<'_>,
    now: Micros,
) -> Option<Answer> {
    if credential.as_sent.len() > MAX_KEY_BYTES || header_for(credential).is_none() {
        return Some(Answer::Unknown);
    }
    let key = Key::of(credential);
    let entry = questions.answers.get(&key)?;
    let (age, since_failure) = (entry.age_if_fresh(lookup, now), entry.failed_at.map(|at| now.saturating_sub(at)));
    let may_retry = since_failure.is_none_or(|time| time >= RETRY_AFTER);
    let answer = entry.into_standing(lookup, now);
    let is_presumed_down = answer.fields().is_some() && since_failure.is_some_and(|time| time < PRESUMED_DOWN_FOR);
    if age.is_none() && may_retry && !is_presumed_down {
        return None;
    }
    if may_retry && answer.fields().is_some() {
        start(questions, lookup, credential, None, refresh_age(lookup), now);
    }
    Some(answer)
}

/// Starts a question, unless the answer is less than `max_age` old.
fn start(
    questions: &Arc<Questions>,
    lookup: &Arc<Lookup>,
    credential: &Credential<'_>,
    payer: Option<u64>,
    max_age: Micros,
    now: Micros,
) -> Option<Arc<Flight>> {
    let is_recent = |entry: Entry| entry.age_if_fresh(lookup, now).is_some_and(|age| age < max_age);
    let question =
        Question { lookup: lookup.clone(), key: Key::of(credential), header: header_for(credential)?, payer };
    questions.ask(question, |key| !questions.answers.get(key).is_some_and(is_recent))
}
