//! `fill POLICY KIND COUNT` puts that many things into the policy's store, under its rule `api`.
//!
//! | `KIND` | Each is |
//! |---|---|
//! | `requests` | a request of `user-N` |
//! | `bans` | a ban of `banned-N` |
//! | `ranges` | a ban of a range in 10.0.0.0/8, of 16 lengths in turn |
//! | `overrides` | an ample limit for `user-N` |
//! | `grants` | ample credits for one of 1,000 users in turn. Each ends at another time |

use std::{error::Error, net::Ipv4Addr};

use weirgate::{Adjustment, Expiry, Grant, Limiter, Policy, Reply, Request, SECOND};

const AT_ONCE: u32 = 256;

fn add(limiter: &Limiter, kind: &str, number: u32) -> Reply<Result<(), weirgate::Error>> {
    let user = |prefix: &str, number: u32| Request::new().with("user", format!("{prefix}-{number}"));
    match kind {
        "requests" => {
            limiter.check(&user("user", number)).map(|result| result.map(|decision| assert!(decision.allowed)))
        }
        "bans" => limiter.ban_target(&user("banned", number), Expiry::Never).map(|result| result.map(drop)),
        "ranges" => {
            let length = 16 + number % 16;
            let first = Ipv4Addr::from((10 << 24) | ((number / 16) << (32 - length)));
            let range = Request::new().with("ip", format!("{first}/{length}"));
            limiter.ban_target(&range, Expiry::Never).map(|result| result.map(drop))
        }
        "overrides" => {
            let limit = Adjustment::parse(&["100000000/minute"]).expect("it is a rate");
            limiter.set_override("api", &format!("user-{number}"), limit, None)
        }
        "grants" => {
            let expiry = Expiry::After((3600 + u64::from(number)) * SECOND);
            let grant = Grant { amount: "1000000000", expiry, id: None };
            limiter.grant("api", &user("user", number % 1000), grant).map(|result| result.map(drop))
        }
        _ => panic!("there is no kind {kind:?}"),
    }
}

pub fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let [policy, kind, count] = arguments else { return Err("usage: fill POLICY KIND COUNT".into()) };
    let (limiter, count): (_, u32) = (Limiter::new(Policy::load(policy)?)?, count.parse()?);
    for first in (0..count).step_by(AT_ONCE as usize) {
        let replies: Vec<_> = (first..count.min(first + AT_ONCE)).map(|number| add(&limiter, kind, number)).collect();
        replies.into_iter().try_for_each(Reply::wait)?;
    }
    Ok(())
}
