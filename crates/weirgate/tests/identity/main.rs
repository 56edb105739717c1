//! API keys, tokens, trusted headers and location, each through a policy file.

mod api_keys;
mod jwks;
mod jwt;
mod location;
mod sources;
mod support;
