//! Times the library beside governor. It prints one JSON object: for each case, each contender's median figure.

use std::{collections::BTreeMap, env, error::Error, hint::black_box, num::NonZeroU32, process::Command, thread};

use governor::{Quota, RateLimiter};
use weirgate::{Clock, KeyedLimiter, Limiter, Policy, Request};

/// Low enough that no key recovers, and is dropped, during a run; the burst admits every call.
const RATE: &str = "1000/h";
const BURST: u32 = 100_000_000;
const CALLS: usize = 1_000_000;

type Check<'a> = Box<dyn Fn(&String) -> bool + Sync + 'a>;
type Figures = BTreeMap<&'static str, f64>;

fn keyed(name: &str) -> Check<'static> {
    let quota = Quota::per_hour(NonZeroU32::new(1000).unwrap()).allow_burst(NonZeroU32::new(BURST).unwrap());
    match name {
        "weirgate" => {
            let limit = weirgate::Limit::from(RATE.parse::<weirgate::Rate>().unwrap()).with_capacity(BURST.into());
            let limiter = KeyedLimiter::with_limit(limit);
            Box::new(move |key| limiter.check(key).is_allowed())
        }
        "governor" => {
            let limiter = RateLimiter::keyed(quota);
            Box::new(move |key| limiter.check_key(key).is_ok())
        }
        _ => {
            let limiter = RateLimiter::dashmap_with_hasher(quota, ahash::RandomState::new());
            Box::new(move |key| limiter.check_key(key).is_ok())
        }
    }
}

fn limiter(policy: &str) -> Limiter {
    Limiter::new(Policy::parse(policy).unwrap()).unwrap()
}

fn allows(limiter: &Limiter, request: &Request<'_>) -> bool {
    limiter.check(request).wait().is_ok_and(|decision| decision.allowed)
}

/// `CALLS` keys or more, drawn at random from `count`, of which each comes at least once.
fn draw(count: usize, spell: impl Fn(usize) -> String) -> Vec<String> {
    let mut numbers: Vec<usize> = (0..count).cycle().take(count.max(CALLS / 10)).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    numbers.into_iter().map(spell).collect()
}

fn users(count: usize) -> Vec<String> {
    draw(count, |number| format!("user-{number}"))
}

/// Nanoseconds of wall time for each call. The contenders take turns, after a round that warms them up.
fn race(contenders: Vec<(&'static str, Check<'_>, &[String])>, threads: usize, rounds: usize) -> Figures {
    let (clock, mut times) = (Clock::system(), BTreeMap::<_, Vec<f64>>::new());
    for _ in 0..=rounds {
        for (name, check, keys) in &contenders {
            let started = clock.now();
            thread::scope(|scope| {
                for share in keys.chunks(keys.len().div_ceil(threads)) {
                    scope
                        .spawn(|| assert!(share.iter().cycle().take(CALLS / threads).all(|key| check(black_box(key)))));
                }
            });
            times.entry(*name).or_default().push((clock.now() - started) as f64 * 1000.0 / CALLS as f64);
        }
    }
    let median = |mut times: Vec<f64>| *times[1..].select_nth_unstable_by(rounds / 2, f64::total_cmp).1;
    times.into_iter().map(|(name, times)| (name, median(times))).collect()
}

fn three_rules(rounds: usize) -> Figures {
    let limiter = limiter(&format!(
        "rules:
         - {{name: api, limit: {RATE}, burst: {BURST}, tiers: {{premium: 3x}}, load: {{50%: 0.5x, 80%: 0.2x}}}}
         - {{name: search, match: {{path: /search}}, limit: {RATE}, burst: {BURST}}}
         - {{name: site, key: global, limit: {RATE}, burst: {BURST}}}"
    ));
    limiter.load().pin(0.6);
    let request = |user: &String| {
        allows(&limiter, &Request::new().with("user", user).with("tier", "premium").with("path", "/search"))
    };
    let (single, keys) = (self::limiter(&format!("rules: [{{limit: {RATE}, burst: {BURST}}}]")), users(10_000));
    let one = |user: &String| allows(&single, &Request::new().with("user", user));
    race(
        vec![
            ("three", Box::new(request), &keys),
            ("one", Box::new(one), &keys),
            ("governor", keyed("governor"), &keys),
            ("ahash", keyed("ahash"), &keys),
        ],
        1,
        rounds,
    )
}

fn many_rules(rounds: usize) -> Figures {
    let contender = |count: usize| -> (Check<'static>, Vec<String>) {
        let rule = |number| {
            format!(
                "- {{name: r{number}, match: {{path: '/v1/thing{number}/{{id}}'}}, limit: {RATE}, burst: {BURST}}}\n"
            )
        };
        let limiter = limiter(&format!("rules:\n{}", (0..count).map(rule).collect::<String>()));
        let check = move |path: &String| allows(&limiter, &Request::new().with("user", "ann").with("path", path));
        (Box::new(check), draw(count, |number| format!("/v1/thing{number}/42")))
    };
    let ((few, few_paths), (many, many_paths)) = (contender(10), contender(1000));
    race(vec![("10", few, &few_paths), ("1000", many, &many_paths)], 1, rounds)
}

/// Resident bytes for each key, averaged over sizes from 500,000 to 2,000,000 keys.
fn bytes_for_each_key(name: &str) -> f64 {
    let resident = || {
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
        statm.split(' ').nth(1).unwrap().parse::<f64>().unwrap() * 4096.0
    };
    let (before, check, mut samples) = (resident(), keyed(name), Vec::new());
    for count in 1..=2_000_000 {
        // Ten calls take long enough to recover from that every key is still held at the end.
        let key = format!("user-{count}");
        assert!((0..10).all(|_| check(&key)));
        if count >= 500_000 && count % 50_000 == 0 {
            samples.push((resident() - before) / f64::from(count));
        }
    }
    samples.iter().sum::<f64>() / samples.len() as f64
}

pub fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let rounds = match arguments {
        [what, name] if what == "memory" => {
            println!("{}", bytes_for_each_key(name));
            return Ok(());
        }
        [_, rounds] => rounds.parse()?,
        _ => return Err("usage: in_process keyed|policy ROUNDS".into()),
    };
    let mut cases = BTreeMap::new();
    if arguments[0] == "policy" {
        cases.extend([("rules".to_owned(), three_rules(rounds)), ("paths".to_owned(), many_rules(rounds))]);
    } else {
        for (count, threads) in [1, 10_000, 1_000_000].into_iter().flat_map(|count| [(count, 1), (count, 2)]) {
            let keys = users(count);
            let contenders = ["weirgate", "governor", "ahash"].map(|name| (name, keyed(name), &keys[..]));
            cases.insert(format!("{count} {threads}"), race(contenders.into(), threads, rounds));
        }
        // Each has a fresh process, so that neither reuses what the other freed.
        let in_own_process = |name| {
            let output =
                Command::new(env::current_exe().unwrap()).args(["in_process", "memory", name]).output().unwrap();
            (name, String::from_utf8_lossy(&output.stdout).trim().parse().unwrap())
        };
        cases.insert("memory".into(), ["weirgate", "governor"].map(in_own_process).into());
    }
    println!("{}", serde_json::json!(cases));
    Ok(())
}
