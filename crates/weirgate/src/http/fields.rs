//! The text of the rate limit headers.

use std::ops::Range;

use http::HeaderName;
use smallvec::SmallVec;
use weirgate_core::{Decision, LimitStatus, MILLISECOND, SECOND, Unit};

use crate::header_forms::{Customary, HeaderForms, Ietf};

/// The largest integer of a structured field (RFC 9651).
const MAX_INTEGER: u64 = 999_999_999_999_999;

/// A header, and what it describes.
pub(super) struct Field {
    pub name: HeaderName,
    pub spelling: &'static str,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// The limit that binds.
    Binding,
    /// Every limit, each as an item that starts with its quoted name.
    List,
    /// How long to wait before a retry.
    Wait,
}

macro_rules! fields {
    ($($constant:ident = $name:literal, $spelling:literal, $kind:ident;)+) => {$(
        pub(super) static $constant: Field =
            Field { name: HeaderName::from_static($name), spelling: $spelling, kind: Kind::$kind };
    )+};
}

fields! {
    X_LIMIT = "x-ratelimit-limit", "X-RateLimit-Limit", Binding;
    X_REMAINING = "x-ratelimit-remaining", "X-RateLimit-Remaining", Binding;
    X_RESET = "x-ratelimit-reset", "X-RateLimit-Reset", Binding;
    X_USED = "x-ratelimit-used", "X-RateLimit-Used", Binding;
    X_RESOURCE = "x-ratelimit-resource", "X-RateLimit-Resource", Binding;
    LIMIT = "ratelimit-limit", "RateLimit-Limit", Binding;
    REMAINING = "ratelimit-remaining", "RateLimit-Remaining", Binding;
    RESET = "ratelimit-reset", "RateLimit-Reset", Binding;
    OLD_STATE = "ratelimit", "RateLimit", Binding;
    OLD_POLICY = "ratelimit-policy", "RateLimit-Policy", Binding;
    STATE = "ratelimit", "RateLimit", List;
    POLICY = "ratelimit-policy", "RateLimit-Policy", List;
}

static RETRY_AFTER: Field = Field { name: http::header::RETRY_AFTER, spelling: "Retry-After", kind: Kind::Wait };

