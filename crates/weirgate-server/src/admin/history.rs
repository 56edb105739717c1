//! The last five minutes of traffic, so that the dashboard has charts as soon as it opens.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use weirgate::observe::{DecisionKind, Traffic};
use weirgate::{Limiter, MILLISECOND};

const STEP: Duration = Duration::from_secs(1);
const POINTS: usize = 300;
const RULES_IN_POINT: usize = 100;

type Counts = BTreeMap<DecisionKind, u64>;

#[derive(Default)]
pub struct History(Mutex<VecDeque<Point>>);

/// What was decided in the `span_ms` before `time_ms`. Zeros are left out.
#[derive(Clone, Serialize)]
pub struct Point {
    time_ms: u64,
    span_ms: u64,
    requests: Counts,
    rules: BTreeMap<&'static str, Counts>,
}

impl History {
    pub fn after(&self, time_ms: u64) -> Vec<Point> {
        self.0.lock().iter().filter(|point| point.time_ms > time_ms).cloned().collect()
    }

    fn push(&self, point: Point) {
        let mut points = self.0.lock();
        if points.len() == POINTS {
            points.pop_front();
        }
        points.push_back(point);
    }
}

/// Adds a point each second, until the history is dropped.
pub fn record(history: &Arc<History>, limiter: Limiter) -> std::io::Result<()> {
    let history = Arc::downgrade(history);
    let sample = move || (limiter.clock().now() / MILLISECOND, limiter.snapshot().traffic);
    let mut before = sample();
    let recorder = move || {
        loop {
            std::thread::park_timeout(STEP);
            let (Some(history), now) = (history.upgrade(), sample()) else { return };
            history.push(Point::between(&before, &now));
            before = now;
        }
    };
    std::thread::Builder::new().name("history".into()).spawn(recorder).map(drop)
}

impl Point {
    fn between((start_ms, before): &(u64, Traffic), (time_ms, after): &(u64, Traffic)) -> Self {
        let rules = after
            .rules
            .iter()
            .map(|(&name, rule)| (name, increase(before.rules.get(name).map(|rule| &rule.decisions), &rule.decisions)));
        let mut rules: Vec<_> = rules.filter(|(_, counts)| !counts.is_empty()).collect();
        rules.sort_by_cached_key(|(_, counts)| Reverse(counts.values().sum::<u64>()));
        Self {
            time_ms: *time_ms,
            span_ms: time_ms.saturating_sub(*start_ms),
            requests: increase(Some(&before.requests), &after.requests),
            rules: rules.into_iter().take(RULES_IN_POINT).collect(),
        }
    }
}

fn increase(before: Option<&Counts>, after: &Counts) -> Counts {
    let earlier = |kind| before.and_then(|counts| counts.get(kind)).unwrap_or(&0);
    after.iter().map(|(kind, count)| (*kind, count - earlier(kind))).filter(|(_, count)| *count > 0).collect()
}
