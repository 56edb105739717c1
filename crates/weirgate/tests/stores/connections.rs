//! Connections that sit idle, and callers that read their own replies.

use tokio::runtime::Builder;
use weirgate::{Clock, Counter, store::Store};
use weirgate_testkit::{
    redis::{Cluster, Redis},
    wait_until,
};

use crate::support::*;

#[test]
fn a_connection_that_was_closed_while_idle_fails_no_decision() {
    let (server, cluster) = (Redis::start(), Cluster::start());
    let counters: Vec<Counter> = (0..12).map(|index| bucket(&index.to_string(), "9/365d")).collect();
    for (url, servers) in [(server.url(), std::slice::from_ref(&server)), (cluster.url(), &cluster[..])] {
        let store = bare(&url, &Clock::system());
        for _ in 0..4 {
            assert!(counters.iter().all(|counter| store.check(*counter).allowed));
            servers.iter().for_each(|server| drop(server.ask(&["client", "kill", "type", "normal"])));
        }
        assert!(counters.iter().all(|counter| store.remaining(*counter) == 5));
        assert_eq!(store.status().errors, 0);
    }
}

#[test]
fn an_idle_connection_is_kept_in_use() {
    let server = Redis::start();
    let _store = bare(&server.url(), &Clock::system());
    wait_until("a command", || server.ask(&["client", "list"]).contains("cmd=time"));
}

#[test]
fn callers_in_any_runtime_or_none_share_one_connection() {
    let (server, counter) = (Redis::start(), bucket("runtimes", "1000/365d"));
    let store = bare(&server.url(), &Clock::system());
    let admitted_in_runtime = |tries| {
        Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let mut admitted = 0;
            for _ in 0..tries {
                admitted += usize::from(store.apply(&plan(&[counter], 1)).await.unwrap().admitted());
            }
            admitted
        })
    };
    // Each runtime ends while it still has the socket.
    assert!((0..10).all(|_| admitted_in_runtime(5) + store.admitted(counter, 5) == 10));
    let admitted: usize = std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(|| admitted_in_runtime(300)));
        store.admitted(counter, 300) + threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>()
    });
    assert_eq!((admitted, store.status().errors), (900, 0));
}

#[tokio::test]
async fn a_caller_may_block_its_runtime_or_abandon_its_reply() {
    let (server, counter) = (Redis::start(), bucket("blocked", "99/365d"));
    let (store, request) = (bare(&server.url(), &Clock::system()), plan(&[counter], 1));
    for _ in 0..10 {
        store.apply(&request).await.unwrap();
        store.apply(&request).wait().unwrap();
        pollster::block_on(store.apply(&request)).unwrap();
        drop(weirgate::Reply::eager(store.apply(&request)));
    }
    assert_eq!((store.remaining(counter), store.status().errors), (59, 0));
}

#[test]
fn a_runtime_needs_no_io_driver() {
    if in_own_process().is_some() {
        return;
    }
    let (server, counter) = (Redis::start(), bucket("no driver", "99/365d"));
    let store = bare(&server.url(), &Clock::system());
    Builder::new_current_thread().build().unwrap().block_on(async {
        for _ in 0..50 {
            store.apply(&plan(&[counter], 1)).await.unwrap();
        }
    });
    assert_eq!((store.remaining(counter), store.status().errors), (49, 0));
}
