//! Applies a policy to a store. [`Limiter`] only delegates to the types here, and [`Builder`] connects them.

mod admin;
mod api;
mod background;
mod ban_keys;
mod ban_records;
mod body_batch;
#[cfg(feature = "tower")]
mod body_need;
mod builder;
mod client_values;
mod decide;
mod durable;
mod effective;
mod exit;
mod fleet;
mod forget;
mod forgetter;
mod hold;
mod llm_cost;
mod lookup_wait;
mod metered;
mod offenders;
mod outbox;
mod pacing;
mod pending;
mod plan_builder;
mod planner;
mod reload;
mod replica;
mod reputation;
mod senders;
pub(crate) mod settlement;
mod slots;
mod spellings;
mod tasks;
mod ticket;
mod tickets;
mod together;
mod usage;
mod verified_key;
mod wait;
mod wait_queue;

#[cfg(feature = "tower")]
pub(crate) use self::body_need::BodyNeed;
pub use self::{
    admin::{
        AppliedLimit, Balance, Ban, BanAnswer, ClearAnswer, Cleared, Client, Expiry, Explanation, Grant, Granted,
        Inspection, Interpretation, LeftOut, ListQuery, Override, OverrideAnswer, Page, RecentRefusal, RefundAnswer,
        ResetAnswer, ResultingLimit, RuleUsage, Standing, Target, UnbanAnswer, UsagePage, UsageQuery,
    },
    api::Limiter,
    background::StoreRuntime,
    builder::Builder,
    decide::Admission,
    effective::PolicyRef,
    exit::{close_all, leave_all},
    fleet::{Fleet, Node},
    forget::Forgotten,
    hold::Hold,
    pacing::Pace,
    reload::Reloaded,
    settlement::Settlement,
    together::{Ask, Together},
    usage::Usage,
    wait::{Caller, Step, Waiter},
};
