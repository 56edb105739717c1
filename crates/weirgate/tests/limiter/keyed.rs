use std::{net::IpAddr, time::Duration};

use weirgate::{Algorithm, Clock, KeyedLimiter, Limit, Rate};

use crate::support::START;

fn keyed(limit: Limit) -> (KeyedLimiter, Clock) {
    let clock = Clock::manual(START);
    (KeyedLimiter::with_settings(limit, clock.clone(), 1 << 20), clock)
}

fn rate(text: &str) -> Rate {
    text.parse().unwrap()
}

#[test]
fn peek_refund_and_reset() {
    for algorithm in [Algorithm::TokenBucket, Algorithm::FixedWindow, Algorithm::SlidingLog, Algorithm::SlidingWindow] {
        let (limiter, _) = keyed(Limit::new(algorithm, rate("10/hour")));
        let left = || limiter.peek("ann", 0).remaining();
        assert_eq!([limiter.check_cost("ann", 7).remaining(), limiter.peek("ann", 2).remaining(), left()], [3, 1, 3]);
        limiter.refund("ann", 2);
        assert_eq!(left(), 5);
        limiter.reset("ann");
        limiter.refund("ann", 100);
        assert_eq!((left(), limiter.check_cost("ann", u64::MAX).retry_after()), (10, None));
    }
}

#[test]
fn keys_of_different_kinds_are_different() {
    let (limiter, _) = keyed(rate("1/hour").into());
    let address: IpAddr = "192.0.2.1".parse().unwrap();
    for allowed in [true, false] {
        let verdicts =
            [limiter.check(address), limiter.check("192.0.2.1"), limiter.check(7), limiter.check(String::from("x"))];
        assert_eq!(verdicts.map(|verdict| verdict.is_allowed()), [allowed; 4]);
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_ends_when_the_turn_has_come() {
    let (limiter, _) = keyed(Limit::new(Algorithm::LeakyBucket, rate("1/s")));
    let started = tokio::time::Instant::now();
    let turn = async || limiter.wait("ann", 1).await.is_allowed().then(|| started.elapsed().as_secs());
    assert_eq!(tokio::join!(turn(), turn(), turn()), (Some(0), Some(1), Some(2)));

    let (limiter, clock) = keyed(rate("1/s").into());
    assert!(limiter.check("ann").is_allowed() && !limiter.wait("ann", 2).await.is_allowed());
    let time_passes = async { clock.advance(Duration::from_secs(1)) };
    assert!(tokio::join!(limiter.wait("ann", 1), time_passes).0.is_allowed());
    assert_eq!(started.elapsed().as_secs(), 3);
}
