//! One caller on a limiter, for the file store's benchmark.
//!
//! `file_store POLICY KEYS MILLISECONDS` asks once about each of `KEYS` users, and then about users at random for that
//! long. It prints the number of those decisions, their microseconds in all, and those of the longest hundred in a row.
//! A decision that takes a slot also frees it.

use std::{error::Error, hint::black_box};

use weirgate::{Clock, Limiter, MILLISECOND, Policy, Request};

const BATCH: u64 = 100;

pub fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let [policy, keys, milliseconds] = arguments else {
        return Err("usage: file_store POLICY KEYS MILLISECONDS".into());
    };
    let (keys, duration) = (keys.parse::<u64>()?, milliseconds.parse::<u64>()? * MILLISECOND);
    let limiter = Limiter::builder(Policy::load(policy)?).build()?;
    let decide = |user: u64| {
        let admission = limiter.admit(&Request::new().with("user", user)).wait().expect("the request is valid");
        assert!(black_box(admission).decision.allowed);
    };
    (0..keys).for_each(decide);
    println!("ready");

    let (clock, mut rng) = (Clock::system(), fastrand::Rng::new());
    let (start, mut decisions, mut longest) = (clock.now(), 0, 0);
    let mut now = start;
    while now - start < duration {
        (0..BATCH).for_each(|_| decide(rng.u64(..keys)));
        let before = std::mem::replace(&mut now, clock.now());
        (decisions, longest) = (decisions + BATCH, longest.max(now - before));
    }
    if limiter.store().status().errors > 0 {
        return Err("the store failed".into());
    }
    println!("{decisions} {} {longest}", now - start);
    Ok(())
}
