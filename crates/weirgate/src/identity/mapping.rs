//! Which claim, field or header gives which attribute.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::setting::Located;

use super::{
    source::{Fields, SourceUsage},
    spec::Names,
};
use crate::{Mistake, setting::Setting};

/// The attributes that `identity` may not set, because they come from the request itself or from the server.
const FIXED: [&str; 8] = ["ip", "method", "host", "path", "node", "global", "request_bytes", "response_bytes"];
const FIXED_FAMILIES: [&str; 4] = ["header.", "query.", "cookie.", "path."];

/// Attributes, each with its name in the source.
pub(super) struct Mapping(pub Vec<(Arc<str>, String)>);

impl Mapping {
    pub(super) fn new(
        defaults: &[(&str, &str)],
        names: Option<&Located<Names>>,
        usage: &mut SourceUsage,
    ) -> Result<Self, Mistake> {
        let mut pairs: BTreeMap<&str, &str> = defaults.iter().copied().collect();
        if let Some(names) = names {
            match &names.value {
                Setting::Short(list) => pairs.extend(list.0.iter().map(|name| (name.trim(), name.trim()))),
                Setting::Long(map) => pairs.extend(map.iter().map(|(name, source)| (name.trim(), source.trim()))),
            }
            for (name, source) in &pairs {
                if name.is_empty() || source.is_empty() {
                    return Err(Mistake::at(names, "a name is empty: write each pair as `attribute: source`"));
                }
                if FIXED.contains(name) || FIXED_FAMILIES.iter().any(|family| name.starts_with(family)) {
                    let cause = format!("`identity` cannot set `{name}`: each pair is `attribute: source`");
                    return Err(Mistake::at(names, cause));
                }
            }
        }
        let pairs: Vec<(Arc<str>, _)> = pairs.into_iter().map(|(name, source)| (name.into(), source.into())).collect();
        usage.fills.extend(pairs.iter().map(|(name, _)| name.clone()));
        Ok(Self(pairs))
    }

    /// Whether an API key that lacks `field` has its id there: it is `id` itself, or the source of `user`.
    pub(super) fn defaults_to_id(&self, field: &str) -> bool {
        field == "id" || self.0.iter().any(|(name, source)| &**name == "user" && source == field)
    }

    /// Looks up each attribute's source, which may have several values.
    pub(super) fn fields<T>(&self, mut values_of: impl FnMut(&str) -> T) -> Fields
    where
        T: IntoIterator<Item: Into<Box<str>>>,
    {
        let found = self
            .0
            .iter()
            .flat_map(|(name, source)| values_of(source).into_iter().map(move |value| (name, value.into())));
        found.filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.clone(), value)).collect()
    }
}
