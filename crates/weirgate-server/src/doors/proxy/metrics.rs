//! The upstreams' metrics.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use super::target::Targets;
use super::transfer::Failure;

/// Bucket bounds, in seconds.
const LATENCY_BOUNDS: [f64; 14] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];
const CAUSES: [&str; 3] = ["connect", "timeout", "exchange"];

#[derive(Default)]
struct Counts {
    statuses: BTreeMap<u16, u64>,
    /// By [`CAUSES`].
    failures: [u64; CAUSES.len()],
    /// By [`LATENCY_BOUNDS`], and then the rest.
    latencies: [u64; LATENCY_BOUNDS.len() + 1],
    seconds: f64,
}

/// One worker's counts for one upstream. Only a scrape competes for the lock.
#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<Counts>>);

impl Recorder {
    pub fn response(&self, status: StatusCode, latency: Duration) {
        let (mut counts, seconds) = (self.0.lock(), latency.as_secs_f64());
        *counts.statuses.entry(status.as_u16()).or_default() += 1;
        counts.latencies[LATENCY_BOUNDS.partition_point(|&bound| bound < seconds)] += 1;
        counts.seconds += seconds;
    }

    pub fn failure(&self, failure: &Failure) {
        let cause = match failure {
            Failure::Connect(_) => 0,
            Failure::UpstreamStalled => 1,
            _ => 2,
        };
        self.0.lock().failures[cause] += 1;
    }

    fn add_to(&self, total: &mut Counts) {
        let counts = self.0.lock();
        for (&status, count) in &counts.statuses {
            *total.statuses.entry(status).or_default() += count;
        }
        let totals = total.failures.iter_mut().chain(&mut total.latencies);
        totals.zip(counts.failures.iter().chain(&counts.latencies)).for_each(|(total, count)| *total += count);
        total.seconds += counts.seconds;
    }
}

/// Adds up every worker's counts at each scrape.
#[derive(Clone)]
pub struct UpstreamMetrics {
    targets: Targets,
    /// Each with its index in `targets`.
    recorders: Arc<Mutex<Vec<(usize, Recorder)>>>,
}

impl UpstreamMetrics {
    pub fn new(targets: Targets) -> Self {
        Self { targets, recorders: Arc::default() }
    }

    /// A new recorder for each target.
    pub(super) fn recorders(&self) -> Vec<Recorder> {
        let recorders: Vec<_> = self.targets.iter().map(|_| Recorder::default()).collect();
        self.recorders.lock().extend(recorders.iter().cloned().enumerate());
        recorders
    }
}

impl fmt::Debug for UpstreamMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UpstreamMetrics").finish_non_exhaustive()
    }
}

impl Collector for UpstreamMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut totals: Vec<_> =
            self.targets.iter().map(|target| (target.upstream.url.to_string(), Counts::default())).collect();
        for (index, recorder) in self.recorders.lock().iter() {
            recorder.add_to(&mut totals[*index].1);
        }

        let help = "The upstream's responses.";
        let mut family = encoder.encode_descriptor("weirgate_upstream_responses", help, None, MetricType::Counter)?;
        for (url, counts) in &totals {
            for (status, count) in &counts.statuses {
                let labels = [("upstream", url.clone()), ("status", status.to_string())];
                family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(count, None)?;
            }
        }

        let help = "Attempts to reach the upstream that got no response.";
        let mut family = encoder.encode_descriptor("weirgate_upstream_failures", help, None, MetricType::Counter)?;
        for (url, counts) in &totals {
            for (cause, count) in CAUSES.into_iter().zip(&counts.failures) {
                let labels = [("upstream", url.as_str()), ("cause", cause)];
                family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(count, None)?;
            }
        }

        let (name, help) = ("weirgate_upstream_duration_seconds", "How long the upstream took to start a response.");
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
        for (url, Counts { latencies, seconds, .. }) in &totals {
            let buckets: Vec<_> = LATENCY_BOUNDS.into_iter().zip(*latencies).collect();
            let (labels, count) = ([("upstream", url.as_str())], latencies.iter().sum());
            family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(*seconds, count, &buckets, None)?;
        }

        let help = "The upstream's addresses, by whether their last attempt failed.";
        let mut family = encoder.encode_descriptor("weirgate_upstream_addresses", help, None, MetricType::Gauge)?;
        for (target, (url, _)) in self.targets.iter().zip(&totals) {
            let endpoints = target.endpoints();
            let resting = endpoints.iter().filter(|endpoint| endpoint.is_resting()).count();
            for (state, count) in [("up", endpoints.len() - resting), ("resting", resting)] {
                family.encode_family(&[("upstream", url.as_str()), ("state", state)])?.encode_gauge(&(count as i64))?;
            }
        }
        Ok(())
    }
}
