//! One limit, checked by key: `cargo run -p weirgate --example keyed`.

fn main() -> Result<(), weirgate::ParseError> {
    let limiter = weirgate::KeyedLimiter::new("3/minute")?;
    for _ in 0..4 {
        let verdict = limiter.check("ann");
        match verdict.retry_after() {
            _ if verdict.is_allowed() => println!("allowed, {} left", verdict.remaining()),
            Some(wait) => println!("refused; retry in {wait:.0?}"),
            None => println!("refused for good"),
        }
    }
    Ok(())
}
