//! Turns what an application passes into a request, refusing what would put all its callers on one counter.

use weirgate::policy::is_built_in;
use weirgate::{Policy, Request, Value};

/// The name under which a binding passes a bare value, as in `check("ann")`. It is the value of the limit's key.
pub const KEY: &str = "";
/// The name under which a binding passes the name of an attribute whose value is null.
pub const NULL: &str = "null:";

/// A null says that the body has no such field, which any client can bring about. For other attributes it says nothing.
#[cold]
fn set_null(request: &mut Request<'_>, name: Value<'_>, policy: &Policy) {
    let Value::Text(name) = name else { return };
    if policy.body_attributes().any(|field| field == name) {
        request.set(name.into_owned(), "");
    }
}

#[inline]
pub(crate) fn with_attributes<'a>(
    mut request: Request<'a>,
    attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    policy: &Policy,
) -> Request<'a> {
    for (name, value) in attributes {
        debug_assert!(name != "weirgate_panic", "as asked");
        if name == NULL {
            set_null(&mut request, value, policy);
        } else {
            request.set(name, value);
        }
    }
    request
}

/// The attributes that name a client, for an action on it.
pub(crate) fn without_nulls<'a>(
    attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
) -> Vec<(&'a str, Value<'a>)> {
    attributes.into_iter().filter(|(name, _)| *name != NULL).collect()
}

/// Returns `ip` if a bare value is an address. An action that names no rule then takes it as one.
pub(crate) fn address_attribute(value: &Value<'_>) -> Option<&'static str> {
    value.with_text(weirgate::parse_address).map(|_| "ip")
}

/// A request that has nothing but these attributes, and so no address to fall back on.
#[inline]
pub(crate) fn checked_request<'a>(
    attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    policy: &Policy,
    declared: &[String],
) -> Result<Request<'a>, String> {
    let mut has_unused_user = false;
    let note = |(name, _): &(&str, _)| has_unused_user |= *name == "user" && !policy.limits_by_user();
    let request = known_request(attributes.into_iter().inspect(note), policy, declared)?;
    if has_unused_user
        && policy.key_attributes().next().is_some()
        && policy.key_attributes().chain(["ip"]).all(|it| request.get(it).is_none())
    {
        return Err(format!("the limit counts by {}, but only `user` was given", policy.keys_in_words()));
    }
    Ok(request)
}

/// A request of these attributes, if the policy knows them all.
#[inline]
pub(crate) fn known_request<'a>(
    attributes: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    policy: &Policy,
    declared: &[String],
) -> Result<Request<'a>, String> {
    let mut request = Request::new();
    for (name, value) in attributes {
        debug_assert!(name != "weirgate_panic", "as asked");
        if name == KEY {
            match policy.bare_key_attribute()? {
                "user" => request.set("user", value),
                name => request.set(name.to_owned(), value),
            };
        } else if name == NULL {
            set_null(&mut request, value, policy);
        } else if is_built_in(name)
            || declared.iter().map(String::as_str).chain(policy.attributes()).any(|it| it == name)
        {
            request.set(name, value);
        } else {
            return Err(unknown(name, policy));
        }
    }
    Ok(request)
}

fn unknown(name: &str, policy: &Policy) -> String {
    match policy.keys_in_words() {
        keys if keys.is_empty() => format!("unknown attribute {name:?}: the limit does not read it"),
        keys => {
            format!("unknown attribute {name:?}: the limit counts by {keys}. Pass that, or make this one its `key`")
        }
    }
}
