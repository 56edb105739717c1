//! Client addresses: how they are spelled, and sets of them.

mod parse;
mod set;

pub(crate) use self::parse::not_a_range;
pub use self::{
    parse::{parse_address, parse_range},
    set::AddressSet,
};
pub use crate::trusted_proxies::TrustedProxies; // TEMPORARY
