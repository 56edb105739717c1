//! What every part of a policy needs in order to read its settings, from a file or from an application's options.

mod forms;
mod json;
mod located;
mod mistake;

pub use self::mistake::{Mistake, unknown};
pub(crate) use self::{
    forms::{Setting, Texts, duration_or_zero, percentage},
    json::from_json,
    located::{HasPlace, Located, Place},
    mistake::nearest,
};
