//! A short hash of what a policy says, by which the nodes of a fleet are compared.

use serde_json::Value;

use super::{
    compiled::{Origin, Policy},
    yaml,
};

/// Nodes may reach one store in different ways, and its URL may hold a password.
const STORE_SETTINGS: [&str; 4] = ["store", "store_prefix", "store_timeout", "max_memory"];

impl Policy {
    /// Eight hexadecimal digits that change with any setting but those of the store. Comments, layout and the order of
    /// keys do not change them, and nor do the contents of the files that the policy names.
    pub fn fingerprint(&self) -> &str {
        self.fingerprint.get_or_init(|| {
            let mut settings = match &self.origin {
                Origin::Value(value) => Value::clone(value),
                Origin::File(_) | Origin::Text(_) => {
                    yaml::read(&self.text, &yaml::process_variable).unwrap_or_else(|_| (*self.text).into())
                }
            };
            if let Some(settings) = settings.as_object_mut() {
                settings.retain(|name, _| !STORE_SETTINGS.contains(&name.as_str()));
            }
            settings.sort_all_objects();
            hex::encode(&blake3::hash(settings.to_string().as_bytes()).as_bytes()[..4])
        })
    }
}
