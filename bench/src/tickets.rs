//! Given a store's URL and a number of callers, prints the nanoseconds of a plain decision and of each kind of work that
//! is settled later, as `name figure` lines.

use std::hint::black_box;

use weirgate::{Clock, Error, Limiter, MILLISECOND, Micros, Policy, Request, Settlement};

const USERS: usize = 10_000;
const ROUNDS: usize = 5;
const ROUND_TIME: Micros = 120 * MILLISECOND;

/// So slow to recover that every key stays in the store.
const ROOMY: &str = "limit: 1000000000/365d";

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Plain,
    SlotByTicket,
    SlotByHold,
    Cost,
}

pub fn run(arguments: &[String]) -> Result<(), Error> {
    let [store, callers] = arguments else { return Err(Error::Input("usage: tickets STORE CALLERS".into())) };
    let callers: usize = callers.parse().map_err(|_| Error::Input("CALLERS is a number".into()))?;
    let users: Vec<String> = (0..USERS).map(|number| format!("user-{number}")).collect();
    let kinds = [
        ("plain", Work::Plain, ROOMY.to_owned()),
        ("ticket", Work::SlotByTicket, "concurrency: 100".to_owned()),
        ("hold", Work::SlotByHold, "concurrency: 100".to_owned()),
        ("cost", Work::Cost, format!("{ROOMY}, estimate: 2000")),
    ];
    let mut runs: Vec<(&str, Work, Limiter, Vec<f64>)> = Vec::new();
    for (name, work, rule) in kinds {
        let policy = Policy::parse(&format!("{{store_timeout: 5s, rules: [{{name: {name}, {rule}}}]}}"))?;
        let builder = match runs.first() {
            Some((_, _, first, _)) => Limiter::builder(policy).runtime(first.runtime().clone()),
            None => Limiter::builder(policy).store_url(store),
        };
        runs.push((name, work, builder.build()?, Vec::new()));
    }
    // They take turns, so that drift in the machine's speed falls on all alike.
    for _ in 0..ROUNDS {
        for (_, work, limiter, times) in &mut runs {
            times.push(round(limiter, *work, &users, callers)?);
        }
    }
    for (name, _, _, mut times) in runs {
        times.sort_by(f64::total_cmp);
        println!("{name} {}", times[ROUNDS / 2]);
    }
    Ok(())
}

fn round(limiter: &Limiter, work: Work, users: &[String], callers: usize) -> Result<f64, Error> {
    let settlement = if work == Work::Cost { Settlement::new().cost("cost", 812) } else { Settlement::new() };
    let (clock, mut done) = (Clock::system(), 0);
    let start = clock.now();
    for (index, users) in users.chunks(callers).cycle().enumerate() {
        match users {
            [user] => alone(limiter, work, user, &settlement)?,
            _ => together(limiter, work, users, &settlement)?,
        }
        done += users.len();
        if index % 64 == 0 && clock.now() - start > ROUND_TIME {
            break;
        }
    }
    Ok((clock.now() - start) as f64 * 1000.0 / done as f64)
}

fn alone(limiter: &Limiter, work: Work, user: &str, settlement: &Settlement) -> Result<(), Error> {
    let request = Request::new().with("user", user);
    if work == Work::SlotByHold {
        assert!(limiter.admit(&request).wait()?.hold.is_some());
        return Ok(());
    }
    let decision = limiter.check(&request).wait()?;
    assert!(black_box(&decision).allowed && decision.ticket.is_some() == (work != Work::Plain));
    if let Some(ticket) = &decision.ticket {
        assert!(limiter.settle(ticket, settlement).wait()?);
    }
    Ok(())
}

/// Makes each caller's call before it waits for any.
fn together(limiter: &Limiter, work: Work, users: &[String], settlement: &Settlement) -> Result<(), Error> {
    let requests = users.iter().map(|user| Request::new().with("user", user.as_str()));
    if work == Work::SlotByHold {
        for reply in requests.map(|request| limiter.admit(&request)).collect::<Vec<_>>() {
            assert!(reply.wait()?.hold.is_some());
        }
        return Ok(());
    }
    let mut settlements = Vec::new();
    for reply in requests.map(|request| limiter.check(&request)).collect::<Vec<_>>() {
        let decision = reply.wait()?;
        assert!(decision.allowed && decision.ticket.is_some() == (work != Work::Plain));
        settlements.extend(decision.ticket.map(|ticket| limiter.settle(&ticket, settlement)));
    }
    settlements.into_iter().try_for_each(|reply| reply.wait().map(|was_open| assert!(was_open)))
}
