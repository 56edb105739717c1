//! Reserves an estimate, and settles it at the true cost: `cargo run -p weirgate --example settle`.

use weirgate::{Limiter, Policy, Request, Settlement};

const POLICY: &str = "
attributes: [org, tokens]
rules:
  - {name: tokens, key: org, cost: tokens, estimate: 2000, limit: 10000/hour}
";

fn main() -> Result<(), weirgate::Error> {
    let limiter = Limiter::new(Policy::parse(POLICY)?)?;
    let request = Request::new().with("org", "acme");

    let decision = limiter.check(&request).wait()?;
    println!("reserved: {} tokens left", decision.limits[0].remaining);
    if let Some(ticket) = &decision.ticket {
        limiter.settle(ticket, &Settlement::new().cost("tokens", 812)).wait()?;
    }
    let after = limiter.peek(&request.with("tokens", 0)).wait()?;
    println!("settled: {} tokens left", after.limits[0].remaining);
    Ok(())
}
