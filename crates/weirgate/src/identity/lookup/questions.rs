//! Sends questions to the application: one at a time for each key, few at once, and customers' first.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use foldhash::HashMap;
use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;
use weirgate_core::{Micros, SECOND};

use super::{
    Lookup,
    answers::{Answers, Key},
    budget::Budget,
    call::Client,
    flight::{Deadlines, Flight},
    signature::{self, SharedSecret},
};
use crate::{Clock, log_throttle::LogThrottle, request::Answer};

const MAX_CALLS: usize = 32;
/// So that some calls are always free for customers.
const MAX_CALLS_ABOUT_NEW_KEYS: usize = MAX_CALLS / 2;
const MAX_QUEUED: usize = 4_096;
const LOG_EVERY: Micros = 10 * SECOND;

/// What became of a question, as the metrics name it.
pub(super) const RESULTS: [&str; 4] = ["customer", "unknown", "failed", "over_budget"];

/// In the order of [`RESULTS`].
enum Ending {
    Customer,
    Unknown,
    Failed,
    OverBudget,
}

pub(super) struct Question {
    pub lookup: Arc<Lookup>,
    pub key: Key,
    pub header: (HeaderName, HeaderValue),
    /// The hash of the address whose budget pays for it, unless the key is a customer's.
    pub payer: Option<u64>,
}

pub(super) struct Questions {
    pub answers: Answers,
    clock: Clock,
    secret: Arc<SharedSecret>,
    client: Client,
    pub deadlines: Arc<Deadlines>,
    queues: Mutex<Queues>,
    counts: [AtomicU64; RESULTS.len()],
    failures: LogThrottle<1>,
    refusals: LogThrottle<1>,
}

struct Queues {
    /// Every question that is queued or being asked.
    flights: HashMap<Key, Arc<Flight>>,
    customers: VecDeque<Question>,
    new_keys: VecDeque<Question>,
    budget: Budget,
    calls: usize,
    calls_about_new_keys: usize,
}

impl Questions {
    pub fn new(answers: Answers, clock: Clock, secret: Arc<SharedSecret>) -> Self {
        signature::register(&secret);
        let (flights, customers, new_keys) = Default::default();
        let queues = Queues { flights, customers, new_keys, budget: Budget::new(), calls: 0, calls_about_new_keys: 0 };
        let (failures, refusals) = (LogThrottle::new(LOG_EVERY), LogThrottle::new(LOG_EVERY));
        let (client, deadlines, counts) = Default::default();
        Self { answers, clock, secret, client, deadlines, queues: Mutex::new(queues), counts, failures, refusals }
    }

    /// Asks a question, unless it is already being asked. Returns `None` if there is nothing to wait for: it is over its
    /// budget, or `is_needed` finds that it has just been answered.
    pub fn ask(self: &Arc<Self>, question: Question, is_needed: impl FnOnce(&Key) -> bool) -> Option<Arc<Flight>> {
        let mut queues = self.queues.lock();
        if let Some(flight) = queues.flights.get(&question.key) {
            return Some(flight.clone());
        }
        let queued = if question.payer.is_some() { queues.new_keys.len() } else { queues.customers.len() };
        if !is_needed(&question.key) || !self.is_affordable(&queues, &question) || queued >= MAX_QUEUED {
            return None;
        }
        let flight = Arc::<Flight>::default();
        queues.flights.insert(question.key.clone(), flight.clone());
        self.deadlines.add(flight.clone(), question.lookup.timeout);
        if question.payer.is_some() { &mut queues.new_keys } else { &mut queues.customers }.push_back(question);
        if let Some(next) = self.start_next(&mut queues) {
            drop(queues);
            self.spawn(next);
        }
        Some(flight)
    }

    pub fn counts(&self) -> [u64; RESULTS.len()] {
        self.counts.each_ref().map(|count| count.load(Relaxed))
    }

    fn is_affordable(&self, queues: &Queues, question: &Question) -> bool {
        let now = self.clock.now();
        let has_room = question.payer.is_none_or(|address| queues.budget.has_room(address, now));
        self.counts[Ending::OverBudget as usize].fetch_add((!has_room).into(), Relaxed);
        if !has_room && self.refusals.is_due(0, now) {
            let url = &question.lookup.url;
            tracing::warn!("too many new keys were not customers', so {url} is not being asked about all that come");
        }
        has_room
    }

    /// Takes the next question that may be asked now, and counts its call.
    fn start_next(&self, queues: &mut Queues) -> Option<Question> {
        while queues.calls < MAX_CALLS {
            let may_ask_new = queues.calls_about_new_keys < MAX_CALLS_ABOUT_NEW_KEYS;
            let question = queues.customers.pop_front().or_else(|| queues.new_keys.pop_front_if(|_| may_ask_new))?;
            let is_overdue = queues.flights.get(&question.key).is_none_or(|flight| flight.is_over());
            if is_overdue || !self.is_affordable(queues, &question) {
                queues.flights.remove(&question.key).inspect(|flight| flight.end());
                continue;
            }
            if let Some(address) = question.payer {
                queues.budget.charge(address, self.clock.now());
                queues.calls_about_new_keys += 1;
            }
            queues.calls += 1;
            return Some(question);
        }
        None
    }

    /// A thread lasts only while there are questions, so an idle or a forked process has none.
    fn spawn(self: &Arc<Self>, first: Question) {
        let (questions, key, payer) = (self.clone(), first.key.clone(), first.payer);
        let work = move || {
            let mut next = Some(first);
            while let Some(question) = next {
                questions.call(&question);
                let mut queues = questions.queues.lock();
                questions.finish(&mut queues, &question.key, question.payer);
                next = questions.start_next(&mut queues);
            }
        };
        if std::thread::Builder::new().name("weirgate-lookup".into()).spawn(work).is_err() {
            self.finish(&mut self.queues.lock(), &key, payer);
        }
    }

    fn call(&self, Question { lookup, key, header, .. }: &Question) {
        // An answer that was on its way when its customer was forgotten may be older than the change.
        for _ in 0..2 {
            let (forget_count, signature) =
                (self.answers.forget_count(), signature::sign(&*self.secret, self.clock.now()));
            let answer = self.client.ask(lookup, key.text(), header, &signature);
            let ending = match answer {
                Ok(Answer::Known(_)) => Ending::Customer,
                Ok(_) => Ending::Unknown,
                Err(_) => Ending::Failed,
            };
            self.counts[ending as usize].fetch_add(1, Relaxed);
            match answer {
                Ok(answer) => {
                    if self.answers.put(key, answer, lookup, forget_count, self.clock.now()) {
                        return;
                    }
                }
                Err(cause) => {
                    if self.failures.is_due(0, self.clock.now()) {
                        tracing::warn!("cannot look up an API key at {}: {cause}", lookup.url);
                    }
                    return self.answers.note_failure(key, self.clock.now());
                }
            }
        }
    }

    fn finish(&self, queues: &mut Queues, key: &Key, payer: Option<u64>) {
        queues.calls -= 1;
        if let Some(address) = payer {
            queues.calls_about_new_keys -= 1;
            if self.answers.is_customer(key) {
                queues.budget.refund(address);
            }
        }
        queues.flights.remove(key).inspect(|flight| flight.end());
    }
}