/// The values of a decision's headers, end to end in one buffer. All of it is printable ASCII.
#[derive(Default)]
pub(super) struct Values {
    pub text: String,
    pub fields: SmallVec<[(&'static Field, Range<usize>); 8]>,
}

impl Values {
    pub(super) fn new(decision: &Decision, forms: &HeaderForms) -> Self {
        let mut values = Self::default();
        if let Some(binding) = decision.binding() {
            values.text.reserve_exact(64 + 96 * decision.limits.len());
            if let Some(form) = forms.customary {
                values.customary(form, decision, binding);
            }
            match forms.ietf {
                Some(Ietf::Lists { draft_8, draft_12 }) => values.lists(decision, draft_8, draft_12),
                Some(draft) => values.old_draft(draft, decision, binding),
                None => {}
            }
        }
        if let Some(wait) = decision.retry_after_ms.filter(|_| !decision.allowed) {
            values.number("", seconds(wait).max(1)).end(&RETRY_AFTER);
        }
        values
    }

    fn customary(&mut self, form: Customary, decision: &Decision, limit: &LimitStatus) {
        let reset = match form {
            Customary::Delta => seconds(limit.reset_ms),
            _ => decision.now.saturating_add(limit.reset_ms.saturating_mul(MILLISECOND)).div_ceil(SECOND),
        };
        self.number("", limit.limit).end(&X_LIMIT);
        self.number("", limit.remaining).end(&X_REMAINING);
        self.number("", reset).end(&X_RESET);
        if form == Customary::GitHub {
            self.number("", limit.limit.saturating_sub(limit.remaining)).end(&X_USED);
            self.name(limit.rule).end(&X_RESOURCE);
        }
    }

    fn lists(&mut self, decision: &Decision, draft_8: bool, draft_12: bool) {
        for (index, limit) in enforced(decision).enumerate() {
            self.item(index, limit.name);
            if draft_8 {
                self.integer(";r=", limit.remaining).integer(";t=", seconds_to_reset(limit));
            }
            if draft_12 {
                self.integer(";a=", limit.remaining).integer(";w=", seconds_to_reset(limit));
            }
        }
        self.end(&STATE);
        for (index, limit) in enforced(decision).enumerate() {
            self.item(index, limit.name).quota(";q=", limit);
            match limit.unit {
                Unit::Requests => {}
                Unit::Bytes => self.text.push_str(";qu=\"content-bytes\""),
                Unit::Money => self.text.push_str(";qu=\"nanodollars\""),
                Unit::Slots => self.text.push_str(";qu=\"concurrent-requests\""),
            }
        }
        self.end(&POLICY);
    }

    fn old_draft(&mut self, draft: Ietf, decision: &Decision, binding: &LimitStatus) {
        if draft == Ietf::Draft7 {
            self.integer("limit=", binding.limit).integer(", remaining=", binding.remaining);
            self.integer(", reset=", seconds_to_reset(binding)).end(&OLD_STATE);
        } else {
            self.integer("", binding.limit).end(&LIMIT);
            self.integer("", binding.remaining).end(&REMAINING);
            self.integer("", seconds_to_reset(binding)).end(&RESET);
        }
        // These drafts know a policy by its quota, which must be unique, and require its window.
        let mut listed = SmallVec::<[u64; 4]>::new();
        for limit in [binding].into_iter().chain(enforced(decision)).filter(|limit| limit.window > 0) {
            let (quota, _) = in_whole_seconds(limit);
            if !listed.contains(&quota) {
                self.quota(if listed.is_empty() { "" } else { ", " }, limit);
                listed.push(quota);
            }
        }
        if !listed.is_empty() {
            self.end(&OLD_POLICY);
        }
    }

    #[inline]
    fn quota(&mut self, prefix: &str, limit: &LimitStatus) {
        let (quota, window) = in_whole_seconds(limit);
        self.integer(prefix, quota);
        if window > 0 {
            self.integer(";w=", window);
        }
    }

    #[inline]
    fn item(&mut self, index: usize, name: &str) -> &mut Self {
        self.text.push_str(if index == 0 { "\"" } else { ", \"" });
        self.name(name).text.push('"');
        self
    }

    /// A name from an Envoy configuration or a class may hold anything.
    #[inline]
    fn name(&mut self, name: &str) -> &mut Self {
        use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
        const UNSAFE: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b'%');
        self.text.extend(utf8_percent_encode(name, UNSAFE));
        self
    }

    #[inline]
    fn integer(&mut self, prefix: &str, number: u64) -> &mut Self {
        self.number(prefix, number.min(MAX_INTEGER))
    }

    #[inline]
    fn number(&mut self, prefix: &str, number: u64) -> &mut Self {
        self.text.push_str(prefix);
        match number {
            // Times are mostly one digit, which needs no call.
            0..10 => self.text.push(char::from(b'0' + number as u8)),
            _ => self.text.push_str(itoa::Buffer::new().format(number)),
        }
        self
    }

    /// What has been written since the last field is this one's value.
    #[inline]
    fn end(&mut self, field: &'static Field) {
        let start = self.fields.last().map_or(0, |(_, range)| range.end);
        self.fields.push((field, start..self.text.len()));
    }
}

fn enforced(decision: &Decision) -> impl Iterator<Item = &LimitStatus> {
    decision.limits.iter().filter(|limit| !limit.shadow)
}

#[inline]
pub(super) fn seconds(millis: u64) -> u64 {
    millis.div_ceil(1_000)
}

/// The reset time in the IETF fields. A limit that refused gives its wait, since `Retry-After` may not be shorter.
#[inline]
fn seconds_to_reset(limit: &LimitStatus) -> u64 {
    match limit.retry_after_ms {
        Some(wait) if limit.refused => seconds(wait),
        // A slot may be freed at any moment.
        _ if limit.unit == Unit::Slots => seconds(limit.reset_ms).min(1),
        _ => seconds(limit.reset_ms),
    }
}

/// The quota and window, stretched to whole seconds at no higher a rate: 5 in 100 ms is 50 in 1 s.
#[inline]
fn in_whole_seconds(limit: &LimitStatus) -> (u64, u64) {
    let window = limit.window.div_ceil(SECOND);
    if limit.window.is_multiple_of(SECOND) {
        return (limit.quota, window);
    }
    let quota = u128::from(limit.quota) * u128::from(window * SECOND) / u128::from(limit.window);
    (quota.try_into().unwrap_or(u64::MAX), window)
}
