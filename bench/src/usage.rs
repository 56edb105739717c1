//! `usage STORE CALLERS NAME=POLICY...` prints the nanoseconds of a decision under each policy, as `name figure` lines.

use std::hint::black_box;

use weirgate::{Clock, Error, Limiter, MILLISECOND, Micros, Policy, Request};

const USERS: usize = 2_000;
const ROUNDS: usize = 9;
const ROUND_TIME: Micros = 60 * MILLISECOND;

pub fn run(arguments: &[String]) -> Result<(), Error> {
    let misuse = || Error::Input("usage: usage STORE CALLERS NAME=POLICY...".into());
    let [store, callers, policies @ ..] = arguments else { return Err(misuse()) };
    time(store, callers.parse().map_err(|_| misuse())?, policies.iter().filter_map(|named| named.split_once('=')))
}

fn time<'a>(store: &str, callers: usize, policies: impl Iterator<Item = (&'a str, &'a str)>) -> Result<(), Error> {
    let users: Vec<String> = (0..USERS).map(|number| format!("customer-{number}")).collect();
    let mut runs: Vec<(&str, &str, Limiter, Vec<f64>)> = Vec::new();
    for (name, text) in policies {
        let (builder, attribute) = (Limiter::builder(Policy::parse(text)?), sender_of(text));
        let limiter = match runs.first() {
            Some((_, _, first, _)) => builder.runtime(first.runtime().clone()),
            None => builder.store_url(store),
        };
        let limiter = limiter.build()?;
        users.iter().try_for_each(|user| decide(&limiter, attribute, std::slice::from_ref(user)))?;
        runs.push((name, attribute, limiter, Vec::new()));
    }
    // They take turns, so that drift in the machine's speed falls on all alike.
    for _ in 0..ROUNDS {
        for (_, attribute, limiter, times) in &mut runs {
            times.push(round(limiter, attribute, &users, callers)?);
        }
    }
    for (name, _, _, mut times) in runs {
        times.sort_by(f64::total_cmp);
        println!("{name} {}", times[ROUNDS / 2]);
    }
    Ok(())
}

/// The attribute that says who is asking.
fn sender_of(policy: &str) -> &'static str {
    if policy.contains("identity") { "header.x-api-key" } else { "user" }
}

fn round(limiter: &Limiter, attribute: &str, users: &[String], callers: usize) -> Result<f64, Error> {
    let (clock, mut done) = (Clock::system(), 0);
    let start = clock.now();
    for (index, users) in users.chunks(callers).cycle().enumerate() {
        decide(limiter, attribute, users)?;
        done += users.len();
        if index % 32 == 0 && clock.now() - start > ROUND_TIME {
            break;
        }
    }
    Ok((clock.now() - start) as f64 * 1000.0 / done as f64)
}

/// Makes each caller's call before it waits for any.
fn decide(limiter: &Limiter, attribute: &str, users: &[String]) -> Result<(), Error> {
    let check = |user: &String| limiter.check(&Request::new().with(attribute, user.as_str()));
    if let [user] = users {
        return check(user).wait().map(|decision| assert!(black_box(decision).allowed));
    }
    let replies: Vec<_> = users.iter().map(check).collect();
    replies.into_iter().try_for_each(|reply| reply.wait().map(|decision| assert!(decision.allowed)))
}
