//! The statistics as envoyproxy/ratelimit's default mapping gives them to Prometheus.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use weirgate::{Limiter, SECOND};

use super::counts::{Event, Hits, Stats, TIME_BOUNDS_MS};
use super::names::sanitize;

const METHOD: [(&str, &str); 1] = [("grpc_method", "ShouldRateLimit")];
const HELP: &str = "As in envoyproxy/ratelimit.";
/// The rest of [`Hits::by_name`] have no labels in the mapping, and reach StatsD alone.
const MAPPED: usize = 5;

type Labels<'a> = Vec<(&'static str, &'a str)>;

pub struct Exposition {
    pub stats: Arc<Stats>,
    pub limiter: Limiter,
}

impl fmt::Debug for Exposition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Exposition").finish_non_exhaustive()
    }
}

impl Collector for Exposition {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let totals = self.stats.totals();
        let rules = totals.hits.iter().filter(|(_, hits)| hits.domain_not_found == 0);
        let rules: Vec<_> = rules.map(|(name, hits)| (sanitize(name), hits)).collect();
        // The mapping keeps two levels, so deeper names share a series.
        let mut series = BTreeMap::<Labels<'_>, Hits>::new();
        for (name, hits) in &rules {
            series.entry(["domain", "key1", "key2"].into_iter().zip(name.split('.')).collect()).or_default().add(hits);
        }
        for (index, (name, _)) in Hits::default().by_name().into_iter().enumerate().take(MAPPED) {
            let values = series.iter().map(|(labels, hits)| (labels.clone(), hits.by_name()[index].1));
            counter(&mut encoder, &format!("rate_limit_{name}"), values)?;
        }

        let event = |event: Event| totals.events[event as usize];
        let errors =
            [("redis_error", self.limiter.store().status().errors), ("service_error", event(Event::ServiceError))];
        counter(
            &mut encoder,
            "should_rate_limit_error",
            errors.map(|(kind, count)| (vec![("err_type", kind)], count)),
        )?;
        counter(&mut encoder, "config_load_success", [(vec![], event(Event::ConfigLoadSuccess))])?;
        counter(&mut encoder, "config_load_error", [(vec![], event(Event::ConfigLoadError))])?;
        counter(&mut encoder, "global_shadow_mode", [(vec![], event(Event::GlobalShadowMode))])?;
        let calls = totals.calls.iter().sum();
        counter(&mut encoder, "total_requests", [(METHOD.into(), calls)])?;

        let bounds = TIME_BOUNDS_MS.map(|bound| bound as f64 / 1_000.0).into_iter().chain([f64::INFINITY]);
        let (buckets, seconds): (Vec<_>, _) =
            (bounds.zip(totals.calls).collect(), totals.time_in_calls as f64 / SECOND as f64);
        let name = "ratelimit_service_response_time_seconds";
        let mut times = encoder.encode_descriptor(name, HELP, None, MetricType::Histogram)?;
        times.encode_family(&METHOD)?.encode_histogram::<NoLabelSet>(seconds, calls, &buckets, None)
    }
}

/// These names do not end in `_total`, which the encoder would add to a counter's. So they go out with no type.
fn counter<'a>(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    values: impl IntoIterator<Item = (Labels<'a>, u64)>,
) -> fmt::Result {
    let name = format!("ratelimit_service_{name}");
    let mut metric = encoder.encode_descriptor(&name, HELP, None, MetricType::Unknown)?;
    values.into_iter().try_for_each(|(labels, value)| match labels.is_empty() {
        true => metric.encode_gauge(&(value as f64)),
        false => metric.encode_family(&labels)?.encode_gauge(&(value as f64)),
    })
}
