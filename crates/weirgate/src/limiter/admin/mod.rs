//! What an operator can look up and change.

mod actions;
mod directory;
mod inspect;
mod outage;
mod reports;
mod target;

pub(super) use self::{actions::Actions, directory::Directory, inspect::Inspector};
pub use self::{
    reports::{AppliedLimit, Balance, Ban, Cleared, Explanation, Inspection, Override, RuleUsage},
    target::{Client, Target},
};
