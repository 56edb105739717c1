//! A case that has been checked against its policy.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use serde_saphyr::{Location, Spanned};
use weirgate::{DAY, Micros, Mistake, Policy, SECOND, Settlement};

use super::attributes::Attributes;
use super::expectation::Expectation;
use super::spec::{CaseSpec, StepSpec, Written};
use super::values::{amount, duration, instant, optional, text};
use crate::format::share_of;
use crate::format::time::{MAX_TIME, timestamp};

/// Monday 1 January 2024, in UTC. It starts every calendar period, so no quota turns over unless a case waits for it.
const DEFAULT_START: Micros = 1_704_067_200 * SECOND;
const MAX_REPEAT: u64 = 1_000_000;
/// A request's slots are renewed all the while that it lasts, so a longer one would be slow to simulate.
pub const MAX_DURATION: Micros = DAY;

pub struct Case {
    pub name: String,
    pub start: Micros,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub place: Location,
    pub when: When,
    pub load: Option<f64>,
    pub requests: Option<Requests>,
}

pub enum When {
    /// This long after the step before.
    After(Micros),
    At(Micros),
}

/// What a step sends, and what should become of it.
pub struct Requests {
    pub attributes: Attributes,
    pub count: u64,
    pub interval: Micros,
    pub duration: Micros,
    /// The size of a response's body, which is paced as the proxy would pace it.
    pub download: Option<u64>,
    pub settlement: Settlement,
    pub expectations: Vec<Expectation>,
}

impl Case {
    pub fn new(written: &Spanned<CaseSpec>, file_start: Option<&Written>, policy: &Policy) -> Result<Self, Mistake> {
        let spec = &written.value;
        let start = optional("start", spec.start.as_ref().or(file_start), instant)?.unwrap_or(DEFAULT_START);
        let shared = optional("request", spec.request.as_ref(), |value| Attributes::default().with(value, policy))?;
        let steps = spec.steps.iter().map(|step| Step::new(step, start, shared.as_ref(), policy));
        let steps = steps.collect::<Result<Vec<_>, _>>()?;
        if spec.steps.iter().all(|step| step.value.expect.is_none()) {
            return Err(Mistake::at(written, "this case checks nothing: give one of its steps an `expect`"));
        }
        let name = spec.name.clone().unwrap_or_else(|| format!("the case at line {}", written.referenced.line()));
        Ok(Self { name, start, steps })
    }
}

impl Step {
    fn new(
        written: &Spanned<StepSpec>,
        start: Micros,
        shared: Option<&Attributes>,
        policy: &Policy,
    ) -> Result<Self, Mistake> {
        let spec = &written.value;
        let about_requests =
            [&spec.request, &spec.repeat, &spec.every, &spec.duration, &spec.download, &spec.response, &spec.expect];
        let sends = about_requests.iter().any(|value| value.is_some());
        let at = optional("at", spec.at.as_ref(), |value| match text(value)?.get(4..5) {
            Some("-") => instant(value),
            _ => duration(value).map(|offset| start + offset),
        })?;
        let load = optional("load", spec.load.as_ref(), |value| {
            share_of(&text(value)?).ok_or("write a percentage such as 85%".into())
        })?;
        let mistake = |cause| Err(Mistake::at(written, cause));
        let when = match (optional("wait", spec.wait.as_ref(), duration)?, at) {
            (Some(_), _) if sends || at.is_some() || load.is_some() => {
                return mistake("`wait` is a step of its own: start it with `- `, before or after this one");
            }
            (None, None) if !sends && load.is_none() => return mistake("this step is empty: give it a `request`"),
            _ if sends && spec.request.is_none() && shared.is_none() => {
                return mistake("this step has no `request`, and nor has its case");
            }
            (_, Some(time)) => When::At(time),
            (wait, None) => When::After(wait.unwrap_or(0)),
        };
        let requests = sends.then(|| Requests::new(spec, shared.cloned().unwrap_or_default(), policy)).transpose()?;
        Ok(Self { place: written.referenced, when, load, requests })
    }
}

impl When {
    pub fn time(&self, now: Micros) -> Result<Micros, String> {
        match *self {
            Self::After(wait) if now.saturating_add(wait) >= MAX_TIME => Err("this is past the year 2199".into()),
            Self::After(wait) => Ok(now + wait),
            Self::At(time) if time >= now => Ok(time),
            Self::At(_) => Err(format!("`at` is in the past: the case has already reached {}", timestamp(now))),
        }
    }
}

impl Requests {
    fn new(spec: &StepSpec, shared: Attributes, policy: &Policy) -> Result<Self, Mistake> {
        let count = optional("repeat", spec.repeat.as_ref(), |value| match amount(value)? {
            count @ 1..=MAX_REPEAT => Ok(count),
            _ => Err(format!("write a number from 1 to {MAX_REPEAT}")),
        })?;
        let interval = optional("every", spec.every.as_ref(), |value| match count {
            Some(_) => duration(value),
            None => Err("say how many requests to send, with `repeat`".into()),
        })?;
        let download = optional("download", spec.download.as_ref(), amount)?;
        let lasts = optional("duration", spec.duration.as_ref(), |value| match duration(value)? {
            _ if download.is_some() => Err("a `download` lasts as long as the policy makes it".into()),
            length @ ..=MAX_DURATION => Ok(length),
            _ => Err("a request may last at most 24h".into()),
        })?;
        let count = count.unwrap_or(1);
        let attributes = optional("request", spec.request.as_ref(), |value| shared.with(value, policy))?;
        let settlement = optional("response", spec.response.as_ref(), |value| read_response(value, policy))?;
        let expectations = optional("expect", spec.expect.as_ref(), |value| Expectation::read(value, count))?;
        Ok(Self {
            attributes: attributes.unwrap_or(shared),
            count,
            interval: interval.unwrap_or(0),
            duration: lasts.unwrap_or(0),
            download,
            settlement: settlement.unwrap_or_else(|| Settlement::new().status(200)),
            expectations: expectations.unwrap_or_default(),
        })
    }
}

/// A status, or what `/v1/settle` takes.
fn read_response(value: &Value, policy: &Policy) -> Result<Settlement, String> {
    let mut fields = value.as_object().cloned().unwrap_or_else(|| Map::from_iter([("status".into(), value.clone())]));
    let known: Vec<_> = ["status", "success"].into_iter().chain(policy.attributes()).collect();
    if let Some(name) = fields.keys().find(|name| !known.contains(&name.as_str())) {
        return Err(weirgate::policy::unknown("key", name, &known));
    }
    fields.entry("status").or_insert(json!(200));
    Settlement::deserialize(Value::Object(fields)).map_err(|error| error.to_string())
}
