use std::fmt;

use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::{
    policy::statuses::{FAILURE, Statuses},
    request::MAX_ATTRIBUTES,
};

/// What is known of a request after it has run: how it went, and what it truly cost.
///
/// ```
/// let settlement = weirgate::Settlement::new().status(200).cost("tokens", 812);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Settlement {
    status: Option<u16>,
    success: Option<bool>,
    pub(super) costs: Vec<(String, u64)>,
    keeps_failures: bool,
    /// Whether every open charge is given back.
    pub(super) cancelled: bool,
    /// Whether its costs are only known to be at least this much, so that they lower no estimate.
    pub(super) is_lower_bound: bool,
}

impl Settlement {
    /// Says only that the request has ended, which frees its slots.
    pub fn new() -> Self {
        Self::default()
    }

    /// The status of the response.
    pub fn status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Whether it went well. This wins over the status.
    pub fn success(self, success: bool) -> Self {
        Self { success: Some(success), ..self }
    }

    /// The true value of an attribute that a rule has as its `cost`.
    pub fn cost(mut self, name: impl Into<String>, amount: u64) -> Self {
        self.costs.push((name.into(), amount));
        self
    }

    /// A success then gets its own charge back as usual, but `clear_on_success` resets nothing. It is for a response
    /// that is no failure, yet does not prove that the client signed in.
    pub fn without_clearing(self) -> Self {
        Self { keeps_failures: true, ..self }
    }

    #[cfg(feature = "tower")]
    pub(crate) fn lower_bound() -> Self {
        Self { is_lower_bound: true, ..Self::default() }
    }

    pub(super) fn cancellation() -> Self {
        Self { cancelled: true, ..Self::default() }
    }

    /// Whether `clear_on_success` applies, in a rule with this `count`.
    pub(super) fn clears(&self, count: Option<&Statuses>) -> bool {
        let failures = count.filter(|statuses| statuses.define_failure());
        let succeeded = failures.map_or(self.succeeded(), |failures| self.falls_under(failures).map(|failed| !failed));
        !self.keeps_failures && succeeded == Some(true)
    }

    pub(super) fn cost_of(&self, name: &str) -> Option<u64> {
        self.costs.iter().rfind(|(known, _)| known == name).map(|(_, amount)| *amount)
    }

    pub(super) fn succeeded(&self) -> Option<bool> {
        self.success.or(self.status.map(|status| status < FAILURE))
    }

    /// Whether the outcome is one of `statuses`, if it is known.
    pub(super) fn falls_under(&self, statuses: &Statuses) -> Option<bool> {
        let succeeded = self.succeeded()?;
        if statuses.define_failure() {
            return self.success.map(|success| !success).or(self.status.map(|status| statuses.contains(status)));
        }
        // A login page may answer 200 to a wrong password, and the application then says that it failed.
        let status = self.status.filter(|&status| (status < FAILURE) == succeeded);
        Some(status.map_or_else(|| statuses.covers(succeeded), |status| statuses.contains(status)))
    }
}

/// Reads a true cost that came as text: a whole number, or money such as `$0.25`.
pub fn read_cost(text: &str) -> Option<u64> {
    text.trim().parse().ok().or_else(|| weirgate_core::Unit::Money.parse(text).ok())
}

/// Reads `{"status": 200, "tokens": 812}`, and skips a `ticket` beside them.
impl<'de> Deserialize<'de> for Settlement {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::new())
    }
}

impl<'de> Visitor<'de> for Settlement {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"an object such as {"status": 200, "tokens": 812}"#)
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(name) = map.next_key::<String>()? {
            let must_be = |what: &str| de::Error::custom(format_args!("{name:?} must be {what}"));
            if name == "ticket" {
                map.next_value::<IgnoredAny>()?;
                continue;
            }
            let value: serde_json::Value = map.next_value()?;
            let whole = |number: &f64| number.fract() == 0.0 && *number >= 0.0;
            let number =
                value.as_f64().filter(whole).map(|number| number as u64).or_else(|| read_cost(value.as_str()?));
            match (name.as_str(), number) {
                _ if value.is_null() => {}
                ("success", _) => self.success = Some(value.as_bool().ok_or_else(|| must_be("true or false"))?),
                ("status", Some(status @ 100..=999)) => self.status = Some(status as u16),
                ("status", _) => return Err(must_be("an HTTP status, such as 200")),
                (_, None) => return Err(must_be("a whole number, 0 or more, or money such as \"$0.25\"")),
                _ if self.costs.len() == MAX_ATTRIBUTES => {
                    return Err(de::Error::custom(format_args!("a settlement has at most {MAX_ATTRIBUTES} costs")));
                }
                (_, Some(amount)) => self.costs.push((name, amount)),
            }
        }
        Ok(self)
    }
}
