//! Prints the nanoseconds of an in-process decision with metrics on and with them off: admitted, and then refused.

use std::hint::black_box;

use weirgate::{Clock, Error, Limiter, Policy, Request};

const USERS: usize = 10_000;
const PASSES: usize = 50;
const ROUNDS: usize = 21;

pub fn run() -> Result<(), Error> {
    let users: Vec<String> = (0..USERS).map(|number| format!("user-{number}")).collect();
    for (rate, allowed) in [("1000000/s", true), ("1/hour", false)] {
        let limiter = |metrics| Limiter::builder(Policy::from_limit(rate)?).metrics(metrics).build();
        let (limiters, mut times) = ([limiter(true)?, limiter(false)?], [Vec::new(), Vec::new()]);
        // They take turns, so that drift in the machine's speed falls on both alike.
        for _ in 0..ROUNDS {
            for (limiter, times) in limiters.iter().zip(&mut times) {
                times.push(round(limiter, &users, allowed)?);
            }
        }
        for mut times in times {
            times.sort_by(f64::total_cmp);
            println!("{}", times[ROUNDS / 2]);
        }
    }
    Ok(())
}

fn round(limiter: &Limiter, users: &[String], allowed: bool) -> Result<f64, Error> {
    let (clock, mut unexpected) = (Clock::system(), 0);
    let start = clock.now();
    for user in users.iter().cycle().take(PASSES * USERS) {
        let decision = limiter.check(&Request::new().with("user", user.as_str())).wait()?;
        unexpected += usize::from(black_box(&decision).allowed != allowed);
    }
    assert!(unexpected <= USERS, "only a user's first request may differ");
    Ok((clock.now() - start) as f64 * 1000.0 / (PASSES * USERS) as f64)
}
