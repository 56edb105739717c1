//! What an operator can look up and change.

mod actions;
mod answers;
mod bans;
mod client_limits;
mod directory;
mod given;
mod grants;
mod history;
mod inspect;
mod interpretation;
mod labeller;
mod listing;
mod outage;
mod overrides;
mod records;
mod reports;
mod resets;
mod survey;
mod target;

pub(super) use self::{actions::Actions, directory::Directory, history::HistoryLister, inspect::Inspector};
pub use self::{
    actions::Expiry,
    answers::{
        BanAnswer, ClearAnswer, Cleared, OverrideAnswer, RefundAnswer, ResetAnswer, ResultingLimit, UnbanAnswer,
    },
    grants::{Grant, Granted},
    history::{UsagePage, UsageQuery},
    interpretation::{Interpretation, LeftOut},
    listing::{ListQuery, Page},
    reports::{AppliedLimit, Balance, Ban, Explanation, Inspection, Override, RecentRefusal, RuleUsage, Standing},
    target::{Client, Target},
};
