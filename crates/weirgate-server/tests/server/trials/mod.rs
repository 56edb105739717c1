//! Floods and faults that are long at their whole size. `scripts/trials` runs them, and they print what they saw.

mod floods;
mod limits;
mod reloads;
mod request_kinds;
mod soak;
mod stores;
mod usage;

use std::fs;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use weirgate_testkit::{Process, WAIT_LIMIT};

const MB: u64 = 1_000_000;

fn status_bytes(process: &Process, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    1024 * status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap()
}

fn resident_bytes(process: &Process) -> u64 {
    status_bytes(process, "VmRSS:")
}

fn peak_bytes(process: &Process) -> u64 {
    status_bytes(process, "VmHWM:")
}

fn descriptors(process: &Process) -> usize {
    fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap().count()
}

async fn wait_for_descriptors(process: &Process, most: usize) {
    let closing = async {
        while descriptors(process) > most {
            sleep(Duration::from_millis(100)).await;
        }
    };
    let closed = timeout(WAIT_LIMIT, closing).await;
    assert!(closed.is_ok(), "{} descriptors are open, and {most} were at the start", descriptors(process));
}
