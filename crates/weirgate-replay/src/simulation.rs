//! Runs a policy on a manual clock that follows the times in the input.

use std::collections::BTreeMap;

use foldhash::HashMap;
use weirgate::{Clock, Decision, Error, Limiter, MILLISECOND, Micros, Policy, Request, SECOND, Settlement};

use super::entry::{EntryKind, Field};
use super::format::share_of;
use super::line::Line;

/// What a replay needs to know of a rule for every line.
pub struct RuleInfo {
    pub position: usize,
    pub name: String,
    /// Empty if all requests share one counter.
    pub key: Vec<String>,
    pub is_by_user_or_address: bool,
    slot_timeout: Option<Micros>,
}

/// A request that has been admitted and has not ended.
struct InFlight {
    ticket: String,
    ends: Micros,
    /// The wait between renewals of its slots.
    renewal: Micros,
    settlement: Settlement,
}

pub struct Simulation {
    limiter: Limiter,
    clock: Clock,
    rules: HashMap<String, RuleInfo>,
    /// Ordered by when each is next renewed or settled, and then by arrival.
    in_flight: BTreeMap<(Micros, u64), InFlight>,
    admitted: u64,
    next_tick: Micros,
}

impl Simulation {
    pub fn new(policy: &Policy, load: Option<f64>) -> Self {
        let rules = policy.rules().enumerate().map(|(position, rule)| {
            let key: Vec<_> = rule.key().map(str::to_owned).collect();
            let is_by_user_or_address = key == ["user"] || key == ["ip"];
            let info = RuleInfo {
                position,
                name: rule.name().into(),
                key,
                is_by_user_or_address,
                slot_timeout: rule.slot_timeout(),
            };
            (info.name.clone(), info)
        });
        let clock = Clock::manual(0);
        let limiter = Limiter::simulated(policy.clone(), clock.clone());
        // Otherwise the limiter would read the load of the machine that runs the replay.
        limiter.load().pin(load.unwrap_or(0.0));
        Self { limiter, clock, rules: rules.collect(), in_flight: BTreeMap::new(), admitted: 0, next_tick: 0 }
    }

    /// Returns no decision for a line that only sets the load.
    pub fn run(&mut self, line: Line, request: &Request) -> Result<Option<Decision>, Error> {
        let entry = line.entry;
        self.advance(entry.time)?;
        if let Some(load) = entry.values.get(Field::Load).and_then(share_of) {
            self.limiter.load().pin(load);
        }
        if entry.kind == EntryKind::Load {
            return Ok(None);
        }
        self.decide(request, entry.duration, || line.settlement()).map(Some)
    }

    /// Decides a request now. If it is admitted, it lasts for `duration` and is then settled, if it has a settlement.
    #[inline]
    pub fn decide(
        &mut self,
        request: &Request,
        duration: Micros,
        settlement: impl FnOnce() -> Option<Settlement>,
    ) -> Result<Decision, Error> {
        let mut decision = self.limiter.check(request).wait()?;
        // A ticket is random, and left in the decision it would make two replays differ.
        if let Some(ticket) = decision.ticket.take()
            && let Some(settlement) = settlement()
        {
            self.start(duration, &decision, ticket, settlement);
        }
        Ok(decision)
    }

    fn start(&mut self, duration: Micros, decision: &Decision, ticket: String, settlement: Settlement) {
        let now = self.now();
        let ends = now + decision.delay_ms * MILLISECOND + duration;
        let shortest_timeout = self.applied(decision).filter_map(|rule| rule.slot_timeout).min();
        let renewal = shortest_timeout.map_or(Micros::MAX, |timeout| timeout.div_ceil(2));
        self.admitted += 1;
        self.schedule(now, self.admitted, InFlight { ticket, ends, renewal, settlement });
    }

    fn schedule(&mut self, now: Micros, arrival: u64, request: InFlight) {
        self.in_flight.insert((now.saturating_add(request.renewal).min(request.ends), arrival), request);
    }

    /// Moves the clock on to `time`, and ends each request that is due on the way.
    pub fn advance(&mut self, time: Micros) -> Result<(), Error> {
        while let Some(due) = self.in_flight.first_entry().filter(|due| due.key().0 <= time) {
            let ((now, arrival), request) = due.remove_entry();
            self.set_time(now);
            if now == request.ends {
                self.limiter.settle(&request.ticket, &request.settlement).wait()?;
            } else if self.limiter.renew(&request.ticket).wait()? {
                self.schedule(now, arrival, request);
            }
        }
        self.set_time(time);
        Ok(())
    }

    fn set_time(&mut self, now: Micros) {
        self.clock.set(now);
        if now >= self.next_tick {
            self.limiter.tick();
            self.next_tick = now + SECOND;
        }
    }

    pub fn now(&self) -> Micros {
        self.clock.now()
    }

    pub fn limiter(&self) -> &Limiter {
        &self.limiter
    }

    pub fn rule(&self, name: &str) -> Option<&RuleInfo> {
        self.rules.get(name)
    }

    /// The rules that applied to a request.
    pub fn applied<'a>(&'a self, decision: &'a Decision) -> impl Iterator<Item = &'a RuleInfo> {
        decision.limits.chunk_by(|left, right| left.rule == right.rule).filter_map(|limits| self.rule(limits[0].rule))
    }

    pub fn write_subject(&self, rule: &RuleInfo, request: &Request, text: &mut String) -> bool {
        self.limiter.write_subject(&rule.name, request, text)
    }
}
