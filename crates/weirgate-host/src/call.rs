//! The admin actions that an application may take, with JSON in and out so that a binding needs one entry for all.

use serde::{Deserialize, Serialize};
use weirgate::{Error, Grant, Limiter, MILLISECOND, Micros, Reply, Request, Target, UsageQuery, Value, parse_duration};

use crate::attributes::{KEY, address_attribute, known_request};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    rule: Option<String>,
    cost: Option<u64>,
    #[serde(rename = "for")]
    length: Option<Length>,
    period: Option<String>,
    after: Option<String>,
    amount: Option<TextOrNumber>,
    id: Option<TextOrNumber>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an amount or an id is text, or a whole number")]
enum TextOrNumber {
    Text(String),
    Number(u64),
}

impl TextOrNumber {
    fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) => number.to_string(),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a length of time is a number, or text such as 10m")]
enum Length {
    Milliseconds(f64),
    Text(String),
}

impl Length {
    fn micros(&self) -> Result<Micros, Error> {
        match self {
            Self::Milliseconds(count) if *count > 0.0 => Ok((count * MILLISECOND as f64).ceil() as Micros),
            Self::Milliseconds(_) => Err(Error::Input("a length of time must be more than 0".into())),
            Self::Text(text) => parse_duration(text).map_err(|error| Error::Input(error.to_string())),
        }
    }
}

pub(crate) fn call(
    limiter: &Limiter,
    action: &str,
    attributes: Vec<(&str, Value<'_>)>,
    options: &str,
    declared: &[String],
) -> Result<Reply<Result<String, Error>>, Error> {
    let options: Options =
        serde_json::from_str(options).map_err(|error| Error::Input(format!("cannot {action}: {error}")))?;
    let (rule, length) = (options.rule.as_deref(), options.length.as_ref().map(Length::micros).transpose()?);
    let (has_client, named_rule) =
        (!attributes.is_empty(), || rule.ok_or_else(|| Error::Input(format!("`{action}` needs a rule"))));
    let request = client(limiter, attributes, rule, declared).map_err(Error::Input)?;
    let target = Target::Attributes(&request);
    Ok(match action {
        "reset" => in_json(limiter.reset(target, rule)),
        "refund" => in_json(limiter.refund(target, options.cost.unwrap_or(1), rule)),
        "ban" => in_json(limiter.ban_target(target, length)),
        "unban" => in_json(limiter.unban_target(target)),
        "forget" => in_json(limiter.forget(target)),
        "inspect" => in_json(limiter.inspect(target, rule)),
        "usage" => {
            let (period, after) = (options.period.as_deref(), options.after.as_deref());
            in_json(limiter.usage(named_rule()?, &UsageQuery { client: has_client.then_some(target), period, after }))
        }
        "grant" => {
            let [amount, id] = [&options.amount, &options.id].map(|value| value.as_ref().map(TextOrNumber::text));
            let grant = Grant { amount: &amount.unwrap_or_default(), expiry: length.into(), id: id.as_deref() };
            in_json(limiter.grant(named_rule()?, target, grant))
        }
        _ => return Err(Error::Input(format!("unknown action {action:?}"))),
    })
}

/// A bare value is the first attribute of the named rule's key. With no rule, it is what it would be in a check.
///
/// It is never read as a pseudonym or a range, as an operator's text is, because a user may have chosen such a name.
fn client<'a>(
    limiter: &Limiter,
    attributes: Vec<(&'a str, Value<'a>)>,
    rule: Option<&str>,
    declared: &[String],
) -> Result<Request<'a>, String> {
    let policy = limiter.policy();
    let name = match (&attributes[..], rule.and_then(|name| policy.rule(name)?.key().next())) {
        ([(KEY, _)], Some(name)) => name,
        ([(KEY, value)], None) if let Some(name) = address_attribute(value) => name,
        _ => return known_request(attributes, &policy, declared),
    };
    Ok(attributes.into_iter().map(|(_, value)| (name.to_owned(), value)).collect())
}

fn in_json<T: Serialize + Send + 'static>(answer: Reply<Result<T, Error>>) -> Reply<Result<String, Error>> {
    answer.map(|answer| Ok(serde_json::to_string(&answer?).expect("an answer has only text keys")))
}
