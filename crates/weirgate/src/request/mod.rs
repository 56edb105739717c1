//! What a policy sees of a request: a flat set of named values.

mod attributes;
mod given;
mod head;
mod json;
mod peer;
mod value;

pub use attributes::Request;
pub use head::{Headers, canonical_host};
pub use json::{MAX_ATTRIBUTES, MAX_NAME_BYTES, MAX_VALUE_BYTES};
pub use peer::Peer;
pub use value::Value;
