//! What Envoy is told: `envoy.service.ratelimit.v3.RateLimitResponse`.

use envoy_types::pb::envoy::config::core::v3::HeaderValue;
pub use envoy_types::pb::envoy::service::ratelimit::v3::RateLimitResponse;
pub use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::{Code, DescriptorStatus, RateLimit};
use envoy_types::pb::google::protobuf::Duration;
use weirgate::LimitStatus;

use super::grpc::EncodedMessage;
use super::unit::Unit;

/// The protobuf tag of `response_headers_to_add`.
const RESPONSE_HEADERS_TAG: u32 = 3;

/// A response that is being built: as protobuf bytes for gRPC, or as the message itself for JSON.
pub trait Output: From<RateLimitResponse> {
    /// Adds a header for Envoy to send to its client.
    fn add_header(&mut self, name: &str, value: &str);
}

impl Output for RateLimitResponse {
    fn add_header(&mut self, name: &str, value: &str) {
        self.response_headers_to_add.push(header(name, value));
    }
}

impl Output for EncodedMessage {
    /// Encoding each header in place, with no `String` for it, saves 5% of a call's CPU.
    fn add_header(&mut self, name: &str, value: &str) {
        self.push_pair(RESPONSE_HEADERS_TAG, name, value);
    }
}

pub fn new(over: bool, statuses: Vec<DescriptorStatus>) -> RateLimitResponse {
    RateLimitResponse { overall_code: code(over), statuses, ..RateLimitResponse::default() }
}

pub fn code(over: bool) -> i32 {
    (if over { Code::OverLimit } else { Code::Ok }).into()
}

/// The status of a descriptor that no limit applies to.
pub fn without_limit(over: bool) -> DescriptorStatus {
    DescriptorStatus { code: code(over), ..DescriptorStatus::default() }
}

/// The status of a descriptor under `limit`, which Envoy will know as `name`.
pub fn with_limit(limit: &LimitStatus, name: &str) -> DescriptorStatus {
    let saturated = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
    // A window such as 15m has no unit in the protocol, so it is sent as 0, `UNKNOWN`.
    let unit = Unit::with_length(limit.window).map_or(0, |unit| unit as i32);
    DescriptorStatus {
        code: code(limit.refused && !limit.shadow),
        current_limit: Some(RateLimit { name: name.into(), requests_per_unit: saturated(limit.quota), unit }),
        limit_remaining: saturated(limit.remaining),
        // Envoy drops a fraction of a second, so rounding down would make clients retry too early.
        duration_until_reset: Some(Duration { seconds: limit.reset_ms.div_ceil(1_000) as i64, nanos: 0 }),
        quota: None,
    }
}

pub fn header(name: impl Into<String>, value: impl Into<String>) -> HeaderValue {
    HeaderValue { key: name.into(), value: value.into(), raw_value: Vec::new() }
}
