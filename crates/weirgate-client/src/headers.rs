//! Reads `Retry-After` and every generation of rate limit headers. A malformed field counts as absent.

use std::time::{Duration, UNIX_EPOCH};

use http::HeaderMap;
use sfv::{BareItem, Dictionary, Item, List, ListEntry, Parser};

/// `X-RateLimit-Reset` is a delay, Unix seconds or Unix milliseconds, told apart by size.
const LEAST_UNIX_SECONDS: f64 = 1e9;
const LEAST_UNIX_MILLIS: f64 = 1e12;
/// `Date` is cut to whole seconds and has travelled, so a correct clock is up to this far ahead of it.
const DATE_LAG: Duration = Duration::from_secs(2);

/// One limit, as a response reports it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    pub limit: Option<f64>,
    pub remaining: f64,
    pub reset: Duration,
}

/// What a response says about when to call again.
pub(crate) struct LimitHeaders {
    pub retry_after: Option<Duration>,
    pub quotas: Vec<Quota>,
}

impl LimitHeaders {
    pub fn read(headers: &HeaderMap, unix_time: Duration) -> Self {
        let now = server_time(headers, unix_time);
        let retry_after = text(headers, "retry-after")
            .and_then(|value| number(value).map(seconds).or_else(|| Some(date(value)?.saturating_sub(now))));
        let cached = text(headers, "age").and_then(number).is_some_and(|age| age > 0.0);
        let quotas = if cached { None } else { quotas(headers, now) };
        Self { retry_after, quotas: quotas.unwrap_or_default() }
    }

    /// The wait that the server asks for: `Retry-After`, else until every spent quota is back.
    pub fn wait(&self) -> Option<Duration> {
        let spent = self.quotas.iter().filter(|quota| quota.remaining < 1.0);
        self.retry_after.or_else(|| spent.map(|quota| quota.reset).max())
    }
}

fn server_time(headers: &HeaderMap, own: Duration) -> Duration {
    text(headers, "date").and_then(date).filter(|&sent| !(sent..sent + DATE_LAG).contains(&own)).unwrap_or(own)
}

fn quotas(headers: &HeaderMap, now: Duration) -> Option<Vec<Quota>> {
    named_quotas(headers).or_else(|| {
        let quota = dictionary_quota(headers)
            .or_else(|| separate_quota(headers, "ratelimit", now))
            .or_else(|| separate_quota(headers, "x-ratelimit", now))?;
        Some(vec![quota])
    })
}

/// `RateLimit: "min";r=12;t=20` (drafts 8 to 11) or `"min";a=12;w=20` (draft 12).
fn named_quotas(headers: &HeaderMap) -> Option<Vec<Quota>> {
    let policies = items(headers, "ratelimit-policy");
    let quota = |item: &Item| {
        let policy = policies.iter().find(|policy| name(policy).eq_ignore_ascii_case(name(item)));
        let reset = parameter(item, "w").or_else(|| parameter(item, "t")).or_else(|| parameter(policy?, "w"))?;
        Some(Quota {
            limit: policy.and_then(|policy| parameter(policy, "q")),
            remaining: parameter(item, "a").or_else(|| parameter(item, "r"))?,
            reset: seconds(reset),
        })
    };
    Some(items(headers, "ratelimit").iter().filter_map(quota).collect::<Vec<_>>()).filter(|found| !found.is_empty())
}

/// `RateLimit: limit=90, remaining=12, reset=20` (draft 7).
fn dictionary_quota(headers: &HeaderMap) -> Option<Quota> {
    let members: Dictionary = Parser::new(&joined(headers, "ratelimit")).parse().ok()?;
    let member = |key: &str| match members.get(key)? {
        ListEntry::Item(item) => count(&item.bare_item),
        ListEntry::InnerList(_) => None,
    };
    Some(Quota { limit: member("limit"), remaining: member("remaining")?, reset: seconds(member("reset")?) })
}

/// `PREFIX-Limit`, `-Remaining` and `-Reset`. Envoy lists its policies after the limit.
fn separate_quota(headers: &HeaderMap, prefix: &str, now: Duration) -> Option<Quota> {
    let field = |suffix| number(text(headers, &format!("{prefix}-{suffix}"))?.split([',', ';']).next()?);
    let reset = match field("reset")? {
        millis @ LEAST_UNIX_MILLIS.. => seconds(millis / 1000.0).saturating_sub(now),
        unix @ LEAST_UNIX_SECONDS.. => seconds(unix).saturating_sub(now),
        delay => seconds(delay),
    };
    Some(Quota { limit: field("limit"), remaining: field("remaining")?, reset })
}

fn items(headers: &HeaderMap, field: &str) -> Vec<Item> {
    let list: List = Parser::new(&joined(headers, field)).parse().unwrap_or_default();
    let item = |entry| match entry {
        ListEntry::Item(item) => Some(item),
        ListEntry::InnerList(_) => None,
    };
    list.into_iter().filter_map(item).collect()
}

fn name(item: &Item) -> &str {
    match &item.bare_item {
        BareItem::String(name) => name.as_str(),
        BareItem::Token(name) => name.as_str(),
        _ => "",
    }
}

fn parameter(item: &Item, key: &str) -> Option<f64> {
    count(item.params.get(key)?)
}

fn count(value: &BareItem) -> Option<f64> {
    Some(i64::from(value.as_integer()?) as f64).filter(|&count| count >= 0.0)
}

fn joined(headers: &HeaderMap, field: &str) -> Vec<u8> {
    headers.get_all(field).iter().map(|line| line.as_bytes()).collect::<Vec<_>>().join(&b',')
}

fn text<'a>(headers: &'a HeaderMap, field: &str) -> Option<&'a str> {
    headers.get(field)?.to_str().ok()
}

fn number(text: &str) -> Option<f64> {
    let text = text.trim();
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.').then(|| text.parse().ok())?
}

fn seconds(count: f64) -> Duration {
    Duration::try_from_secs_f64(count).unwrap_or(Duration::MAX)
}

fn date(text: &str) -> Option<Duration> {
    httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok()
}
