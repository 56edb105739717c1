/// Fields that list every limit. The rest describe the one limit that binds.
const LISTS: [&str; 3] = ["ratelimit", "ratelimit-policy", "access-control-expose-headers"];

type Header = (String, String);

/// The headers for a request that passed one limiter and then met another, such as an application's and a route's.
pub fn stack_headers(earlier: &[Header], later: &[Header]) -> Vec<Header> {
    let remaining = |headers: &[Header]| {
        let value = find(headers, "x-ratelimit-remaining").or_else(|| find(headers, "ratelimit-remaining"));
        value.and_then(|value| value.parse().ok()).unwrap_or(u64::MAX)
    };
    let later_binds = find(later, "retry-after").is_some() || remaining(later) <= remaining(earlier);
    let mut stacked = later.to_vec();
    for (name, old) in earlier {
        match stacked.iter_mut().find(|(other, _)| other.eq_ignore_ascii_case(name)) {
            None => stacked.push((name.clone(), old.clone())),
            Some((_, new)) if is_list(name, old) => *new = union(old, new),
            Some((_, new)) if !later_binds => new.clone_from(old),
            Some(_) => {}
        }
    }
    stacked
}

/// Draft 7's `RateLimit` is a dictionary for one limit.
fn is_list(name: &str, value: &str) -> bool {
    LISTS.iter().any(|list| list.eq_ignore_ascii_case(name)) && !value.starts_with("limit=")
}

/// Names are unique within a field, so a later member replaces an earlier one of the same name.
fn union(earlier: &str, later: &str) -> String {
    let same = |a: &str, b: &str| a.split(';').next() == b.split(';').next();
    let later: Vec<_> = later.split(',').map(str::trim).collect();
    let kept = earlier.split(',').map(str::trim).filter(|old| !later.iter().any(|new| same(old, new)));
    kept.chain(later.iter().copied()).collect::<Vec<_>>().join(", ")
}

fn find<'a>(headers: &'a [Header], name: &str) -> Option<&'a str> {
    headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
}
