//! Client addresses: how they are spelled, and sets of them.

mod parse;
mod set;

pub(crate) use self::parse::not_a_range;
pub use self::{
    parse::{parse_address, parse_range},
    set::AddressSet,
};
