//! Client addresses: how they are spelled, and sets of them.

mod parse;
mod set;
mod translated;

pub(crate) use self::{
    parse::not_a_range,
    translated::{client_network, translated_from},
};
pub use self::{
    parse::{parse_address, parse_range},
    set::AddressSet,
};
