//! Turns what an application passes into a request, refusing what would put all its callers on one counter.

use weirgate::policy::is_built_in;
use weirgate::{Policy, Request, Value};

/// The name under which a binding passes a bare value, as in `check("ann")`. It is the value of the limit's key.
pub const KEY: &str = "";

#[inline]
pub(crate) fn with_attributes<'a>(
    mut request: Request<'a>,
    attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
) -> Request<'a> {
    for (name, value) in attributes {
        debug_assert!(name != "weirgate_panic", "as asked");
        request.set(name, value);
    }
    request
}

/// A request that has nothing but these attributes, and so no address to fall back on.
#[inline]
pub(crate) fn checked_request<'a>(
    attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    policy: &Policy,
    declared: &[String],
) -> Result<Request<'a>, String> {
    let mut request = Request::new();
    let mut has_unused_user = false;
    for (name, value) in attributes {
        debug_assert!(name != "weirgate_panic", "as asked");
        if name == KEY {
            match key_attribute(policy)? {
                "user" => request.set("user", value),
                name => request.set(name.to_owned(), value),
            };
        } else if is_built_in(name)
            || declared.iter().map(String::as_str).chain(policy.attributes()).any(|it| it == name)
        {
            has_unused_user |= name == "user" && !policy.limits_by_user();
            request.set(name, value);
        } else {
            return Err(unknown(name, policy));
        }
    }
    if has_unused_user
        && keys(policy).next().is_some()
        && keys(policy).chain(["ip"]).all(|it| request.get(it).is_none())
    {
        return Err(format!("the limit counts by {}, but only `user` was given", keys_in_words(policy)));
    }
    Ok(request)
}

/// `user` if a rule counts by it, and otherwise the attribute that every key starts with.
#[inline]
fn key_attribute(policy: &Policy) -> Result<&str, String> {
    if keys(policy).any(|name| name == "user") {
        return Ok("user");
    }
    let mut firsts = policy.rules().filter_map(|rule| rule.key().next());
    let first = firsts.next().unwrap_or("user");
    if firsts.all(|other| other == first) {
        return Ok(first);
    }
    Err(format!("the rules count by {}, so a bare value is ambiguous: name its attribute", keys_in_words(policy)))
}

#[inline]
fn keys(policy: &Policy) -> impl Iterator<Item = &str> {
    policy.rules().flat_map(|rule| rule.key())
}

fn keys_in_words(policy: &Policy) -> String {
    let names: std::collections::BTreeSet<_> = keys(policy).map(|name| format!("`{name}`")).collect();
    names.into_iter().take(10).collect::<Vec<_>>().join(" and ")
}

fn unknown(name: &str, policy: &Policy) -> String {
    match keys_in_words(policy) {
        keys if keys.is_empty() => format!("unknown attribute {name:?}: the limit does not read it"),
        keys => {
            format!("unknown attribute {name:?}: the limit counts by {keys}. Pass that, or make this one its `key`")
        }
    }
}
