//! History, credits and events, through a `Limiter` on every store.

mod credits;
mod events;
mod fleets;
mod formats;
mod history;
mod inspect;
#[path = "../stores/redis_rows.rs"]
mod redis_rows;
mod support;
mod ticket_format;
