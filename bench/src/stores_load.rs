//! Closed-loop callers on one thread. Prints the decisions, how many were admitted, the microseconds that passed, and
//! this process's CPU microseconds.
//!
//! `stores_load weirgate POLICY NODES CALLERS KEYS MILLISECONDS` spreads the callers over that many limiters.
//! `stores_load script REDIS_URL CONNECTIONS CALLERS KEYS MILLISECONDS` calls the usual script for a fixed window.

use std::{cell::Cell, error::Error, rc::Rc, time::Duration};

use redis::{AsyncConnectionConfig, Script, aio::MultiplexedConnection};
use tokio::task::{JoinSet, LocalSet};
use weirgate::{Clock, Limiter, Policy, Request};

const SCRIPT: &str = "local count = redis.call('INCR', KEYS[1])
redis.call('EXPIRE', KEYS[1], ARGV[1], 'NX')
return {count, redis.call('TTL', KEYS[1])}";

#[derive(Clone)]
enum Client {
    Weirgate(Limiter),
    Script(MultiplexedConnection, Rc<Script>),
}

impl Client {
    async fn admits(&mut self, user: &str) -> bool {
        match self {
            Self::Weirgate(limiter) => {
                limiter.check(&Request::new().with("user", user)).await.expect("the request is valid").allowed
            }
            Self::Script(connection, script) => {
                let reply: (u64, i64) =
                    script.key(user).arg(3600).invoke_async(connection).await.expect("Redis answers");
                reply.0 <= 1_000_000_000
            }
        }
    }
}

fn cpu_micros() -> Result<u64, Box<dyn Error>> {
    let mut nanos = 0;
    for thread in std::fs::read_dir("/proc/self/task")? {
        let times = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        nanos += times.split(' ').next().unwrap_or_default().parse::<u64>()?;
    }
    Ok(nanos / 1000)
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let numbers = arguments.iter().skip(2).map(|number| number.parse()).collect::<Result<Vec<usize>, _>>()?;
    let [clients, callers, keys, millis] = numbers[..] else { return Err("see the top of stores_load.rs".into()) };

    let mut pool = Vec::new();
    for _ in 0..clients {
        pool.push(if arguments[0] == "weirgate" {
            Client::Weirgate(Limiter::builder(Policy::load(&arguments[1])?).build()?)
        } else {
            let (server, config) =
                (redis::Client::open(&*arguments[1])?, AsyncConnectionConfig::new().set_response_timeout(None));
            let connection = server.get_multiplexed_async_connection_with_config(&config).await?;
            Client::Script(connection, Rc::new(Script::new(SCRIPT)))
        });
    }
    if clients > 1 && arguments[0] == "weirgate" {
        // Nodes take no lease until they have seen each other.
        tokio::time::sleep(Duration::from_millis(2200)).await;
    }

    let users: Rc<[String]> = (0..keys).map(|number| format!("user-{number}")).collect();
    let (counts, clock, cpu_before) = (Rc::new(Cell::new((0u64, 0u64))), Clock::system(), cpu_micros()?);
    let (start, threads, mut tasks) = (clock.now(), LocalSet::new(), JoinSet::new());
    for mut client in pool.iter().cycle().take(callers).cloned() {
        let (users, counts, clock) = (users.clone(), counts.clone(), clock.clone());
        let call = async move {
            while clock.now() < start + millis as u64 * 1000 {
                let admitted = client.admits(&users[fastrand::usize(..keys)]).await;
                counts.update(|(all, passed)| (all + 1, passed + u64::from(admitted)));
                // A decision that needs no trip would otherwise starve the other callers.
                if callers > 1 {
                    tokio::task::coop::consume_budget().await;
                }
            }
        };
        tasks.spawn_local_on(call, &threads);
    }
    threads.run_until(tasks.join_all()).await;
    let ((decisions, admitted), elapsed, cpu) = (counts.get(), clock.now() - start, cpu_micros()? - cpu_before);

    if pool.iter().any(|client| matches!(client, Client::Weirgate(limiter) if limiter.store().status().errors > 0)) {
        return Err("not every call reached the store".into());
    }
    println!("{decisions} {admitted} {elapsed} {cpu}");
    Ok(())
}
